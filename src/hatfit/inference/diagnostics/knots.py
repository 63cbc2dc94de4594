"""Whether smooths have enough knots: a test for what they leave in the residuals.

Each gap between knots is cut into cells. If a smooth can follow the curve, a cell's residuals sum
to about zero. Each sum is judged by its own squares, so unequal noise does not look like a curve.
"""

from math import prod

import numpy as np

from hatfit.design.smooths import SmoothTerm
from hatfit.design.terms import Term
from hatfit.design.variables import Known, numbers
from hatfit.inference import distributions, posterior
from hatfit.inference.diagnostics.residual_tests import Outcome
from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import Visit, over_rows
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Matrix, Vector

_ROWS_PER_CELL, _MOST_CELLS = 6, 200


def lack_of_fit(estimate: Estimate) -> list[Outcome]:
    """Return for each smooth the chi-square of its cells over its expectation, and the p-value."""
    design, unit = estimate.design, estimate.residual_norm
    edges = [_edges(smooth, estimate.nobs) for smooth in design.smooths]

    def sums(visit: Visit) -> list[Matrix]:
        known, scores = design.known(visit.batch), visit.scaled(unit) * visit.single.roots()
        found: list[Matrix] = []
        for smooth, own in zip(design.smooths, edges, strict=True):
            cells, count = _cells(smooth, own, visit, known), prod(len(e) + 1 for e in own)
            terms = scores * _multiplier(smooth, visit, known)
            repeated = terms if visit.counts is None else terms * visit.counts
            powers = repeated, repeated * terms
            found.append(np.array([np.bincount(cells, each, count) for each in powers], float))
        return found

    totals = over_rows(estimate, sums, lambda a, b: list(map(np.add, a, b)), ordered=False)
    edf = posterior.edf(estimate)
    return [
        _outcome(own[0], own[1], len(smooth.columns), edf[smooth.name])
        for smooth, own in zip(design.smooths, totals, strict=True)
    ]


def _outcome(sums: Vector, squares: Vector, columns: int, edf: float) -> Outcome:
    used = squares > 0
    cells = int(np.count_nonzero(used))
    if cells <= columns + 1:  # There is a knot for every distinct value.
        return Outcome()
    chi2, df = float((np.square(sums[used]) / squares[used]).sum()), cells - 1 - edf
    return Outcome(chi2 / df, float(distributions.chi2_p(chi2, df)))


def _edges(smooth: SmoothTerm, rows: int) -> list[Vector]:
    """Return the inner edges of the cells along each input, measured from its first knot."""
    wanted = min(rows / _ROWS_PER_CELL, _MOST_CELLS) ** (1 / len(smooth.part.inputs))
    edges = []
    for knots in (smooth.functions.knots[k] for k in smooth.part.inputs):
        gaps = len(knots) - 1
        places = np.linspace(0, gaps, gaps * max(2, round(wanted / gaps)) + 1)[1:-1]
        edges.append(np.interp(places, np.arange(gaps + 1), knots - knots[0]))
    return edges


def _cells(smooth: SmoothTerm, edges: list[Vector], visit: Visit, known: Known) -> Indices:
    inputs = smooth.term.variables[0].inputs
    x = Double.side_by_side([numbers(each, visit.batch, known) for each in inputs]).high
    cells = np.zeros(len(x), np.int64)
    for k, own in zip(smooth.part.inputs, edges, strict=True):
        along = own.searchsorted(smooth.functions.margins[k].wrapped(x[:, k]))
        cells = cells * (len(own) + 1) + along
    return cells


def _multiplier(smooth: SmoothTerm, visit: Visit, known: Known) -> Vector | float:
    """Return what the smooth is multiplied by in each row: zero outside its level of ``by``."""
    term = smooth.term
    if len(term.variables) == 1:
        return 1.0
    entries = Term(term.variables[1:], term.full[1:]).entries(visit.batch, known)
    values = 1.0 if entries.values is None else entries.values.high
    return np.asarray(((entries.columns == smooth.copy) * values).sum(axis=1))
