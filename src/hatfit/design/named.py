"""The columns of an array X by name, for options that are written in the formula's language."""

from collections.abc import Iterable, Mapping, Sequence

from hatfit.data.source import Batch, Column, Compressed
from hatfit.errors import OptionError

X_KEY = "(X)"


def array_places(names: Sequence[str], wanted: Iterable[str]) -> dict[str, int]:
    """Return where some columns lie among an array's. A table, which has no `names`, needs none."""
    places = {name: j for j, name in enumerate(names)}
    for name in wanted if places else ():
        if name not in places:
            known = " to ".join(dict.fromkeys([names[0], names[-1]]))
            raise OptionError(
                f"{name!r} names a column, but X is an array, whose columns are {known}.\n"
                "  Use those names, or give a table."
            )
    return {name: places[name] for name in wanted} if places else {}


def with_named(batch: Batch, places: Mapping[str, int]) -> Batch:
    """Return a batch that also has some of X's columns under their names."""
    if not places or (x := batch.columns.get(X_KEY)) is None:
        return batch
    matrix = (x.in_full() if isinstance(x, Compressed) else x).reshape(len(batch), -1)  # type: ignore[union-attr]
    columns: dict[str, Column] = {name: matrix[:, j] for name, j in places.items()}
    return Batch({**batch.columns, **columns}, batch.positions, batch.locate)
