"""Smooths in the likelihood of the noise, where their coefficients are random effects.

Learned beside all of a smooth's columns unpenalised, the noise would be far less certain, and a
correlation would often run to one. At given strengths, the penalty only adds its rows to the
whitened ones, and gives back the degrees of freedom that it restrains.
"""

from typing import NamedTuple

import numpy as np

from hatfit.noise.likelihood import Deviance
from hatfit.noise.model import Pilot
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.types import Matrix
from hatfit.solvers.penalized.rows import PenaltyRows
from hatfit.solvers.solution import Solved


class Smoothing(NamedTuple):
    """A fit with smooths, its penalty's `rows` in the likelihood's basis, and their `rank`."""

    pilot: Pilot
    rows: Matrix
    rank: int

    @staticmethod
    def of(pilot: Pilot, solved: Solved) -> "Smoothing | None":
        """Take the strengths from a fit. There are none if every smooth is a line."""
        (solution,), design = solved.solutions, pilot.problem.design
        solution = solution.binding.free if solution.binding else solution
        if solution.penalty is None:
            return None
        pilot = Pilot(pilot.problem, solution)
        rows = PenaltyRows(design, solution.penalty)
        values = rows.applied(Deviance.basis(pilot))[HIGH]
        roots = (np.vstack(smooth.roots) for smooth in design.smooths)
        rank = sum(map(_rank, roots))
        return Smoothing(pilot, values, rank)


def _rank(rows: Matrix) -> int:
    lengths = np.hypot.reduce(rows, axis=1)
    return int(np.linalg.matrix_rank(rows[lengths > 0] / lengths[lengths > 0, None]))
