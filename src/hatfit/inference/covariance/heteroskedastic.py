"""HC0 to HC3, which let each row have its own variance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.counts import one_copy
from hatfit.engines.problem import Piece, Problem, data_changed
from hatfit.errors import DataError
from hatfit.inference.covariance.meat import FAR, Meat, Products
from hatfit.inference.leverage import HatDiagonal, Leverage
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.numerics.block import ROOTS
from hatfit.numerics.gram import Gram, GramBuilder
from hatfit.numerics.products import transformed
from hatfit.numerics.types import Vector

LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}  # Of 1 − h, under each score.


@dataclass(frozen=True, slots=True)
class _Sums:
    """A Gram matrix for each response, and what `Meat` says of the rows of high leverage."""

    grams: list[Gram]
    inflation: float
    far_residuals: Vector
    leverage_error: float

    def merged(self, other: "_Sums") -> "_Sums":
        return _Sums(
            list(map(Gram.merged, self.grams, other.grams)),
            max(self.inflation, other.inflation),
            np.minimum(self.far_residuals, other.far_residuals),
            max(self.leverage_error, other.leverage_error),
        )


@dataclass(frozen=True, slots=True)
class Heteroskedastic:
    """The products of each row's score, divided by a power of 1 − h in HC2 and HC3."""

    kind: str

    def meat(self, fit: OrthonormalFit, problem: Problem) -> Meat:
        """Sum the rows' products again, with |w r| in place of √w."""
        adjusted = 0 if self.kind == "HC1" else None
        if not fit.responses:
            return Meat(self.kind, None, adjusted=adjusted)
        leverage = Leverage.of(fit, problem) if LEVERAGE_POWERS[self.kind] else None
        width = fit.rank if not fit.may_square else 4 if leverage is None else leverage.width
        sums = problem.reduce_pieces(
            partial(self._sums, fit, leverage), _Sums.merged, width=width, ordered=False
        )
        return Meat(
            self.kind,
            Products.of(sums.grams, fit.basis if fit.may_square else None, problem.parallel),
            adjusted=adjusted,
            inflation=sums.inflation,
            far_residuals=sums.far_residuals,
            leverage_error=sums.leverage_error,
            rounding=sums.leverage_error if fit.design.absorbed else 0.0,
        )

    def _sums(
        self, fit: OrthonormalFit, leverage: Leverage | None, pieces: Iterator[Piece]
    ) -> _Sums | None:
        builders = [GramBuilder() for _ in fit.responses]
        inflation, error, far_residuals = 1.0, 0.0, np.full(len(builders), inf)
        for block, batch in pieces:
            rows, far = fit.predictors(block), None
            factors = roots = None if block.weights is None else block.roots()
            if leverage is not None:
                found = leverage(rows, batch)
                complement = self._defined(found, batch)
                inflation, error = max(inflation, found.inflation), max(error, found.error)
                far = np.flatnonzero(complement < 1 / FAR) if found.inflation > FAR else None
                divisors = complement ** LEVERAGE_POWERS[self.kind]
                factors = (1.0 if roots is None else roots) / divisors
            if (counts := fit.design.copies(batch)) is not None:
                roots = one_copy(block, counts).roots()  # Each copy has a score of its own.
            rows = rows if fit.may_square else transformed(rows, fit.dual)
            for k, residuals in enumerate(fit.residuals(block)):
                # A row only adds to each variance, so float64 is enough for its weight.
                sizes = np.abs(residuals.high if roots is None else residuals.high * roots)
                if far is not None:
                    far_residuals[k] = sizes[far].min(initial=far_residuals[k])
                if factors is not None:
                    sizes *= factors
                if not builders[k].add(replace(rows, weights=sizes, weighting=ROOTS)):
                    raise data_changed()
        grams = [gram for builder in builders if (gram := builder.finish())]
        return _Sums(grams, inflation, far_residuals, error) if grams else None

    def _defined(self, diagonal: HatDiagonal, batch: Batch) -> Vector:
        """Return 1 − h, which must not be zero."""
        complement = diagonal.complement
        if diagonal.inflation == inf:  # The pass will be made again, with a more accurate fit.
            return np.where(complement > 0, complement, 1.0)
        if not complement.all():
            raise DataError(
                f"{self.kind} is undefined, as {batch.place(int(complement.argmin()))} has "
                "leverage 1: it decides a coefficient alone, as the only row of a level does."
                '\n  Leave out that row, or use cov="HC1".'
            )
        return complement
