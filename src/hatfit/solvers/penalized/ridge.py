"""Ridge regression by the direct solver, in whichever form suits the shape of the problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers import direct
from hatfit.solvers.direct import Layout
from hatfit.solvers.passes import Summed
from hatfit.solvers.penalized import dual, penalised, tuning
from hatfit.solvers.penalized.leave_one_out import LeftOut, leave_one_out
from hatfit.solvers.penalized.spectrum import Spectrum
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import Solution


def solve(problem: Problem, penalty: Ridge) -> list[Solution]:
    """Return the solution for each response. ``"auto"`` gives each a penalty of its own."""
    design, strength, standardize = problem.design, penalty.strength, penalty.standardize
    if isinstance(strength, str):
        prepared = Prepared.of(problem, standardize)
        return prepared.solve(prepared.best_strengths())
    # Standard deviations from float64 sums would be a different penalty, which no pass corrects.
    if not standardize and direct.first_step(problem) is direct.PLAIN:
        direct.require_memory(design.size)
        rows = Summed(problem.gram(exact=False), problem)
        return penalised.solve(design, rows, strength, standardize, plain=True)
    return Prepared.of(problem, standardize).solve([strength] * len(design.response_names))


def solve_gram(layout: Layout, gram: Gram, penalty: Ridge | Sequence[float]) -> list[Solution]:
    """Solve from a Gram matrix alone, under one penalty or one for each response.

    ``"auto"`` minimises the generalised cross-validation score.
    """
    if not isinstance(penalty, Ridge):
        strengths, standardize = penalty, False
    elif isinstance(penalty.strength, str):
        standardize = penalty.standardize
        strengths = tuning.by_gcv(layout, gram, standardize)
    else:
        standardize = penalty.standardize
        strengths = [penalty.strength] * (layout.size - layout.predictors)
    return each_with(strengths, lambda each: penalised.solve_gram(layout, gram, each, standardize))


@dataclass(frozen=True, eq=False)
class Prepared:
    """A problem after its first pass, ready for any penalty. If it was wide, it is now narrow."""

    problem: Problem
    gram: Gram
    standardize: bool
    narrowed: dual.Narrowed | None = None

    @staticmethod
    def of(problem: Problem, standardize: bool = False) -> "Prepared":
        """Make the first pass, which leaves the account of the rows in the problem."""
        if dual.pays(problem):
            narrowed = dual.Narrowed.of(problem, standardize)
            return Prepared(narrowed.problem, narrowed.problem.gram(), False, narrowed)
        direct.require_memory(problem.design.size)
        return Prepared(problem, problem.gram(), standardize)

    def solve(self, strengths: Sequence[float]) -> list[Solution]:
        """Return the solution for each response, given a penalty for each."""
        design, rows = self.problem.design, Summed(self.gram, self.problem)
        found = each_with(
            strengths, lambda each: penalised.solve(design, rows, each, self.standardize)
        )
        return found if self.narrowed is None else self.narrowed.widened(found)

    def leave_one_out(self, strengths: Sequence[float] | Vector, *, keep: bool = False) -> LeftOut:
        """Return the exact leave-one-out errors of some penalties; with `keep`, of every row."""
        grid = np.asarray(strengths, float)
        return leave_one_out(self.problem, self.gram, grid, self.standardize, keep=keep)

    def best_strengths(self) -> list[float]:
        """Return each response's penalty of least leave-one-out error."""
        return tuning.by_leave_one_out(self.problem, self.gram, self.standardize)

    def spectrum(self) -> Spectrum:
        """Return the decomposition that gives the fit under every penalty."""
        solutions = direct.solve(self.problem.design, Summed(self.gram, self.problem))
        return Spectrum.of(self.problem.design, self.gram, solutions, self.standardize)

    def path(self, spectrum: Spectrum, strengths: Vector, response: int) -> Matrix:
        """Return the coefficients of Φ in the penalty's units, with a row for each penalty."""
        path, narrowed = spectrum.coefficients(strengths, response), self.narrowed
        if narrowed is None:
            return path
        path, scales = narrowed.slopes(Double(path).stacked()).high, narrowed.rows.scales
        path = path if scales is None else path * scales
        return path[:, np.argsort(narrowed.rows.data.places())]


def each_with(
    strengths: Sequence[float], solve: Callable[[float], list[Solution]]
) -> list[Solution]:
    """Solve once for each distinct penalty, and give each response its own."""
    found = {strength: solve(float(strength)) for strength in dict.fromkeys(strengths)}
    return [found[strength][response] for response, strength in enumerate(strengths)]
