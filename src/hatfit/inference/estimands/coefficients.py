"""Rows L for a user's own function of the coefficients, by the delta method if it is not linear."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from reprlib import repr as brief
from typing import Any

import numpy as np

from hatfit.basis.derivatives import numerical_derivative
from hatfit.design.conversion import as_numbers
from hatfit.design.derivatives import derivative
from hatfit.design.evaluate import evaluate
from hatfit.errors import FormulaError, OptionError
from hatfit.formula.calculus import ONE
from hatfit.formula.syntax import Expression, Name, columns_of
from hatfit.inference.equations import CONSTANT, Linear, expression_of
from hatfit.inference.estimands.core import Estimands, working_rows
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import places_of
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector


def estimands_of(estimate: Estimate, what: object) -> tuple[list[str], Estimands]:
    """Return the labels and the estimands that are given as text, a matrix or a function."""
    names = estimate.design.names
    if callable(what):
        values, gradients = _of_function(estimate, what)
        name = getattr(what, "__name__", "f").replace("<lambda>", "f")
        labels = [name] if len(values) == 1 else [f"{name}[{k}]" for k in range(len(values))]
        return labels, _linearised(estimate, Double(values), Double(gradients))
    texts = [what] if isinstance(what, str) else what
    if isinstance(texts, dict) and texts and all(isinstance(t, str) for t in texts.values()):
        return list(map(str, texts)), estimands_of(estimate, list(texts.values()))[1]
    if isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts):
        found = Double.side_by_side([_of_text(estimate, text) for text in texts])
        found = found.rearranged(np.transpose)
        labels = [text.replace("`", "").strip() for text in texts]
        return labels, _linearised(estimate, found[:, -1], found[:, :-1])
    matrix = matrix_of(what, names)
    rows = Double(np.pad(matrix, ((0, 0), (0, 1))))
    return [written(row, names) for row in matrix], of_coefficients(estimate, rows)


def of_coefficients(estimate: Estimate, rows: Double) -> Estimands:
    """Evaluate rows over the user's coefficients, each with its constant.

    One that leaves out all the aliased coefficients combines the others as the summary has them.
    """
    found = Estimands.of(estimate, working_rows(estimate.design, rows))
    uses_aliased = rows.high[:, :-1][:, np.isnan(estimate.coef)].any(axis=1, keepdims=True)
    return replace(found, defects=found.defects * uses_aliased)


def rows_of(differences: Sequence[Linear], count: int) -> Double:
    """Round exact combinations of so many coefficients."""
    rows = np.zeros((2, len(differences), count + 1))
    for i, difference in enumerate(differences):
        for j, value in difference.items():
            at = count if j == CONSTANT else j
            rows[:, i, at] = float(value), float(value - Fraction(float(value)))
    return Double(*rows)


def matrix_of(what: object, names: Sequence[str]) -> Matrix:
    """Read one or more rows with an entry for each coefficient. A table's are found by name."""
    header = getattr(what, "columns", None)
    try:
        matrix = np.atleast_2d(np.asarray(what, np.float64))
    except (TypeError, ValueError):
        matrix = np.zeros((0, 0))
    if header is not None and matrix.size and all(isinstance(name, str) for name in header):
        matrix = matrix @ np.eye(len(names))[places_of(list(header), names, "coefficient")]
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise OptionError(
            f"give text in the names of fit.names, or finite numbers, not {brief(what)}."
        )
    if matrix.shape[1] != len(names):
        raise OptionError(
            f"the matrix has {matrix.shape[1]} column(s), but needs one for each of the "
            f"{len(names)} coefficients in fit.names."
        )
    return matrix


def written(row: Vector, names: Sequence[str]) -> str:
    """Write a combination of coefficients, as in ``a - 2*b``."""
    parts = (
        f"{'-' if row[j] < 0 else '+'} {f'{abs(row[j]):.6g}*' * int(abs(row[j]) != 1)}{names[j]}"
        for j in np.flatnonzero(row).tolist()
    )
    text = " ".join(parts) or "+ 0"
    return text[2:] if text[0] == "+" else "-" + text[2:]


def _linearised(estimate: Estimate, values: Double, gradients: Double) -> Estimands:
    rows = Double.side_by_side([gradients, Double(np.zeros(len(values.high)))])
    return replace(of_coefficients(estimate, rows), values=values)


def _of_text(estimate: Estimate, text: str) -> Double:
    """Return an expression's exact gradient, followed by its value."""
    count = len(estimate.design.names)
    expression, numbers = expression_of(text, estimate.design.names)
    used = [name for name in columns_of(expression, numbers) if name in numbers]
    if not used:
        raise FormulaError(f"{text!r} holds no coefficient. Spell them as in fit.names.")
    units = np.zeros((len(used), count + 1))
    units[np.arange(len(used)), [numbers[name] for name in used]] = 1.0
    exact = Estimands.of(estimate, working_rows(estimate.design, Double(units))).values
    known: dict[Expression, Double] = {Name(n): exact[k : k + 1] for k, n in enumerate(used)}

    def value_of(part: Expression) -> Vector:
        return as_numbers(evaluate(part, {}, known), part).stacked()[:, 0, 0]

    found = np.zeros((2, count + 1))
    found[:, -1] = value_of(expression)
    rates = {name: rate for name in used if (rate := derivative(expression, {Name(name): ONE}))}
    if not rates:
        raise FormulaError(
            f"{text!r} is a step, which has no error. For a hypothesis, see fit.test."
        )
    for name, rate in rates.items():
        found[:, numbers[name]] = value_of(rate)
    return Double(*found)


class _Named(np.ndarray[Any, np.dtype[np.float64]]):
    """The coefficients, as an array that their names can index too."""

    names: Sequence[str] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            key = places_of(key, self.names, "coefficient")[0]
        return np.asarray(self)[key]


def _of_function(estimate: Estimate, function: Callable[[Any], Any]) -> tuple[Vector, Matrix]:
    coef = estimate.coef

    def at(j: int, step: float) -> Vector:
        moved = coef.copy().view(_Named)
        moved.names = estimate.design.names
        moved[j] += step
        result = function(moved)
        try:
            return np.ravel(np.array(result, np.float64))
        except (TypeError, ValueError):
            raise OptionError(f"the function must return numbers, not {brief(result)}.") from None

    values = at(0, 0.0)
    if not values.size:
        raise OptionError("the function must return at least one number.")

    def nearby(j: int, step: float) -> Vector:
        try:
            return at(j, step)
        except (ArithmeticError, ValueError):  # A long step may leave the function's domain.
            return np.full(len(values), np.nan)

    gradients = np.zeros((len(values), len(coef)))
    for j in np.flatnonzero(~np.isnan(coef)).tolist():
        scale = float(np.fmax(abs(coef[j]), estimate.se[j])) or 1.0
        gradients[:, j] = numerical_derivative(partial(nearby, j), scale)
    return values, gradients
