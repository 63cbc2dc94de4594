"""A problem whose arrays lie on a device, such as a GPU.

Its source copies batches to the host, so every pass works. The two passes that an ordinary fit
needs run on the device instead, and only their sums cross.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hatfit.data.arrays import ArraySource
from hatfit.data.device import DeviceColumn, DeviceSource
from hatfit.design.design import X_KEY, Y_KEY, Design
from hatfit.engines.gpu import device_gram, device_residuals
from hatfit.engines.gpu.device_rows import DeviceRows, Survey
from hatfit.engines.problem import Problem
from hatfit.engines.tally import Sample, Tally
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.gram import Gram

# Slices hang from each column's largest value, so they lose the bits by which that stands out.
_MOST_UNEVEN = 2.0**16


def is_plain(design: Design) -> bool:
    """Tell whether the columns of a design are just those of X."""
    return design.predictors > 1 and design.direct.get(X_KEY) == slice(1, design.predictors)


def copying(source: ArraySource) -> DeviceSource:
    """Return a source of the same arrays whose batches are on the host."""
    return DeviceSource(source.columns, source.rows, source.labels)


def placed(problem: Problem, columns: Mapping[str, Any]) -> Problem:
    """Return the same problem, to be summed on the device of X if that can do it."""
    design, x, weights = problem.design, columns[X_KEY], problem.design.weights
    if not isinstance(x, DeviceColumn) or not is_plain(design) or not x.device.has_float64:
        return problem
    if problem.screen.others or any(
        column.dtype.kind not in "fiub" or column.dtype.itemsize > 8 for column in columns.values()
    ):
        return problem
    own = columns[weights.source] if weights and isinstance(weights.source, str) else None
    on_device = DeviceProblem(design, problem.rows, problem.screen)
    on_device.arrays = DeviceRows(x.device, [x, columns[Y_KEY]], design.size, weights, own)
    return on_device


@dataclass(slots=True, eq=False)
class DeviceProblem(Problem):
    """A problem that is summed on a device until that proves too coarse.

    Attributes
    ----------
    arrays
        None once the host has taken over, and in a copy made with other rows or columns.
    """

    arrays: DeviceRows | None = field(default=None, init=False)
    _survey: Survey | None = field(default=None, init=False)
    _even: bool = field(default=False, init=False)

    @property
    def on_device(self) -> bool:
        """Whether step 1 runs on the device. The first answer takes a look at the rows."""
        if self.arrays is not None and self._survey is None:
            with self.arrays.device.current():
                self._survey = self.arrays.survey()
            self.arrays = self.arrays if self._survey else None
        return self.arrays is not None

    def tally(self, *, exact: bool = True) -> Tally:
        """Make the first pass: on the device, unless it is to be exact."""
        if exact or not self.on_device:
            self.arrays = None
            return Problem.tally(self, exact=exact)
        rows, survey, weights = self.arrays, self._survey, self.design.weights
        assert rows is not None
        assert survey is not None
        with rows.device.current():
            gram = device_gram.gram_of(rows, survey)
        self._even = _is_even(rows, survey, gram)
        logs = survey.log_weights
        if weights is not None and not isinstance(weights.source, str):
            logs = len(rows) * weights.log_total(np.array([weights.source]))
        return Tally(gram, Sample(len(rows), log_weights=logs))

    def residual_products(self, matrix: Stack) -> Stack:
        """Return Σ w r x for each column x, then Σ w r², for each combination r in `matrix`."""
        if self.arrays is None or self._survey is None or not self._even:
            return Problem.residual_products(self, matrix)
        with self.arrays.device.current():
            return device_residuals.residual_products(self.arrays, self._survey, matrix)


def _is_even(rows: DeviceRows, survey: Survey, gram: Gram) -> bool:
    """Tell whether no column's largest value, at the largest weight, dwarfs its usual ones."""
    norms = np.sqrt(np.abs(gram.matrix[HIGH].diagonal()[1 : rows.size]))
    root = survey.largest_root * np.sqrt(len(rows) * rows.common_weight.high)
    return bool((root * survey.reach(survey.exact_shift)[1:] <= _MOST_UNEVEN * norms).all())
