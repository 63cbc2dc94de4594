"""Predictions for new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp, sqrt
from typing import TYPE_CHECKING

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.engines.panels import panels
from hatfit.inference.estimate import Estimate
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Floats, Mask, Vector

if TYPE_CHECKING:
    from hatfit.absorb.effects import Absorbed

_PANEL_VALUES = 1 << 16  # So many predictions stay in cache.


def by_response(block: Block, negated: Floats) -> Iterator[tuple[slice, Double]]:
    """Yield some of many responses at a time, with what their coefficients make of [1 Φ]."""
    for panel in panels(negated.shape[1], max(16, _PANEL_VALUES // block.rows)):
        yield panel, combine(block, -negated[:, panel])


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predicts a block at a time.

    Attributes
    ----------
    rows
        The combinations of columns that vanished in the fit, then the one that predicts.
    tolerances
        How far from zero each of the first may be.
    """

    design: Design
    rows: Stack
    tolerances: Vector
    absorbed: "Absorbed | None" = None

    @staticmethod
    def of(estimate: Estimate) -> "Predictor":
        """Prepare for a fit."""
        design, factorization = estimate.design, estimate.solution.factorization
        m, fitted = design.predictors, estimate.solution.fitted_row(design.predictors)
        aliased = np.flatnonzero([] if factorization is None else ~factorization.estimable[1:]) + 1
        if factorization is None or not len(aliased):
            return Predictor(design, fitted, np.zeros(0), estimate.absorbed)
        null = np.zeros((2, len(aliased), fitted.shape[2]))
        null[:, :, :m] = factorization.inverse[:, aliased, :m]
        # A new row is allowed the rounding that the rank rule allowed the fitted rows together.
        n = estimate.nobs
        lengths = np.hypot.reduce(factorization.root[HIGH, :, :m], axis=0)
        absorbed = estimate.absorbed
        rounding = design.precision[:m] * lengths if absorbed is None else absorbed.rounding
        rounding = rounding / exp(estimate.sample.log_weights / (2 * n))
        tolerances = 100 * (1 + 100 / sqrt(n)) * (np.abs(null[HIGH, :, :m]) @ rounding)
        return Predictor(design, np.concatenate([null, fitted], axis=1), tolerances, absorbed)

    def __call__(self, block: Block, batch: Batch) -> tuple[Double, Mask | None]:
        """Return the predictions, and which rows a rank-deficient fit leaves undetermined.

        Those break a relation that held among the columns in the fit, so the data says nothing
        about them, and they are NaN.
        """
        combined, undetermined = combine(block, self.rows), None
        if self.absorbed is not None:
            combined, undetermined = self.absorbed.added(combined, batch)
        values = combined[:, -1]
        if self.design.offsets:
            values += self.design.offset(batch, self.design.known(batch)) or 0.0
        if len(self.tolerances):
            broken = np.count_nonzero(np.abs(combined.high[:, :-1]) > self.tolerances, axis=1) > 0
            undetermined = broken if undetermined is None else broken | undetermined
        if undetermined is not None:
            values.high[undetermined] = np.nan
        return values, undetermined
