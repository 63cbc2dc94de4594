"""Passes over a problem's rows for the iterative solvers, in memory that grows as N + M."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from math import log2
from operator import add
from typing import TypeVar

import numpy as np

from hatfit.data.source import Batch, Compressed
from hatfit.design.design import X_KEY, Design
from hatfit.design.screen import Screen
from hatfit.engines.problem import Problem
from hatfit.engines.threads import Threads
from hatfit.numerics.arithmetic import Stack
from hatfit.numerics.block import NO_SPARSE, Block, Sparse
from hatfit.numerics.packing import COLUMN_STRIDE, ROW_STRIDE, WIDTH
from hatfit.numerics.products import transformed
from hatfit.numerics.types import Floats, Indices, Vector
from hatfit.solvers.choose import Shape
from hatfit.solvers.iterative.sweeps import Panel, add_gradient, add_two_gradients

T = TypeVar("T")
# A panel holds only the addresses of its dense columns, so it travels with their block.
Held = tuple[Panel, Block]

_KEPT_VALUES, _KEPT_COLUMNS = 1 << 22, 8  # Copies are kept up to either of these sizes.
_SLICE_VALUES, _TILE_VALUES, _TASK_VALUES = 1 << 19, 1 << 12, 1 << 18


@dataclass(frozen=True, eq=False)
class PanelReader:
    """Turns batches into panels. It holds no data, so it can be sent to a worker.

    Attributes
    ----------
    screen
        None if every row is used.
    basis
        Combinations of the columns to read in their place, computed in double-double.
    """

    design: Design
    screen: Screen | None
    rows: int
    basis: Stack | None = None

    def panel(self, batch: Batch) -> Held:
        """Return the panel of rows that are all used."""
        matrix = batch.columns.get(X_KEY)
        if isinstance(matrix, Compressed) and self.basis is None:
            # A block would copy the entries, so it is shown none of them.
            block = self.design.block(Batch({**batch.columns, X_KEY: matrix[:0]}, batch.positions))
            starts, columns, values = matrix.starts, matrix.columns, matrix.values
        else:
            block = self.design.block(batch)
            block = block if self.basis is None else transformed(block, self.basis)
            starts, columns, values = _entries(block.sparse)
        weights = np.zeros(0) if block.weights is None else np.square(block.roots())
        entries = np.asarray(starts, np.int64), np.ascontiguousarray(columns)
        table, dense = block.table(weighted=False)
        values = np.ascontiguousarray(values, np.float64)
        return Panel(block.rows, table, dense, weights, *entries, values), block

    def used(self, batch: Batch) -> Iterator[Batch]:
        """Yield the rows that are used, a slice at a time."""
        for part in batch.slices(self.rows):
            if len(kept := part if self.screen is None else self.screen.apply(part).batch):
                yield kept

    def panels(self, batch: Batch) -> Iterator[Held]:
        """Yield the panels of a batch."""
        return map(self.panel, self.used(batch))


def _entries(sparse: Sparse) -> tuple[Indices, Indices, Vector]:
    """Return the entries that count. A row at a factor's baseline has one that does not."""
    if sparse is NO_SPARSE:
        return sparse.starts, sparse.columns, sparse.values[0]
    used = sparse.columns >= 0
    starts = np.concatenate([[0], np.cumsum(used)])[sparse.starts]
    return starts, sparse.columns[used], sparse.values[0][used]


def scratch_for(panel: Panel) -> Vector:
    """Return room for the residuals of as many rows as stay in cache between their two uses."""
    widest = panel.table[panel.table[:, WIDTH].argmax()]
    by_rows = abs(widest[COLUMN_STRIDE]) < abs(widest[ROW_STRIDE])
    return np.zeros(4 * min(128, max(1, _TILE_VALUES // (4 * panel.dense))) if by_rows else 512)


@dataclass(eq=False)
class Panels:
    """The passes over one design. Panels that are views, or small, are prepared only once."""

    problem: Problem
    design: Design
    basis: Stack | None = None
    _kept: list[list[Held]] | None = field(default=None, repr=False)

    @cached_property
    def order(self) -> Indices:
        """Where each column of a panel belongs in [1 Φ Y], or after the ones in the basis."""
        if self.basis is not None:
            return np.arange(1 + self.basis.shape[1])
        return self.design.packed_order

    @cached_property
    def places(self) -> Indices:
        """The inverse of `order`."""
        return np.argsort(self.order)

    @cached_property
    def entries(self) -> int:
        """About how many numbers a row of a panel holds."""
        return Shape.of(self.problem).entries if self.basis is None else len(self.order)

    @property
    def slice_rows(self) -> int:
        """How many rows can be copied at a time."""
        return max(16, _SLICE_VALUES // self.entries)

    @property
    def _all_used(self) -> bool:
        sample = self.problem.sample
        return sample is not None and not sample.left_out

    @cached_property
    def _copied(self) -> int:
        """How many numbers in a row are not views of the user's, if no row is left out."""
        design = self.design
        if self.basis is not None or not self.problem.in_memory:
            return self.entries
        if Shape.of(self.problem).sparse:
            matrix = self.problem.rows.head.columns[X_KEY]
            return 1 if getattr(matrix, "values", np.zeros(0)).dtype == float else self.entries
        viewed = (at for name, at in design.direct.items() if design.inputs.get(name) == "number")
        return self.entries - sum(at.stop - at.start for at in viewed)

    @property
    def reader(self) -> PanelReader:
        """What makes the panels."""
        screen = None if self._all_used else self.problem.screen
        copied = self._copied if screen is None else self.entries
        return PanelReader(self.design, screen, max(16, _SLICE_VALUES // copied), self.basis)

    def run(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T | None:
        """Map a function over batches, whose number depends on the shape of the data alone."""
        rows, count = self.problem.rows, self.problem.expected_rows
        worth = count * self.entries / (_TASK_VALUES + 4 * len(self.order))
        tasks = 1 << int(log2(max(worth, 1)) / 2)
        return rows.engine.reduce(rows.source, max(1, -(-count // tasks)), function, merge)

    @property
    def rereads(self) -> bool:
        """Whether each pass reads a file or a cluster's partitions again."""
        return not (self.problem.in_memory or self._worth_keeping())

    def total(self, function: Callable[[Iterable[Held]], Floats]) -> Floats:
        """Add up a function's results for the panels of each task."""
        engine = self.problem.rows.engine
        if not (isinstance(engine, Threads) and (self._kept or self._worth_keeping())):
            reader = self.reader
            return np.asarray(self.run(lambda batch: function(reader.panels(batch)), add))
        if self._kept is None:
            self._kept = self.run(lambda batch: [list(self.reader.panels(batch))], add) or []
        if len(self._kept) == 1:
            return function(self._kept[0])
        return reduce(np.add, engine.map(function, self._kept))

    def _worth_keeping(self) -> bool:
        problem, copied = self.problem, self._copied if self._all_used else self.entries
        rows = problem.expected_rows if problem.sample is None else problem.sample.rows
        return copied * rows <= _KEPT_VALUES or (problem.in_memory and copied <= _KEPT_COLUMNS)

    def has_sparse_shift(self, shifts: Vector) -> bool:
        """Tell whether any sparse column is shifted. `shifts` is in packed order."""
        return self.basis is None and bool(np.count_nonzero(shifts[self.design.dense_size :]))

    def products(self, shifts: Vector, combination: Vector) -> tuple[Vector, float]:
        """Return Σ w r x for each shifted column x, and Σ w r², where r is a combination of them.

        This is the one operator that all the iterative solvers use.
        """
        shifts, v = shifts[self.order], combination[self.order]
        shifted = self.has_sparse_shift(shifts)

        def on_panels(panels: Iterable[Held]) -> Vector:
            out = np.zeros(len(v) + 1)
            for panel, _block in panels:
                add_gradient(panel, shifts, shifted, v, scratch_for(panel), out)
            return out

        packed = self.total(on_panels)
        return packed[self.places], float(packed[-1])

    def paired_products(
        self, shifts: Vector, first: Vector, second: Vector
    ) -> tuple[Vector, float, Vector]:
        """Return the `products` of one combination, and the Σ w r x of another, from one pass."""
        shifts, dense = shifts[self.order], self.design.dense_size
        pairs = np.column_stack([first[self.order], second[self.order]])
        shifted, dense_v = self.has_sparse_shift(shifts), pairs[:dense].T.copy()

        def on_panels(panels: Iterable[Held]) -> Floats:
            out, dense_out = np.zeros((len(pairs) + 1, 2)), np.zeros((2, dense))
            for panel, _block in panels:
                scratch = np.tile(scratch_for(panel), (4, 1))
                add_two_gradients(
                    panel, shifts, shifted, dense_v, pairs.ravel(), scratch, dense_out, out.ravel()
                )
            out[:dense] = dense_out.T
            return out

        packed = self.total(on_panels)
        return packed[self.places, 0], float(packed[-1, 0]), packed[self.places, 1]

    def shuffled(self, generator: np.random.Generator | None, multiple: int) -> Iterator[Held]:
        """Yield the rows in a random order, in panels of a multiple of so many rows.

        A file is shuffled within each chunk. Without a generator, the rows come in order.
        """
        reader, rows = self.reader, multiple * max(1, self.slice_rows // multiple)
        for batch in self.problem.rows.source.batches(self.problem.expected_rows):
            order = np.arange(len(batch))
            if reader.screen is not None:
                used = [order[:0], *(part.position_array() for part in reader.used(batch))]
                order = np.searchsorted(batch.position_array(), np.concatenate(used))
            if generator is not None:
                generator.shuffle(order)
            batch = Batch(batch.columns, batch.position_array(), batch.locate)
            # Gathering scattered rows takes longer than the steps on them, and can run ahead.
            parts = (order[start : start + rows] for start in range(0, len(order), rows))
            yield from self.problem.parallel(partial(_gathered, reader, batch), parts)


def _gathered(reader: PanelReader, batch: Batch, rows: Indices) -> Held:
    return reader.panel(batch[rows])
