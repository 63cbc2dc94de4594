"""Stochastic gradient descent on shuffled mini-batches, with variance reduction (SVRG).

A batch's gradient is noisy, which is why the textbook method never settles. With variance
reduction, a batch estimates only how the gradient has changed since the epoch began, and the full
gradient from then is added. That noise vanishes at the minimiser.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from math import isfinite

import numpy as np

from hatfit.arguments import is_count, is_number
from hatfit.numerics.types import Vector
from hatfit.solvers.iterative.coordinates import Diagonal
from hatfit.solvers.iterative.gd import too_long
from hatfit.solvers.iterative.krylov import largest_curvature
from hatfit.solvers.iterative.method import Method, UnstableError, is_step
from hatfit.solvers.iterative.objective import Objective, Point, curvature_between
from hatfit.solvers.iterative.panels import scratch_for
from hatfit.solvers.iterative.sweeps import Descent, descend, finish_epoch
from hatfit.solvers.iterative.vectors import dot

_BLOWN_UP = 1e4  # A loss so many times the first is not noise.
_TRAVEL = 4.0  # Where the curvature is one, steps that add up to this leave 2% of the error.


@dataclass(frozen=True, kw_only=True)
class SGD(Method):
    """Stochastic gradient descent. An iteration is an epoch: one visit to every row.

    Parameters
    ----------
    step
        The step length, which multiplies a batch's mean gradient. By default it is chosen, and
        with variance reduction it is adapted and each epoch ends with a line search.
    batch_size
        The rows in each step. By default it grows with the data.
    decay
        Epoch k, counted from 0, has the step ``step / (1 + decay * k)``.
    average
        Whether to report the mean of the iterates: of all of them, or with variance reduction
        of each epoch's.
    variance_reduction
        Whether to correct each batch's gradient, so as to converge to the exact minimiser.
    shuffle, seed
        Whether each epoch takes the rows in a new order, and the seed of those orders.
    tol, max_iter, precondition, start, callback, path
        As for `GD`.

    Examples
    --------
    >>> import hatfit as hf
    >>> hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], solver=hf.SGD(seed=1)).coef.round(4)
    array([0.15, 1.94])
    """

    name = "sgd"
    budget = 2_000
    local_steps = True

    step: float | None = None
    batch_size: int | None = None
    decay: float = 0.0
    average: bool = False
    variance_reduction: bool = True
    shuffle: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("step", is_step(self.step), "a positive number")
        valid = self.batch_size is None or is_count(self.batch_size)
        self.require("batch_size", valid, "a count from 1")
        self.require("decay", is_number(self.decay, 0), "a number from 0 up")
        self.require("seed", is_count(self.seed, 0), "a whole number from 0 up")
        for option in ("average", "variance_reduction", "shuffle"):
            self.require(option, isinstance(getattr(self, option), bool), "True or False")

    def iterates(self, objective: Objective, start: Point) -> Iterator[Point]:
        """Yield the point after each epoch, without end."""
        batch = min(objective.rows, self.batch_size or _batch_size(objective))
        generator = np.random.default_rng(self.seed) if self.shuffle else None
        epochs = Epochs(self, objective, batch, generator)
        step = self.step or _safe_step(objective, batch)
        if self.step is None and self.variance_reduction:
            return _searching(epochs, start, step)
        return as_given(epochs, start, step)

    def remedy(self) -> str:
        """Say what would help if the budget runs out."""
        if self.step is not None or self.decay or not self.variance_reduction:
            return "Leave step, decay, variance_reduction and precondition at their defaults"
        return super().remedy() + ', or use solver="cg"'


def _batch_size(objective: Objective) -> int:
    """Take batches so large that a step's own work does not count, while steps stay many."""
    least = objective.size**2 // objective.passes.entries if objective.whitened else 1
    return max(1, min(objective.rows // 32, max(64, 2 * least)))


def _safe_step(objective: Objective, batch: int) -> float:
    """Return one over a batch's curvature, which is the loss's plus a share of each row's own."""
    return 1 / (largest_curvature(objective) + 2 * _row_curvature(objective, batch))


def _row_curvature(objective: Objective, batch: int) -> float:
    return objective.trace * (1 / batch - 1 / objective.rows)


@dataclass(frozen=True, eq=False)
class Epochs:
    """The sweeps of one descent, which share their batches' size and their source of orders."""

    options: SGD
    objective: Objective
    batch: int
    generator: np.random.Generator | None

    def run(self, anchor: Point, step: float, epoch: int) -> tuple[Vector, Vector]:
        """Visit every row. Return the move to the last iterate, and to the mean of them all."""
        passes, state = self.objective.passes, self._state(anchor)
        shifts, sums = self.objective.frame.shifts[passes.order], np.zeros(len(passes.order))
        shifted, even = passes.has_sparse_shift(shifts), self.options.step is None
        step = float(step / (1 + self.options.decay * epoch))
        for panel, _block in passes.shuffled(self.generator, self.batch):
            scratch = scratch_for(panel)
            descend(panel, shifts, shifted, state, step, int(self.batch), even, scratch, sums)
        if not len(state.scales):
            return state.z, state.total / state.steps[0]
        finish_epoch(state, step)
        back = passes.places[: self.objective.size]
        return state.z[back], state.total[back] / state.steps[0]

    def _state(self, anchor: Point) -> Descent:
        objective, frame, order = self.objective, self.objective.frame, self.objective.passes.order
        base, drift = np.zeros(len(order)), anchor.gradient
        if not self.options.variance_reduction:
            base = (objective.base + frame.combination(anchor.z))[order]
            drift = objective.penalty(anchor.z)[0]
        matrix = stiffness = np.zeros((0, 0))
        scales = shrinkage = np.zeros(0)
        if isinstance(frame, Diagonal):
            packed = np.zeros((3, len(order)))
            packed[:, : objective.size] = drift, frame.scales, (objective.roots * frame.scales) ** 2
            drift, scales, shrinkage = np.ascontiguousarray(packed[:, order])
        else:
            matrix, stiffness = np.ascontiguousarray(frame.matrix[:, order]), objective.stiffness
        z, total = np.zeros(len(drift)), np.zeros(len(drift))
        stamps = np.zeros(len(drift), np.int64)
        return Descent(
            z, base, base.copy(), drift, matrix, matrix.T.copy(), stiffness, scales, shrinkage,
            total, stamps, np.zeros(1, np.int64),
        )  # fmt: skip


def as_given(epochs: Epochs, start: Point, step: float) -> Iterator[Point]:
    """Take each epoch's steps as they come."""
    options, objective = epochs.options, epochs.objective
    anchor = point = start
    for epoch in count():
        last, mean = epochs.run(anchor, step, epoch)
        z = anchor.z + (mean if options.average else last)
        running = options.average and not options.variance_reduction
        if running:  # The steps go on from the last iterate, which needs no gradient.
            z, anchor = point.z + (z - point.z) / (epoch + 1), replace(anchor, z=anchor.z + last)
        previous, point = point, objective.at(z)
        if not point.loss <= _BLOWN_UP * max(start.loss, 1.0):
            if options.step is None:  # A few rows weigh far more than the rest.
                anchor = point = previous
                step /= 4
            else:
                curvature = largest_curvature(objective) + _row_curvature(objective, epochs.batch)
                raise UnstableError(too_long(step, min(2 / curvature, step / 2)))
        elif not running:
            anchor = point
        yield replace(point, curvature=curvature_between(previous, point))


def _searching(epochs: Epochs, point: Point, longest: float) -> Iterator[Point]:
    """Go to the lowest point in the plane of each epoch's move and the one before.

    So the loss never rises, and how far that is along the move tells whether the step suits.
    """
    objective, step = epochs.objective, longest
    if objective.whitened:  # Longer steps would only add noise.
        step = longest = min(longest, _TRAVEL * epochs.batch / objective.rows)
    earlier: tuple[Vector, Vector] | None = None
    for epoch in count():
        move = epochs.run(point, step, epoch)[epochs.options.average]
        bent = move if objective.whitened else objective.bend(move)
        curvature = dot(move, bent)
        if not (isfinite(curvature) and curvature > 0):
            step /= 4
            yield point
            continue
        suits = -dot(move, point.gradient) / curvature
        step = step / 2 if suits < 0.5 else min(longest, step * 1.25) if suits > 1 else step
        if earlier is not None:
            share = dot(move, earlier[1]) / dot(*earlier)
            conjugate = move - share * earlier[0], bent - share * earlier[1]
            if dot(*conjugate) > 1e-8 * curvature:
                move, bent = conjugate
        previous, earlier = point, (move, bent)
        point = objective.at(point.z - dot(move, point.gradient) / dot(move, bent) * move)
        yield replace(point, curvature=curvature_between(previous, point))
