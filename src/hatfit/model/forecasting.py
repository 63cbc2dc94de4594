"""Predictions at later times, which start from each series' last residual."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hatfit.arguments import one_of
from hatfit.data.rebatch import joined
from hatfit.data.source import Batch, Labels, Source
from hatfit.design.calendar import packed_dates
from hatfit.design.units import UNITS
from hatfit.design.weights import Weights
from hatfit.engines.grouping.keys import complete, keys_of
from hatfit.engines.series import Series, time_column
from hatfit.errors import DataError, OptionError
from hatfit.inference.distributions import critical_t
from hatfit.inference.estimate import Estimate
from hatfit.inference.intervals import Uncertainty, extrapolated
from hatfit.inference.residuals import each_row
from hatfit.model.new_rows import conformed
from hatfit.model.observations import interval_rows, observation_sd
from hatfit.noise.autoregressive import Autoregression, Chain, labels_as_text
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Array, Indices, Matrix, Vector

_BATCH_ROWS = 1 << 20


class Forecast:
    """Some new rows, each with its correlation `a` with the last fitted row of its series."""

    def __init__(
        self,
        estimate: Estimate,
        predict: Callable[[Batch], Vector],
        select: Callable[[Sequence[str]], Source],
        weights: Any,
        sigma: Any,
    ) -> None:
        self.estimate, self.predict = estimate, predict
        self.part = part = correlation_of(estimate)
        select = partial(with_series, estimate, select)
        noise, self.source = interval_rows(estimate, select, "prediction", weights, sigma)
        if noise is None or not (batches := list(self.source.batches(_BATCH_ROWS))):
            raise DataError("the new data has no rows.")
        self.batch = conformed(estimate.design, joined(batches))
        self.means = predict(self.batch)
        self.series, self.a = _correlations(estimate, part, self.batch)
        self.sd = observation_sd(estimate, noise, self.batch, self.means)

    def values(self) -> Vector:
        """Return the mean of each new observation, given that last residual."""
        standardised = self.part.ends.residuals[self.series] / self.estimate.scale
        return np.asarray(self.means + np.where(self.a, self.a * self.sd * standardised, 0.0))

    def intervals(self, kind: str, level: float) -> dict[str, Array]:
        """Return the columns of `Fit.interval`. The last residual shares the fit's error."""
        estimate, part, uncertainty = self.estimate, self.part, Uncertainty.of(self.estimate)
        design = estimate.design

        def coordinates(batch: Batch) -> Matrix:
            block = design.block(batch, responses=False)
            return combine(block, uncertainty.rows).high[:, : uncertainty.rank]

        each_row(estimate, lambda _: np.zeros(0))  # The fitted rows must be as they were.
        last = Chain.of(estimate.rows, part.time, part.by).last_rows()
        own = design.weights or Weights(1.0, known=False)
        before = np.reshape(observation_sd(estimate, own, last, self.predict(last)), (-1, 1))
        shared = (self.a * self.sd)[:, None] * (coordinates(last) / before)[self.series]
        se = estimate.scale * np.hypot.reduce(coordinates(self.batch) - shared, axis=1)
        if one_of("kind", kind, ("confidence", "prediction")) == "prediction":
            se = np.hypot(se, self.sd * np.sqrt((1.0 - self.a) * (1.0 + self.a)))
        values, reach = self.values(), critical_t(level, estimate.test_df) * se
        limits = {"lower": values - reach, "upper": values + reach}
        beyond = extrapolated(estimate.sample.ranges, self.batch)
        se[np.isnan(values)] = np.nan
        return {"fit": values, "se": se, **limits, "extrapolated": beyond}


def with_series(
    estimate: Estimate, select: Callable[[Sequence[str]], Source], also: Sequence[str]
) -> Source:
    """Select new rows with some further columns, and with their times and series."""
    part, inputs = correlation_of(estimate), estimate.design.inputs
    keys = [key for key in (part.time, *part.by) if key and key not in inputs]
    return select(list(dict.fromkeys([*also, *keys])))


def correlation_of(estimate: Estimate) -> Autoregression:
    """Return a fit's AR(1), or say why it cannot forecast."""
    if estimate.noise is None or (part := estimate.noise.part(Autoregression)) is None:
        raise OptionError("conditional=True needs a fit with noise=hf.AR1(...).")
    if {part.time, *part.by} & {"(time)", "(series)"}:
        raise OptionError(
            "conditional=True reads the new rows' times and series from their columns, but this "
            "fit's were given as arrays.\n  Fit a table, and give hf.AR1 the columns' names."
        )
    return part


def _correlations(estimate: Estimate, part: Autoregression, batch: Batch) -> tuple[Indices, Vector]:
    """Return each row's series, and its correlation with the end of it: zero if that is new."""
    numbers = {label: k for k, label in enumerate(part.ends.labels)}
    named = complete(keys_of(batch, part.by)) if part.by else np.ones(len(batch), bool)
    series, rows = np.full(len(batch), -1), np.flatnonzero(named)
    series[rows] = [numbers.get(label, -1) for label in labels_as_text(batch[rows], part.by)]
    gaps = np.empty(len(batch))
    if part.time is None:  # The new rows follow one another, in each series.
        counted = Series.of(batch, None, part.by)
        gaps[counted.rows_at(np.arange(len(batch)))] = counted.times.high + 1
    else:
        column: Any = batch.columns[part.time]
        if isinstance(column, Labels) and part.kind not in UNITS:
            column = time_column(column, part.time)
        elif part.kind == "date" and isinstance(column, np.ndarray):
            column = column if (dates := packed_dates(column)) is None else dates
        timed = replace(estimate.design, inputs={part.time: part.kind})
        column = conformed(timed, replace(batch, columns={part.time: column})).columns[part.time]
        gaps = (Double.of(column) - part.ends.times[series]).high
    if len(early := np.flatnonzero((series >= 0) & (gaps <= 0))):
        raise DataError(
            f"the time in {batch.place(early[0])} is not after the last fitted one of its series.\n"
            "  conditional=True is for later times. For the others, leave it out."
        )
    steps, phi = np.where(series < 0, 1.0, gaps / part.decay.step), part.decay.per_step(part.theta)
    steps = np.maximum(np.rint(steps), 1) if part.decay.is_in_months else steps
    a = abs(phi) ** steps * (np.cos(np.pi * steps) if phi < 0 else 1.0)
    return series, np.where(series >= 0, a, np.where(named, 0.0, np.nan))
