"""Penalties whose strengths the evidence decides: those of smooths, of a ridge, and of a prior."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hatfit.design.design import Design
from hatfit.numerics.factor import BLUR, REMAINDER, factorise
from hatfit.solvers.direct import InconclusiveError, NormalEquations
from hatfit.solvers.penalized import augmented
from hatfit.solvers.penalized.reml import Sigma, best_strengths
from hatfit.solvers.penalized.whitening import StandardForm
from hatfit.solvers.penalty import Penalty, PenaltyBlock
from hatfit.solvers.solution import Solution

_RIGID = 1e6  # A row that outweighs the data by this much is a constraint, to 12 digits.


def penalties(
    design: Design, equations: NormalEquations, prior: PenaltyBlock | None = None
) -> Sequence[Penalty | None]:
    """Return each response's penalty, under a prior or for the design's smooths."""
    known, count = knows_sigma(design), design.size - design.predictors
    if prior is not None:
        penalty = Penalty((prior,))
        return [penalty] * count if known else tuned(equations, penalty, Sigma.STRENGTH)
    blocks = tuple(
        PenaltyBlock(smooth.name, smooth.columns, root, 1.0, "smooth")
        for smooth in design.smooths
        for root in smooth.roots
        if root.any()
    )
    if not blocks:
        return [None] * count
    found = tuned(equations, Penalty(blocks), _noise(known))
    return [_softened(equations, penalty) for penalty in found]


def ridge_strengths(equations: NormalEquations, standardize: bool, known: bool) -> list[float]:
    """Return each response's ridge of greatest evidence. Sigma is `known`, or else estimated."""
    layout = equations.layout
    penalty = augmented.ridge_penalty(layout, equations.gram, 1.0, standardize)
    if penalty is None:
        return [1.0] * (layout.size - layout.predictors)
    return [each.ridge for each in tuned(equations, penalty, _noise(known))]


def _noise(known: bool) -> Sigma:
    return Sigma.KNOWN if known else Sigma.PROFILED


def solve(
    design: Design, equations: NormalEquations, prior: PenaltyBlock | None = None
) -> list[Solution]:
    """Return each response's solution under those penalties."""
    each = penalties(design, equations, prior)
    found = {penalty: augmented.solve(equations, penalty) for penalty in dict.fromkeys(each)}
    return [found[penalty][response] for response, penalty in enumerate(each)]


def knows_sigma(design: Design) -> bool:
    """Tell whether the rows are divided by a known sigma."""
    return design.weights is not None and design.weights.known


def tuned(equations: NormalEquations, penalty: Penalty, noise: Sigma) -> list[Penalty]:
    """Return the penalty with each response's strengths of greatest evidence. No row is read."""
    layout, gram, passes, step = equations
    factor = factorise(
        gram,
        layout.predictors,
        layout.precision,
        intercept=layout.intercept,
        parallel=map if passes is None else passes.parallel,
    )
    blurred = factor.report[BLUR] > 1e-5 * factor.report[REMAINDER]
    if not step.exact_sums and blurred[1 : layout.size].any():
        raise InconclusiveError
    absorbed = layout.absorbed if isinstance(layout, Design) else None
    rows = gram.rows - (absorbed.rank if absorbed else 0)
    strengths = best_strengths(StandardForm.of(layout, factor, rows, penalty), noise)
    return [penalty.with_strengths(own) for own in strengths.tolist()]


def _softened(equations: NormalEquations, penalty: Penalty) -> Penalty:
    """Scale down the rows that are rigid, so that the data's products survive beside theirs."""
    gram = equations.gram
    lengths = np.hypot.reduce(gram.moments(), axis=0) * gram.matrix[0, 0, 0]
    blocks = []
    for block in penalty.blocks:
        assert block.rows is not None
        weights = np.sqrt(block.strength) * np.hypot.reduce(block.rows, axis=1)
        most = _RIGID * np.hypot.reduce(lengths[block.at])
        if weights.max() > most > 0:
            block = replace(block, rows=block.rows * (most / np.maximum(weights, most))[:, None])
        blocks.append(block)
    return Penalty(tuple(blocks))
