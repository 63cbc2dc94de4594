"""The fits of one formula to several groups of rows."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np

from hatfit.data.containers import is_dask, is_table
from hatfit.data.frames import make_table
from hatfit.data.source import Batch, Source
from hatfit.data.tables import open_table
from hatfit.engines.grouping.keys import spelling
from hatfit.errors import DataError
from hatfit.inference.distributions import critical_t
from hatfit.inference.estimates import Estimates
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.model.group_predicting import GroupPredictor, select
from hatfit.model.new_rows import input_names, is_record
from hatfit.model.observations import interval_rows, noise_labels
from hatfit.model.results import frozen
from hatfit.numerics.types import Array, Vector

OK, TOO_SMALL, SINGULAR = "ok", "too small", "singular"


class GroupFits(Fits):
    """A mapping from each group's label to its `Fit`, which is built when first asked for.

    A label is the value of the `by` column, or a tuple if there are several. `fitted` and
    `residuals` have a value for each row that was used, from the fit of its own group.

    Attributes
    ----------
    by
        The names of the columns that form the groups.
    n_dropped
        The number of rows left out for a missing value, such as a missing key.
    empty
        The labels of the groups that have no fit, because all their rows were left out.
    """

    _noun = "group"

    def __init__(
        self,
        labels: Sequence[Hashable],
        keys: Sequence[str],
        estimates: Estimates,
        *,
        pandas: bool = False,
        dropped: int = 0,
        empty: Sequence[Hashable] = (),
    ) -> None:
        super().__init__(labels, estimates, pandas=pandas)
        self.n_dropped, self.empty = dropped, list(empty)
        self.by = tuple("group" if key == "(group)" else key for key in keys)

    @cached_property
    def status(self) -> Array:
        """For each group ``"ok"``, ``"too small"`` for standard errors, or ``"singular"``."""
        aliased = np.isnan(self.coef)
        singular, rank = aliased.any(axis=1), np.count_nonzero(~aliased, axis=1)
        # Coefficients are struck out where the rows were too few to choose a penalty or the noise.
        short = singular & (self.nobs <= rank) | np.isnan(self._estimates.negated[0, :, 0])
        unsure = (np.isnan(self.se) & ~aliased).any(axis=1)
        return frozen(np.select([unsure | short, singular], [TOO_SMALL, SINGULAR], OK))

    def table(self, level: float = 0.95) -> Any:
        """Return the rows of every `Fit.table`, with the `by` columns, `nobs` and `status`."""
        names, numbers = self.names, self._estimates.table_columns(level)
        columns: dict[str, Any] = {"term": names * len(self)}
        columns |= {name: cells.flatten() for name, cells in numbers.items()}
        columns["nobs"] = self.nobs.repeat(len(names))
        columns["status"] = self.status.repeat(len(names)).tolist()
        by_column = [list(self)] if len(self.by) == 1 else zip(*self, strict=True)
        keys = {
            f"by_{name}" if name in columns else name: [key for key in values for _ in names]
            for name, values in zip(self.by, by_column, strict=True)
        }
        return make_table(keys | columns, pandas=self._pandas)

    def predict(self, new: Any, *, scale: str = "fitted") -> Vector:
        """Return one value for each row of a table, from the fit of the row's group.

        It is NaN where an input or a key is missing. A group that has no fit is an error.
        """
        if is_dask(new) and is_table(new):
            from hatfit.engines.dask import lazily

            return lazily(partial(self.predict, scale=scale), new, self._wanted)  # type: ignore[no-any-return]
        predictor, source = (
            GroupPredictor(self._estimates, self.by, self._find),
            self._select(new, ()),
        )
        if not self._estimates.design.absorbed and scale == "fitted":
            return predictor.predict(source)

        def of_group(k: int, rows: Batch) -> dict[str, Array]:
            fit = self._fit(k)
            return {"fit": fit._predict(rows, fit._smearing_to(scale))}

        return predictor.intervals(of_group, source)["fit"]

    def interval(
        self,
        new: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        scale: str = "fitted",
    ) -> Any:
        """Return a row of `Fit.interval` for each row of a table, from the fit of its group."""
        critical_t(level, 1)  # This checks the level, even if no row has a group.
        opened = partial(self._select, new)
        noise, source = interval_rows(self._first._estimate, opened, kind, weights, sigma)

        def of_group(k: int, rows: Batch) -> dict[str, Array]:
            fit = self._fit(k)
            found = fit._intervals(rows, level, noise, warn=False)
            return fit._on_scale(found, scale, kind)

        predictor = GroupPredictor(self._estimates, self.by, self._find)
        columns, index = predictor.intervals(of_group, source), source.index(None)
        means = predictor.predict(source)  # This warns once for all the groups.
        columns["fit"] = means if scale == "fitted" else columns["fit"]
        return make_table(columns, pandas=self._pandas or index is not None, index=index)

    @property
    def _wanted(self) -> list[str]:
        return list(dict.fromkeys([*input_names(self._estimates.design), *self.by]))

    def _select(self, new: Any, also: Sequence[str]) -> Source:
        new = dict(new) if not is_table(new) and is_record(new, self._wanted) else new
        if not is_table(new):
            raise DataError(f"give a table or a dict with the columns {str(self._wanted)[1:-1]}.")
        key, text = self._key(self._labels[0]), noise_labels(self._first._estimate) if also else ()
        return select(self._estimates.design, key, open_table(new), also, text=text)

    def _key(self, label: Any) -> dict[str, Hashable]:
        """Return a label's value in each of the `by` columns."""
        return dict(zip(self.by, label if len(self.by) > 1 else [label], strict=True))

    def _title(self, label: Any, fit: Fit) -> str:
        keys = self._key(label).items()
        return f"{fit._estimate.design.title}, for {', '.join(f'{k} = {v!r}' for k, v in keys)}"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the models as one JSON file, without their data. `hatfit.load` reads it."""
        from hatfit.model.storage.saved import Grouping, save

        bare = self._estimates.without_data()
        grouping = Grouping(self.by, self.n_dropped, self.empty)
        estimates = self._with_averages([bare[k] for k in range(len(self))])
        save(estimates, list(self), path, grouping, pandas=self._pandas)

    def _heading(self) -> list[str]:
        marked = zip(*np.unique(self.status, return_counts=True), strict=True)
        groups = [f"{len(self):,} group{'s' * (len(self) > 1)}"]
        groups += [f"{count:,} {status}" for status, count in marked if status != OK]
        groups += [f"{len(self.empty):,} more with no usable row"] * bool(self.empty)
        dropped = f", {self.n_dropped:,} dropped for missing values" * bool(self.n_dropped)
        return [
            f"{self._estimates.design.title}, by {', '.join(self.by)}",
            f"{', '.join(groups)}; {self.nobs.sum():,}{self._rows_in_words}{dropped}",
        ]

    def _key_cells(self, count: int) -> dict[str, list[str]]:
        keys = [self._key(label) for label in self._labels[:count]]
        return {name: [str(key[name]) for key in keys] for name in self.by}

    def _remarks(self, count: int) -> list[str]:
        return [status * (status != OK) for status in self.status[:count].tolist()]

    @cached_property
    def _spelled(self) -> dict[Hashable, int]:
        return {spelling(label): k for k, label in enumerate(self._labels)}

    def _find(self, label: Any) -> int | None:
        """Return the number of a group, whose label may also be given as text or the reverse."""
        found = self._numbers.get(label)
        return self._spelled.get(spelling(label)) if found is None else found
