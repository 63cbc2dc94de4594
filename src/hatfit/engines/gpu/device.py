"""A problem whose arrays lie on a device, such as a GPU.

Its source copies batches to the host, so every pass works. The two passes that an ordinary fit
needs run on the device instead, and only their sums cross.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hatfit.data.device import DeviceColumn
from hatfit.design.design import X_KEY, Y_KEY, Design
from hatfit.engines.cross_products import CrossProducts, Sample
from hatfit.engines.gpu import device_gram, device_residuals
from hatfit.engines.gpu.device_rows import ColumnRanges, DeviceRows
from hatfit.engines.problem import Passes, Problem
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.gram import Gram
from hatfit.numerics.types import ParallelMap

# Slices hang from each column's largest value, so they lose the bits by which that stands out.
_MOST_UNEVEN = 2.0**16


def is_plain(design: Design) -> bool:
    """Tell whether the columns of a design are just those of X."""
    return design.predictors > 1 and design.direct.get(X_KEY) == slice(1, design.predictors)


def placed(problem: Problem, columns: Mapping[str, Any]) -> Problem:
    """Return the same problem, to be summed on the device of X if that can do it."""
    design, x, weights = problem.design, columns[X_KEY], problem.design.weights
    if not isinstance(x, DeviceColumn) or not is_plain(design) or not x.device.has_float64:
        return problem
    if (
        problem.screen.others
        or problem.screen.excludes
        or any(
            column.dtype.kind not in "fiub" or column.dtype.itemsize > 8
            for column in columns.values()
        )
    ):
        return problem
    own = columns[weights.source] if weights and isinstance(weights.source, str) else None
    rows = DeviceRows(x.device, [x, columns[Y_KEY]], design.size, weights, own)
    return replace(problem, device=_OnDevice(rows))


@dataclass(frozen=True, slots=True, eq=False)
class _OnDevice:
    """The `Accelerator` of some arrays."""

    rows: DeviceRows

    def summed(self, problem: Problem) -> tuple[CrossProducts, Passes] | None:
        """Make the first pass, unless a look at the rows finds some that need the host."""
        rows, weights = self.rows, problem.design.weights
        with rows.device.current():
            if not (survey := rows.survey()):
                return None
            gram = device_gram.gram_of(rows, survey)
        logs = survey.log_weights
        if weights is not None and not isinstance(weights.source, str):
            logs = len(rows) * weights.log_total(np.array([weights.source]))
        found = CrossProducts(gram, Sample(len(rows), log_weights=logs), exact=False)
        host = problem.after(found)
        return found, _DevicePasses(host, rows, survey) if _is_even(rows, survey, gram) else host


@dataclass(frozen=True, slots=True, eq=False)
class _DevicePasses:
    """Corrections on the device. Columns that need more than those go back to the host."""

    host: Problem
    rows: DeviceRows
    survey: ColumnRanges

    @property
    def parallel(self) -> ParallelMap:
        return self.host.parallel

    def transformed_gram(self, matrix: Stack) -> Gram:
        return self.host.transformed_gram(matrix)

    def residual_products(self, matrix: Stack) -> Stack:
        with self.rows.device.current():
            return device_residuals.residual_products(self.rows, self.survey, matrix)


def _is_even(rows: DeviceRows, survey: ColumnRanges, gram: Gram) -> bool:
    """Tell whether no column's largest value, at the largest weight, dwarfs its usual ones."""
    norms = np.sqrt(np.abs(gram.matrix[HIGH].diagonal()[1 : rows.size]))
    root = survey.largest_root * np.sqrt(len(rows) * rows.common_weight.high)
    return bool((root * survey.reach(survey.exact_shift)[1:] <= _MOST_UNEVEN * norms).all())
