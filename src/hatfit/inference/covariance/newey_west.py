"""The Newey-West covariance, which lets rows be correlated with those up to some lag away.

Two rows l apart share lag + 1 − l of the windows of lag + 1 neighbours. Those are Bartlett's
weights, so the meat is the sum of the outer products of the windows' total scores, over lag + 1.
Its cost does not grow with the lag, and it cannot be indefinite.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hatfit.data.rebatch import joined
from hatfit.data.source import Batch
from hatfit.engines.problem import Problem
from hatfit.engines.series import Series
from hatfit.errors import OptionError
from hatfit.inference.covariance.meat import Meat, Products
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.numerics.arithmetic import (
    HIGH,
    LOW,
    Stack,
    add,
    entries,
    padded,
    product,
    scaled,
    set_entries,
    set_entry,
    stack,
    two_sum,
)
from hatfit.numerics.block import Block
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import combinations
from hatfit.numerics.simd import LANES
from hatfit.numerics.types import Floats
from hatfit.solvers.passes import gram_of


@dataclass(frozen=True, slots=True)
class Autocorrelated:
    """Rows in time order, with no small-sample correction. Without a lag, the usual one is used."""

    lag: int | None
    time: str | None = None

    def meat(self, fit: OrthonormalFit, problem: Problem) -> Meat:
        """Sum the products of every window's total score."""
        n, rank = fit.rows, fit.rank
        lag = min(n - 1, int(4 * (n / 100) ** (2 / 9))) if self.lag is None else self.lag
        if lag >= n:
            raise OptionError(
                f"the lag is {lag:,}, but there are {n:,} rows. Choose a shorter one."
            )
        name = f"Newey-West, lag {lag:,}"
        if not fit.responses:
            return Meat(name, None)

        def scores(block: Block) -> Stack:
            n, series = block.rows, stack(rank + len(fit.responses), block.rows)
            series[:, :rank, :n] = combinations(fit.predictors(block), fit.dual)[:, :, :n]
            for k, factors in enumerate(fit.weighted_residuals(block), rank):
                series[HIGH, k, :n], series[LOW, k, :n] = factors.high, factors.low
            return series

        if (time := self.time) is None:
            run = problem.reduce(
                lambda block, _: _Run.of(scores(block), block.rows, rank, lag),
                _Run.merged,
                width=rank,
            )
        else:
            run = _Run.of(_sorted(problem, scores, time), n, rank, lag)

        # Windows that overhang either end count too.
        margin = _Run.of(stack(rank + len(fit.responses), lag), lag, rank, lag)
        run = margin.merged(run).merged(margin)
        return Meat(name, Products.of(run.grams), factor=1 / (lag + 1))


def _sorted(problem: Problem, scores: Callable[[Block], Stack], time: str) -> Stack:
    """Return the scores of all the rows, in the order of their times."""

    def on_block(block: Block, batch: Batch) -> list[tuple[Stack, Batch]]:
        times = Batch({time: batch.columns[time]}, batch.position_array(), batch.locate)
        return [(scores(block)[:, :, : block.rows], times)]

    parts, batches = zip(*problem.reduce(on_block, list.__add__, ordered=False), strict=True)
    series, order = np.concatenate(parts, axis=2), Series.of(joined(batches), time).order
    return Double(*(series if order is None else series[:, :, order])).stacked()


@dataclass(frozen=True, slots=True)
class _Run:
    """Neighbouring rows: the products of the windows within them, and the `lag` rows at each end.

    A series has a column for each of the rows: its `rank` coordinates, then each response's w r.
    """

    rank: int
    lag: int
    grams: list[Gram]
    head: Floats
    tail: Floats

    @staticmethod
    def of(series: Stack, rows: int, rank: int, lag: int) -> "_Run":
        head, tail = series[:, :, : min(rows, lag)], series[:, :, max(0, rows - lag) : rows]
        return _Run(rank, lag, _window_grams(series, rows, rank, lag), head.copy(), tail.copy())

    def merged(self, later: "_Run") -> "_Run":
        """Join the rows that follow. Every whole window in the two ends straddles the seam."""
        lag, seam = self.lag, np.concatenate([self.tail, later.head], axis=2)
        head = self.head if self.head.shape[2] == lag else seam[:, :, :lag]
        tail = later.tail if later.tail.shape[2] == lag else seam[:, :, -lag:]
        grams = self.grams
        across = _window_grams(Double(*seam).stacked(), seam.shape[2], self.rank, lag)
        for more in (across, later.grams):
            grams = list(map(Gram.merged, grams, more)) if grams and more else grams or more
        return _Run(self.rank, lag, grams, head, tail)


def _window_grams(series: Stack, rows: int, rank: int, lag: int) -> list[Gram]:
    """Return each response's Gram matrix of the whole windows, or none if there is no window."""
    if (count := rows - lag) <= 0:
        return []
    totals, running, grams = np.empty((2, rank, padded(count))), stack(1, rows + 1), []
    for k in range(rank, series.shape[1]):
        _window_totals(series, rows, k, lag, running, totals)
        grams.append(gram_of(Block(count, [Double.columns_of(totals, count)])))
    return grams


@kernel
def _window_totals(series: Stack, rows: int, k: int, lag: int, running: Stack, out: Stack) -> None:
    """Sum each coordinate times row k over each window, as a difference of two running totals."""
    for j in range(out.shape[1]):
        for i in range(0, rows, LANES):
            set_entries(running, 0, i + 1, product(entries(series, j, i), entries(series, k, i)))
        high = low = 0.0
        for i in range(1, rows + 1):
            high, carry = two_sum(high, running[HIGH, 0, i])
            low += carry + running[LOW, 0, i]
            set_entry(running, 0, i, (high, low))
        for i in range(0, rows - lag, LANES):
            before = scaled(entries(running, 0, i), -1.0)
            set_entries(out, j, i, add(entries(running, 0, i + lag + 1), before))
