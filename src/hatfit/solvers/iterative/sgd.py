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
from hatfit.errors import OptionError
from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.choose import CHEAP_COLUMNS
from hatfit.solvers.iterative.gd import too_long
from hatfit.solvers.iterative.krylov import largest_curvature
from hatfit.solvers.iterative.method import Method, is_step
from hatfit.solvers.iterative.objective import Objective, Point, curvature_between
from hatfit.solvers.iterative.panels import scratch_for
from hatfit.solvers.iterative.preconditioners import Diagonal
from hatfit.solvers.iterative.steps import EpochState, descend, finish_epoch
from hatfit.solvers.iterative.vectors import dot, norm

_TEXTBOOK_EPOCHS = 100
_BLOWN_UP = 1e4  # A loss so many times the first is not noise.
_FALL = 100.0
_TRAVEL = 4.0  # Where the curvature is one, steps that add up to this leave 2% of the error.


@dataclass(frozen=True, kw_only=True)
class SGD(Method):
    """Stochastic gradient descent. An iteration is an epoch: one visit to every row.

    Parameters
    ----------
    step
        The step length, which multiplies a batch's mean gradient. Giving one asks for the textbook
        method: a row at a time, in the user's units, without variance reduction. By default it
        is chosen and adapted, and each epoch ends with a line search.
    batch_size
        The rows in each step. By default it grows with the data, or is 1 in the textbook method.
    decay
        Epoch k, counted from 0, has the step ``step / (1 + decay * k)``.
    average
        Whether to report the mean of the iterates: of all of them, or with variance reduction
        of each epoch's.
    variance_reduction
        Whether to correct each batch's gradient, so as to converge to the exact minimiser. By
        default it does unless `step` is given. Without it, `max_iter` is 100 by default.
    shuffle, seed
        Whether each epoch takes the rows in a new order, and the seed of those orders.
    path
        As for `GD`. With ``"updates"``, `history` has a row for each step, and not only each epoch.
    tol, max_iter, precondition, start, callback
        As for `GD`.

    Examples
    --------
    >>> import hatfit as hf
    >>> hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8], solver=hf.SGD(seed=1)).coef.round(4)
    array([0.15, 1.94])
    """

    name = "sgd"
    budget = 2_000
    window = 5
    local_steps = True

    step: float | None = None
    batch_size: int | None = None
    decay: float = 0.0
    average: bool = False
    variance_reduction: bool | None = None
    shuffle: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("step", is_step(self.step), "a positive number")
        valid = self.batch_size is None or is_count(self.batch_size)
        self.require("batch_size", valid, "a count from 1")
        self.require("decay", is_number(self.decay, 0), "a number from 0 up")
        self.require("seed", is_count(self.seed, 0), "a whole number from 0 up")
        valid = isinstance(self.variance_reduction, bool | None)
        self.require("variance_reduction", valid, "True or False")
        for option in ("average", "shuffle"):
            self.require(option, isinstance(getattr(self, option), bool), "True or False")

    @property
    def reduces_variance(self) -> bool:
        """What `variance_reduction` comes to."""
        return self.step is None if self.variance_reduction is None else self.variance_reduction

    @property
    def adapts(self) -> bool:
        """Whether it may change preconditioner. Without variance reduction, noise would tell."""
        return super().adapts and self.reduces_variance

    @property
    def planned(self) -> int | None:
        """The epochs to run. Without variance reduction the iterates never settle."""
        is_endless = self.max_iter is None and not self.reduces_variance and self.tol
        return _TEXTBOOK_EPOCHS if is_endless else self.max_iter

    def iterates(self, objective: Objective, start: Point) -> Iterator[Point]:
        """Yield the point after each epoch, without end."""
        if self.path == "updates" and objective.size > CHEAP_COLUMNS:
            raise OptionError(
                f'path="updates" takes up to {CHEAP_COLUMNS:,} coefficients, since it holds them '
                "all after each step.\n  Use path=True, for each epoch."
            )
        is_textbook = self.step is not None and not self.reduces_variance
        batch = min(
            objective.rows, self.batch_size or (1 if is_textbook else _batch_size(objective))
        )
        generator = np.random.default_rng(self.seed) if self.shuffle else None
        epochs = Epochs(self, objective, batch, generator)
        step = self.step or _safe_step(objective, batch)
        if self.step is None and self.reduces_variance:
            return _searching(epochs, start, step)
        return as_given(epochs, start, step)

    def remedy(self) -> str:
        """Say what would help if the budget runs out."""
        if self.step is not None or self.decay or not self.reduces_variance:
            return "Leave step, decay, variance_reduction and precondition at their defaults"
        return super().remedy() + ', or use solver="cg"'


def _batch_size(objective: Objective) -> int:
    """Take batches so large that a step's own work does not count, while steps stay many."""
    least = objective.size**2 // objective.passes.entries if objective.is_orthonormal else 1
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

    def run(self, anchor: Point, step: float, epoch: int) -> tuple[Vector, Matrix]:
        """Visit every row. Return the move to the last iterate, and the moves to report.

        Those lead to the iterate or to the epoch's mean: after each recorded step, and the last.
        """
        options, passes, state = self.options, self.objective.passes, self._state(anchor)
        shifts = self.objective.preconditioner.shifts[passes.order]
        shifted, sums = passes.has_sparse_shift(shifts), np.zeros(len(passes.order))
        step, batch = float(step / (1 + options.decay * epoch)), int(self.batch)
        back = passes.places[: self.objective.size] if len(state.scales) else slice(None)
        moves, records, even = [], options.path == "updates", options.step is None

        def note() -> None:
            finish_epoch(state, step)
            moves.append(
                (state.total / state.steps[0] if options.average else state.z.copy())[back]
            )

        for panel, _block in passes.shuffled(self.generator, batch):
            scratch, stride = scratch_for(panel), batch if records else panel.rows
            for top in range(0, panel.rows, stride):
                span = top, min(top + stride, panel.rows)
                descend(panel, *span, shifts, shifted, state, step, batch, even, scratch, sums)
                if records:
                    note()
        if not records:
            note()
        return state.z[back], np.array(moves)

    def _state(self, anchor: Point) -> EpochState:
        objective, preconditioner, order = (
            self.objective,
            self.objective.preconditioner,
            self.objective.passes.order,
        )
        base, offset = np.zeros(len(order)), anchor.gradient
        if not self.options.reduces_variance:
            base = (objective.base + preconditioner.combination(anchor.z))[order]
            offset = objective.penalty(anchor.z)[0]
        matrix = penalty_hessian = np.zeros((0, 0))
        scales = penalty_diagonal = np.zeros(0)
        if isinstance(preconditioner, Diagonal):
            packed = np.zeros((3, len(order)))
            packed[:, : objective.size] = (
                offset,
                preconditioner.scales,
                (objective.penalty_roots * preconditioner.scales) ** 2,
            )
            offset, scales, penalty_diagonal = np.ascontiguousarray(packed[:, order])
        else:
            matrix, penalty_hessian = (
                np.ascontiguousarray(preconditioner.matrix[:, order]),
                objective.penalty_hessian,
            )
        z, total = np.zeros(len(offset)), np.zeros(len(offset))
        stamps = np.zeros(len(offset), np.int64)
        return EpochState(
            z, base, base.copy(), offset, matrix, matrix.T.copy(), penalty_hessian, scales,
            penalty_diagonal, total, stamps, np.zeros(1, np.int64),
        )  # fmt: skip


def as_given(epochs: Epochs, start: Point, step: float) -> Iterator[Point]:
    """Take each epoch's steps as they come."""
    options, objective = epochs.options, epochs.objective
    anchor = point = start
    averages_all, instability = options.average and not options.reduces_variance, ""
    for epoch in count():
        last, moves = epochs.run(anchor, step, epoch)
        path = anchor.z + moves
        if averages_all:  # The steps go on from the last iterate, which needs no gradient.
            shares = np.arange(1, len(moves) + 1)[:, None] / len(moves)
            path = point.z + (path - point.z) * shares / (epoch + shares)
            anchor = replace(anchor, z=anchor.z + last)
        previous, point = point, objective.at(path[-1])
        if point.loss <= _BLOWN_UP * max(start.loss, 1.0):
            anchor = anchor if averages_all else point
        elif options.step is None:  # A few rows weigh far more than the rest.
            anchor = point = previous
            step /= 4
        else:
            anchor = anchor if averages_all else point
            curvature = largest_curvature(objective) + _row_curvature(objective, epochs.batch)
            instability = too_long(step, min(2 / curvature, step / 2))
        yield replace(_reached(objective, previous, path, point), instability=instability)


def _reached(objective: Objective, previous: Point, path: Matrix, point: Point) -> Point:
    """Return an epoch's end, with the recorded points before it. J is quadratic about each."""
    updates = []
    for z in path[:-1]:
        move = z - previous.z
        gradient = previous.gradient + np.einsum("ij,j->i", objective.hessian, move)
        loss = previous.loss + dot(move, previous.gradient + gradient) / 2
        updates.append(Point(z, gradient, max(loss, 0.0)))
    return replace(point, curvature=curvature_between(previous, point), updates=updates)


def _searching(epochs: Epochs, point: Point, longest: float) -> Iterator[Point]:
    """Go to the lowest point in the plane of each epoch's move and the one before.

    So the loss never rises, and how far that is along the move tells whether the step suits.
    """
    objective, step, fresh = epochs.objective, longest, point
    if objective.is_orthonormal:  # Longer steps would only add noise.
        step = longest = min(longest, _TRAVEL * epochs.batch / objective.rows)
    earlier: tuple[Vector, Vector] | None = None
    for epoch in count():
        moves = epochs.run(point, step, epoch)[1]
        move = moves[-1]
        product = move if objective.is_orthonormal else objective.hessian_product(move)
        curvature = dot(move, product)
        if not (isfinite(curvature) and curvature > 0):
            step /= 4
            yield point
            continue
        length = -dot(move, point.gradient) / curvature
        step = step / 2 if length < 0.5 else min(longest, step * 1.25) if length > 1 else step
        if earlier is not None:
            share = dot(move, earlier[1]) / dot(*earlier)
            conjugate = move - share * earlier[0], product - share * earlier[1]
            if dot(*conjugate) > 1e-8 * curvature:
                move, product = conjugate
        previous, earlier, slope = point, (move, product), dot(move, point.gradient)
        length = -slope / dot(move, product)
        z, gradient = point.z + length * move, point.gradient + length * product
        point = Point(z, gradient, point.loss + length * slope / 2)
        # J is quadratic, so that needs no pass until the recurrence has cancelled a few digits.
        is_sound = _FALL * point.loss > fresh.loss and _FALL * norm(gradient) > norm(fresh.gradient)
        if objective.is_orthonormal or not is_sound:
            point = fresh = objective.at(z)
        yield _reached(objective, previous, previous.z + moves, point)
