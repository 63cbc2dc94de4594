"""Finding which inequalities bind, and solving with those as equations.

Non-negative least squares proposes them in float64 (Lawson and Hanson's least-distance method). The
exact solution on their plane is then checked against the Karush-Kuhn-Tucker conditions, and the
primal active-set method mends the set until they hold.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from hatfit.design.design import Design
from hatfit.errors import ConvergenceError, OptionError
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Mask, Matrix, Vector
from hatfit.solvers.constrained.elimination import Echelon
from hatfit.solvers.constrained.equalities import Plane, times, transposed
from hatfit.solvers.constrained.results import Constraints, on_plane
from hatfit.solvers.solution import Factorization, Solution
from hatfit.solvers.stacked import StackedSolutions, places_of

_FLAT = 1e-6  # While proposing, a direction that the data cannot see is given so much curvature.
_FEW = 8  # So many inequalities have few binding sets, and many responses will share each.


def constrained(
    design: Design, solutions: Sequence[Solution], constraints: Constraints
) -> StackedSolutions:
    """Return each response's minimiser under the constraints, given its free one."""
    free, parts = StackedSolutions.of(solutions), list[tuple[Indices, StackedSolutions]]()
    for factorization, members in free.by_factorization():
        assert factorization is not None
        parts += _Search(design, constraints, factorization, free, members).run()
    records, which = [part.records[0] for _, part in parts], np.empty(len(free), np.int64)
    coef, negated = np.empty_like(free.coef), np.empty((2, *free.coef.shape))
    residuals, explained, digits = np.empty((3, len(free)))
    found = StackedSolutions(records, coef, negated, residuals, explained, digits, which, free)
    for k, (places, part) in enumerate(parts):  # A response's last solution is its best.
        found.put(places, part)
        which[places] = k
    return found


@dataclass(eq=False)
class _Search:
    """The search for the `members` of the responses, which share a factor.

    Attributes
    ----------
    _slacks
        Aβ − b at the last feasible point of each response that has had one.
    _minima
        The sets on whose plane a response's minimum was feasible. The sum of squares falls from
        each to the next, so only rounding can lead back to one, which is then as good as any.
    """

    design: Design
    constraints: Constraints
    factorization: Factorization
    free: StackedSolutions
    members: Indices
    _planes: dict[bytes, Plane] = field(default_factory=dict)
    _slacks: dict[int, Vector] = field(default_factory=dict)
    _minima: set[tuple[int, bytes]] = field(default_factory=set)
    _found: list[tuple[Indices, StackedSolutions]] = field(default_factory=list)

    def run(self) -> list[tuple[Indices, StackedSolutions]]:
        """Return the feasible solutions in the order that they were found, with their responses."""
        free = -Double(*self.free.negated[:, self.members])
        active, waiting = self._proposed(free), np.arange(len(self.members))
        for _ in range(50 + 10 * len(self.constraints.names)):
            sets = np.packbits(active[waiting], axis=1)
            numbers = np.unique(sets.view(f"V{sets.shape[1]}")[:, 0], return_inverse=True)[1]
            left = [k for own in places_of(numbers) for k in self._try(waiting[own], free, active)]
            if not (left := [k for k in left if (k, active[k].tobytes()) not in self._minima]):
                return self._found
            waiting = np.array(left)
        raise ConvergenceError(
            "no set of binding constraints was found.\n  Remove any that nearly repeat others."
        )

    def _plane(self, active: Mask) -> Plane:
        if (key := active.tobytes()) not in self._planes:
            echelon = Echelon.of(self.constraints.rows[active], self.constraints.limits[active])
            self._planes[key] = Plane(self.design, self.factorization, echelon)
        return self._planes[key]

    def _try(self, group: Indices, free: Double, active: Mask) -> list[int]:
        """Solve for responses with one active set. Mend those that need it, and return them."""
        constraints, own = self.constraints, active[group[0]].copy()
        plane, places = self._plane(own), np.flatnonzero(own)
        if plane.echelon.conflict is not None:
            active[group, self._culprit(plane.echelon.conflict, places)] = False
            return list(group)
        coef, excess = plane.nearest(free[group])
        short, terms = self._shortfalls(coef)
        violations = _shares(short, terms) * ~own
        pulls = self._pulls(plane, excess) * ~constraints.equal[own]
        feasible = ~violations.any(axis=1)
        if len(solved := self.members[group[feasible]]):
            coef, excess = coef[feasible], excess[feasible]
            part = on_plane(plane, constraints, own, coef, excess, self.free, solved)
            self._found.append((solved, part))
        for row in np.flatnonzero(~feasible):
            active[group[row], self._blocking(group[row], -short[row], violations[row])] = True
        for row in np.flatnonzero(feasible & pulls.any(axis=1)):
            self._minima.add((group[row], own.tobytes()))
            self._slacks[group[row]] = -short[row]
            active[group[row], places[pulls[row].argmax()]] = False
        return list(group[~feasible | pulls.any(axis=1)])

    def _blocking(self, k: int, slacks: Vector, violations: Vector) -> int:
        """Move toward a point with these slacks, and return the constraint that stops the move."""
        if k not in self._slacks:
            return int(violations.argmax())
        before, violated = np.maximum(self._slacks[k], 0.0), np.flatnonzero(violations)
        steps = before[violated] / (before[violated] - slacks[violated])
        self._slacks[k] = before + steps.min() * (slacks - before)
        return int(violated[steps.argmin()])

    def _culprit(self, conflict: Vector, places: Indices) -> int:
        """Return an inequality that need not bind. If there is none, nothing satisfies them all."""
        bounds = np.where(self.constraints.equal[places], 0.0, conflict)
        if bounds.min() < 0:  # Otherwise the combination is Farkas's certificate.
            return int(places[bounds.argmin()])
        names = [self.constraints.names[k] for k in places[conflict != 0]]
        if len(names) == 1:
            raise OptionError(f"the constraint {names[0]} can never hold. Correct or remove it.")
        raise OptionError(
            f"these constraints contradict each other: {'; '.join(names)}.\n  Remove one of them."
        )

    def _shortfalls(self, coef: Double) -> tuple[Matrix, Matrix]:
        """Return b − Aβ for each row of coefficients, and the size of its terms."""
        rows, limits = self.constraints.rows, self.constraints.limits
        terms = np.abs(coef.high) @ np.abs(rows.high.T) + np.abs(limits.high)
        return (limits - times(coef, transposed(rows))).high, terms

    def _pulls(self, plane: Plane, excess: Double) -> Matrix:
        """Return how negative each Lagrange multiplier is, as a share of its terms."""
        root, combinations = plane.root[:, plane.echelon.pivots], plane.echelon.combinations
        pulls = times(times(excess, root), combinations).high
        terms = np.abs(excess.high) @ np.abs(root.high) @ np.abs(combinations.high)
        return _shares(pulls, terms)

    def _proposed(self, free: Double) -> Mask:
        """Return, for each response, the equations and the inequalities that seem to bind."""
        equal = self.constraints.equal
        active, plane = np.tile(equal, (len(free.high), 1)), self._plane(equal)
        if equal.all() or plane.echelon.conflict is not None:
            return active
        short = self._shortfalls(plane.nearest(free)[0])[0][:, ~equal]
        normals = times(_steps(plane), transposed(self.constraints.rows[~equal])).high
        lengths = np.hypot.reduce(normals, initial=0.0)
        lengths[lengths == 0] = np.inf  # The equations decide these, and the exact check sees it.
        active[:, ~equal] = _binding(normals / lengths, short / lengths)
        return active


def _binding(normals: Matrix, short: Matrix) -> Mask:
    """Mark the conditions Nᵀx ≥ s that bind at the least ‖x‖, for each row s of shortfalls."""
    binding, waiting = np.zeros(short.shape, bool), np.flatnonzero((short > 0).any(axis=1))
    if not len(waiting):
        return binding
    from scipy.optimize import nnls

    matrix, count = np.vstack([normals, short[0]]), short.shape[1]
    target = np.eye(len(matrix))[-1]
    while len(waiting):
        k, waiting = waiting[0], waiting[1:]
        matrix[-1] = np.maximum(short[k] / short[k].max(), -1e12)
        with suppress(RuntimeError):  # The exact search then starts from nothing.
            binding[k] = nnls(matrix, target, maxiter=30 * count)[0] > 0
        if count <= _FEW and len(waiting) > 4 * _FEW:
            own, others = binding[k], short[waiting]
            cosines = normals[:, own].T @ normals
            multipliers = others[:, own] @ np.linalg.pinv(cosines[:, own])
            shares = ((multipliers @ cosines >= others) | own).all(axis=1)
            shares &= (multipliers >= 0).all(axis=1)
            binding[waiting[shares]], waiting = own, waiting[~shares]
    return binding


def _shares(values: Matrix, terms: Matrix) -> Matrix:
    """Return each sum as a share of its terms, or zero if it is negative or only rounding."""
    shares = np.zeros_like(values)
    np.divide(values, terms, out=shares, where=values > 1e-26 * terms)
    return shares


def _steps(plane: Plane) -> Double:
    """Return moves on the plane that each add one to the sum of squares, independently."""
    factorization, m = plane.factorization, len(plane.factorization.kept)
    aliased = np.append(False, ~factorization.estimable[1:])
    rows = factorization.inverse[:, factorization.kept | aliased, :m]
    terms = np.abs(rows[HIGH]) @ np.hypot.reduce(plane.root.high, initial=0.0)
    flat = _FLAT * np.where(terms > 0, terms, 1.0)
    return Double(*rows / np.where(aliased[factorization.kept | aliased], flat, 1.0)[:, None])
