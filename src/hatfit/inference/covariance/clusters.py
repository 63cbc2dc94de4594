"""The clustered covariance, which lets the rows of a cluster be correlated in any way."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from hatfit.data.integers import require_unrounded
from hatfit.data.source import Batch, Labels
from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.inference.covariance.cluster_totals import Backlog, Scores, gathered
from hatfit.inference.covariance.meat import Meat, Products
from hatfit.inference.covariance.symmetric import diagonals
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import transformed
from hatfit.numerics.types import Indices, Spread
from hatfit.solvers.passes import gram_of

_BLOCK_VALUES = 1 << 22
_VANISHED = 1e-14  # Totals below this share of the residuals' size are zero by construction.


@dataclass(frozen=True, slots=True)
class Clustered:
    """The clusters in a column, with the small-sample correction of Stata and R."""

    column: str

    def meat(self, fit: OrthonormalFit, problem: Problem) -> Meat:
        """Sum the products of every cluster's total score."""

        def on_block(block: Block, batch: Batch) -> Backlog:
            labels, rows = batch.columns[self.column], fit.predictors(block)
            assert isinstance(labels, np.ndarray | Labels)
            own = gathered([Scores.of(rows, labels, fit.weighted_residuals(block))])
            places = np.arange(fit.design.predictors) if rows.places is None else rows.places
            return Backlog((own,), places)

        backlog = problem.reduce(on_block, Backlog.merged, ordered=False)
        totals = backlog.total()
        if isinstance(totals.labels, np.ndarray):
            require_unrounded(totals.labels, "the column of clusters")
        if (count := len(totals.labels)) < 2:
            raise DataError(
                "all the rows are in one cluster, so the clustered covariance is undefined.\n"
                '  Give at least two clusters, or use cov="HC1".'
            )
        name = f"clustered, {count:,} clusters"
        products = _products(fit, totals, backlog.places, problem.spread) if fit.responses else None
        return Meat(name, products, factor=count / (count - 1), adjusted=1, df=count - 1)


def _products(fit: OrthonormalFit, totals: Scores, places: Indices, spread: Spread) -> Products:
    size = len(places)
    dual = Double.rows_of(fit.dual, size)
    basis = dual.rearranged(lambda part: np.pad(part, ((0, 0), (1, 0)))).stacked()
    rows = len(totals.labels) if fit.may_square else max(4 * size, _BLOCK_VALUES // size)

    def gram(response: int) -> Gram:
        blocks = totals.blocks(response, places, rows)
        prepared = blocks if fit.may_square else (transformed(block, basis) for block in blocks)
        return reduce(Gram.merged, map(gram_of, prepared))

    grams = list(map(gram, range(len(fit.responses))))
    products = Products.of(grams, basis if fit.may_square else None, spread)
    if (diagonals(products.sums).sum(axis=1) < np.square(_VANISHED * fit.residual_sds)).any():
        raise DataError(
            "the model gives each cluster its own coefficients, so the clustered covariance is "
            'undefined.\n  Cluster by wider groups, or use cov="HC1".'
        )
    return products
