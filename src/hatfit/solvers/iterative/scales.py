"""The first pass of an iterative solver: each column's centre and spread, and the rows' account."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch
from hatfit.engines.cross_products import Sample, screened_pass
from hatfit.engines.rows import no_rows
from hatfit.errors import DataError
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import Block
from hatfit.numerics.gram import Gram
from hatfit.numerics.simd import BLOCK_ROWS
from hatfit.numerics.types import Mask, Matrix, Vector
from hatfit.solvers.choose import Shape
from hatfit.solvers.iterative.panels import Held, Panels
from hatfit.solvers.iterative.sweeps import ABSOLUTE, SQUARES, SUM, WEIGHT, add_moments

_Found = tuple[Matrix, Sample]


@dataclass(frozen=True, eq=False)
class Scales:
    """The weighted moments of each column of [1 Φ Y].

    Attributes
    ----------
    weight
        The mean weight of a row.
    means, deviations
        The standard deviation divides by Σ w. It is zero if it could be rounding.
    full
        Whether the column has an entry in every row, as a dense one does.
    constant
        Whether it does not vary even by rounding.
    """

    weight: float
    means: Vector
    deviations: Vector
    full: Mask
    constant: Mask

    def rms(self, intercept: bool) -> Vector:
        """Return the root mean square of each column: about its mean, beside an intercept."""
        return self.deviations if intercept else np.hypot(self.deviations, self.means)


def scales_of(passes: Panels, gram: Gram | None = None) -> tuple[Scales, Panels]:
    """Measure the columns, unless their `gram` tells. The passes come back with their sample."""
    design = passes.design
    if gram is not None and design.dense_size == design.size:
        found = _of_gram(gram)
    else:
        sums, sample = _first_pass(passes)
        if passes.problem.sample is None:
            passes = Panels(passes.problem.counted(sample), design, passes.basis)
        found = _measured(passes, sums, sample.nobs)
    found.deviations[found.deviations <= 32 * design.precision * np.abs(found.means)] = 0.0
    return found, passes


def _of_gram(gram: Gram) -> Scales:
    (means, deviations), (least, most) = gram.moments(), gram.extent()[:, : gram.size]
    root = float(gram.matrix[HIGH, 0, 0])
    weight, full = root * (root / gram.rows), np.ones(gram.size, bool)
    return Scales(weight, means, deviations, full, (least == most) | (deviations == 0))


def _measured(passes: Panels, rows: Matrix, count: int) -> Scales:
    size, weight = len(passes.order), rows[0, WEIGHT]
    missing = np.maximum(1.0 - rows[:, WEIGHT] / weight, 0.0)
    full = missing < 1e-13
    with np.errstate(all="ignore"):
        means, squares, units = rows[:, SUM] / weight, rows[:, SQUARES] / weight, np.ones(size)
        variances, absolute = squares - means * means, rows[:, ABSOLUTE] / weight
        sound = (absolute == 0) | ((variances > 1e-4 * squares) & (squares > 1e-250))
    if not sound[1:].all():  # Sums about zero cancelled or left the range, so move the columns.
        units = np.ldexp(1.0, np.frexp(absolute)[1])
        rows = _moved(passes, means, 1.0 / units) / weight
        absent = np.where(full, 0.0, missing) * (means / units)
        offsets = rows[:, SUM] - absent
        variances = rows[:, SQUARES] + absent * (means / units) - offsets * offsets
        means = means + offsets * units
    deviations = np.sqrt(np.maximum(variances, 0.0)) * units
    columns = (each[passes.places] for each in (means, deviations, full, variances <= 0))
    return Scales(weight / count, *columns)


def _first_pass(passes: Panels) -> _Found:
    problem, design, reader = passes.problem, passes.design, passes.reader
    size, screen, rows = len(passes.order), problem.screen, passes.slice_rows
    zeros, ones, known = np.zeros(size), np.ones(size), problem.sample
    inputs, sparse = design.inputs if known is None else (), Shape.of(problem).sparse
    if sparse:  # Each slice costs some work for every column, so its entries must outnumber them.
        rows = max(1, rows // 8, min(rows, 8 * size // passes.entries))
    else:  # Hashing fewer rows than a packed block holds would take as long as a full one.
        rows = max(rows, BLOCK_ROWS)

    def on_batch(batch: Batch) -> _Found:
        sums = np.zeros((size, 4))

        def add(used: Batch) -> Block | None:
            panel, block = reader.panel(used)
            add_moments(panel, zeros, ones, False, sums)
            if not np.isfinite(sums[:, ABSOLUTE]).all():
                return None
            return design.block(used) if sparse else block  # The panel's lacks the entries.

        parts = batch.slices(rows)
        return sums, screened_pass(design, screen, parts, add, inputs, hashed=known is None)

    found = passes.run(on_batch, lambda a, b: (a[0] + b[0], a[1].merged(b[1])))
    if found is None:
        raise DataError("the data has no rows.")
    if not found[1].rows:
        raise no_rows()
    return found


def _moved(passes: Panels, shifts: Vector, scales: Vector) -> Matrix:
    def on_panels(panels: Iterable[Held]) -> Matrix:
        sums = np.zeros((len(shifts), 4))
        for panel, _block in panels:
            add_moments(panel, shifts, scales, True, sums)
        return sums

    return passes.total(on_panels)
