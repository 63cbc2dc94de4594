"""The clustered covariance, which lets the rows of a cluster be correlated in any way.

Each cluster's scores are summed in double-double in the design's own columns, where a factor stays
sparse. Memory grows with the clusters, and not with the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np

from hatfit.data.source import Batch, Labels
from hatfit.design.levels import distinct_values
from hatfit.errors import DataError
from hatfit.inference.covariance.sandwich import Rotation, has_scores, sandwich, scorer
from hatfit.inference.diagnostics.leverage import basis_rows, is_tame
from hatfit.inference.estimate import Estimate, Sandwich
from hatfit.numerics.arithmetic import Stack, add_product, entry, set_entry, two_sum
from hatfit.numerics.block import Block, Sparse
from hatfit.numerics.compile import kernel, variable
from hatfit.numerics.double import Double
from hatfit.numerics.gram import Gram
from hatfit.numerics.packing import address_table, pack, scratch_for
from hatfit.numerics.simd import BLOCK_ROWS, aligned, prefetch
from hatfit.numerics.types import Array, Floats, Indices, Matrix, Vector
from hatfit.solvers.passes import gram_of

_LEAST_BACKLOG = 1 << 19  # So many partial sums may wait before any are gathered.
_BLOCK_VALUES = 1 << 22
_AHEAD = 16  # Clusters come in any order, so each sum is fetched so many rows before its turn.


@dataclass(frozen=True, slots=True)
class Scores:
    """Labelled rows with a factor each: dense columns, and other entries by row and column."""

    labels: Array | Labels
    factors: Vector
    dense: Sequence[Double]
    rows: Indices
    columns: Indices
    values: Floats  # High parts on top of low parts.

    @staticmethod
    def of(block: Block, labels: Array | Labels, factors: Vector) -> "Scores":
        """Label a block's rows. The ones become a column like any other."""
        ones, sparse = Double(np.broadcast_to(1.0, block.rows)), block.sparse
        used = np.flatnonzero(sparse.columns >= 0)
        rows = np.repeat(np.arange(len(sparse.starts) - 1), np.diff(sparse.starts))[used]
        values = sparse.values.take(used, axis=1)
        return Scores(labels, factors, [ones, *block.dense], rows, sparse.columns[used], values)

    @property
    def size(self) -> int:
        """How much there is to gather."""
        return len(self.labels) + len(self.rows)

    def blocks(self, places: Indices, rows: int) -> Iterator[Block]:
        """Yield gathered scores so many at a time, after a column of ones that is not theirs."""
        (dense,), count = self.dense, len(self.labels)
        starts, width = np.searchsorted(self.rows, np.arange(count + 1)), dense.high.shape[1]
        for first in range(0, count, rows):
            part, own = dense[first : first + rows], starts[first : first + rows + 1]
            block = Block(len(part.high), [part])
            if width < len(places):
                entries = slice(own[0], own[-1])
                values = np.ascontiguousarray(self.values[:, entries])
                block.sparse = Sparse(
                    len(places) - width, own - own[0], self.columns[entries], values
                )
                block.places = np.append(0, places + 1)
            yield block


def _distinct(labels: Array | Labels) -> tuple[Array | Labels, Indices]:
    if not isinstance(labels, Labels):
        return distinct_values(labels)
    present, codes = distinct_values(labels.codes)
    return Labels(present, labels.levels), codes


def gathered(parts: Sequence[Scores]) -> Scores:
    """Sum the rows that share a label, each times its factor."""
    labels, every = _distinct(_joined_labels([part.labels for part in parts]))
    codes = np.split(every, np.cumsum([len(part.labels) for part in parts[:-1]], dtype=np.int64))
    dense = _sums([(p.dense, p.factors, c) for p, c in zip(parts, codes, strict=True)], len(labels))
    columns = np.concatenate([part.columns for part in parts])
    width = int(columns.max(initial=0)) + 1
    rows = np.concatenate([own[part.rows] for part, own in zip(parts, codes, strict=True)])
    cells, at = distinct_values(rows * width + columns)
    entries = Double(*np.concatenate([part.values for part in parts], axis=1))
    factors = np.concatenate([part.factors[part.rows] for part in parts])
    values = _sums([([entries], factors, at)], len(cells))[:, :, 0]
    return Scores(labels, np.ones(len(labels)), [Double(*dense)], *np.divmod(cells, width), values)


def _joined_labels(parts: Sequence[Array | Labels]) -> Array | Labels:
    texts = [part for part in parts if isinstance(part, Labels)]
    if not texts:
        return np.concatenate([part for part in parts if not isinstance(part, Labels)])
    levels = texts[0].levels
    if all(part.levels is levels or part.levels == levels for part in texts):
        return Labels(np.concatenate([part.codes for part in texts]), levels)
    words = chain.from_iterable(map(part.levels.__getitem__, part.codes.tolist()) for part in texts)
    numbers: dict[str, int] = {}
    codes = np.array([numbers.setdefault(word, len(numbers)) for word in words])
    return Labels(codes, tuple(numbers))


@dataclass(frozen=True, slots=True)
class _Backlog:
    """Partial sums, which are gathered whenever they have trebled, so that merging stays linear."""

    parts: tuple[Scores, ...]
    places: Indices

    def merged(self, other: "_Backlog") -> "_Backlog":
        both = _Backlog(self.parts + other.parts, self.places)
        waiting = sum(part.size for part in both.parts[1:])
        if waiting < max(_LEAST_BACKLOG, 2 * both.parts[0].size):
            return both
        return _Backlog((both.total(),), self.places)

    def total(self) -> Scores:
        return gathered(self.parts) if len(self.parts) > 1 else self.parts[0]


def clustered(key: str, estimate: Estimate) -> Sandwich:
    """Return the covariance for the clusters in a column, with the correction of Stata and R."""
    n, size, measured = estimate.sample.rows, estimate.design.size, has_scores(estimate)
    scores = scorer(estimate)

    def on_block(block: Block, batch: Batch) -> _Backlog:
        labels = batch.columns[key]
        assert isinstance(labels, np.ndarray | Labels)
        factors = scores(block, batch) if measured else np.zeros(block.rows)
        own = gathered([Scores.of(block, labels, factors)])
        return _Backlog((own,), np.arange(size) if block.places is None else block.places)

    backlog = estimate.rows.reduce(on_block, _Backlog.merged)
    totals = backlog.total()
    count = len(totals.labels)
    if count < 2:
        raise DataError(
            "all the rows are in one cluster, so the clustered covariance is undefined.\n"
            '  Give at least two clusters, or use cov="HC1".'
        )
    name = f"clustered, {count:,} clusters"
    if not measured:
        return sandwich(estimate, name, None, count - 1)
    meat = _meat(estimate, totals, backlog.places)
    if np.trace(meat) < (1e-14 * estimate.residual_sd / estimate.scale) ** 2:
        raise DataError(
            "the model gives each cluster its own coefficients, so the clustered covariance is "
            'undefined.\n  Cluster by wider groups, or use cov="HC1".'
        )
    return sandwich(
        estimate, name, meat * count / (count - 1) * (n - 1) / estimate.df_resid, count - 1
    )


def _meat(estimate: Estimate, totals: Scores, places: Indices) -> Matrix:
    basis = Double.rows_of(basis_rows(estimate), len(places))
    shifted = basis.rearranged(lambda part: np.pad(part, ((0, 0), (1, 0)))).stacked()
    rotation = Rotation(shifted, not is_tame(estimate))
    rows = (
        max(4 * len(places), _BLOCK_VALUES // len(places)) if rotation.early else len(totals.labels)
    )
    grams = (gram_of(rotation.prepared(block)) for block in totals.blocks(places, rows))
    return rotation.meat(reduce(Gram.merged, grams))


def _sums(parts: Sequence[tuple[Sequence[Double], Vector, Indices]], count: int) -> Stack:
    """Return, for each code, the sum of its rows times their factors."""
    width = address_table(parts[0][0])[1]
    out, scratch = np.zeros((2, count, width)), scratch_for(width)
    for columns, factors, codes in parts:
        _scatter(address_table(columns)[0], factors, codes, scratch, out.ctypes.data, out)
    _settle(out)
    return out


@kernel
def _scatter(
    table: Indices, factors: Vector, codes: Indices, scratch: Floats, address: int, out: Stack
) -> None:
    count, width = out.shape[1:]
    block = aligned(scratch, width)
    for start in range(0, len(codes), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(codes) - start)
        pack(table, start, rows, block, rows > 0, variable(0))
        for r in range(rows):
            upcoming = address + 8 * width * codes[min(start + r + _AHEAD, len(codes) - 1)]
            for j in range(0, 8 * width + 56, 64):
                prefetch(upcoming + j)
                prefetch(upcoming + j + 8 * width * count)
            code, factor = codes[start + r], (factors[start + r], 0.0)
            for j in range(width):
                total = add_product(entry(out, code, j), entry(block, j, r), factor)
                set_entry(out, code, j, total)


@kernel
def _settle(sums: Stack) -> None:
    for code in range(sums.shape[1]):
        for j in range(sums.shape[2]):
            high, low = entry(sums, code, j)
            set_entry(sums, code, j, two_sum(high, low))
