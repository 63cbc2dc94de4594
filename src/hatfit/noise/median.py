"""The exact median of a value for each row, in flat memory."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import TypeAlias, TypeVar

import numpy as np

from hatfit.basis.quantiles import CAPACITY, quantiles
from hatfit.data.source import Batch
from hatfit.engines.problem import Problem
from hatfit.numerics.block import Block
from hatfit.numerics.types import Indices, Matrix, Vector

T = TypeVar("T")
Values: TypeAlias = Callable[[Block, Batch], Vector]
# How many values lie below a window, and those within it, unless they are too many to keep.
_Window: TypeAlias = tuple[int, list[Vector] | None]
_FEW = 2_048  # So few values are selected among faster than they are sifted.


def median(problem: Problem, values: Values, guess: float, margin: float) -> float:
    """Return the median. It takes one pass if it lies within a narrow margin of a guess."""
    assert problem.sample is not None
    n = problem.sample.rows
    if problem.sample.is_counted:
        return float(quantiles(_Scan(problem, values), np.array([0.5]))[0, 0])
    ranks = np.array([(n - 1) // 2, n // 2])
    if n > _FEW and margin * n < min(n / 8, CAPACITY) * guess < inf:

        def on_block(block: Block, batch: Batch) -> _Window:
            own = values(block, batch)
            below = own < guess - margin
            return int(np.count_nonzero(below)), [own[~below & (own <= guess + margin)]]

        below, kept = problem.reduce(on_block, _merged, width=4, ordered=False)
        if kept and below <= ranks[0] and ranks[1] < below + sum(map(len, kept)):
            return _middle(kept, ranks - below)
    if n <= CAPACITY:
        parts = problem.reduce(lambda *rows: [values(*rows)], list.__add__, ordered=False)
        return _middle(parts, ranks)
    return float(quantiles(_Scan(problem, values), np.array([0.5]))[0, 0])


def _middle(parts: list[Vector], ranks: Indices) -> float:
    least, most = np.partition(np.concatenate(parts), ranks)[ranks].tolist()
    return float(least + most) / 2


def _merged(a: _Window, b: _Window) -> _Window:
    if a[1] is None or b[1] is None or sum(map(len, a[1] + b[1])) > CAPACITY:
        return 0, None
    return a[0] + b[0], a[1] + b[1]


@dataclass(frozen=True, slots=True)
class _Scan:
    problem: Problem
    values: Values
    inputs = ("residual",)

    def __call__(self, function: Callable[[Matrix, Indices], T], merge: Callable[[T, T], T]) -> T:
        return self.counted(lambda values, positions, _: function(values, positions), merge)

    def counted(
        self, function: Callable[[Matrix, Indices, Vector | None], T], merge: Callable[[T, T], T]
    ) -> T:
        values, design = self.values, self.problem.design

        def on_block(block: Block, batch: Batch) -> T:
            own = values(block, batch)[:, None]
            return function(own, batch.position_array(), design.copies(batch))

        return self.problem.reduce(on_block, merge, ordered=False)
