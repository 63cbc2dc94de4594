"""A solution read as a statistical estimate: what all further statistics start from."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isnan, nan, sqrt

import numpy as np

from hatfit.design.design import Design
from hatfit.engines.problem import Problem
from hatfit.engines.tally import Sample
from hatfit.errors import DataError, HatfitError
from hatfit.inference.covariance.sandwich import Sandwich, normalised
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers import closed_form
from hatfit.solvers.solution import Geometry, Solution


@dataclass(eq=False)
class Estimate:
    """One response's fit.

    Attributes
    ----------
    response
        Which of the design's responses it is.
    problem
        The rows, or None if they are no longer at hand.
    """

    design: Design
    sample: Sample
    solution: Solution
    response: int = 0
    sandwich: Sandwich | None = None
    problem: Problem | None = None

    @property
    def rows(self) -> Problem:
        """The rows, for a statistic that reads them again."""
        if self.problem is None:
            raise HatfitError(
                "this model holds no data, as it was loaded, unpickled or accumulated.\n  It can "
                "predict and report. For residuals and their like, fit it to the data again."
            )
        return self.problem

    def without_data(self) -> "Estimate":
        """Return the estimate as it is saved or pickled."""
        self.cheap_geometry()
        return replace(self, problem=None)

    @property
    def geometry(self) -> Geometry:
        """The orthonormal basis of the model's columns. If the solver made none, it is made now."""
        solution = self.solution
        if solution.geometry is None:
            factored = closed_form.completing(solution, self.design, self.problem, self.response)
            solution.geometry = factored.geometry
            if solution.effective_rank is None:
                solution.effective_rank = factored.effective_rank
        assert solution.geometry is not None
        return solution.geometry

    def cheap_geometry(self) -> Geometry | None:
        """Return the geometry if it is at hand, is owed, or can be made in a moment."""
        is_due = self.solution.owes_geometry or self.design.size <= closed_form.CHEAP_COLUMNS
        if self.solution.geometry is None and is_due:
            with suppress(HatfitError):
                return self.geometry
        return self.solution.geometry

    @property
    def known_noise(self) -> bool:
        """Whether the user gave sigma, so that nothing is rescaled."""
        return self.design.weights is not None and self.design.weights.known

    @property
    def rank(self) -> int:
        """The number of independent columns. Without a geometry, it is the most there can be."""
        solution = self.solution
        if solution.geometry is not None:
            return solution.geometry.rank
        if solution.effective_rank is not None and not solution.ridge:  # From the N × N form.
            return round(solution.effective_rank)
        columns = int(np.count_nonzero(~np.isnan(solution.coef)))
        return columns if solution.ridge else min(columns, self.sample.rows)

    @property
    def model_df(self) -> float:
        """The degrees of freedom that the fit uses up. A penalty's are NaN if it is too wide."""
        solution = self.solution
        if solution.effective_rank is None and solution.ridge:
            with suppress(HatfitError):
                _ = self.geometry
            return nan if solution.effective_rank is None else solution.effective_rank
        return self.rank if solution.effective_rank is None else solution.effective_rank

    @property
    def df_resid(self) -> float:
        """The degrees of freedom that are left."""
        return self.sample.rows - self.model_df

    @property
    def test_df(self) -> float:
        """The degrees of freedom of tests and intervals."""
        if self.sandwich is not None:
            return self.sandwich.df
        return inf if self.known_noise else self.df_resid

    @property
    def residual_norm(self) -> float:
        """The root of the weighted residual sum of squares."""
        if isnan(self.solution.residual_norm):
            raise DataError(
                "the residuals are so small beside the response that one pass cannot measure "
                "them to 6 digits.\n  The coefficients are sound. For the rest, give all the rows "
                "to hf.fit, as arrays or as a file, which it can read again."
            )
        return self.solution.residual_norm

    @property
    def residual_sd(self) -> float:
        """The estimated standard deviation of a row of weight one."""
        df = self.df_resid
        return self.residual_norm / sqrt(df) if df > 0 else nan

    @property
    def scale(self) -> float:
        """The standard deviation of a row of weight one."""
        return 1.0 if self.known_noise else self.residual_sd

    @cached_property
    def basis(self) -> Stack:
        """The combinations of working columns that give the kept basis vectors, one to a row."""
        return np.ascontiguousarray(self.geometry.inverse[:, self.geometry.kept])

    @cached_property
    def exact_effects(self) -> Double:
        """The fitted values' component along each basis vector, or zero where aliased."""
        m = self.design.predictors
        every = times_transposed(self.solution.fitted_row(m), self.geometry.root, m)
        return Double.rows_of(every, m)[0]

    @property
    def effects(self) -> Vector:
        """The same, rounded."""
        return self.exact_effects.high

    @property
    def digits(self) -> float:
        """How many digits of the coefficients, their errors and the residual norm are right."""
        digits = self.solution.digits
        return digits if self.sandwich is None else min(digits, self.sandwich.digits)

    def loadings(self) -> Double:
        """Return each coefficient, one to a row, as a combination of the kept basis vectors."""
        geometry, shown = self.geometry, self.design.shown
        parts = geometry.user_inverse[:, geometry.kept, shown].transpose(0, 2, 1)
        return Double(*np.where(geometry.kept[shown, None], parts, nan))

    def errors_of(self, combinations: Double) -> Vector:
        """Return the standard error of each row's combination of the kept basis vectors."""
        if self.sandwich is not None:
            return self.scale * self.sandwich.standard_errors(combinations)
        vectors, units = normalised(combinations)
        return np.asarray(self.scale * units * np.sqrt(np.square(vectors.high).sum(axis=1)))

    def standard_errors(self) -> Vector:
        """Return the standard error of each coefficient, or NaN where it is aliased."""
        if self.sandwich is not None:
            return self.errors_of(self.loadings())
        return self.geometry.unit_errors[self.design.shown] * self.scale

    def testable(self, errors: Vector) -> Vector:
        """Return standard errors with NaN for those that are zero although the fit is not exact.

        Such an error is zero by construction, and says nothing of the noise.
        """
        if self.sandwich is None or not self.solution.residual_norm:
            return errors
        return np.where(errors == 0, nan, errors)

    def covariance(self) -> Matrix:
        """Return the covariance matrix of the coefficients."""
        if self.sandwich is not None:
            return self.sandwich.covariance(self.loadings(), self.scale)
        with np.errstate(over="ignore", invalid="ignore"):
            loadings = self.scale * self.loadings().high
            covariance = loadings @ loadings.T
            return np.asarray(covariance / 2 + covariance.T / 2)

    def condition(self) -> float:
        """Return the condition number of the kept, weighted columns, each scaled to length one."""
        geometry, m = self.geometry, self.design.predictors
        kept = np.ix_(geometry.kept, geometry.kept)
        inverse, root = geometry.user_inverse[HIGH, :, :m][kept], geometry.root[HIGH, :, :m][kept]
        if not len(root):
            return nan
        if geometry.user_inverse is not geometry.inverse:
            from scipy.linalg import solve_triangular

            root = solve_triangular(inverse.T, np.eye(len(root)), check_finite=False)
        # The smallest singular value comes from the inverse, where it is the largest, and accurate.
        lengths = np.hypot.reduce(root, axis=0)
        return _norm(root / lengths) * _norm(inverse * lengths)


def _norm(matrix: Matrix) -> float:
    return sqrt(np.linalg.eigvalsh(matrix @ matrix.T)[-1])
