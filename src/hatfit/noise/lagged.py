"""A shortcut for long series: one Gram matrix of [zᵢ zᵢ₋₁] for each gap serves for every ρ."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from hatfit.engines.problem import Problem, task_rows
from hatfit.noise.autoregressive import Chain
from hatfit.numerics.arithmetic import HIGH, Stack, stack
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.products import matmul, times_transposed
from hatfit.numerics.scaling import NOISE, SCALE
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers.passes import gram_of

_ROWS_PER_GAP, _MOST_COLUMNS = 2_000, 200  # Where it pays.
_LONGEST_RUN = 1 << 16
_TOLERANCE = 1e-13


@dataclass(frozen=True, slots=True, eq=False)
class StandIns:
    """A few pairs of rows with the same products as the data's. Rows run along the last axis."""

    columns: Matrix
    before: Matrix
    lags: Vector
    counts: Vector


@dataclass(frozen=True, slots=True, eq=False)
class LaggedGrams:
    """For each lag, the Gram matrix of [1 Φ y] beside the [Φ y] of the row before."""

    size: int
    grams: dict[float, Gram]

    @staticmethod
    def of(problem: Problem, chain: Chain) -> "LaggedGrams | None":
        """Sum them, if the rows are unweighted and dense, and have few distinct gaps."""
        design, lags = problem.design, chain.lags
        if design.weights is not None or not design.dense_size == design.size <= _MOST_COLUMNS:
            return None
        if (len(np.unique(lags[lags != 1])) + 1) * _ROWS_PER_GAP > len(lags):
            return None

        def on_run(places: Indices) -> dict[float, Gram]:
            own, grams = lags[places[0] : places[-1] + 1], {}
            for lag in (1.0, *np.unique(own[own != 1]).tolist()):
                if len(chosen := places[own == lag]):
                    batches = chain.rows_at(chosen), chain.rows_at(chosen - (lag < np.inf))
                    columns = [x for batch in batches for x in design.block(batch).dense]
                    grams[lag] = gram_of(Block(len(chosen), columns))
            return grams

        def merged(a: dict[float, Gram], b: dict[float, Gram]) -> dict[float, Gram]:
            return a | b | {lag: a[lag].merged(b[lag]) for lag in a if lag in b}

        rows = min(_LONGEST_RUN, task_rows(len(lags), 2 * design.size, 2 * design.size))
        return LaggedGrams(design.size, chain.reduce(on_run, merged, problem.parallel, rows))

    def stand_ins(self, basis: Stack) -> StandIns | None:
        """Return rows of these combinations of [1 Φ y], unless the sums are too coarse."""
        m, width = self.size, basis.shape[1]
        # A difference and its start, since a row and the one before may be too alike for float64.
        both = np.zeros((2, 2 * width, 2 * m - 1))
        both[:, :width, 1:m], both[:, :width, m:] = basis[:, :, 1:m], -basis[:, :, 1:m]
        both[:, width:, 0], both[:, width:, m:] = basis[:, :, 0], basis[:, :, 1:m]
        rows, lags, counts = [], [], []
        for lag, gram in self.grams.items():
            means, centred, noise = _combined(gram, both)
            if not noise.max() < _TOLERANCE:
                return None
            products = centred.high + np.outer(means.high, means.high)
            lengths = np.sqrt(np.maximum(products.diagonal(), _TOLERANCE))
            values, vectors = np.linalg.eigh(products / np.outer(lengths, lengths))
            rows.append(lengths[:, None] * vectors * np.sqrt(np.maximum(values, 0.0)))
            lags += [lag] * 2 * width
            counts += [gram.rows / (2 * width)] * 2 * width
        steps, before = np.vsplit(np.hstack(rows), 2)
        return StandIns(steps + before, before, np.array(lags), np.array(counts))

    def whitened(self, chain: Chain, theta: float) -> Gram:
        """Return the Gram matrix of the whitened rows."""
        a, s, *_ = chain.decay.correlations(theta, np.array(list(self.grams)))
        parts = map(self._whitened, self.grams.values(), a.tolist(), s.tolist())
        return reduce(Gram.merged, parts)

    def _whitened(self, gram: Gram, a: float, s: float) -> Gram:
        m, own = self.size, np.arange(self.size)
        earlier = np.append(0, own[1:] + m - 1)
        scales = np.append(1.0, np.minimum(gram.facts[SCALE, own], gram.facts[SCALE, earlier])[1:])
        picks = Double(np.eye(2 * m - 1))
        combinations = (picks[own] - picks[earlier] * a) * (1.0 / s)
        parts = np.array([combinations.high, combinations.low])
        means, centred, noise = _combined(gram, parts, scales)
        matrix = stack(m + 3, m)
        matrix[:, :m, :m] = np.triu(np.array([centred.high, centred.low]))
        matrix[:, 0, :m] = means.high, means.low
        facts = np.zeros((len(gram.facts), matrix.shape[2]))
        facts[:, :m], facts[SCALE, m:] = gram.facts[:, :m], 1.0
        facts[SCALE, 1:m], facts[NOISE, 1:m] = scales[1:], noise[1:]
        return Gram(m, gram.rows, matrix, facts)


def _combined(
    gram: Gram, combinations: Stack, scales: Vector | float = 1.0
) -> tuple[Double, Double, Vector]:
    """Return some combinations' √N mean, and when scaled their centred products and its error."""
    size, count = gram.size, combinations.shape[1]
    means = times_transposed(gram.matrix[:, :1], combinations, size)
    upper = np.triu(gram.matrix[:, 1:size, 1:size])
    products = Double(*(upper + np.triu(upper, 1).transpose(0, 2, 1))).stacked()
    scaled = combinations[:, :, 1:size] * np.reshape(scales, (-1, 1)) / gram.facts[SCALE, 1:size]
    centred = times_transposed(matmul(scaled, products), scaled, size - 1)
    noise = np.square(np.abs(scaled[HIGH]) @ np.sqrt(gram.facts[NOISE, 1:size]))
    return Double.rows_of(means, count)[0], Double.rows_of(centred, count), noise
