"""A short way through the stages for ``fit(X, y)`` on small arrays, with no options.

The arithmetic of such a fit takes a few microseconds, and the rest goes to choices that always
come out the same. The result is that of the long way, to the last bit.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec

import numpy as np

from hatfit.api.options import RowOptions, engine_of
from hatfit.api.problems import array_model
from hatfit.data.memory import MemorySource
from hatfit.design.design import X_KEY, Y_KEY
from hatfit.engines.cross_products import Sample, direct_ranges
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows
from hatfit.inference.estimate import Estimate
from hatfit.model.fit import Fit
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import GramBuilder
from hatfit.solvers import direct

P = ParamSpec("P")

MOST_ROWS, MOST_COLUMNS = 2_048, 32  # The long way makes one block of these, and sums it exactly.
_FLOAT64 = np.dtype(np.float64)


def quick_when_small(fit: Callable[P, Any]) -> Callable[P, Any]:
    """Let `fit` take the short way when it is given only two small arrays."""

    @wraps(fit)
    def either(*arguments: P.args, **options: P.kwargs) -> Any:
        found = _small_fit(*arguments) if len(arguments) == 2 and not options else None
        return fit(*arguments, **options) if found is None else found

    return either


def _are_small(x: Any, y: Any) -> bool:
    return (
        type(x) is type(y) is np.ndarray
        and x.dtype is y.dtype is _FLOAT64
        and y.ndim == 1
        and (x.ndim == 1 or (x.ndim == 2 and 0 < x.shape[1] <= MOST_COLUMNS))
        and 0 < len(x) == len(y) <= MOST_ROWS
    )


def _small_fit(x: Any, y: Any) -> Fit | None:
    """Return the fit, if the arrays are small. The long way reports a value that is not finite."""
    if not _are_small(x, y):
        return None
    like, builder = _problem_like(x.shape[1:]), GramBuilder()
    if not builder.add(Block(len(y), (Double(x), Double(y)))) or not (gram := builder.finish()):
        return None
    design, rows = like.design, Rows(MemorySource({Y_KEY: y, X_KEY: x}, len(y)), like.rows.engine)
    sample = Sample(len(y), ranges=direct_ranges(design, gram), fingerprint=builder.fingerprint)
    problem = Problem(design, rows, like.screen, sample, watched=True)
    (solution,) = direct.solve(direct.NormalEquations(design, gram, problem))
    return Fit(Estimate(design, sample, solution, problem=problem))


@cache
def _problem_like(row: tuple[int, ...]) -> Problem:
    """Return a problem whose X has rows of this shape. Its design suits any other such X."""
    options = RowOptions(engine_of(None, None))
    problem = array_model(np.zeros((1, *row)), np.zeros(1), None, True, options)
    assert isinstance(problem, Problem)
    return problem
