"""The clustered covariance, which lets the rows of a cluster be correlated in any way."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from hatfit.data.integers import require_unrounded
from hatfit.data.source import Batch, Labels
from hatfit.design.variables import Factor
from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.inference.covariance.cluster_totals import Backlog, Scores, gathered
from hatfit.inference.covariance.meat import Meat, Products
from hatfit.inference.covariance.repair import repaired
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.inference.symmetric import diagonals
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import transformed
from hatfit.numerics.types import Indices, ParallelMap
from hatfit.solvers.passes import gram_of

_BLOCK_VALUES = 1 << 22
_VANISHED = 1e-14  # Totals below this share of the residuals' size are zero by construction.


@dataclass(frozen=True, slots=True)
class Clustered:
    """The clusters in some columns, with the small-sample correction of Stata and fixest."""

    columns: tuple[str, ...]

    def meat(self, fit: OrthonormalFit, problem: Problem) -> Meat:
        """Sum the products of every cluster's total score.

        Several ways of clustering are combined by inclusion and exclusion, as Cameron, Gelbach and
        Miller do, so that a pair of rows counts once however many clusters it shares.
        """
        columns, counts, total = self.columns, list[int](), None
        note, rounding = "", 0.0
        for size in range(1, len(columns) + 1):
            for keys in combinations(columns, size):
                totals, places = _totals(fit, problem, keys)
                counts.append(len(totals.labels))
                note = note or (_nested_dummies(fit, totals, places) if size == 1 else "")
                if fit.responses:
                    own = _products(fit, totals, places, problem.parallel)
                    total = own if total is None else _added(total, own, 1.0 if size % 2 else -1.0)
        ways = map(_described, columns, counts)
        name, least = "clustered, " + " and ".join(ways), min(counts)
        if total is not None and len(columns) > 1 and (mended := repaired(total, fit)):
            name, (total, rounding) = f"{name}, negative eigenvalues set to zero", mended
        factor, nested_df = least / (least - 1), 0
        if fit.design.absorbed:  # Effects nested in the clusters cost their totals nothing.
            from hatfit.absorb.absorption import absorption_of

            nested_df = absorption_of(problem).nested_df(columns)
        return Meat(
            name, total, factor, adjusted=1, df=least - 1, nested_df=nested_df, note=note,
            rounding=rounding,
        )  # fmt: skip


def _described(column: str, count: int) -> str:
    return f"{count:,} clusters" + ("" if column.startswith("(clusters") else f" by {column}")


def _nested_dummies(fit: OrthonormalFit, totals: Scores, places: Indices) -> str:
    """Point out a factor whose dummies each lie in one cluster, if they inflate the errors."""
    design, spread = fit.design, np.zeros(len(places), np.int64)
    if not len(totals.columns) or (df := fit.rows - fit.rank) <= 0:
        return ""
    sparse = places[len(places) - (design.size - design.dense_size) :]
    spread[sparse] = np.bincount(totals.columns, minlength=len(sparse))  # Over so many clusters.
    for term, columns in design.placed():
        factor, inflation = term.variables[0], np.sqrt(1 + len(columns) / df) - 1
        is_lone = type(factor) is Factor and len(term.variables) == 1
        if is_lone and inflation >= 0.01 and (spread[columns] <= 1).all():
            return (
                f"The dummies of {term.name} are nested in the clusters, and counting them makes "
                f"the errors {inflation:.0%} larger. Absorb them instead: end the formula with "
                f"| {factor.inputs[0]}."
            )
    return ""


def _added(a: Products, b: Products, sign: float) -> Products:
    return Products(a.sums + b.sums * sign, a.noise + b.noise)


def _totals(fit: OrthonormalFit, problem: Problem, keys: Sequence[str]) -> tuple[Scores, Indices]:
    """Return the total score of each combination of labels, and where its columns belong."""

    def on_block(block: Block, batch: Batch) -> Backlog:
        rows, labels = fit.predictors(block), [batch.columns[key] for key in keys]
        own = gathered([Scores.of(rows, labels, fit.weighted_residuals(block))])
        places = np.arange(fit.design.predictors) if rows.places is None else rows.places
        return Backlog((own,), places)

    backlog = problem.reduce(on_block, Backlog.merged, ordered=False)
    totals = backlog.total()
    for labels in totals.labels.columns:
        if not isinstance(labels, Labels):
            require_unrounded(labels, "the column of clusters")
    if len(totals.labels) < 2:
        raise DataError(
            "all the rows are in one cluster, so the clustered covariance is undefined.\n"
            '  Give at least two clusters, or use cov="HC1".'
        )
    return totals, backlog.places


def _products(
    fit: OrthonormalFit, totals: Scores, places: Indices, parallel: ParallelMap
) -> Products:
    size = len(places)
    dual = Double.rows_of(fit.dual, size)
    basis = dual.rearranged(lambda part: np.pad(part, ((0, 0), (1, 0)))).stacked()
    rows = len(totals.labels) if fit.may_square else max(4 * size, _BLOCK_VALUES // size)

    def gram(response: int) -> Gram:
        blocks = totals.blocks(response, places, rows)
        prepared = blocks if fit.may_square else (transformed(block, basis) for block in blocks)
        return reduce(Gram.merged, map(gram_of, prepared))

    grams = list(map(gram, range(len(fit.responses))))
    products = Products.of(grams, basis if fit.may_square else None, parallel)
    if (diagonals(products.sums).sum(axis=1) < np.square(_VANISHED * fit.residual_sds)).any():
        raise DataError(
            "the model gives each cluster its own coefficients, so the clustered covariance is "
            'undefined.\n  Cluster by wider groups, or use cov="HC1".'
        )
    return products
