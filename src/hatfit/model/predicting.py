"""What a fit says about new rows."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hatfit.data.source import Batch, Source
from hatfit.design.design import Design
from hatfit.engines.threads import Threads
from hatfit.model.new_rows import conformed, source_of
from hatfit.model.results import Results
from hatfit.numerics.block import Block
from hatfit.numerics.types import Array, Matrix, Vector
from hatfit.stats.prediction import Predictor

_TASK_VALUES = 1 << 21


def for_new_rows(
    design: Design,
    source: Source,
    function: Callable[[Block, Batch], Array],
    shape: tuple[int, ...] = (),
    *,
    width: int = 1,
) -> Array:
    """Return a function's values, of this shape for each row, for all the rows of a source."""
    out = np.empty((source.rows or 0, *shape))
    rows = design.slice_rows(copied=False, width=width)

    def on_batch(batch: Batch) -> list[Array]:
        parts = []
        for raw in batch.slices(rows):
            part = conformed(design, raw)
            values = function(design.block(part, responses=False), part)
            if source.rows is None:
                parts.append(values)
            else:
                out[part.positions[0] : part.positions[-1] + 1] = values
        return parts

    task = max(2048, _TASK_VALUES // (design.dense_size * width))
    parts = Threads().reduce(source, task, on_batch, list.__add__)
    return np.concatenate(parts) if parts else out


class Predicting(Results):
    """Predictions, and the design matrix of new rows."""

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor.of(self._estimate)

    def predict(self, new: Any) -> Vector:
        """Return the fitted mean for each new row.

        Parameters
        ----------
        new
            Inputs in the form that was fitted. A table's columns are matched by name.

        Returns
        -------
        numpy.ndarray
            One value for each row. It is NaN where an input is missing, and with a warning where
            aliased columns leave it undetermined.

        Examples
        --------
        >>> import hatfit as hf
        >>> hf.fit([0, 1, 2], [1, 3, 5]).predict([10, 20])
        array([21., 41.])
        """
        return self._predict(source_of(self._estimate.design, new))

    def _predict(self, source: Source) -> Vector:
        predictor, undetermined = self._predictor, list[tuple[int, str]]()

        def on_block(block: Block, batch: Batch) -> Vector:
            values, lost = predictor(block, batch)
            if lost is not None and lost.any():
                undetermined.append(
                    (batch.positions[lost.argmax()], batch.place(int(lost.argmax())))
                )
            return values

        width = predictor.rows.shape[1]
        values = for_new_rows(self._estimate.design, source, on_block, width=width)
        if undetermined:
            self._warn_undetermined(min(undetermined)[1])
        return values

    def _warn_undetermined(self, place: str) -> None:
        warnings.warn(
            f"some predictions are NaN, the first in {place}. In the fitted rows, "
            f"{', '.join(self.aliased[:5])} followed from the other columns. In these rows it does "
            "not, so the data cannot determine them.",
            stacklevel=4,
        )

    def design(self, new: Any) -> Matrix:
        """Return the design matrix Φ of new rows: a column for each coefficient.

        Examples
        --------
        >>> import hatfit as hf
        >>> hf.fit([0, 1, 2, 3], [1, 2, 5, 9], basis=hf.Polynomial(2)).design([10])
        array([[  1.,  10., 100.]])
        """
        design = self._estimate.design.plain
        columns = len(design.names)

        def on_block(block: Block, _: Batch) -> Matrix:
            return block.in_full()[:, design.shown]

        return for_new_rows(design, source_of(design, new), on_block, (columns,), width=design.size)
