"""The fits of the windows that end at each row."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.data.frames import make_table
from hatfit.data.integers import is_pairs, python_numbers
from hatfit.data.source import Column, Labels
from hatfit.design.design import Design
from hatfit.inference.statistics import Statistics
from hatfit.model.results import frozen
from hatfit.numerics.types import Array, Indices, Mask, Matrix, Vector
from hatfit.solvers.rolling.lanes import WindowResults
from hatfit.terminal import aligned, encodable, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDEST = 12


@dataclass(frozen=True, eq=False)
class RollingEstimates(Statistics):
    """The statistics of every window, in the order of the data. `nobs` counts decayed shares."""

    design: Design
    coef: Matrix
    unscaled_se: Matrix
    residual_norm: Vector
    explained_norm: Vector
    nobs: Vector
    rows: Indices
    forecast: Vector

    robust_df, penalized = None, False

    @staticmethod
    def of(
        design: Design,
        found: WindowResults,
        wanted: Mask,
        bounds: Indices,
        order: Indices | None,
        count: int,
    ) -> "RollingEstimates":
        """Take the results of sorted rows, whose series have these `bounds`, among `count` rows."""

        def placed(values: Array, unknown: float = nan) -> Array:
            if order is None:
                return values
            whole = np.full((count, *values.shape[1:]), unknown, values.dtype)
            whole[order] = values
            return whole

        unwanted = np.flatnonzero(~wanted)
        for values in found.coef, found.unscaled_se, found.residual_norm, found.forecast:
            values[unwanted] = nan
        explained = np.where(np.isnan(found.residual_norm), nan, found.explained_norm)
        forecast = np.roll(found.forecast, 1)
        forecast[bounds[:-1]] = nan
        numbers = found.coef, found.unscaled_se, found.residual_norm, explained, found.shares
        coef, errors, residual, explained, nobs = map(placed, numbers)
        rows = placed(found.rows.astype(np.int64), 0)
        return RollingEstimates(
            design, coef, errors, residual, explained, nobs, rows, placed(forecast)
        )

    @property
    def model_df(self) -> int:
        """The number of coefficients."""
        return len(self.design.names)

    @cached_property
    def se(self) -> Matrix:
        """The standard errors."""
        return np.asarray(self.unscaled_se * np.reshape(self.scale, (-1, 1)))


class RollingFit:
    """The fit of the window that ends at each row of the data, in the data's own order.

    A window that is not yet full, or whose columns are dependent, has NaN.
    """

    def __init__(
        self,
        estimates: RollingEstimates,
        window: str,
        columns: Mapping[str, Column],
        by: Sequence[str],
        time: str | None,
        index: Any,
    ) -> None:
        self._estimates, self._window, self._index = estimates, window, index
        # A copy, since the user may sort the data in place before asking for the table.
        self._columns, self._by, self._time = deepcopy(dict(columns)), by, time

    @property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self._estimates.design.names)

    @property
    def coef(self) -> Matrix:
        """The coefficients, with a row for each row of the data."""
        return frozen(self._estimates.coef)

    @property
    def se(self) -> Matrix:
        """The classical standard errors, with a row for each row of the data."""
        return frozen(self._estimates.se)

    @cached_property
    def r2(self) -> Vector:
        """Each window's R²."""
        return frozen(np.asarray(self._estimates.r2, float))

    @cached_property
    def residual_sd(self) -> Vector:
        """Each window's residual standard deviation."""
        return frozen(np.asarray(self._estimates.residual_sd, float))

    @property
    def nobs(self) -> Indices:
        """The number of complete rows in each window."""
        return frozen(self._estimates.rows)

    @property
    def forecast(self) -> Vector:
        """Each row's prediction by the window that ends just before it, in its own series."""
        return frozen(self._estimates.forecast)

    def table(self) -> Any:
        """Return a row for each row of the data.

        It has the `by` and `time` columns, `nobs`, `r2` and `forecast`, and then each coefficient
        as ``coef_NAME`` and its standard error as ``se_NAME``.
        """
        columns: dict[str, Any] = {"nobs": self.nobs, "r2": self.r2, "forecast": self.forecast}
        for j, name in enumerate(self.names):
            columns |= {f"coef_{name}": self.coef[:, j], f"se_{name}": self.se[:, j]}
        keys = {
            f"by_{key}" if key in columns else key.strip("()"): _cells(column)
            for key, column in self._columns.items()
        }
        return make_table(keys | columns, pandas=self._index is not None, index=self._index)

    def plot(self, ax: Any = None, *, x: Any = None, level: float = 0.95) -> "Figure":
        """Draw each coefficient over time with its band, or only those that `x` names."""
        from hatfit.plots.rolling import picture

        return picture(self, x, level).show(ax)

    def __repr__(self) -> str:
        known = np.flatnonzero(~np.isnan(self.coef).any(axis=1))
        lines = [printable(f"{self._estimates.design.title}, in {self._window}")]
        lines.append(f"{len(self.coef):,} rows, of which {len(known):,} have a fit")
        if len(known):
            rows = [["", "Least", "Median", "Greatest"]]
            for name, values in zip(self.names[:_WIDEST], self.coef[known].T, strict=False):
                rows.append([name, *(f"{q:.6g}" for q in np.quantile(values, [0, 0.5, 1]))])
            lines += ["", *aligned(rows, "<>>>")]
        return encodable("\n".join(lines))


def _cells(column: Column) -> Any:
    if isinstance(column, Labels):
        return np.array([*column.levels, None], object)[column.codes].tolist()
    if is_pairs(values := np.asarray(column)):  # As text, long identifiers stay whole beside a gap.
        return [None if each != each else str(each) for each in python_numbers(values)]
    return values
