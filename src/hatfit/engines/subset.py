"""A problem on some of its rows, such as all but one fold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from hatfit.data.source import Batch, Source
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows, skipping_none
from hatfit.engines.threads import Threads, local
from hatfit.numerics.types import Mask

T = TypeVar("T")


def subset(problem: Problem, keep: Callable[[Batch], Mask]) -> Problem:
    """Return the problem of the rows that `keep` marks. It sees them before they are screened."""
    rows = Rows(problem.rows.source, _Filtered(problem, keep))
    return Problem(problem.design, rows, problem.screen, row_map=problem.row_map)


@dataclass(frozen=True, slots=True)
class _Filtered:
    """An engine that shows a function only some of each batch of a `whole` problem."""

    whole: Problem
    keep: Callable[[Batch], Mask]

    @property
    def here(self) -> Threads:
        return local(self.whole.rows.engine)

    def reduce(
        self, source: Source, rows: int, function: Callable[[Batch], T], merge: Callable[[T, T], T]
    ) -> T | None:
        keep, whole = self.keep, self.whole
        if whole.sample and whole.sample.fingerprint and not whole.in_memory:
            whole.reduce(lambda *_: 0, max)  # Rows are picked by position, so they must not move.

        def on_batch(batch: Batch) -> T | None:
            kept = np.flatnonzero(keep(batch))
            return function(batch[kept]) if len(kept) else None

        return whole.rows.engine.reduce(source, rows, on_batch, skipping_none(merge))
