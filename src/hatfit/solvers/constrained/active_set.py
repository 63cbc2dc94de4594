"""Finding which inequalities bind, and solving with those as equations.

Non-negative least squares proposes them in float64 (Lawson and Hanson's least-distance method). The
exact solution on their plane is then checked against the Karush-Kuhn-Tucker conditions, and the
primal active-set method mends the set until they hold.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from hatfit.design.design import Design
from hatfit.errors import ConvergenceError, OptionError
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Mask, Matrix, Vector
from hatfit.solvers.constrained.elimination import Echelon
from hatfit.solvers.constrained.equalities import Plane, times, transposed, working_coefficients
from hatfit.solvers.constrained.results import Constraints, on_plane
from hatfit.solvers.direct import NormalEquations
from hatfit.solvers.penalized.augmented import data_norms
from hatfit.solvers.solution import Factorization, Solution, explained_norm

_FLAT = 1e-6  # While proposing, a direction that the data cannot see is given so much curvature.


def constrained(
    design: Design,
    solutions: Sequence[Solution],
    constraints: Constraints,
    equations: NormalEquations,
) -> list[Solution]:
    """Return each response's minimiser under the constraints, given its free one."""
    sharing, found = defaultdict(list), list(solutions)
    for k, solution in enumerate(found):
        sharing[id(solution.factorization)].append(k)
    for members in sharing.values():
        factorization = found[members[0]].factorization
        assert factorization is not None
        search = _Search(design, constraints, factorization, [found[k] for k in members])
        for k, solution in zip(members, search.run(), strict=True):
            found[k] = solution
    # The factor holds a penalty's rows too, and a strong one swamps the data's share of the excess.
    norms = [each.residual_norm for each in found]
    norms = data_norms(equations, found) if any(each.penalty for each in found) else norms
    return [
        own._replace(residual_norm=norm, explained_norm=explained_norm(free.total_norm, norm))
        if own.penalty
        else own
        for own, free, norm in zip(found, solutions, norms, strict=True)
    ]


@dataclass(eq=False)
class _Search:
    """The search for some responses that share a factor.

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
    free: Sequence[Solution]
    _planes: dict[bytes, Plane] = field(default_factory=dict)
    _slacks: dict[int, Vector] = field(default_factory=dict)
    _minima: set[tuple[int, bytes]] = field(default_factory=set)

    def run(self) -> list[Solution]:
        free, best = working_coefficients(self.free), dict[int, Solution]()
        active, waiting = self._proposed(free), list(range(len(self.free)))
        for _ in range(50 + 10 * len(self.constraints.names)):
            groups = defaultdict(list)
            for k in waiting:
                if (state := (k, active[k].tobytes())) not in self._minima:
                    groups[state[1]].append(k)
            waiting = [k for group in groups.values() for k in self._try(group, free, active, best)]
            if not waiting:
                return [best[k] for k in range(len(self.free))]
        raise ConvergenceError(
            "no set of binding constraints was found.\n  Remove any that nearly repeat others."
        )

    def _plane(self, active: Mask) -> Plane:
        if (key := active.tobytes()) not in self._planes:
            echelon = Echelon.of(self.constraints.rows[active], self.constraints.limits[active])
            self._planes[key] = Plane(self.design, self.factorization, echelon)
        return self._planes[key]

    def _try(
        self, group: list[int], free: Double, active: Mask, best: dict[int, Solution]
    ) -> list[int]:
        """Solve for responses with one active set. Mend those that need it, and return them."""
        constraints, own = self.constraints, active[group[0]].copy()
        plane, places = self._plane(own), np.flatnonzero(own)
        if plane.echelon.conflict is not None:
            active[group, self._culprit(plane.echelon.conflict, places)] = False
            return group
        coef, excess = plane.nearest(free[group])
        short, terms = self._shortfalls(coef)
        violations = _shares(short, terms) * ~own
        pulls = self._pulls(plane, excess) * ~constraints.equal[own]
        feasible = ~violations.any(axis=1)
        solutions = on_plane(plane, constraints, own, coef, excess, [self.free[k] for k in group])
        best.update(compress(zip(group, solutions, strict=True), feasible))
        for row in np.flatnonzero(~feasible):
            active[group[row], self._blocking(group[row], -short[row], violations[row])] = True
        for row in np.flatnonzero(feasible & pulls.any(axis=1)):
            self._minima.add((group[row], own.tobytes()))
            self._slacks[group[row]] = -short[row]
            active[group[row], places[pulls[row].argmax()]] = False
        return list(compress(group, ~feasible | pulls.any(axis=1)))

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
        from scipy.optimize import nnls

        short = self._shortfalls(plane.nearest(free)[0])[0][:, ~equal]
        normals = times(_steps(plane), transposed(self.constraints.rows[~equal])).high
        lengths = np.hypot.reduce(normals, initial=0.0)
        lengths[lengths == 0] = np.inf  # The equations decide these, and the exact check sees it.
        matrix, short = np.vstack([normals / lengths, lengths]), short / lengths
        target, places = np.eye(len(matrix))[-1], np.flatnonzero(~equal)
        for k in np.flatnonzero((short > 0).any(axis=1)):
            matrix[-1] = np.maximum(short[k] / short[k].max(), -1e12)
            try:
                active[k, places] = nnls(matrix, target, maxiter=30 * len(places))[0] > 0
            except RuntimeError:  # The exact search starts from nothing instead.
                continue
        return active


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
