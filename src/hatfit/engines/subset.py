"""A problem on some of its rows, such as all but one fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from hatfit.data.source import Batch, Source
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows, skipping_none
from hatfit.engines.threads import Engine
from hatfit.numerics.types import Mask

T = TypeVar("T")


def subset(problem: Problem, keep: Callable[[Batch], Mask]) -> Problem:
    """Return the problem of the rows that `keep` marks. It sees them before they are screened."""
    return replace(problem, rows=Rows(problem.rows.source, _Filtered(problem.rows.engine, keep)))


@dataclass(frozen=True, slots=True)
class _Filtered:
    """An engine that shows a function only some of each batch."""

    engine: Engine
    keep: Callable[[Batch], Mask]

    def reduce(
        self, source: Source, rows: int, function: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T | None:
        keep = self.keep

        def on_batch(batch: Batch) -> T | None:
            kept = np.flatnonzero(keep(batch))
            return function(batch[kept]) if len(kept) else None

        return self.engine.reduce(source, rows, on_batch, skipping_none(merge))
