"""HC0 to HC3 for many groups, in one further pass."""

from dataclasses import dataclass, replace
from functools import partial
from math import inf, nan

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.grouping.passes import Summed
from hatfit.inference.auxiliary import with_responses
from hatfit.inference.covariance.heteroskedastic import LEVERAGE_POWERS
from hatfit.inference.orthonormal_fit import exact_roots
from hatfit.inference.sandwich import Sandwich, normalised, standard_errors
from hatfit.inference.statistics import Statistics
from hatfit.inference.symmetric import diagonals
from hatfit.numerics.batched import Grams, combine_each
from hatfit.numerics.block import ROOTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import ROUNDING
from hatfit.numerics.types import Floats, Indices, Mask, Matrix, Vector
from hatfit.solvers.groups import LAST_DIGIT, Solutions, in_slices
from hatfit.solvers.penalized.combinations import row_sums

_HIGH_LEVERAGE = 0.75  # Above this, 1 − h in float64 would lose digits.
_LEAST_COMPLEMENT = 1e-9  # Below this, only a single fit can tell whether the leverage is 1.


@dataclass(frozen=True, slots=True, eq=False)
class Sandwiches:
    """Each group's `Sandwich`, whose noise is NaN for aliased columns, and its standard errors.

    Those that are not `settled` need the refinement that a single fit makes.
    """

    name: str
    meats: Double
    noise: Matrix
    df: Vector
    se: Matrix
    settled: Mask

    def __getitem__(self, k: int) -> Sandwich:
        kept = np.flatnonzero(~np.isnan(self.noise[k]))
        df = float(self.df[k])
        meat = self.meats[k][np.ix_(kept, kept)]
        return Sandwich(self.name, meat, self.noise[k, kept], int(df) if df.is_integer() else df)


def heteroskedastic(kind: str, rows: Summed, found: Solutions, fits: Statistics) -> Sandwiches:
    """Sum each group's products again with |w r| in place of √w, and rotate them to its basis."""
    design, power = rows.split.design_of(0), LEVERAGE_POWERS[kind]
    m, shown, kept = design.predictors, design.shown, ~np.isnan(found.coef)
    count, df = len(kept), fits.df_resid
    scored = found.settled & (df > 0) & (found.residual_norm > 0) & kept.any(axis=1)
    units = np.ldexp(1.0, np.frexp(np.where(scored, fits.residual_sd, 1.0))[1])
    inverses = found.inverse[:, :, shown.start if power else m :].copy()
    inverses[~scored] = 0.0
    inverses[:, :, -1] /= units[:, None, None]
    grams, places, far = rows.grams_of(partial(_scores, design, inverses, power), m)

    inflation, scales = np.ones(count), np.broadcast_to(fits.scale, count)
    with np.errstate(all="ignore"):  # What overflows is not settled.
        for groups, complements in far:
            np.maximum.at(inflation, groups, 1.0 / complements)
        factors = np.square(units / scales) * (fits.nobs / df if kind == "HC1" else 1.0)
        factors = np.where(scored, factors, np.where(df > 0, 0.0, nan))
        drift = found.error * inflation

    def rotated(at: slice) -> tuple[Floats, ...]:
        users = found.inverse if design.expansion is None else found.user_inverse
        bases = found.inverse[at, :, shown, :m], users[at, :, shown, shown]
        return _rotated(grams[places[at]], *bases, factors[at], drift[at])

    high, low, noise, errors, relative = in_slices(rotated, count, m + 1, rows.problem.parallel)
    aliased = ~kept[:, shown]
    noise[aliased] = errors[aliased] = nan
    settled = ((relative <= LAST_DIGIT) | aliased).all(axis=1) | ~scored
    tests = np.full(count, inf) if fits.known_noise else df
    return Sandwiches(kind, Double(high, low), noise, tests, scales[:, None] * errors, settled)


def _rotated(
    grams: Grams, basis: Floats, user_basis: Floats, factors: Vector, drift: Vector
) -> tuple[Floats, ...]:
    """Return the meats' two parts and noise, then the standard errors and their relative errors.

    The fit's rounding moves each error by the share `drift` of the greatest along the basis.
    """
    with np.errstate(all="ignore"):
        sums, noise = grams.products(basis)
        meats = sums * Double(factors[:, None, None])
        noise = np.nan_to_num(factors[:, None] * noise + 4 * ROUNDING * diagonals(meats))
        loadings = Double(*np.ascontiguousarray(user_basis.transpose(1, 0, 3, 2)))
        errors, (vectors, lengths) = standard_errors(loadings, meats, noise), normalised(loadings)
        squares, variances = np.square(vectors.high), np.square(errors / lengths)
        greatest = np.einsum("kii->k", meats.high)[:, None] * np.einsum("kij->ki", squares)
        relative = drift[:, None] * np.sqrt(greatest / variances)
        relative += np.einsum("kij,kj->ki", squares, noise) / variances
    assert meats.low is not None
    return meats.high, meats.low, noise, errors, relative


def _scores(
    design: Design, combinations: Floats, power: float, block: Block, groups: Indices
) -> tuple[Block, tuple[Indices, Vector]]:
    """Weight rows by their scores. Also return the group and 1 − h of those of high leverage.

    The `combinations` give any basis vectors, and then the residuals.
    """
    values = combine_each(block, groups, combinations)
    sizes, far, complements = np.abs(values.high[:, -1]), np.zeros(0, np.int64), np.zeros(0)
    roots = None if block.weights is None else block.roots()
    if roots is not None:
        sizes = sizes * roots * roots
    if power:
        q = values.high[:, :-1] if roots is None else values.high[:, :-1] * roots[:, None]
        complement = 1.0 - np.einsum("ij,ij->i", q, q)
        if len(far := np.flatnonzero(complement < 1 - _HIGH_LEVERAGE)):
            exact = values[far, :-1]
            if block.weights is not None:
                weights = replace(block, rows=len(far), weights=block.weights[far])
                exact *= Double.columns_of(exact_roots(weights), len(far))
            complements = (1.0 - row_sums(exact * exact)).high
            complements[complements < _LEAST_COMPLEMENT] = 0.0
            complement[far] = np.where(complements > 0, complements, 1.0)
        sizes /= complement**power
    predictors = with_responses(block, design, [])
    return replace(predictors, weights=sizes, weighting=ROOTS), (groups[far], complements)
