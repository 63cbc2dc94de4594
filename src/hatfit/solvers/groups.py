"""The closed-form solutions of many groups at once, as far as their Gram matrices give them."""

from dataclasses import dataclass

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.grouping.group_tally import USED, GroupTally
from hatfit.engines.threads import Engine, Threads
from hatfit.numerics.batched import Appraisals
from hatfit.numerics.error_bounds import COEF_ERROR, IMPROVABLE, RESIDUAL, RESIDUAL_ERROR
from hatfit.numerics.types import Floats, Indices, Mask, Matrix, Vector
from hatfit.solvers.direct import EXACT_TOLERANCE

_WORK_PER_TASK = 1 << 18


@dataclass(frozen=True, slots=True, eq=False)
class Solutions:
    """Parts of each group's `Solution` and `Geometry`, with a row for each group.

    Those that are not `settled` need more digits than their Gram matrix has.
    """

    coef: Matrix
    unit_errors: Matrix
    negated: Floats
    residual_norm: Vector
    settled: Mask


def solve(design: Design, tally: GroupTally, groups: Indices, engine: Engine) -> Solutions:
    """Solve some of the groups of a tally."""
    m, rows = design.predictors, tally.counts[groups, USED]

    def appraised(at: slice) -> Appraisals:
        return tally.grams.appraised(
            groups[at], rows[at], design.precision, design.expansion, intercept=design.intercept
        )

    step = max(1, _WORK_PER_TASK // design.size**3)
    threads = engine if isinstance(engine, Threads) else Threads()
    parts = list(threads.map(appraised, (slice(k, k + step) for k in range(0, len(rows), step))))
    unit_errors, found = np.concatenate([part.found for part in parts]).transpose(1, 0, 2)
    amplification = np.concatenate([part.amplification for part in parts])
    coef, rank = found[:, :m], np.count_nonzero(~np.isnan(found[:, :m]), axis=1)
    # With no spare row the residual is zero, and no pass is needed to make sure of that.
    exact = (rows == rank) & (found[:, RESIDUAL] == 0) & (found[:, COEF_ERROR] <= 2.0**-52)
    settled = (found[:, IMPROVABLE] == 0) | (exact & (coef != 0).all(axis=1))
    settled &= (amplification**2 <= EXACT_TOLERANCE) & (found[:, RESIDUAL_ERROR] <= 1e-6)
    if design.expansion is not None:  # A centred power may expand into an aliased column.
        settled &= rank == len(design.names)
    negated = np.concatenate([part.negated for part in parts])
    return Solutions(coef, unit_errors[:, :m], negated, found[:, RESIDUAL], settled)
