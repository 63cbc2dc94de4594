"""Textbook stochastic gradient descent under a falling step, which stops when the loss stalls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf

import numpy as np

from hatfit.numerics.types import Matrix, Vector
from hatfit.solvers.iterative.history import Progress
from hatfit.solvers.iterative.objective import Objective, Point
from hatfit.solvers.iterative.sgd import SGD, Epochs, as_given

_CUT, _LEAST_STEP = 5.0, 1e-6
_TERMS = 4096  # The mean step over more rows than this is taken from an even sample of them.


@dataclass(eq=False)
class Schedule:
    """Row t, counted from 1, has the step ``first / t**power``. An epoch takes its rows' mean.

    Attributes
    ----------
    seen
        The rows that came before the first epoch.
    capped
        Whether to shorten a step that would be unstable.
    tol, patience
        The loss has stalled after so many epochs that failed to improve on the best by `tol`.
    adaptive
        Whether a stall cuts the step. Only one with the least step then ends the descent.
    report
        Is told of each epoch.
    """

    first: float
    power: float = 0.0
    seen: float = 0.0
    capped: bool = False
    tol: float = -inf
    patience: int = 5
    adaptive: bool = False
    report: Callable[[Progress], None] | None = None
    _best: float = field(default=inf, init=False)
    _stalls: int = field(default=0, init=False)
    _cuts: int = field(default=0, init=False)

    def restart(self) -> None:
        """Forget the losses so far, as each response must."""
        self._best, self._stalls, self._cuts = inf, 0, 0

    def step(self, objective: Objective, epoch: int) -> float:
        """Return the step of an epoch, counted from 0."""
        rows, terms = objective.rows, min(objective.rows, _TERMS)
        times = self.seen + epoch * rows + 0.5 + (np.arange(terms) + 0.5) * (rows / terms)
        step = self.first / _CUT**self._cuts * float(np.mean(times**-self.power))
        # A row's curvature is w‖x‖² and the penalty. The margin is for rows longer than the mean.
        curvature = 3 * (objective.trace + float(objective.penalty_roots.max()) ** 2)
        return 1 / curvature if self.capped and step * curvature > 1 else step

    def stops(self, progress: Progress) -> bool:
        """Note an epoch's loss, and tell whether the descent is over."""
        if self.report is not None:
            self.report(progress)
        self._stalls = self._stalls + 1 if progress.loss > self._best - self.tol else 0
        self._best = min(self._best, progress.loss)
        if self._stalls < self.patience:
            return False
        if not self.adaptive or self.first / _CUT**self._cuts <= _LEAST_STEP:
            return True
        self._stalls, self._cuts = 0, self._cuts + 1
        return False


@dataclass(frozen=True, kw_only=True)
class ScheduledSGD(SGD):
    """One row at a time, in the user's units, with the steps of a schedule."""

    schedule: Schedule

    @staticmethod
    def of(
        schedule: Schedule, epochs: int, start: object, *, average: bool, shuffle: bool, seed: int
    ) -> "ScheduledSGD":
        """Return the solver that runs until the schedule stops it, or for so many epochs."""
        return ScheduledSGD(
            schedule=schedule, step=schedule.first, callback=schedule.stops, max_iter=epochs,
            start=start, average=average, shuffle=shuffle, seed=seed, tol=0.0,
        )  # fmt: skip

    def iterates(self, objective: Objective, start: Point) -> Iterator[Point]:
        """Yield the point after each epoch, without end."""
        self.schedule.restart()
        generator = np.random.default_rng(self.seed) if self.shuffle else None
        epochs = _ScheduledEpochs(self, objective, 1, generator)
        return as_given(epochs, start, self.schedule.step(objective, 0))


class _ScheduledEpochs(Epochs):
    options: ScheduledSGD

    def run(self, anchor: Point, step: float, epoch: int) -> tuple[Vector, Matrix]:
        return super().run(anchor, self.options.schedule.step(self.objective, epoch), epoch)
