"""Wald tests of linear hypotheses, from the factor alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from reprlib import repr as brief

import numpy as np

from hatfit.errors import FormulaError, OptionError
from hatfit.inference import distributions
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis import subspace
from hatfit.inference.hypothesis.equations import CONSTANT, Linear, equations, independent
from hatfit.numerics.arithmetic import HIGH, LOW, Stack, stack
from hatfit.numerics.double import Double
from hatfit.numerics.products import added, matmul, times_transposed
from hatfit.numerics.types import Vector
from hatfit.terminal import encodable


@dataclass(frozen=True, eq=False)
class WaldTest:
    """The joint test of some equations.

    Attributes
    ----------
    estimate, se
        For each of the `equations`, its left side less its right side, and the error of that.
    df, df_resid
        The number of independent equations, and the degrees of freedom of the noise. Those are
        infinite if sigma is known, and ``f * df`` is then a chi-square.
    """

    equations: tuple[str, ...]
    estimate: Vector
    se: Vector
    f: float
    p: float
    df: int
    df_resid: float

    def __repr__(self) -> str:
        lines = [
            f"{text!r}: off by {value:.6g}, standard error {se:.4g}"
            for text, value, se in zip(self.equations, self.estimate, self.se, strict=True)
        ]
        if self.df_resid == inf:
            result = f"Chi-square {self.f * self.df:.6g} on {self.df}"
        else:
            result = f"F {self.f:.6g} on {self.df} and {self.df_resid:,}"
        return encodable("\n".join([*lines, f"{result} degrees of freedom, p {self.p:.4g}"]))


def wald_test(estimate: Estimate, hypothesis: object) -> WaldTest:
    """Test equations that are given as text."""
    parts = hypothesis if isinstance(hypothesis, list | tuple) else [hypothesis]
    if not parts or not all(isinstance(part, str) and part.strip() for part in parts):
        raise OptionError(f'a hypothesis is text, such as "a = b, c = 0", not {brief(hypothesis)}.')
    subspace.refuse_penalty(estimate, "a test of coefficients")
    given = equations(", ".join(map(str, parts)), estimate.design.names)
    tested = independent(given)
    loadings, gaps = _located(estimate, [equation.difference for equation in given])
    f, df = subspace.f_statistic(estimate, *components(estimate, tested)), len(tested)
    return WaldTest(
        tuple(equation.text for equation in given),
        gaps[HIGH, 0, : len(given)],
        estimate.errors_of(Double.rows_of(loadings, estimate.rank)),
        f,
        float(distributions.f_p(f, df, estimate.test_df)),
        df,
        estimate.test_df,
    )


def components(estimate: Estimate, tested: Sequence[Linear]) -> tuple[Double, Double]:
    """Return how far the fit is from some independent equations, and along which unit vectors."""
    loadings, gaps = _located(estimate, tested)
    found = subspace.orthonormal(Double.columns_of(loadings, estimate.rank))
    if not found.kept.all():
        if estimate.constrained:
            raise FormulaError("the constraints already decide one of the equations. Remove it.")
        raise FormulaError("the equations are too nearly the same to test together. Remove one.")
    distances = times_transposed(gaps, found.combinations, len(tested))
    return Double.rows_of(distances, len(tested))[0], Double.rows_of(found.vectors, estimate.rank)


def _located(estimate: Estimate, differences: Sequence[Linear]) -> tuple[Stack, Stack]:
    """Return each difference as a row of loadings on the basis, and a row of their values."""
    design, geometry = estimate.design, estimate.geometry
    rows, constants = stack(len(differences), design.predictors), stack(1, len(differences))
    for i, difference in enumerate(differences):
        for j, value in difference.items():
            if j != CONSTANT and not geometry.estimable[design.shown.start + j]:
                raise FormulaError(
                    f"{design.names[j]!r} is aliased, so the data cannot test it.\n  Leave it out "
                    "of the hypothesis, or drop from the model a column that it depends on."
                )
            matrix, at = (
                (constants, (0, i)) if j == CONSTANT else (rows, (i, design.shown.start + j))
            )
            matrix[HIGH][at], matrix[LOW][at] = float(value), float(value - Fraction(float(value)))
    inverse = np.ascontiguousarray(geometry.user_inverse[:, geometry.kept])
    loadings = times_transposed(rows, inverse, design.predictors)
    coef = estimate.solution.fitted_row(design.predictors)
    if design.expansion is not None:
        coef = matmul(coef, design.expansion[:, : design.predictors])
    values = times_transposed(coef, rows, design.predictors)
    return loadings, added(values, constants)
