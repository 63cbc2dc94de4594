"""Conjugate gradients that end at the shortest minimiser, where there are many."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hatfit.solvers.iterative.cg import CG
from hatfit.solvers.iterative.coordinates import Diagonal
from hatfit.solvers.iterative.krylov import conjugate_steps
from hatfit.solvers.iterative.objective import Objective, Point, curvature_between


@dataclass(frozen=True, kw_only=True)
class EvenCG(CG):
    """Conjugate gradients on columns that are centred, and all scaled alike.

    Scaling each column by itself converges sooner, but to the shortest in other units.
    """

    precondition: bool | Literal["diagonal"] = "diagonal"

    def iterates(self, objective: Objective, start: Point) -> Iterator[Point]:
        """Yield the point after each iteration, in the objective's own coordinates."""
        frame = objective.frame
        assert isinstance(frame, Diagonal)
        even, ratios = frame.evened(), np.ones(objective.size)
        np.divide(even.scales, frame.scales, out=ratios, where=frame.scales > 0)
        point, first = start, Point(start.z / ratios, start.gradient * ratios, start.loss)
        for found in conjugate_steps(replace(objective, frame=even), first):
            previous, point = point, Point(found.z * ratios, found.gradient / ratios, found.loss)
            yield replace(point, curvature=curvature_between(previous, point))
