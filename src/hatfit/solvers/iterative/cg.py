"""Preconditioned conjugate gradients."""

from collections.abc import Iterator
from dataclasses import dataclass

from hatfit.solvers.iterative.krylov import conjugate_steps
from hatfit.solvers.iterative.method import Method
from hatfit.solvers.iterative.objective import Objective, Point


@dataclass(frozen=True, kw_only=True)
class CG(Method):
    """Conjugate gradients: the fastest of the iterative solvers, and the one for sparse problems.

    Parameters
    ----------
    tol, max_iter, precondition, start, callback, path
        As for `GD`.

    Examples
    --------
    >>> import hatfit as hf
    >>> fit = hf.fit([1, 2, 3], [3, 5, 7], solver=hf.CG(precondition=False))
    >>> fit.coef.round(9), fit.n_iter
    (array([1., 2.]), 2)
    """

    name = "cg"

    def iterates(self, objective: Objective, start: Point) -> Iterator[Point]:
        """Yield the point after each iteration, without end."""
        return conjugate_steps(objective, start)
