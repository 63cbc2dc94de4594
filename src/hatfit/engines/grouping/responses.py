"""Responses that have their own complete rows or their own weights, each taken as a group."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from hatfit.data.source import Batch, Column, Compressed
from hatfit.design.design import X_KEY, Design
from hatfit.design.screen import Screen, Screened
from hatfit.engines.grouping.splits import Division, Piece, passing
from hatfit.engines.problem import Problem
from hatfit.numerics.block import NO_SPARSE, Block, Sparse
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Mask, ParallelMap

_TASK_ROWS = 1 << 12  # Few enough for a piece to share its predictors among many responses.
_PIECE_VALUES = 1 << 19


@dataclass(frozen=True, slots=True)
class ByResponse:
    """Repeats the rows for each response. The screen leaves out those that none can use."""

    design: Design
    screen: Screen

    def design_of(self, group: int) -> Design:
        """Return the design of one response."""
        return self.design.of_responses(slice(group, group + 1))

    def task_rows(self, problem: Problem) -> int:
        """Share out the rows evenly."""
        rows = max(1, problem.expected_rows)
        most = max(_TASK_ROWS, _PIECE_VALUES // len(self.design.response_names) // 4)
        return -(-rows // -(-rows // most))

    def divided(self, batch: Batch, parallel: ParallelMap) -> Division:
        """Make a task of every few responses."""
        design, count = self.design, len(self.design.response_names)
        shared = self.screen.apply(batch).batch
        step = max(1, _PIECE_VALUES // (len(batch) * (design.dense_size - count + 1)))
        starts = range(0, count if len(shared) else 0, step)
        tasks = [partial(self._pieces, shared, slice(k, k + step)) for k in starts]
        included = self.screen.included(batch)
        zero_weight = np.broadcast_to(_zeros(design, batch, included).sum(axis=0), count)
        sizes, excluded = np.full(count, len(batch)), np.full(count, np.count_nonzero(~included))
        return Division([np.arange(count)], sizes, zero_weight, excluded, tasks)

    def _pieces(self, batch: Batch, responses: slice) -> Iterator[Piece]:
        design = self.design.of_responses(responses)
        own = _own_rows(design, batch)
        columns, rows = np.nonzero(own.T)
        if not len(rows):
            return
        block, split = design.block(batch), -len(design.responses)
        y, weights = Double.side_by_side(block.dense[split:]), block.weights
        dense = [_rows_of(part, rows) for part in block.dense[:split]] + [y[rows, columns]]
        if weights is not None:
            weights = weights[rows] if weights.ndim == 1 else weights[rows, columns]
        sparse, places = _sparse_rows(block.sparse, rows), None
        if block.places is not None:
            places = block.places[block.places <= design.predictors]
        stacked = Block(len(rows), dense, weights, block.weighting, sparse, places)
        bounds = np.concatenate([[0], own.sum(axis=0).cumsum()])
        yield Piece(stacked, responses.start, bounds, batch, rows)


@dataclass(frozen=True, slots=True)
class ResponseProblems:
    """The problems of single responses, which all read the same rows."""

    whole: Problem

    def problem(self, response: int) -> Problem:
        """Return the problem of one response."""
        design, shared = (
            self.whole.design.of_responses(slice(response, response + 1)),
            self.whole.screen,
        )
        # As `others`, these are looked at even where the design reads only a part of them.
        others = shared.columns + shared.others
        screen = _OwnScreen((), others=others, shared=shared, design=design, response=response)
        screen = replace(screen, subset=shared.subset, counts=shared.counts)
        return Problem(design, self.whole.rows, screen)

    def problems(self, responses: Indices) -> Iterator[Problem]:
        """Yield the problems of some responses."""
        return map(self.problem, responses.tolist())


@dataclass(frozen=True, slots=True)
class _OwnScreen(Screen):
    """Leaves out what the `shared` screen does, and a response's own gaps and zero weights."""

    shared: Screen = field(kw_only=True)
    design: Design = field(kw_only=True)
    response: int = field(kw_only=True)

    def apply(self, batch: Batch) -> Screened:
        rows = np.flatnonzero(passing(self.shared, batch, len(batch)))
        used = self._narrowed(batch, rows)
        if len(rows):
            used = self._narrowed(batch, rows[_own_rows(self.design, used)[:, 0]])
        included = self.included(batch)
        count, zero_weight = int(included.sum()), int(_zeros(self.design, batch, included).sum())
        return Screened(used, count - len(used) - zero_weight, zero_weight, len(batch) - count)

    def _narrowed(self, batch: Batch, rows: Indices) -> Batch:
        """Copy some rows. In a matrix with a column for each response, its own stands for all."""

        def own(name: str, column: Column) -> Column:
            if name == X_KEY or not isinstance(column, np.ndarray) or column.ndim == 1:
                return column[rows]
            return np.broadcast_to(column[rows, self.response, None], (len(rows), column.shape[1]))

        columns = {name: own(name, column) for name, column in batch.columns.items()}
        return replace(batch, columns=columns, positions=batch.position_array()[rows])


def _zeros(design: Design, batch: Batch, included: Mask) -> Mask:
    """Tell which included rows have weight zero, with a column for each response or one for all."""
    if (weights := design.weights) is None:
        return np.zeros((len(batch), 1), bool)
    values = weights.values(batch).reshape(len(batch), -1)
    for k in np.flatnonzero(
        ((values < 0) | np.isinf(values) | weights.known & (values == 0)).any(0)
    ):
        weights.of_responses(slice(k, k + 1)).zeros(batch, included)  # This refuses them.
    return np.equal(values, 0) & included[:, None]


def _own_rows(design: Design, batch: Batch) -> Mask:
    """Tell which rows each response can use, of some in which all else is present."""
    present = []
    for response in design.responses:
        if response.column:
            present.append(~np.isnan(response.values(batch, {}).high))
        else:  # A NaN that is computed from a present value is an error, and no gap.
            screen = Screen.of([response.expression], batch.columns, None, drop=True)
            present.append(passing(screen, batch, len(batch)))
    own = np.column_stack(present)
    if design.weights is not None:
        own &= design.weights.values(batch).reshape(len(batch), -1) > 0
    return own


def _rows_of(matrix: Double, rows: Indices) -> Double:
    return matrix.rearranged(lambda part: part.take(rows, axis=0))


def _sparse_rows(sparse: Sparse, rows: Indices) -> Sparse:
    if sparse is NO_SPARSE:
        return sparse
    entries = np.arange(len(sparse.columns))
    kept = Compressed(sparse.starts, sparse.columns, entries, sparse.width)[rows]
    return Sparse(sparse.width, kept.starts, kept.columns, sparse.values.take(kept.values, axis=1))
