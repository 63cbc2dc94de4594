"""The fits of one formula to several groups of rows."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np

from hatfit.data.containers import is_dask
from hatfit.data.frames import make_table
from hatfit.data.source import Batch, Source
from hatfit.data.tables import is_table, open_table
from hatfit.engines.grouping.keys import spelling
from hatfit.errors import DataError
from hatfit.inference.groups import OK, Estimates, Stacked
from hatfit.model import group_predicting
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.model.new_rows import is_record
from hatfit.model.noise import interval_rows
from hatfit.model.results import frozen
from hatfit.numerics.types import Array, Indices, Matrix, Vector
from hatfit.terminal import aligned, printable

_MOST_SHOWN, _WIDEST = 12, 6


class GroupFits(Fits):
    """A mapping from each group's label to its `Fit`, which is built when first asked for.

    A label is the value of the `by` column, or a tuple if there are several.

    Attributes
    ----------
    by
        The names of the columns that form the groups.
    n_dropped
        The number of rows left out for a missing value, such as a missing key.
    empty
        The labels of the groups that have no fit, because all their rows were left out.
    """

    def __init__(
        self,
        labels: Sequence[Hashable],
        keys: Sequence[str],
        estimates: Estimates,
        stacked: Stacked,
        *,
        pandas: bool = False,
        dropped: int = 0,
        empty: Sequence[Hashable] = (),
    ) -> None:
        self._lazy = _Lazy(labels, estimates, pandas)
        super().__init__(self._lazy)
        self._stacked, self.n_dropped, self.empty = stacked, dropped, list(empty)
        self.by = tuple("group" if key == "(group)" else key for key in keys)

    @property
    def coef(self) -> Matrix:
        """The coefficients, with a row for each group."""
        return frozen(self._stacked.coef.view())

    @property
    def se(self) -> Matrix:
        """The standard errors, with a row for each group."""
        return frozen(self._stacked.se.view())

    @property
    def nobs(self) -> Indices:
        """The number of rows that each group used."""
        return frozen(self._stacked.nobs.view())

    @property
    def status(self) -> Array:
        """For each group ``"ok"``, ``"too small"`` for standard errors, or ``"singular"``."""
        return self._stacked.status()

    def table(self, level: float = 0.95) -> Any:
        """Return the rows of every `Fit.table`, with the `by` columns, `nobs` and `status`."""
        names = self.names
        columns: dict[str, Any] = {"term": names * len(self)}
        columns |= {name: cells.flatten() for name, cells in self._stacked.inference(level).items()}
        columns["nobs"] = self.nobs.repeat(len(names))
        columns["status"] = self.status.repeat(len(names)).tolist()
        keys = {
            f"by_{name}" if name in columns else name: [key for key in values for _ in names]
            for name, values in zip(self.by, self._key_columns(), strict=True)
        }
        return make_table(keys | columns, pandas=self._lazy.pandas)

    def _key_columns(self) -> list[Sequence[Any]]:
        return [list(self)] if len(self.by) == 1 else list(zip(*self, strict=True))

    def predict(self, new: Any) -> Vector:
        """Return one value for each row of a table, from the fit of the row's group.

        It is NaN where an input or a key is missing. A group that has no fit is an error.
        """
        if is_dask(new) and is_table(new):
            from hatfit.engines.dask import lazily

            return lazily(self.predict, new, self._wanted)  # type: ignore[no-any-return]
        source, lazy = self._select(new, ()), self._lazy
        return group_predicting.predict(lazy.estimates, self._stacked, self.by, lazy.find, source)

    def interval(
        self,
        new: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
    ) -> Any:
        """Return a row of `Fit.interval` for each row of a table, from the fit of its group."""
        select, lazy = partial(self._select, new), self._lazy
        noise, source = interval_rows(self._first._estimate, select, kind, weights, sigma)

        def of_group(k: int, rows: Batch) -> dict[str, Array]:
            return self[lazy.labels[k]]._intervals(rows, level, noise, warn=False)

        columns = group_predicting.intervals(of_group, self.by, lazy.find, source)
        # This warns once for all the groups that leave some rows undetermined.
        columns["fit"] = group_predicting.predict(
            lazy.estimates, self._stacked, self.by, lazy.find, source
        )
        index = source.index(None)
        return make_table(columns, pandas=lazy.pandas or index is not None, index=index)

    @property
    def _wanted(self) -> list[str]:
        return list(dict.fromkeys([*self._first._estimate.design.inputs, *self.by]))

    def _select(self, new: Any, also: Sequence[str]) -> Source:
        new = dict(new) if not is_table(new) and is_record(new, self._wanted) else new
        if not is_table(new):
            raise DataError(f"give a table or a dict with the columns {str(self._wanted)[1:-1]}.")
        key = self._key(self._lazy.labels[0])
        return group_predicting.select(self._first._estimate.design, key, open_table(new), also)

    def _key(self, label: Any) -> dict[str, Hashable]:
        """Return a label's value in each of the `by` columns."""
        return dict(zip(self.by, label if len(self.by) > 1 else [label], strict=True))

    def _title(self, label: Any, fit: Fit) -> str:
        keys = self._key(label).items()
        return f"{fit._estimate.design.title}, for {', '.join(f'{k} = {v!r}' for k, v in keys)}"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the models as one JSON file, without their data. `hatfit.load` reads it."""
        from hatfit.model.storage.saved import Grouping, save

        estimates = [self._lazy.estimates[k].without_data() for k in range(len(self))]
        grouping = Grouping(self.by, self.n_dropped, self.empty)
        save(estimates, list(self), path, grouping, pandas=self._lazy.pandas)

    def __repr__(self) -> str:
        title = f"{self._first._estimate.design.title}, by {', '.join(self.by)}"
        more = [f"... and {len(self) - _MOST_SHOWN:,} more"] if len(self) > _MOST_SHOWN else []
        return "\n".join([printable(title), self._account(), "", *self._grid(), *more])

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(repr(self))}</pre>"

    def _account(self) -> str:
        marked = zip(*np.unique(self.status, return_counts=True), strict=True)
        groups = [f"{len(self):,} group{'s' * (len(self) > 1)}"]
        groups += [f"{count:,} {status}" for status, count in marked if status != OK]
        groups += [f"{len(self.empty):,} more with no usable row"] * bool(self.empty)
        dropped = f", {self.n_dropped:,} dropped for missing values" * bool(self.n_dropped)
        return f"{', '.join(groups)}; {self.nobs.sum():,} rows{dropped}"

    def _grid(self) -> list[str]:
        """Return the lines of a table of the first groups' coefficients."""
        cut = ["..."] * (len(self.names) > _WIDEST)
        rows = [[*self.by, "nobs", *self.names[:_WIDEST], *cut, ""]]
        for k, status in enumerate(self.status[:_MOST_SHOWN].tolist()):
            keys = map(str, self._key(self._lazy.labels[k]).values())
            numbers = (f"{value:.5g}" for value in self.coef[k, :_WIDEST])
            rows.append([*keys, f"{self.nobs[k]:,}", *numbers, *cut, status * (status != OK)])
        figures = len(rows[0]) - len(self.by) - 1
        return aligned(rows, "<" * len(self.by) + ">" * figures + "<")


class _Lazy(Mapping[Hashable, Fit]):
    """Builds each fit once, when it is first asked for."""

    def __init__(self, labels: Sequence[Hashable], estimates: Estimates, pandas: bool) -> None:
        self.labels, self.estimates, self.pandas = labels, estimates, pandas
        self._built: dict[int, Fit] = {}

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {label: k for k, label in enumerate(self.labels)}

    @cached_property
    def _spelled(self) -> dict[Hashable, int]:
        return {spelling(label): k for k, label in enumerate(self.labels)}

    def find(self, label: Hashable) -> int | None:
        """Return the number of a group, whose label may also be given as text or the reverse."""
        found = self._numbers.get(label)
        return self._spelled.get(spelling(label)) if found is None else found

    def __getitem__(self, label: Hashable) -> Fit:
        if (k := self.find(label)) is None:
            raise KeyError(label)
        if k not in self._built:
            self._built[k] = Fit(self.estimates[k], pandas=self.pandas)
        return self._built[k]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> Any:
        return partial(_Lazy, pandas=self.pandas), (self.labels, self.estimates)
