"""The Newey-West covariance, which lets rows be correlated with those up to some lag away.

Two rows l apart share lag + 1 − l of the windows of lag + 1 neighbours. Those are Bartlett's
weights, so the meat is the sum of the outer products of the windows' total scores, over lag + 1.
Its cost does not grow with the lag, and it cannot be indefinite.
"""

from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch
from hatfit.errors import OptionError
from hatfit.inference.covariance.sandwich import has_scores, products, sandwich, scorer
from hatfit.inference.diagnostics.leverage import basis_rows
from hatfit.inference.estimate import Estimate, Sandwich
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combine
from hatfit.numerics.types import Matrix
from hatfit.solvers.passes import gram_of


@dataclass(frozen=True, slots=True)
class Run:
    """Neighbouring rows: the products of the windows within them, and the scores at either end."""

    lag: int
    inside: Matrix
    head: Matrix
    tail: Matrix

    @staticmethod
    def of(scores: Matrix, lag: int) -> "Run":
        """Sum up some rows' scores."""
        head, tail = scores[:lag].copy(), scores[max(0, len(scores) - lag) :].copy()
        return Run(lag, _window_products(scores, lag), head, tail)

    def merged(self, later: "Run") -> "Run":
        """Join the rows that follow. Every whole window in the two ends straddles the seam."""
        lag, seam = self.lag, np.concatenate([self.tail, later.head])
        head = self.head if len(self.head) == lag else seam[:lag]
        tail = later.tail if len(later.tail) == lag else seam[-lag:]
        return Run(lag, self.inside + later.inside + _window_products(seam, lag), head, tail)


def _window_products(scores: Matrix, lag: int) -> Matrix:
    count, rank = len(scores) - lag, scores.shape[1]
    if count <= 0:
        return np.zeros((rank, rank))
    running = np.cumsum(scores, axis=0) if lag else scores
    if lag:
        running[lag + 1 :] -= running[: count - 1]
    return products(gram_of(Block(count, [Double(running[lag:])])))[1:, 1:]


def newey_west(lag: int | None, estimate: Estimate) -> Sandwich:
    """Return the covariance for rows in time order, with no small-sample correction."""
    n = estimate.sample.rows
    reach = min(n - 1, int(4 * (n / 100) ** (2 / 9))) if lag is None else lag
    if reach >= n:
        raise OptionError(f"the lag is {reach:,}, but there are {n:,} rows. Choose a shorter one.")
    name = f"Newey-West, lag {reach:,}"
    if not has_scores(estimate):
        return sandwich(estimate, name, None)
    basis, scores = basis_rows(estimate), scorer(estimate)

    def on_block(block: Block, batch: Batch) -> Run:
        return Run.of(combine(block, basis).high * scores(block, batch)[:, None], reach)

    # Windows that overhang either end count too.
    silence = Run.of(np.zeros((reach, estimate.rank)), reach)
    run = estimate.rows.reduce(on_block, Run.merged, width=estimate.rank)
    return sandwich(estimate, name, silence.merged(run).merged(silence).inside / (reach + 1))
