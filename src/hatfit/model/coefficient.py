"""One coefficient, looked up by its name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from hatfit.errors import suggestion
from hatfit.model.results import Results


@dataclass(frozen=True, eq=False)
class Coefficient(Mapping[str, Any]):
    """A row of `Fit.table`, whose columns are both attributes and keys. The limits are 95%."""

    term: str
    coef: float
    se: float
    t: float
    p: float
    lower: float
    upper: float

    def __getitem__(self, column: str) -> Any:
        return vars(self)[column]

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(fields(self))


def coefficient(fit: Results, name: object) -> Coefficient:
    """Return the row of the coefficient with this name."""
    if name not in (names := fit.names):
        more = ", …" * (len(names) > 12)
        raise KeyError(
            f"the model has no coefficient {name!r}.{suggestion(str(name), names)} "
            f"They are {', '.join(names[:12])}{more}."
        )
    j, columns = names.index(str(name)), fit._estimate.table_columns(0.95)
    return Coefficient(names[j], **{key: float(values[j]) for key, values in columns.items()})
