"""Predictions for several responses at once, where their fits have enough in common."""

from collections.abc import Callable

import numpy as np

from hatfit.data.source import Batch, Source
from hatfit.design.weights import Weights
from hatfit.inference.distributions import critical_t
from hatfit.inference.estimates import Estimates
from hatfit.inference.intervals import Uncertainty, extrapolated, noise_sd
from hatfit.inference.prediction import by_response
from hatfit.model.fit import Fit
from hatfit.model.predicting import flag_new_rows
from hatfit.numerics.block import Block
from hatfit.numerics.types import Array, Mask, Matrix

FitOf = Callable[[int], Fit]


def means(estimates: Estimates, fit: FitOf, source: Source) -> Matrix:
    """Return the predictions, with a column for each response."""
    if estimates.design.absorbed or (
        not estimates.shares_covariance and np.isnan(estimates.coef).any()
    ):
        return np.column_stack([fit(k)._predict(source) for k in range(len(estimates))])
    return _with_means(estimates, fit(0), source, lambda *_: (), 0)


def intervals(
    estimates: Estimates, fit: FitOf, source: Source, level: float, noise: Weights | None
) -> dict[str, Array]:
    """Return the columns of `Fit.interval`, with one response's rows below another's."""
    count = len(estimates)
    if not estimates.shares_covariance:
        tables = [fit(k)._intervals(source, level, noise, warn=not k) for k in range(count)]
        return {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
    first, scale = fit(0)._estimate, estimates.scale
    critical, ranges = critical_t(level, first.test_df), first.sample.ranges
    uncertainty = Uncertainty(first.basis, first.basis.shape[1], 1.0)

    def in_common(block: Block, batch: Batch) -> tuple[Array | float, ...]:
        own_noise = noise_sd(noise, 1.0, batch) if noise else 0.0
        return uncertainty(block), own_noise, extrapolated(ranges, batch)

    values = _with_means(estimates, fit(0), source, in_common, 3).T
    centres, (unscaled_se, noises, beyond) = values[:count], values[count:]
    scales = np.broadcast_to(scale, count)[:, None]
    with np.errstate(all="ignore"):
        if noise and noise.known:
            se = np.hypot(scales * unscaled_se, noises)
        else:
            se = scales * np.hypot(unscaled_se, noises)
        se[np.isnan(centres)] = np.nan
        limits = {"lower": centres - critical * se, "upper": centres + critical * se}
    columns = {name: each.ravel() for name, each in {"fit": centres, "se": se, **limits}.items()}
    return columns | {"extrapolated": np.tile(beyond > 0, count)}


def _with_means(
    estimates: Estimates,
    first: Fit,
    source: Source,
    function: Callable[[Block, Batch], tuple[Array | float, ...]],
    further: int,
) -> Matrix:
    """Return each response's predictions, and beside them so many `further` columns."""
    predictor, negated, count = first._predictor, estimates.negated, len(estimates)
    design = predictor.design

    def on_block(block: Block, batch: Batch) -> tuple[Matrix, Mask | None]:
        values = np.empty((count + further, block.rows))
        offset = design.offset(batch, design.known(batch))
        for panel, fitted in by_response(block, negated):
            values[panel] = (fitted if offset is None else fitted + offset[:, None]).high.T
        for k, column in enumerate(function(block, batch)):
            values[count + k] = column
        undetermined = predictor(block, batch)[1] if len(predictor.tolerances) else None
        if undetermined is not None:
            values[:count, undetermined] = np.nan
        return values.T, undetermined

    values, undetermined = flag_new_rows(
        design, source, on_block, (count + further,), width=count, order="F", threads=first._threads
    )
    first._warn_of(undetermined)
    return values
