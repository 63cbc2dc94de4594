"""The fits of several responses to one design."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hatfit.data.columns import is_foreign
from hatfit.data.containers import is_dask
from hatfit.data.frames import make_table
from hatfit.model.fit import Fit
from hatfit.model.new_rows import input_names, source_of
from hatfit.model.noise import interval_rows
from hatfit.model.summary import Summary
from hatfit.model.wording import sheet
from hatfit.numerics.types import Matrix

_MOST_SHOWN = 12


class Fits(Mapping[Any, Fit]):
    """A mapping from each response's label to its `Fit`.

    The columns of an array are labelled 0, 1 and so on.

    Examples
    --------
    >>> import hatfit as hf
    >>> fits = hf.fit("cbind(a, b) ~ x", {"x": [0, 1, 2], "a": [1, 2, 3], "b": [5, 3, 1]})
    >>> list(fits), fits.coef.tolist()
    (['a', 'b'], [[1.0, 1.0], [5.0, -2.0]])
    """

    def __init__(self, fits: Mapping[Hashable, Fit]) -> None:
        self._fits = fits

    def __getitem__(self, label: Any) -> Fit:
        try:
            return self._fits[label]
        except KeyError:
            listed = ", ".join(map(repr, islice(self, _MOST_SHOWN)))
            more = ", …" * (len(self) > _MOST_SHOWN)
            raise KeyError(f"no fit has the label {label!r}. They are {listed}{more}.") from None

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            hint = f": each fit has its own, as in fits[label].{name}" * hasattr(Fit, name)
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @property
    def _first(self) -> Fit:
        return next(iter(self.values()))

    @property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        return self._first.names

    @property
    def coef(self) -> Matrix:
        """The coefficients, with a row for each label."""
        return np.array([fit.coef for fit in self.values()])

    @property
    def se(self) -> Matrix:
        """The standard errors, with a row for each label."""
        return np.array([fit.se for fit in self.values()])

    def table(self, level: float = 0.95) -> Any:
        """Return the rows of every `Fit.table`, after a column that names the `response`."""
        tables = [fit.table(level) for fit in self.values()]
        return self._one_below_another([{name: t[name] for name in t.columns} for t in tables])

    def _one_below_another(self, tables: Sequence[Mapping[str, Any]], index: Any = None) -> Any:
        """Join a table for each label. Each has the rows of the pandas `index`, if there is one."""
        columns = {name: np.concatenate([t[name] for t in tables]) for name in tables[0]}
        rows = len(next(iter(tables[0].values())))
        labels = [label for label in self for _ in range(rows)]
        index = None if index is None else index.append([index] * (len(self) - 1))
        pandas = self._first._pandas or index is not None
        return make_table({"response": labels, **columns}, pandas=pandas, index=index)

    def predict(self, new: Any) -> Matrix:
        """Return the predictions, with a row for each new row and a column for each label."""
        if is_foreign(new):
            from hatfit.data.device import side_by_side

            return side_by_side([fit.predict(new) for fit in self.values()])  # type: ignore[no-any-return]
        if is_dask(new):
            from hatfit.engines.dask import lazily

            inputs = input_names(self._first._estimate.design)
            return lazily(self.predict, new, inputs, list(self))  # type: ignore[no-any-return]
        source = source_of(self._first._estimate.design, new)
        return np.column_stack([fit._predict(source) for fit in self.values()])

    def interval(
        self,
        new: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
    ) -> Any:
        """Return the rows of every `Fit.interval`, after a column that names the `response`."""
        first, *others = self.values()
        select = partial(source_of, first._estimate.design, new)
        noise, source = interval_rows(first._estimate, select, kind, weights, sigma)
        tables = [first._intervals(source, level, noise)]
        tables += [fit._intervals(source, level, noise, warn=False) for fit in others]
        return self._one_below_another(tables, source.index(None))

    def summary(self) -> Summary:
        """Return the summary of each fit."""
        return self._summary(len(self))

    def _summary(self, count: int) -> Summary:
        shown = islice(self.items(), count)
        return Summary.of(*(sheet(fit, self._title(label, fit)) for label, fit in shown))

    def _title(self, label: Any, fit: Fit) -> str:
        design, response = fit._estimate.design, fit._estimate.response
        return f"{design.response_names[response]} ~{design.title.partition('~')[2]}"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the models as one JSON file, without their data. `hatfit.load` reads it."""
        from hatfit.model.storage.saved import save

        estimates = [fit._estimate.without_data() for fit in self.values()]
        save(estimates, list(self), path, pandas=self._first._pandas)

    def __repr__(self) -> str:
        more = f"\n\n... and {len(self) - _MOST_SHOWN:,} more" if len(self) > _MOST_SHOWN else ""
        return f"{self._summary(_MOST_SHOWN)}{more}"

    def _repr_html_(self) -> str:
        return self._summary(_MOST_SHOWN).html
