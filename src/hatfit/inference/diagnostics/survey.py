"""One pass over the residuals, which gathers what most checks need in flat memory."""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from hatfit.design.counts import total
from hatfit.inference import distributions
from hatfit.inference.auxiliary import with_responses
from hatfit.inference.diagnostics.influence import Deletion, Influence, over_deletions
from hatfit.inference.diagnostics.listing import MOST_NAMED
from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import Visit
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import added, residual_products
from hatfit.numerics.types import Vector


@dataclass(frozen=True, slots=True)
class Extreme:
    """A row that stands out: by how much, where it is in the data, and its name."""

    size: float
    position: int
    place: str


@dataclass(frozen=True, slots=True)
class Neighbours:
    """Sums over neighbouring rows of the weighted residuals e, in units of their overall length.

    Attributes
    ----------
    steps, products
        The sums of the squared differences between neighbours, and of their products.
    ends, end_leverages
        The residuals and the leverages of the first and the last row.
    overlap, pairs
        The sum of the hat matrix's entries between neighbours, and how many pairs it covers.
    lagged, first_row
        Σ √w x times the e before, and the first row's √w x, for each column x of [1 Φ].
    """

    steps: float
    products: float
    ends: tuple[float, float]
    end_leverages: tuple[float, float]
    overlap: float
    pairs: int
    lagged: Stack
    first_row: Stack

    def merged(self, later: "Neighbours") -> "Neighbours":
        """Join the rows that follow."""
        before, after = self.ends[1], later.ends[0]
        seam = Double(*later.first_row) * before
        return Neighbours(
            self.steps + later.steps + (after - before) ** 2,
            self.products + later.products + before * after,
            (self.ends[0], later.ends[1]),
            (self.end_leverages[0], later.end_leverages[1]),
            self.overlap + later.overlap,
            self.pairs + later.pairs,
            added(added(self.lagged, later.lagged), np.array([seam.high, seam.low])),
            self.first_row,
        )


@dataclass(frozen=True, slots=True)
class Survey:
    """What the pass learns about a run of rows.

    Attributes
    ----------
    powers
        The sums of the powers of e, from the 0th to the 4th.
    influential, outlying
        The row of greatest Cook's distance, and those of greatest |rstandard|, in that order.
    outliers, alone
        How many rows are outliers, and how many have leverage one.
    """

    powers: Vector
    neighbours: Neighbours
    influential: list[Extreme]
    outlying: list[Extreme]
    outliers: int
    alone: int

    def merged(self, later: "Survey") -> "Survey":
        """Join the rows that follow."""
        return Survey(
            self.powers + later.powers,
            self.neighbours.merged(later.neighbours),
            _greatest(self.influential + later.influential, 1),
            _greatest(self.outlying + later.outlying, MOST_NAMED),
            self.outliers + later.outliers,
            self.alone + later.alone,
        )


def survey(estimate: Estimate, outlier_level: float) -> Survey:
    """Make the pass. Normal noise gives any outlier at all with the chance `outlier_level`."""
    unit, limit = estimate.residual_norm or 1.0, _outlier_limit(estimate, outlier_level)

    def on_rows(visit: Visit, rows: Deletion, measure: Influence) -> Survey:
        e, sizes = visit.scaled(unit), np.abs(rows.rstandard)
        outliers = int(np.count_nonzero(sizes > limit))
        return Survey(
            powers_of(e, visit.counts),
            _neighbours(visit, e, rows.leverage, measure),
            _extremes(visit, rows.cooks_distance, 1),
            _extremes(visit, sizes, min(max(outliers, 1), MOST_NAMED)),
            outliers,
            int(np.count_nonzero(rows.complement == 0)),
        )

    return over_deletions(estimate, on_rows, Survey.merged)[0]


def powers_of(e: Vector, counts: Vector | None) -> Vector:
    """Return the sums of the powers, from the 0th to the 4th."""
    squares = e * e
    powers = np.ones(len(e)), e, squares, squares * e, squares**2
    return np.array([total(each, counts) for each in powers])


def _outlier_limit(estimate: Estimate, level: float) -> float:
    """Return the |rstandard| whose rstudent is at Bonferroni's limit."""
    confidence, df = 1 - max(level / estimate.nobs, 1e-15), estimate.df_resid
    if estimate.known_noise:
        return distributions.critical_t(confidence, inf)
    if not df > 1:
        return inf
    return sqrt(df / (1 + (df - 1) / distributions.critical_t(confidence, df - 1) ** 2))


def _neighbours(visit: Visit, e: Vector, leverage: Vector, measure: Influence) -> Neighbours:
    design, block, roots = measure.fit.design, visit.block, visit.block.roots()
    m, before, first = design.predictors, np.append(0.0, e[:-1]), np.zeros(len(e))
    first[0] = 1.0
    both = with_responses(block, design, [Double(before / roots), Double(first / roots)])
    sums = residual_products(both, Double(np.eye(2, m + 2, m)).stacked())[:, :, :m]
    return Neighbours(
        float(np.square(np.diff(e)).sum()),
        float((before * e).sum()),
        (float(e[0]), float(e[-1])),
        (float(leverage[0]), float(leverage[-1])),
        float(measure.leverage.beside(measure.fit.predictors(block), visit.batch).sum()),
        len(e) - 1,
        sums[:, :1],
        sums[:, 1:],
    )


def _extremes(visit: Visit, sizes: Vector, count: int) -> list[Extreme]:
    """Return the rows of greatest size, other than NaN."""
    sizes, batch = np.fmax(sizes, -1.0), visit.batch
    rows = [int(sizes.argmax())] if count == 1 else np.argsort(-sizes, kind="stable")[:count]
    return [
        Extreme(float(sizes[row]), int(batch.positions[row]), batch.place(row))
        for row in rows
        if sizes[row] >= 0
    ]


def _greatest(rows: list[Extreme], count: int) -> list[Extreme]:
    return sorted(rows, key=lambda row: -row.size)[:count]
