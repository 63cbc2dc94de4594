"""Lower bounds on the Hessian's least eigenvalue, which turn a gradient into a bound on the error.

The steps of a fit cannot give one: they never meet a flat direction that the gradient hardly shows.
A bound above zero also proves that the columns are independent.
"""

from itertools import islice
from math import sqrt
from operator import add

import numpy as np

from hatfit.data.source import Batch
from hatfit.numerics.types import Vector
from hatfit.solvers.iterative.krylov import Recurrence, conjugate_steps
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.panels import scratch_for
from hatfit.solvers.iterative.preconditioners import Diagonal
from hatfit.solvers.iterative.sweeps import add_gradient
from hatfit.solvers.iterative.vectors import dot, norm

LEAST_CURVATURE = 1e-11  # Below this, float64 steps are unreliable.
_USEFUL_PENALTY = 1e-7  # A weaker penalty's bound would cost more steps than a probe does.
_PROBE_END = 1e-6  # Also about the chance that the probe misses a flat direction.


class CurvatureBound:
    """The penalty's bound if it is of use, and otherwise a probe's.

    The probe minimises zᵀHz from a random z, which reaches zero only if no direction is flat. As
    an objective's `probe` it advances with the solver's own passes.

    Attributes
    ----------
    by_penalty
        The bound, if it needs no probe.
    vector
        What the probe needs multiplied by H next, or None once it has ended.
    """

    def __init__(self, objective: Objective) -> None:
        preconditioner = objective.preconditioner
        assert isinstance(preconditioner, Diagonal)
        roots = (objective.penalty_roots * preconditioner.scales)[1:]
        bound = float(roots.min(where=preconditioner.scales[1:] > 0, initial=1.0)) ** 2
        is_useful = bound >= _USEFUL_PENALTY and preconditioner.block is None
        self.by_penalty = self._bound = bound if is_useful else None
        self.vector: Vector | None = None
        if not is_useful:
            z = np.random.default_rng(0).standard_normal(objective.size)
            self.vector = z * preconditioner.active
        self._objective, self._least, self._products = objective, 1.0, 0
        self._steps: Recurrence | None = None

    @property
    def has_failed(self) -> bool:
        """Whether the probe has met a direction that is flat, or too nearly so."""
        return self.vector is None and self._bound is None

    def take(self, product: Vector) -> None:
        """Advance the probe, given H times its vector."""
        assert self.vector is not None
        self._products += 1
        if (steps := self._steps) is None or steps.is_spent:
            steps = self._steps = Recurrence(Point(self.vector, product, 0.0))
        else:
            self._least = min(self._least, steps.advance(product).curvature)
        z, gradient, self.vector = steps.point.z, steps.point.gradient, None
        if (length := norm(z)) <= _PROBE_END:
            if self._least / 2 > rounding_curvature(self._objective):
                self._bound = self._least / 2
        elif min(self._least, norm(gradient) / length) > LEAST_CURVATURE:
            self.vector = z if steps.is_spent else steps.direction

    def within(self, steps: int) -> float | None:
        """Return the bound, unless the probe fails or needs more than so many steps in all."""
        with np.errstate(all="ignore"):
            while self.vector is not None and self._products < steps:
                self.take(self._objective.hessian_product(self.vector))
        return self._bound


def rounding_curvature(objective: Objective) -> float:
    """Return the curvature that the rank rule could take for rounding in the stored values."""
    scales, m = objective.scales, objective.size
    lengths = scales.rms(False)[:m] * sqrt(scales.weight) * objective.preconditioner.sensitivities()
    precision = np.maximum(objective.panels.design.precision[:m], 2.0**-53)
    return (32 * norm((lengths * precision)[1:])) ** 2


def interpolates_noise(objective: Objective, steps: int) -> bool:
    """Tell whether so many steps fit a random response exactly, so that no row is redundant."""
    panels, rows, shifts = objective.panels, objective.rows, objective.preconditioner.shifts
    shifts, ones = shifts[panels.order], np.eye(1, len(shifts))[0]
    reader, shifted = panels.reader, panels.has_sparse_shift(shifts)

    def on_batch(batch: Batch) -> Vector:
        """Return Σ √w u x for each column x, and Σ u², for standard normal u."""
        generator, sums = np.random.default_rng(batch.position_array()[:1]), np.zeros(len(ones) + 1)
        squares = 0.0
        for panel, _block in reader.panels(batch):
            u = generator.standard_normal(panel.rows)
            noisy = panel._replace(weights=u * np.sqrt(panel.weights) if len(panel.weights) else u)
            add_gradient(noisy, shifts, shifted, ones, scratch_for(panel), sums)
            squares += dot(u, u)
        sums[-1] = squares
        return sums

    sums = np.asarray(panels.run(on_batch, add)) / rows
    gradient = objective.preconditioner.adjoint(sums[panels.places])
    start = Point(np.zeros(objective.size), gradient, sums[-1] / 2)
    for point in islice(conjugate_steps(objective, start), steps):
        if not (point.curvature > 1e-6 and norm(point.gradient) > 1e-11 * norm(gradient)):
            break
        if point.loss <= 1e-13:  # A redundant row would leave about 1 / N.
            return True
    return False
