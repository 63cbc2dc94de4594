"""Ridge regression by the direct solver, in whichever form suits the shape of the problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hatfit.engines.cross_products import CrossProducts
from hatfit.engines.problem import Problem
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers import direct
from hatfit.solvers.choose import Shape
from hatfit.solvers.direct import NormalEquations, Step
from hatfit.solvers.penalized import augmented, evidence, tuning
from hatfit.solvers.penalized.dual import DualForm
from hatfit.solvers.penalized.leave_one_out import LeftOut, leave_one_out
from hatfit.solvers.penalized.spectrum import Spectrum
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution, Solved


def from_sums_alone(
    equations: NormalEquations, ridge: Ridge | Sequence[float], *, known: bool = False
) -> list[Solution]:
    """Solve without the rows, under one penalty or one strength for each response.

    ``"auto"`` minimises the generalised cross-validation score. The evidence needs to be told
    whether sigma is `known`.
    """
    if not isinstance(ridge, Ridge):
        return _solutions(equations, ridge, False)
    if ridge.strength == "evidence":
        strengths = evidence.ridge_strengths(equations, ridge.standardize, known)
    elif isinstance(ridge.strength, str):
        strengths = tuning.by_gcv(equations, ridge.standardize)
    else:
        strengths = [ridge.strength] * (equations.layout.size - equations.layout.predictors)
    return _solutions(equations, strengths, ridge.standardize)


def _solutions(
    equations: NormalEquations, strengths: Sequence[float], standardize: bool
) -> list[Solution]:
    def solve(strength: float) -> list[Solution]:
        penalty = augmented.ridge_penalty(equations.layout, equations.gram, strength, standardize)
        return augmented.solve(equations, penalty)

    return each_with(strengths, solve)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A problem after its first pass, ready for any penalty. If it was wide, it is now narrow."""

    problem: Problem
    equations: NormalEquations
    standardize: bool
    cross_products: CrossProducts | None = None
    dual: DualForm | None = None

    @staticmethod
    def of(problem: Problem, standardize: bool = False, step: Step | None = None) -> "Prepared":
        """Make the first pass. A wide problem takes the N × N form, unless a `step` is given."""
        if step is None and Shape.of(problem).is_wide:
            dual = DualForm.of(problem, standardize)
            narrow, _, equations = direct.summed(dual.problem)
            return Prepared(narrow, equations, False, None, dual)
        problem, sums, equations = direct.summed(problem, step or direct.EXACT)
        return Prepared(problem, equations, standardize, sums)

    def solve(self, strengths: Sequence[float]) -> Solved:
        """Solve for each response, given a penalty for each."""
        found = _solutions(self.equations, strengths, self.standardize)
        if self.dual is None:
            return Solved(self.problem, found, self.cross_products)
        return Solved(self.dual.wide, self.dual.widened(found))

    def leave_one_out(self, strengths: Sequence[float] | Vector, *, keep: bool = False) -> LeftOut:
        """Return the exact leave-one-out errors of some penalties; with `keep`, of every row."""
        grid = np.asarray(strengths, float)
        return leave_one_out(self.problem, self.equations.gram, grid, self.standardize, keep=keep)

    def best_strengths(self, rule: str = "auto") -> list[float]:
        """Return each response's penalty of least leave-one-out error, or of greatest evidence."""
        if rule == "evidence":
            known = evidence.knows_sigma((self.dual.wide if self.dual else self.problem).design)
            return evidence.ridge_strengths(self.equations, self.standardize, known)
        return tuning.by_leave_one_out(self.problem, self.equations.gram, self.standardize)

    def spectrum(self) -> Spectrum:
        """Return the decomposition that gives the fit under every penalty."""
        return Spectrum.of(self.equations, self.standardize)

    def path(self, spectrum: Spectrum, strengths: Vector, response: int) -> Matrix:
        """Return the coefficients of Φ in the penalty's units, with a row for each penalty."""
        path, dual = spectrum.coefficients(strengths, response), self.dual
        if dual is None:
            return path
        path, scales = dual.slopes(Double(path).stacked()).high, dual.rows.scales
        path = path if scales is None else path * scales
        return path[:, np.argsort(dual.rows.data.places())]


def each_with(
    strengths: Sequence[float], solve: Callable[[float], Sequence[Solution]]
) -> list[Solution]:
    """Solve once for each distinct penalty, and give each response its own."""
    found = {strength: solve(float(strength)) for strength in dict.fromkeys(strengths)}
    return [found[strength][response] for response, strength in enumerate(strengths)]
