"""From a problem to its estimates: the steps that `fit` and `fit_groups` share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hatfit.api.combinations import features_of, require_compatible
from hatfit.api.covariance import covariance_of, with_covariance
from hatfit.api.formulas import TableModel
from hatfit.api.options import RowOptions
from hatfit.design.design import Design
from hatfit.design.levels import LevelError
from hatfit.engines.panels import narrowed
from hatfit.engines.problem import Problem
from hatfit.engines.threads import local
from hatfit.errors import ConvergenceError
from hatfit.inference.estimate import Estimate
from hatfit.inference.estimates import Estimates, Listed
from hatfit.inference.responses import Responses
from hatfit.model.fit import Fit
from hatfit.model.fits import Fits
from hatfit.solvers import routes
from hatfit.solvers.restrictions import Restrictions
from hatfit.solvers.routes import solver_of
from hatfit.solvers.solution import Solved, UnfinishedError
from hatfit.solvers.stacked import StackedSolutions

if TYPE_CHECKING:
    from hatfit.inference.covariance.meat import CovarianceEstimator
    from hatfit.noise.model import NoiseModel
    from hatfit.solvers.iterative.method import Method

T = TypeVar("T")


class Pipeline(NamedTuple):
    """The checked options that say how to fit."""

    restrictions: Restrictions
    solver: "str | Method"
    covariance: "CovarianceEstimator | None"
    noise: "NoiseModel | None" = None

    @staticmethod
    def of(
        options: RowOptions,
        *,
        solver: Any,
        ridge: Any,
        prior: Any,
        constraints: Any,
        cov: Any,
        noise: Any = None,
    ) -> "Pipeline":
        """Check the options, and note in `options` any columns that they need."""
        restrictions = Restrictions.of(ridge)
        if prior is not None:
            from hatfit.api.priors import prior_of

            restrictions = replace(restrictions, prior=prior_of(prior))
        if constraints is not None:
            from hatfit.api.constraints import ConstraintList

            restrictions = replace(restrictions, constraints=ConstraintList.of(constraints))
        if noise is not None:
            from hatfit.api.noise import noise_of

            noise = noise_of(noise, options)
            require_compatible([*["counts="] * bool(options.counts), *noise.features])
        solver = solver_of(solver)
        if options.counts is not None and not isinstance(solver, str):
            require_compatible(["counts=", f"hf.{type(solver).__name__}"])
        return Pipeline(restrictions, solver, covariance_of(cov, options), noise=noise)

    def opened(self, open_model: Callable[[Any], T], basis: Any = None) -> T | Problem:
        """Open a model with this basis. It keeps what was learned by any fit that is its prior."""
        if self.restrictions.prior is None:
            return open_model(basis)
        from hatfit.api.priors import Earlier

        if isinstance(prior := self.restrictions.prior, Earlier):
            return prior.model(open_model(prior.bases(basis)))
        return open_model(basis)

    def features(self, design: Design) -> list[str]:
        """Name what is in use, as `combinations` does."""
        ridge = self.restrictions.ridge
        used = {
            'ridge="auto"': ridge is not None and ridge.strength == "auto",
            "a standardised ridge": ridge is not None and ridge.standardize,
            "prior=": self.restrictions.prior is not None,
            "ridge=": self.restrictions.ridge is not None,
            "constraints=": self.restrictions.constraints is not None,
            "an iterative solver": not isinstance(self.solver, str),
        }
        noise = [] if self.noise is None else ["noise=", *self.noise.features]
        return noise + features_of(design) + [name for name, is_used in used.items() if is_used]

    def solve(self, problem: Problem) -> Solved:
        """Return a solution for each response."""
        if self.restrictions or problem.design.absorbed or problem.design.smooths:
            require_compatible(self.features(problem.design))
        if problem.design.absorbed:
            from hatfit.absorb.absorption import absorb

            problem = absorb(problem)
        return solve(problem, self.restrictions, self.solver)

    def estimates(self, problem: Problem) -> Sequence[Estimate]:
        """Return an estimate for each response."""
        if self.noise is None:
            return estimates_of(self.solve(problem), self.covariance)
        if (count := len(problem.design.response_names)) > 1:  # Each has its own noise.
            return [self.estimates(narrowed(problem, slice(k, k + 1)))[0] for k in range(count)]
        from hatfit.noise.model import Pilot

        require_compatible(self.features(problem.design))
        # Only the direct solver's passes go through a map of the rows.
        direct = partial(solve, restrictions=self.restrictions, solver="direct")
        solved, noise = self.noise.fit(Pilot.of(problem), direct)
        (estimate,) = estimates_of(solved, self.covariance)
        return [replace(estimate, noise=noise)]


def solve(
    problem: Problem,
    restrictions: Restrictions,
    solver: "str | Method" = "auto",
    *,
    fallback: "Method | None" = None,
) -> Solved:
    """Solve a problem. An iteration that fails raises an error that holds its unfinished fit."""
    try:
        return routes.solve(problem, restrictions, solver, fallback=fallback)
    except UnfinishedError as unfinished:
        error = ConvergenceError(*unfinished.args)
        estimates = estimates_of(unfinished.solved, None)
        numbered = problem.design.array_input is not None
        error.fit = fit_or_fits(estimates, numbered=numbered, pandas=problem.from_pandas)
        raise error from None


def with_levels(model: Problem | TableModel, work: Callable[[Problem], T]) -> tuple[Problem, T]:
    """Do some work that reads all the rows, at first with only the levels of the first rows.

    That is usually all of them, and it saves a pass.
    """
    if isinstance(model, Problem):
        return model, work(model)
    try:
        problem = model.problem(optimistic=True)
        return problem, work(problem)
    except LevelError:
        problem = model.problem()
        return problem, work(problem)


def estimates_of(solved: Solved, robust: "CovarianceEstimator | None") -> Sequence[Estimate]:
    """Pair each response's solution with its rows and its covariance. Several stay in arrays."""
    problem, solutions = solved.problem, solved.solutions
    design, sample, threads = problem.design, problem.sample, local(problem.rows.engine)
    assert sample is not None
    if design.absorbed:
        from hatfit.absorb.absorption import absorption_of

        learned, rows = absorption_of(problem), problem.released()
        each = [
            Estimate(design, sample, own, k, None, rows, threads, absorbed=learned.effects(own, k))
            for k, own in enumerate(map(learned.appraised, solutions))
        ]
        return with_covariance(robust, each, problem)
    if len(solutions) == 1:
        estimate = Estimate(design, sample, solutions[0], 0, None, problem.released(), threads)
        return with_covariance(robust, [estimate], problem)
    stacked = StackedSolutions.of(solutions)
    estimates = Responses(design, sample, stacked, None, problem.released(), threads)
    return estimates if robust is None else estimates.with_covariance(robust, problem)


def fit_or_fits(
    estimates: Sequence[Estimate] | Estimates, *, numbered: bool, pandas: bool
) -> Fit | Fits:
    """Wrap the estimates of a design's responses, labelled by number or by name."""
    if len(estimates) == 1:
        return Fit(estimates[0], pandas=pandas)
    if not isinstance(estimates, Estimates):
        estimates = Listed(estimates[0].design, estimates)
    labels = range(len(estimates)) if numbered else estimates.design.response_names
    return Fits(labels, estimates, pandas=pandas)
