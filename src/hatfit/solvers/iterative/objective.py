"""The loss J = (Σ w r² + penalty) / 2N and its gradient, in the coordinates that a solver moves in.

A solver sees only z, which starts at zero. The coefficients are an origin plus a linear function of
z, and choosing that function is what preconditions the problem. The data is never rewritten.
Residuals are measured in a power of two near the response's spread, so that squares stay in range.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hatfit.numerics.arithmetic import HIGH, stack
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.iterative.coefficients import exact_dot, in_user_columns
from hatfit.solvers.iterative.coordinates import Diagonal, Whitened
from hatfit.solvers.iterative.panels import Panels
from hatfit.solvers.iterative.vectors import dot


@dataclass(frozen=True, slots=True)
class Point:
    """An iterate, with the gradient and the loss there.

    Attributes
    ----------
    curvature
        The least curvature that the solver met on its way here.
    explored
        Whether that comes from all the directions so far, as it does in conjugate gradients.
    """

    z: Vector
    gradient: Vector
    loss: float
    curvature: float = np.inf
    explored: bool = False


@dataclass(frozen=True, eq=False)
class Objective:
    """J for one response.

    Attributes
    ----------
    origin
        The coefficients of the passes' design at z = 0.
    roots
        The penalty is N Σ (root · β)², over the user's coefficients.
    unit
        What residuals, and so z, are measured in.
    trace
        The mean of w‖x‖² over the rows, in the frame's coordinates.
    """

    columns: Panels
    frame: Diagonal | Whitened
    response: int
    origin: Double
    roots: Vector
    rows: int
    unit: float
    trace: float

    @property
    def size(self) -> int:
        """The length of z."""
        return len(self.roots)

    @property
    def whitened(self) -> bool:
        """Whether the curvature is one in every direction."""
        return isinstance(self.frame, Whitened)

    @cached_property
    def passes(self) -> Panels:
        """The passes whose panels hold the frame's columns."""
        frame, design = self.frame, self.columns.design
        if not (isinstance(frame, Whitened) and frame.exact):
            return self.columns
        basis = np.zeros((2, self.size + 1, design.size))
        basis[:, :-1, : self.size] = frame.basis[:, :, : self.size]
        basis[:, -1, : self.size] = self.origin.stacked()[:, 0, : self.size]
        basis[HIGH, -1, self.size + self.response] = -1.0
        return Panels(self.columns.problem, design, Double(*basis).stacked())

    @cached_property
    def base(self) -> Vector:
        """The combination of a panel's shifted columns that gives ŷ − y at z = 0."""
        shifts, v = self.frame.shifts, np.zeros(len(self.frame.shifts))
        if self.passes.basis is not None:
            v[-1] = 1.0
        else:
            y = self.size + self.response
            v[: self.size], v[y] = self.origin.high, -1.0
            v[0] = (self.origin[0] + exact_dot(self.origin, shifts) - shifts[y]).high
        return v / self.unit

    @cached_property
    def penalised(self) -> bool:
        """Whether there is a penalty."""
        return bool(self.roots.any())

    @cached_property
    def _slopes(self) -> Vector:
        return in_user_columns(self.columns.design, self.origin).high / self.unit

    def penalty(self, z: Vector) -> tuple[Vector, float]:
        """Return the gradient of the penalty's part of J, and that part."""
        if not self.penalised:
            return np.zeros(self.size), 0.0
        terms = self.roots * (self._slopes + self.frame.slopes(z))
        return self.frame.pull_slopes(self.roots * terms), dot(terms, terms) / 2

    @cached_property
    def stiffness(self) -> Matrix:
        """The penalty's Hessian in whitened coordinates, with no rows if there is none."""
        if not (isinstance(self.frame, Whitened) and self.penalised):
            return np.zeros((0, self.size))
        terms = self.frame.user_basis * self.roots
        return np.ascontiguousarray(np.einsum("ij,kj->ik", terms, terms))

    def at(self, z: Vector) -> Point:
        """Return the loss and its gradient, from one pass."""
        combination = self.base + self.frame.combination(z)
        sums, squares = self.passes.products(self.frame.shifts, combination)
        slope, penalty = self.penalty(z)
        gradient = self.frame.pull(sums / self.rows) + slope
        return Point(z, gradient, squares / (2 * self.rows) + penalty)

    def bend(self, direction: Vector) -> Vector:
        """Return the Hessian times a direction, from one pass."""
        frame = self.frame
        sums, _ = self.passes.products(frame.shifts, frame.combination(direction))
        bent = frame.pull(sums / self.rows)
        if self.penalised:
            bent += frame.pull_slopes(self.roots * (self.roots * frame.slopes(direction)))
        return bent

    def exact_products(self, coefficients: Double) -> Double:
        """Return Σ w r x for each column of [1 Φ Y], then Σ w r², in double-double.

        r is ŷ − y over the unit, at these coefficients of the problem's own design.
        """
        problem = self.columns.problem
        row = stack(1, problem.design.size)
        row[:, :, : self.size] = coefficients.stacked()[:, :, : self.size]
        row[HIGH, 0, self.size + self.response] = -1.0
        sums = problem.residual_products(row / self.unit)
        return Double.rows_of(sums, problem.design.size + 1)[0]

    def coefficients(self, z: Vector) -> Double:
        """Return the coefficients of the passes' design."""
        return self.origin + self.frame.change(z * self.unit)

    def starting_from(self, origin: Double) -> "Objective":
        """Return the same loss, with z measured from other coefficients."""
        return replace(self, origin=origin)


def curvature_between(a: Point, b: Point) -> float:
    """Return the curvature of the loss along the line through two points."""
    move = b.z - a.z
    length = dot(move, move)
    return dot(move, b.gradient - a.gradient) / length if length else np.inf
