"""The N × N form, for more columns than rows.

A ridge solution lies in the span of the rows. Factoring their N × N inner products gives an
orthonormal basis of that span, and in it a narrow problem with the same fitted values under every
penalty. Beside an intercept, the rows are first taken about one of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hatfit.data.memory import MemorySource
from hatfit.design.counts import COUNTS_KEY, Counts
from hatfit.design.design import Design
from hatfit.design.screen import Screen
from hatfit.design.terms import Term
from hatfit.design.variables import Numeric
from hatfit.design.weights import WEIGHTS_KEY
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows
from hatfit.formula.syntax import Name
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import SIGMAS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine, matmul
from hatfit.numerics.types import Array, Vector
from hatfit.solvers import direct
from hatfit.solvers.passes import Blocks, Columns
from hatfit.solvers.penalized.augmented import unless_constant
from hatfit.solvers.penalized.combinations import row_sums
from hatfit.solvers.penalized.transposed import Transposed
from hatfit.solvers.penalty import Penalty
from hatfit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class DualForm:
    """A wide problem's narrow equivalent, whose penalty is never standardised again.

    Attributes
    ----------
    wide, problem
        The wide problem, with its sample and with its powers taken about zero, and the narrow one.
    basis
        Each narrow column's direction, as a combination of the ones, the wide rows and a zero.
    """

    wide: Problem
    problem: Problem
    rows: "_Differences"
    basis: Stack

    @staticmethod
    def of(wide: Problem, standardize: bool, *, rounded: bool = False) -> "DualForm":
        """Factor the rows. With `rounded`, those within rounding of the others' span are in it."""
        if (design := wide.design.plain) is not wide.design:
            wide = Problem(design, wide.rows, wide.screen)
        data = Transposed.of(wide)
        wide, n = wide.counted(data.sample), data.sample.rows
        direct.require_memory(n + 2)
        rows = _Differences(data, int(data.roots().argmax()) if design.intercept else None)
        rows = replace(rows, scales=rows.spreads()) if standardize else rows
        precision = np.full(n + 2, design.precision.max() if rounded else 0.0)
        layout = Columns(n + 2, n + 1, False, precision)
        factorization = Blocks.held(rows.blocks, wide.parallel).solve(layout)[0].factorization
        assert factorization is not None
        columns = Double.columns_of(factorization.root[:, factorization.kept], n + 1)[1:]
        problem = _problem(wide, columns, data.responses(), data.weights())
        return DualForm(wide, problem, rows, factorization.inverse[:, factorization.kept])

    def slopes(self, narrow: Stack) -> Double:
        """Return the wide coefficients of Φ for each row of narrow ones, in the rows' order."""
        # Both factors go as one over the size of Φ, so their product could leave the range.
        units = np.ldexp(0.5, np.frexp(np.abs(narrow[HIGH]).max(axis=1, keepdims=True))[1])
        matrix = matmul(narrow / units, self.basis)
        parts = [combine(block, matrix).rearranged(np.transpose) for block in self.rows.blocks()]
        slopes, scales = Double.side_by_side(parts) * Double(units), self.rows.scales
        return slopes if scales is None else slopes / Double(scales) / Double(scales)

    def widened(self, solutions: list[Solution]) -> list[Solution]:
        """Carry solutions of the narrow problem back to the user's columns."""
        data, width = self.rows.data, self.basis.shape[1]
        narrow = np.concatenate([each.negated for each in solutions], axis=1)
        slopes = self.slopes(Double.rows_of(narrow, width + 1)[:, 1:].stacked())
        constants = Double.rows_of(narrow, 1)
        if (origin := self.rows.origin) is not None:
            row = [chunk[None, :, origin].rearranged(np.copy) for chunk in data.chunks()]
            constants = constants - row_sums(slopes * Double.side_by_side(row))[:, None]
        order, m = np.argsort(data.places()), data.design.predictors
        negated = Double.side_by_side([constants, slopes[:, order]]).stacked()
        coefs = 0.0 - negated[HIGH, :, :m]
        coefs[:, 0] += 0.0 if data.design.intercept else np.nan
        scales = None if self.rows.scales is None else self.rows.scales[order]
        return [
            each._replace(
                coef=coefs[k],
                negated=negated[:, k : k + 1].copy(),
                factorization=None,
                penalty=Penalty.of_ridge(m, each.ridge, scales),
            )
            for k, each in enumerate(solutions)
        ]


@dataclass(frozen=True, eq=False)
class _Differences:
    """Φᵀ, with the row `origin` of Φ subtracted from all, and each column divided by its scale."""

    data: Transposed
    origin: int | None
    scales: Vector | None = None

    def blocks(self) -> Iterator[Block]:
        first, k = 0, self.origin
        for chunk in self.data.chunks():
            count = len(chunk.high)
            scales = None if self.scales is None else self.scales[first : first + count]
            # The direct solver wants a response, and zeros cost it nothing.
            dense = [chunk if k is None else chunk - chunk[:, k : k + 1], Double(np.zeros(count))]
            yield Block(count, dense, scales, SIGMAS)
            first += count

    def spreads(self) -> Vector:
        """Return each column's weighted standard deviation, or its root mean square."""
        roots, parts = self.data.roots(), []
        shares = np.square(roots / np.hypot.reduce(roots))
        for block in self.blocks():
            sizes = np.abs(block.dense[0].high).max(axis=1)
            values = block.dense[0].high / np.where(sizes > 0, sizes, 1.0)[:, None]
            if self.origin is not None:
                values -= np.einsum("ij,j->i", values, shares)[:, None]
            spreads = sizes * np.sqrt(np.einsum("ij,ij,j->i", values, values, shares))
            parts.append(unless_constant(spreads, sizes))
        return np.concatenate(parts)


def _problem(wide: Problem, x: Double, y: Double, weights: dict[str, Vector]) -> Problem:
    """Return the problem of columns in double-double, which a source holds as pairs."""
    arrays: dict[str, Array] = dict(weights)

    def variable(key: str, values: Double) -> Numeric:
        arrays[key] = np.asfortranarray(
            values.high + 1j * (0.0 if values.low is None else values.low)
        )
        return Numeric(Name(key), (key,) * values.high.shape[1])

    term, response, given = Term((variable("x", x),), (False,)), variable("y", y), wide.design
    weighted = given.weights and replace(given.weights, source=WEIGHTS_KEY)
    design = Design(given.title, {}, (term,), given.intercept, (response,), (), weighted)
    design = replace(design, counts=given.counts and Counts(COUNTS_KEY))
    return Problem(design, Rows(MemorySource(arrays, len(x.high)), wide.rows.engine), Screen(()))
