"""Noise that is correlated in time: ρ to the power of the gap, within each series."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from math import atanh, copysign, exp, log, nan, sqrt, tanh
from reprlib import repr as brief
from typing import Any, TypeVar

import numpy as np

from hatfit.arguments import one_of
from hatfit.data.containers import is_scalar
from hatfit.data.source import Batch
from hatfit.design.design import Design, Kind, kind_of
from hatfit.engines.grouping.keys import keys_of, labels_of, spelling
from hatfit.engines.problem import Problem, RowMap
from hatfit.engines.series import Series, all_rows, time_column
from hatfit.errors import DataError, OptionError
from hatfit.noise.likelihood import Correlations, Maximum
from hatfit.noise.model import Parameter, Part
from hatfit.noise.variance import METHODS
from hatfit.noise.whitening import differenced
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Indices, ParallelMap, Vector
from hatfit.solvers.solution import Solution

T = TypeVar("T")

_NEAREST_ONE = 1e-8  # How near to a random walk the noise may come.
_MOST_TYPICAL_STEPS = 8  # If the usual gap is longer, the times are on no grid to speak of.
_MONTH = 365.25 / 12  # In days.
_NO_INFORMATION = 30.0  # A standard error beyond this says that the maximum is at an end.


@dataclass(frozen=True, eq=False)
class AR1:
    """Noise whose correlation between two rows is ρ to the power of the time between them.

    Parameters
    ----------
    time
        The name of a column, or a value for each row: numbers, dates or times, in any order and
        with any gaps. ρ is for one unit: a day for dates, and a second for times. By default the
        rows are one unit apart, and a row that is dropped leaves a gap.
    by
        A column's name, a list of names or a label for each row, which tell independent series
        apart. They share ρ.
    method
        ``"REML"`` or ``"ML"``: the likelihood to maximise.

    Examples
    --------
    >>> import hatfit as hf
    >>> y = [0.0, 1.6, 2.9, 3.7, 4.2, 4.6, 5.3, 6.4, 7.9, 9.4, 10.6, 11.3]
    >>> fit = hf.fit("y ~ t", {"t": range(12), "y": y}, noise=hf.AR1("t", method="ML"))
    >>> round(fit.noise.rho, 2)
    0.65
    """

    time: Any = None
    by: Any = None
    method: str = "REML"

    def __post_init__(self) -> None:
        one_of("method", self.method, METHODS)
        for option, given in (("time", self.time), ("by", self.by)):
            if given is not None and not isinstance(given, str) and is_scalar(given):
                raise OptionError(
                    f"AR1's {option} is a column's name or a value for each row, not "
                    f"{brief(given)}.\n  ρ is estimated. For a known one, use hf.Covariance."
                )


@dataclass(frozen=True, slots=True)
class Decay:
    """How the correlation falls with the gap, given one unbounded parameter θ.

    On a grid of times it is tanh θ for each `step`, and may be negative. Otherwise it is
    exp(−gap / τ), where τ is e^θ steps.
    """

    step: float
    on_grid: bool

    def lags(self, gaps: Vector) -> Vector:
        """Return gaps in steps."""
        if self.step == 1:
            return gaps
        return np.rint(gaps / self.step) if self.on_grid else gaps / self.step

    @property
    def is_in_months(self) -> bool:
        """Whether a step is some calendar months, whose own lengths are not to count."""
        return self.on_grid and self.step % _MONTH == 0

    def per_step(self, theta: float) -> float:
        """Return the correlation of rows that are one step apart."""
        return tanh(theta) if self.on_grid else exp(-exp(-max(theta, -700.0)))

    def correlations(self, theta: float, lags: Vector) -> Correlations:
        """Return those of rows that are so many steps apart. An infinite lag has none."""
        starts = np.isinf(lags)
        lags = np.where(starts, 1.0, lags)
        if self.on_grid:
            phi = tanh(theta)
            rate, a = 1.0 - phi * phi, phi**lags
            first = lags * phi ** (lags - 1) * rate
            second = lags * (lags - 1) * phi ** np.maximum(lags - 2, 0) * rate**2 - 2 * phi * first
        else:
            rates = np.maximum(lags * exp(-theta), 2.0**-50)
            a = np.exp(-rates)
            first, second = a * rates, a * rates * (rates - 1)
        a[starts] = first[starts] = second[starts] = 0.0
        rest = (1.0 - a) * (1.0 + a)
        slope = first / rest
        return Correlations(a, np.sqrt(rest), slope, second / rest + 2 * a * slope**2)


@dataclass(frozen=True, eq=False)
class Ends:
    """Each series' label as text, the time of its last row, and that row's √w r."""

    labels: Sequence[tuple[str, ...]]
    times: Double
    residuals: Vector


@dataclass(frozen=True, eq=False)
class Autoregression(Part):
    """The fitted correlation.

    Attributes
    ----------
    time, by
        The keys of the columns.
    kind
        What the column of times held.
    theta, error
        The parameter of `decay`, and its standard error: NaN at an end of its range.
    """

    time: str | None
    by: tuple[str, ...]
    kind: Kind
    decay: Decay
    theta: float
    error: float
    ends: Ends = field(repr=False)
    mixes_rows = True

    @property
    def description(self) -> str:  # noqa: D102
        count = len(self.ends.labels)
        return "AR(1)" + (f" in {count:,} series" if self.by else "")

    @property
    def count(self) -> int:  # noqa: D102
        return 1

    @property
    def rho(self) -> float:
        """The correlation over one unit of time."""
        return self._per_unit(self.theta)

    def _per_unit(self, theta: float) -> float:
        phi = self.decay.per_step(theta)
        return copysign(float(abs(phi) ** (1 / self.decay.step)), phi)

    def parameters(self, unit: float, critical: float) -> list[Parameter]:  # noqa: D102
        points = [self.theta + side * critical * self.error for side in (0, -1, 1)]
        points[0] = self.theta
        found = [Parameter("rho", *map(self._per_unit, points))]
        if (step := self.decay.step) != 1:  # Over one unit it may be too near 0 or 1 to read.
            noun = {"date": " days", "time": " s", "duration": " s"}.get(self.kind, "")
            if self.decay.is_in_months:
                step, noun = step / _MONTH, " month" + "s" * (step > _MONTH)
            name = f"correlation {step:.6g}{noun} apart"
            found.append(Parameter(name, *map(self.decay.per_step, points)))
        return found


@dataclass(frozen=True, eq=False)
class Chain:
    """The fitted rows in memory, each linked to the one before it in its series."""

    design: Design
    batch: Batch
    series: Series
    time: str | None
    by: tuple[str, ...]

    @staticmethod
    def of(problem: Problem, time: str | None, by: tuple[str, ...]) -> "Chain":
        """Read the rows. Without times, those that are left out still count as steps."""
        every, sample = all_rows(problem.rows), problem.sample
        if time is not None and time not in every.columns:
            raise OptionError(
                f"{time!r} names a column, but X is an array. Give the times instead."
            )
        complete_rows = sample is not None and sample.rows == len(every)
        used = every if complete_rows else problem.screen.apply(every).batch
        if time is None and used is not every:
            rows = np.searchsorted(every.position_array(), used.position_array())
            series = Series.of(every, None, by).only(rows)
        else:
            series = Series.of(used, time, by)
        if len(series.bounds) > len(used):
            raise DataError(
                "each series has a single row, so there is no correlation to estimate.\n"
                "  by= names the series, such as a subject, and not the row."
            )
        return Chain(problem.design, used, series, time, by)

    @cached_property
    def decay(self) -> Decay:
        """The grid of the times if they are on one, or else their usual gap."""
        gaps = self.series.gaps
        least = float(gaps.min())
        others = gaps[gaps != least]
        steps = (others := others[np.isfinite(others)]) / least
        if not len(others):
            return Decay(least, True)
        typical = float(np.median(gaps[np.isfinite(gaps)]))
        # Times in decimals, such as 0.1 and 0.2, are on a grid only to within their rounding.
        slack = 4 * np.spacing(np.abs(self.series.times.high).max()) / least
        on_grid = (np.abs(steps - np.rint(steps)) <= min(slack, 1e-4) * steps).all()
        if on_grid and typical <= _MOST_TYPICAL_STEPS * least:
            return Decay(float(np.median(gaps[gaps < 1.5 * least])), True)
        return self._in_months(typical) or Decay(typical, False)

    def _in_months(self, typical: float) -> Decay | None:
        """Return the grid of monthly, quarterly or yearly dates, whose gaps differ by some days."""
        gaps = self.series.gaps[np.isfinite(self.series.gaps)]
        months = np.rint(gaps / _MONTH)
        if months.min() < 1 or np.abs(gaps - _MONTH * months).max() > 6 or self.kind != "date":
            return None
        step = _MONTH * float(np.gcd.reduce(months.astype(np.int64)))
        return Decay(step, True) if typical <= _MOST_TYPICAL_STEPS * step else None

    @cached_property
    def kind(self) -> Kind:
        """What the column of times holds."""
        time = self.time
        return kind_of(time_column(self.batch.columns[time], time)) if time else "whole"

    @cached_property
    def lags(self) -> Vector:
        """The steps from each sorted row back to the one before."""
        return self.decay.lags(self.series.gaps)

    @cached_property
    def _places(self) -> Indices:
        order = self.series.order
        return np.arange(len(self.batch)) if order is None else np.argsort(order)

    def search(self, *, thorough: bool) -> tuple[list[float], float, float]:
        """Return the rising values of θ to start from, and its bounds."""
        if not self.decay.on_grid:
            starts = [-2.0, -1.0, 0.0, 1.0, 2.0, 4.0] if thorough else [0.0, 2.0]
            return starts, log(float(self.lags.min())) - 4.0, -log(_NEAREST_ONE)
        end = atanh(1.0 - _NEAREST_ONE)
        if thorough:
            return [-2.0, -1.2, -0.7, -0.35, 0.0, 0.35, 0.7, 1.2, 2.0], -end, end
        # If most gaps are even, both signs have a maximum.
        mostly_single = 2 * np.count_nonzero(self.lags == 1) > len(self.lags)
        return [0.5] if mostly_single else [-1.0, 0.1, 1.0], -end, end

    def rows_at(self, places: Indices) -> Batch:
        """Return the rows at some rising places in the order. Neighbours are not copied."""
        if self.series.order is None and places[-1] - places[0] == len(places) - 1:
            return self.batch[places[0] : places[-1] + 1]
        return self.batch[self.series.rows_at(places)]

    def before(self, places: Indices) -> Batch:
        """Return the row before each of some places. The first row of all stands for its own."""
        return self.batch[self.series.rows_at(np.maximum(places - 1, 0))]

    def reduce(
        self,
        function: Callable[[Indices], T],
        merge: Callable[[T, T], T],
        parallel: ParallelMap,
        rows: int,
        stride: int = 1,
    ) -> T:
        """Map a function over runs of so many places in the order, and merge the results.

        A `stride` takes only a sample of the runs.
        """
        count = len(self.batch)

        def on_run(start: int) -> T:
            return function(np.arange(start, min(count, start + rows)))

        results: Iterable[T] = parallel(on_run, range(0, count, rows * stride))
        return reduce(merge, results)

    def whitening(self, theta: float, reweighted: RowMap) -> RowMap:
        """Return the map that takes from each reweighted row what the one before predicts."""

        def whitened(block: Block, batch: Batch) -> Block:
            rows, positions = batch.position_array(), self.batch.positions
            if isinstance(positions, range):
                places = self._places[rows - positions.start]
            else:
                places = self._places[np.searchsorted(positions, rows)]
            a, s, *_ = self.decay.correlations(theta, self.lags[places])
            earlier = self.before(places)
            before = reweighted(self.design.block(earlier), earlier)
            return differenced(reweighted(block, batch), before, a, s)

        return whitened

    def log_determinant(self, theta: float) -> float:
        """Return that of the correlation matrix."""
        others = self.lags[self.lags != 1]
        logs = 2.0 * np.log(self.decay.correlations(theta, np.append(others, 1.0)).s)
        return float(logs[:-1].sum() + logs[-1] * (len(self.lags) - len(others)))

    def last_rows(self) -> Batch:
        """Return the last row of each series."""
        return self.batch[self.series.rows_at(self.series.bounds[1:] - 1)]

    def fitted(self, maximum: Maximum, solution: Solution, reweighted: RowMap) -> Autoregression:
        """Return the correlation at the maximum, whose last parameter is θ."""
        theta, error = float(maximum.parameters[-1]), sqrt(maximum.covariance[-2, -2])
        last, design = self.last_rows(), self.design
        block = reweighted(design.block(last), last)
        residuals = combine(block, solution.residual_row(design.size, 0)).high[:, 0]
        times = self.series.times[self.series.bounds[1:] - 1]
        ends = Ends(labels_as_text(last, self.by), times, residuals * block.roots())
        error = error if 0 < error < _NO_INFORMATION else nan
        return Autoregression(self.time, self.by, self.kind, self.decay, theta, error, ends)


def labels_as_text(batch: Batch, by: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the series of each row, in words that do not depend on how a table stores them."""
    if not by:
        return [()] * len(batch)
    labels = map(spelling, labels_of(keys_of(batch, by), by))
    return [tuple(map(str, each if isinstance(each, tuple) else (each,))) for each in labels]
