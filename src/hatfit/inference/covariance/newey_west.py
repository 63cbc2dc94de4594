"""The Newey-West covariance, which lets rows be correlated with those up to some lag away.

Two rows l apart share lag + 1 − l of the windows of lag + 1 neighbours. Those are Bartlett's
weights, so the meat is the sum of the outer products of the windows' total scores, over lag + 1.
Its cost does not grow with the lag, and it cannot be indefinite.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.inference.covariance.meat import Meat, Products
from hatfit.inference.orthonormal_fit import OrthonormalFit
from hatfit.numerics.arithmetic import HIGH, LOW, Stack, add_product, entry, scaled, stack, two_sum
from hatfit.numerics.block import Block
from hatfit.numerics.compile import kernel
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import combinations
from hatfit.numerics.types import Floats
from hatfit.solvers.passes import gram_of


@dataclass(frozen=True, slots=True)
class Autocorrelated:
    """Rows in time order, with no small-sample correction. Without a lag, the usual one is used."""

    lag: int | None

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

        def on_block(block: Block, _: object) -> _Run:
            series = np.empty((2, rank + len(fit.responses), block.rows))
            series[:, :rank] = combinations(fit.predictors(block), fit.dual)[:, :, : block.rows]
            for k, factors in enumerate(fit.weighted_residuals(block), rank):
                series[HIGH, k], series[LOW, k] = factors.high, factors.low
            return _Run.of(series, rank, lag)

        # Windows that overhang either end count too.
        margin = _Run.of(np.zeros((2, rank + len(fit.responses), lag)), rank, lag)
        run = margin.merged(problem.reduce(on_block, _Run.merged, width=rank)).merged(margin)
        return Meat(name, Products.of(run.grams), factor=1 / (lag + 1))


@dataclass(frozen=True, slots=True)
class _Run:
    """Neighbouring rows: the products of the windows within them, and the `lag` rows at each end.

    Along its last axis, a series has each of `rank` coordinates, and then each response's w r.
    """

    rank: int
    lag: int
    grams: list[Gram]
    head: Floats
    tail: Floats

    @staticmethod
    def of(series: Floats, rank: int, lag: int) -> "_Run":
        head, tail = series[:, :, :lag], series[:, :, max(0, series.shape[2] - lag) :]
        return _Run(rank, lag, _window_grams(series, rank, lag), head.copy(), tail.copy())

    def merged(self, later: "_Run") -> "_Run":
        """Join the rows that follow. Every whole window in the two ends straddles the seam."""
        lag, seam = self.lag, np.concatenate([self.tail, later.head], axis=2)
        head = self.head if self.head.shape[2] == lag else seam[:, :, :lag]
        tail = later.tail if later.tail.shape[2] == lag else seam[:, :, -lag:]
        grams = self.grams
        for more in (_window_grams(seam, self.rank, lag), later.grams):
            grams = list(map(Gram.merged, grams, more)) if grams and more else grams or more
        return _Run(self.rank, lag, grams, head, tail)


def _window_grams(series: Floats, rank: int, lag: int) -> list[Gram]:
    """Return each response's Gram matrix of the whole windows, or none if there is no window."""
    if (count := series.shape[2] - lag) <= 0:
        return []
    totals, grams, series = stack(rank, count), [], np.ascontiguousarray(series)
    for k in range(rank, series.shape[1]):
        _window_totals(series, k, lag, totals)
        grams.append(gram_of(Block(count, [Double.columns_of(totals, count)])))
    return grams


@kernel
def _window_totals(series: Stack, k: int, lag: int, out: Stack) -> None:
    """Keep a running total of each coordinate times row k, over the last lag + 1 values."""
    for j in range(out.shape[1]):
        total = (0.0, 0.0)
        for i in range(series.shape[2]):
            total = add_product(total, entry(series, j, i), entry(series, k, i))
            first = i - lag
            if first >= 0:
                out[HIGH, j, first], out[LOW, j, first] = two_sum(total[0], total[1])
                leaving = scaled(entry(series, k, first), -1.0)
                total = add_product(total, entry(series, j, first), leaving)
