"""The loss J = (Σ w r² + penalty) / 2N and its gradient, in the coordinates that a solver moves in.

A solver sees only z, which starts at zero. The coefficients are an origin plus a linear function of
z, and choosing that function is what preconditions the problem. The data is never rewritten.
Residuals are measured in a power of two near the response's rms, so that squares stay in range.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.numerics.arithmetic import HIGH, stack
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.iterative.coefficients import exact_dot, in_user_columns
from hatfit.solvers.iterative.panels import Panels
from hatfit.solvers.iterative.preconditioners import Diagonal, Whitened
from hatfit.solvers.iterative.scales import Scales
from hatfit.solvers.iterative.vectors import dot


@dataclass(frozen=True, slots=True)
class Point:
    """An iterate, with the gradient and the loss there.

    Attributes
    ----------
    curvature
        The least curvature that the solver met on its way here.
    is_ritz
        Whether that is the least Ritz value of all the directions so far, as in CG.
    instability
        If the step has proved too long, the message that says so.
    updates
        The points on the way here from the last iterate, if they are to be recorded.
    """

    z: Vector
    gradient: Vector
    loss: float
    curvature: float = np.inf
    is_ritz: bool = False
    instability: str = ""
    updates: Sequence["Point"] = ()


class Probe(Protocol):
    """An iteration that needs products with the Hessian, and gets them from the solver's passes."""

    vector: Vector | None  # None once it needs no more.

    def take(self, product: Vector) -> None: ...  # noqa: D102


@dataclass(frozen=True, eq=False)
class Objective:
    """J for one response.

    Attributes
    ----------
    origin
        The coefficients of the panels' design at z = 0.
    penalty_roots
        The penalty is N Σ (root · β)², over the user's coefficients.
    unit
        What residuals, and so z, are measured in.
    """

    panels: Panels
    scales: Scales
    preconditioner: Diagonal | Whitened
    response: int
    origin: Double
    penalty_roots: Vector
    rows: int
    unit: float
    probe: Probe | None = None

    @property
    def size(self) -> int:
        """The length of z."""
        return len(self.penalty_roots)

    @property
    def is_orthonormal(self) -> bool:
        """Whether the curvature is one in every direction."""
        return isinstance(self.preconditioner, Whitened)

    @cached_property
    def trace(self) -> float:
        """The mean of w‖x‖² over the rows, in the preconditioner's coordinates."""
        return self.preconditioner.trace(self.scales)

    @cached_property
    def sensitivities(self) -> Vector:
        """The most that a move of length one can change each of the user's coefficients."""
        found, expansion = self.preconditioner.sensitivities(), self.panels.design.expansion
        if expansion is None or self.is_orthonormal:
            return found
        m = self.size
        return np.asarray(np.einsum("k,kj->j", found, np.abs(expansion[HIGH, :m, :m])))

    @cached_property
    def hessian(self) -> Matrix:
        """The Hessian, from a pass for each column."""
        return np.array([self.hessian_product(each) for each in np.eye(self.size)])

    @property
    def _y(self) -> int:
        """Where the response is in [1 Φ Y]."""
        return self.size + self.response

    @cached_property
    def passes(self) -> Panels:
        """The passes whose panels hold the preconditioner's columns."""
        preconditioner, design = self.preconditioner, self.panels.design
        if not (isinstance(preconditioner, Whitened) and preconditioner.exact):
            return self.panels
        basis = np.zeros((2, self.size + 1, design.size))
        basis[:, :-1, : self.size] = preconditioner.basis[:, :, : self.size]
        basis[:, -1, : self.size] = self.origin.stacked()[:, 0, : self.size]
        basis[HIGH, -1, self._y] = -1.0
        return Panels(self.panels.problem, design, Double(*basis).stacked())

    @cached_property
    def base(self) -> Vector:
        """The combination of a panel's shifted columns that gives ŷ − y at z = 0."""
        shifts, v = self.preconditioner.shifts, np.zeros(len(self.preconditioner.shifts))
        if self.passes.basis is not None:
            v[-1] = 1.0
        else:
            y = self._y
            v[: self.size], v[y] = self.origin.high, -1.0
            v[0] = (self.origin[0] + exact_dot(self.origin, shifts) - shifts[y]).high
        return v / self.unit

    @cached_property
    def penalised(self) -> bool:
        """Whether there is a penalty."""
        return bool(self.penalty_roots.any())

    @cached_property
    def _slopes(self) -> Vector:
        return in_user_columns(self.panels.design, self.origin).high / self.unit

    def penalty(self, z: Vector) -> tuple[Vector, float]:
        """Return the gradient of the penalty's part of J, and that part."""
        if not self.penalised:
            return np.zeros(self.size), 0.0
        terms = self.penalty_roots * (self._slopes + self.preconditioner.slopes(z))
        return self.preconditioner.slopes_adjoint(self.penalty_roots * terms), dot(terms, terms) / 2

    @cached_property
    def penalty_hessian(self) -> Matrix:
        """The penalty's Hessian in whitened coordinates, with no rows if there is none."""
        if not (isinstance(self.preconditioner, Whitened) and self.penalised):
            return np.zeros((0, self.size))
        terms = self.preconditioner.user_basis * self.penalty_roots
        return np.ascontiguousarray(np.einsum("ij,kj->ik", terms, terms))

    def at(self, z: Vector) -> Point:
        """Return the loss and its gradient, from one pass."""
        combination = self.base + self.preconditioner.combination(z)
        sums, squares = self._products(combination)
        slope, penalty = self.penalty(z)
        gradient = self.preconditioner.adjoint(sums / self.rows) + slope
        return Point(z, gradient, squares / (2 * self.rows) + penalty)

    def hessian_product(self, direction: Vector) -> Vector:
        """Return the Hessian times a direction, from one pass."""
        sums, _ = self._products(self.preconditioner.combination(direction))
        return self._hessian_product(direction, sums)

    def _hessian_product(self, direction: Vector, sums: Vector) -> Vector:
        preconditioner, roots = self.preconditioner, self.penalty_roots
        product = preconditioner.adjoint(sums / self.rows)
        if self.penalised:
            slopes = roots * (roots * preconditioner.slopes(direction))
            product += preconditioner.slopes_adjoint(slopes)
        return product

    def _products(self, combination: Vector) -> tuple[Vector, float]:
        """Make a pass, which also serves a probe. A second vector adds far less than a pass."""
        shifts, probe = self.preconditioner.shifts, self.probe
        if probe is None or probe.vector is None:
            return self.passes.products(shifts, combination)
        other = self.preconditioner.combination(probe.vector)
        sums, squares, others = self.passes.paired_products(shifts, combination, other)
        probe.take(self._hessian_product(probe.vector, others))
        return sums, squares

    def exact_products(self, coefficients: Double) -> Double:
        """Return Σ w r x for each column of [1 Φ Y], then Σ w r², in double-double.

        r is ŷ − y over the unit, at these coefficients of the panels' design.
        """
        problem, design = self.panels.problem, self.panels.design
        if design is not problem.design:
            problem = Problem(design, problem.rows, problem.screen)
        row = stack(1, design.size)
        row[:, :, : self.size] = coefficients.stacked()[:, :, : self.size]
        row[HIGH, 0, self._y] = -1.0
        sums = problem.residual_products(row / self.unit)
        return Double.rows_of(sums, design.size + 1)[0]

    def coefficients(self, z: Vector) -> Double:
        """Return the coefficients of the panels' design."""
        return self.origin + self.preconditioner.change(z * self.unit)


def curvature_between(a: Point, b: Point) -> float:
    """Return the curvature of the loss along the line through two points."""
    move = b.z - a.z
    length = dot(move, move)
    return dot(move, b.gradient - a.gradient) / length if length else np.inf
