"""The rows of a wide problem, held where they lie and read a few columns at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.counts import COUNTS_KEY, one_copy
from hatfit.design.design import Design
from hatfit.design.weights import WEIGHTS_KEY
from hatfit.engines.cross_products import Sample, screened_pass
from hatfit.engines.problem import Problem
from hatfit.engines.rows import no_rows
from hatfit.numerics.block import Block, Sparse
from hatfit.numerics.double import Double
from hatfit.numerics.simd import BLOCK_ROWS
from hatfit.numerics.types import Indices, Vector

_CHUNK_VALUES = 1 << 18
_SLICE_ROWS = 64


@dataclass(frozen=True, eq=False)
class Transposed:
    """The blocks of all the rows that are used, and an account of them."""

    design: Design
    blocks: list[Block]
    sample: Sample
    counts: list[Vector | None]

    @staticmethod
    def of(problem: Problem) -> "Transposed":
        """Read the rows."""
        design, screen = problem.design, problem.screen

        def read(batch: Batch) -> tuple[list[tuple[Block, Vector | None]], Sample]:
            parts: list[tuple[Block, Vector | None]] = []

            def add(used: Batch) -> Block | None:
                parts.append((block := design.block(used), design.copies(used)))
                values = [block.sparse.values, *(part.high for part in block.dense)]
                return block if all(np.isfinite(part).all() for part in values) else None

            return parts, screened_pass(design, screen, [batch], add, design.inputs)

        found = problem.rows.engine.reduce(
            problem.rows.source, _SLICE_ROWS, read, lambda a, b: (a[0] + b[0], a[1].merged(b[1]))
        )
        if found is None or not found[0]:
            raise no_rows(screen.emptiest(problem.rows.head))
        blocks, counts = map(list, zip(*found[0], strict=True))
        return Transposed(design, blocks, found[1], counts)

    def responses(self) -> Double:
        """Return Y, as rows by responses."""
        count = len(self.design.responses)
        parts = [Double.side_by_side(block.dense[-count:]) for block in self.blocks]
        return _transposed(parts).rearranged(np.transpose)

    def weights(self) -> dict[str, Vector]:
        """Return each row's weight or sigma and its count, as the user gave them, by their keys."""
        found = {}
        if self.design.weights is not None:
            blocks = map(one_copy, self.blocks, self.counts)
            found[WEIGHTS_KEY] = np.concatenate([np.asarray(block.weights) for block in blocks])
        if self.design.counts is not None:
            found[COUNTS_KEY] = np.concatenate(list(map(np.asarray, self.counts)))
        return found

    def roots(self) -> Vector:
        """Return each row's √w."""
        return np.concatenate([block.roots() for block in self.blocks])

    def places(self) -> Indices:
        """Return where in Φ each column belongs, in the order of `chunks`."""
        places, m = self.blocks[0].places, self.design.predictors
        return np.arange(m - 1) if places is None else places[(places > 0) & (places < m)] - 1

    def chunks(self) -> Iterator[Double]:
        """Yield Φᵀ, some of its rows at a time."""
        step = max(BLOCK_ROWS, _CHUNK_VALUES // self.sample.rows)
        count = len(self.design.responses)
        for parts in zip(*(block.dense[:-count] for block in self.blocks), strict=True):
            matrices = [Double.side_by_side([part]) for part in parts]
            for first in range(0, matrices[0].high.shape[1], step):
                yield _transposed([matrix[:, first : first + step] for matrix in matrices])
        for first in range(0, width := self.blocks[0].sparse.width, step):
            columns = range(first, min(width, first + step))
            yield _transposed([_in_full(block.sparse, columns) for block in self.blocks])


def _transposed(parts: list[Double]) -> Double:
    return Double.side_by_side([part.rearranged(np.transpose) for part in parts])


def _in_full(sparse: Sparse, columns: range) -> Double:
    entries = np.flatnonzero((sparse.columns >= columns.start) & (sparse.columns < columns.stop))
    rows = np.searchsorted(sparse.starts, entries, "right") - 1
    matrix = np.zeros((2, len(sparse.starts) - 1, len(columns)))
    matrix[:, rows, sparse.columns[entries] - columns.start] = sparse.values[:, entries]
    return Double(*matrix)
