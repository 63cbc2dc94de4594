"""Each cluster's total score, for each response.

They are summed in double-double in the design's own columns, where a factor stays sparse. Memory
grows with the clusters, and not with the rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from hatfit.data.integers import in_one_type
from hatfit.data.source import Column, Compressed, Labels
from hatfit.design.levels import distinct_values
from hatfit.numerics.arithmetic import Stack, add_product, entry, set_entry, two_sum
from hatfit.numerics.block import Block, Sparse
from hatfit.numerics.compile import kernel, variable
from hatfit.numerics.double import Double
from hatfit.numerics.packing import address_table, pack, scratch_for
from hatfit.numerics.simd import BLOCK_ROWS, aligned, prefetch
from hatfit.numerics.types import Array, Floats, Indices

_LEAST_BACKLOG = 1 << 19  # So many partial sums may wait before any are gathered.
_AHEAD = 16  # Clusters come in any order, so each sum is fetched so many rows before its turn.


@dataclass(frozen=True, slots=True)
class _Values:
    """One response's scores: dense columns and sparse entries, times any factor for each row."""

    dense: Sequence[Double]
    entries: Double
    factors: Double | None = None


@dataclass(frozen=True, slots=True)
class _Keys:
    """Each row's label, which has a part from each of some columns."""

    columns: Sequence[Array | Labels]

    def __len__(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True, slots=True)
class Scores:
    """Labelled rows of scores. All responses have their sparse entries in the same places."""

    labels: _Keys
    rows: Indices
    columns: Indices
    responses: Iterable[_Values]  # A block's are made one at a time, as they are gathered.

    @staticmethod
    def of(block: Block, labels: Sequence[Column], factors: Iterable[Double]) -> "Scores":
        """Label a block's rows, times each response's w r. The ones become a column like others."""
        dense, sparse = [Double(np.broadcast_to(1.0, block.rows)), *block.dense], block.sparse
        used = np.flatnonzero(sparse.columns >= 0)
        rows = np.repeat(np.arange(len(sparse.starts) - 1), np.diff(sparse.starts))[used]
        entries = Double(*sparse.values.take(used, axis=1))
        responses = (_Values(dense, entries, own) for own in factors)
        keys = _Keys([each for each in labels if not isinstance(each, Compressed)])
        return Scores(keys, rows, sparse.columns[used], responses)

    @property
    def size(self) -> int:
        """How much there is to gather."""
        return len(self.labels) + len(self.rows)

    def blocks(self, response: int, places: Indices, rows: int) -> Iterator[Block]:
        """Yield gathered scores so many at a time, after a column of ones that is not theirs."""
        values, count = list(self.responses)[response], len(self.labels)
        (dense,) = values.dense
        starts, width = np.searchsorted(self.rows, np.arange(count + 1)), dense.high.shape[1]
        for first in range(0, count, rows):
            part, own = dense[first : first + rows], starts[first : first + rows + 1]
            block = Block(len(part.high), [part])
            if width < len(places):
                at = slice(own[0], own[-1])
                entries = np.array([values.entries[at].high, values.entries[at].low])
                block.sparse = Sparse(len(places) - width, own - own[0], self.columns[at], entries)
                block.places = np.append(0, places + 1)
            yield block


@dataclass(frozen=True, slots=True)
class Backlog:
    """Partial sums, which are gathered whenever they have trebled, so that merging stays linear."""

    parts: tuple[Scores, ...]
    places: Indices

    def merged(self, other: "Backlog") -> "Backlog":
        """Return the sums of both."""
        both = Backlog(self.parts + other.parts, self.places)
        waiting = sum(part.size for part in both.parts[1:])
        least = _LEAST_BACKLOG // max(1, len(list(both.parts[0].responses)))
        if waiting < max(least, 2 * both.parts[0].size):
            return both
        return Backlog((both.total(),), self.places)

    def total(self) -> Scores:
        """Return one row for each cluster."""
        return gathered(self.parts) if len(self.parts) > 1 else self.parts[0]


def gathered(parts: Sequence[Scores]) -> Scores:
    """Sum the rows that share a label. The labels are matched once for all responses."""
    keys = zip(*(part.labels.columns for part in parts), strict=True)
    labels, every = _combinations(list(map(_joined_labels, keys)))
    codes = _split(every, [len(part.labels) for part in parts])
    columns = np.concatenate([part.columns for part in parts])
    width = int(columns.max(initial=0)) + 1
    rows = np.concatenate([own[part.rows] for part, own in zip(parts, codes, strict=True)])
    cells, every = distinct_values(rows * width + columns)
    cell_codes = _split(every, [len(part.rows) for part in parts])

    def summed(values: Sequence[_Values]) -> _Values:
        dense = _sums([(own.factors, *own.dense) for own in values], codes, len(labels))
        if not len(cells):
            return _Values([dense], Double(np.zeros(0), np.zeros(0)))
        entries = [
            (None if own.factors is None else own.factors[part.rows], own.entries)
            for own, part in zip(values, parts, strict=True)
        ]
        return _Values([dense], _sums(entries, cell_codes, len(cells))[:, 0])

    responses = list(map(summed, zip(*(part.responses for part in parts), strict=True)))
    return Scores(labels, *np.divmod(cells, width), responses)


def _split(values: Indices, lengths: Sequence[int]) -> list[Indices]:
    return np.split(values, np.cumsum(lengths[:-1], dtype=np.int64))


def _combinations(columns: Sequence[Array | Labels]) -> tuple[_Keys, Indices]:
    """Return the distinct rows of some columns, and each row's index in them."""
    first, codes = _distinct(columns[0])
    keys = [first]
    for values, own in map(_distinct, columns[1:]):
        pairs, codes = distinct_values(codes * len(values) + own)
        keys = [*(key[pairs // len(values)] for key in keys), values[pairs % len(values)]]
    return _Keys(keys), codes


def _distinct(labels: Array | Labels) -> tuple[Array | Labels, Indices]:
    if not isinstance(labels, Labels):
        return distinct_values(labels)
    present, codes = distinct_values(labels.codes)
    return Labels(present, labels.levels), codes


def _joined_labels(parts: Sequence[Array | Labels]) -> Array | Labels:
    texts = [part for part in parts if isinstance(part, Labels)]
    if not texts:
        return np.concatenate(in_one_type([part for part in parts if not isinstance(part, Labels)]))
    levels = texts[0].levels
    if all(part.levels is levels or part.levels == levels for part in texts):
        return Labels(np.concatenate([part.codes for part in texts]), levels)
    words = chain.from_iterable(map(part.levels.__getitem__, part.codes.tolist()) for part in texts)
    numbers: dict[str, int] = {}
    codes = np.array([numbers.setdefault(word, len(numbers)) for word in words])
    return Labels(codes, tuple(numbers))


def _sums(parts: Sequence[Sequence[Double | None]], codes: Sequence[Indices], count: int) -> Double:
    """Return, for each code, the sum of its rows. A part's first column multiplies its others."""
    width = address_table(parts[0])[1] - 1
    out, scratch = np.zeros((2, count, width)), scratch_for(width + 1)
    for columns, own in zip(parts, codes, strict=True):
        _scatter(address_table(columns)[0], own, scratch, out.ctypes.data, out)
    _settle(out)
    return Double(*out)


@kernel
def _scatter(table: Indices, codes: Indices, scratch: Floats, address: int, out: Stack) -> None:
    count, width = out.shape[1:]
    block = aligned(scratch, width + 1)
    for start in range(0, len(codes), BLOCK_ROWS):
        rows = min(BLOCK_ROWS, len(codes) - start)
        pack(table, start, rows, block, rows > 0, variable(0))
        for r in range(rows):
            upcoming = address + 8 * width * codes[min(start + r + _AHEAD, len(codes) - 1)]
            for j in range(0, 8 * width + 56, 64):
                prefetch(upcoming + j)
                prefetch(upcoming + j + 8 * width * count)
            code, factor = codes[start + r], entry(block, 0, r)
            for j in range(width):
                total = add_product(entry(out, code, j), entry(block, j + 1, r), factor)
                set_entry(out, code, j, total)


@kernel
def _settle(sums: Stack) -> None:
    for code in range(sums.shape[1]):
        for j in range(sums.shape[2]):
            high, low = entry(sums, code, j)
            set_entry(sums, code, j, two_sum(high, low))
