"""Wald tests of linear hypotheses, from the factor alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from reprlib import repr as brief

import numpy as np

from hatfit.data.arrays import as_numbers
from hatfit.errors import FormulaError, OptionError
from hatfit.inference import distributions
from hatfit.inference.equations import CONSTANT, Equation, Linear, equations, independent
from hatfit.inference.estimands.coefficients import matrix_of, of_coefficients, rows_of, written
from hatfit.inference.estimands.core import Estimands, inferred
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis import subspace
from hatfit.numerics.double import Double
from hatfit.numerics.products import times_transposed
from hatfit.numerics.types import Vector
from hatfit.terminal import encodable


@dataclass(frozen=True, eq=False)
class WaldTest:
    """The joint test of some equations.

    Attributes
    ----------
    estimate, se
        For each of the `equations`, its left side less its right side, and the error of that.
    lower, upper
        The confidence limits of each of those, taken alone.
    df, df_resid
        The number of independent equations, and the degrees of freedom of the noise. Those are
        infinite if sigma is known, and ``f * df`` is then a chi-square.
    """

    equations: tuple[str, ...]
    estimate: Vector
    se: Vector
    lower: Vector
    upper: Vector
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


def wald_test(
    estimate: Estimate, hypothesis: object, value: object = None, level: float = 0.95
) -> WaldTest:
    """Test equations that are given as text, or as a matrix that should give some `value`."""
    subspace.refuse_penalty(estimate, "a test of coefficients")
    given = _equations(estimate.design.names, hypothesis, value)
    tested = independent(given)
    found = _located(estimate, [equation.difference for equation in given])
    f, df = subspace.f_statistic(estimate, *components(estimate, tested)), len(tested)
    columns = inferred(estimate, found.estimates, found.se, level)
    return WaldTest(
        tuple(equation.text for equation in given),
        found.estimates,
        columns["se"],
        columns["lower"],
        columns["upper"],
        f=f,
        p=float(distributions.f_p(f, df, estimate.test_df)),
        df=df,
        df_resid=estimate.test_df,
    )


def _equations(names: Sequence[str], hypothesis: object, value: object) -> list[Equation]:
    parts = hypothesis if isinstance(hypothesis, list | tuple) else [hypothesis]
    if not parts or hypothesis is None or any(isinstance(part, str) for part in parts):
        if not parts or not all(isinstance(part, str) and part.strip() for part in parts):
            raise OptionError(
                f'a hypothesis is text, such as "a = b", or a matrix, not {brief(hypothesis)}.'
            )
        if value is not None:
            raise OptionError('value goes with a matrix. In text, write it as in "a - b = 2".')
        return equations(", ".join(map(str, parts)), names)
    matrix = matrix_of(hypothesis, names)
    values = np.ravel(as_numbers(0 if value is None else value, "value")).astype(float)
    if len(values) not in (1, len(matrix)) or not np.isfinite(values).all():
        raise OptionError(
            f"value must be one finite number, or one for each of {len(matrix)} rows."
        )
    given = []
    for row, right in zip(matrix, np.resize(values, len(matrix)).tolist(), strict=True):
        sides = (*enumerate(row.tolist()), (CONSTANT, -right))
        difference = {j: Fraction(entry) for j, entry in sides if entry}
        given.append(Equation(f"{written(row, names)} = {right:g}", difference))
    return given


def components(estimate: Estimate, tested: Sequence[Linear]) -> tuple[Double, Double]:
    """Return how far the fit is from some independent equations, and along which unit vectors."""
    gaps = _located(estimate, tested)
    found = subspace.orthonormal(gaps.loadings.rearranged(np.transpose))
    if not found.kept.all():
        if estimate.constrained:
            raise FormulaError("the constraints already decide one of the equations. Remove it.")
        raise FormulaError("the equations are too nearly the same to test together. Remove one.")
    distances = times_transposed(gaps.values.stacked(), found.combinations, len(tested))
    return Double.rows_of(distances, len(tested))[0], Double.rows_of(found.vectors, estimate.rank)


def _located(estimate: Estimate, differences: Sequence[Linear]) -> Estimands:
    """Evaluate each difference, and refuse any that the data cannot determine."""
    names = estimate.design.names
    rows = rows_of(differences, len(names))
    found = of_coefficients(estimate, rows)
    if found.undetermined.any():
        used = rows.high[found.undetermined, :-1].any(axis=0) & np.isnan(estimate.coef)
        raise FormulaError(
            f"{names[used.argmax()]!r} is aliased, so the data cannot test it.\n  Leave it out "
            "of the hypothesis, or drop from the model a column that it depends on."
        )
    return found
