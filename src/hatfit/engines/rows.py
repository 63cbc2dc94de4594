"""Some data together with the engine that passes over it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Generic, TypeVar

from hatfit.data.source import Batch, Source
from hatfit.design.screen import Screen, shown
from hatfit.design.subset import SUBSET_KEY
from hatfit.engines.threads import Engine
from hatfit.errors import DataError

T = TypeVar("T")

_HEAD_ROWS = 1 << 15
_SCAN_VALUES = 1 << 19


def skipping_none(merge: Callable[[T, T], T]) -> Callable[[T | None, T | None], T | None]:
    """Extend a merge to the None that a batch with no usable row gives."""
    return lambda a, b: b if a is None else a if b is None else merge(a, b)


@dataclass(frozen=True, slots=True)
class Placeless(Generic[T]):
    """Marks a function whose result does not depend on where a batch stands in the data.

    A cluster need not count the rows of its partitions before it maps one.
    """

    function: Callable[[Batch], T]

    def __call__(self, batch: Batch) -> T:  # noqa: D102
        return self.function(batch)


def no_rows(emptiest: str | None = None) -> DataError:
    """Return the error for data in which every row is left out."""
    if emptiest == SUBSET_KEY:
        return DataError(
            "no rows are left to fit: each is outside the subset, has a count of zero, or has a "
            "missing value.\n  Check the condition, and the spelling of any level that it names."
        )
    message = "no rows are left to fit: each has a missing value or a weight of zero."
    if emptiest is not None:
        message += f"\n  In the first rows, {shown(emptiest)} has the most gaps."
        message += " Fill it in, or leave it out of the model."
    return DataError(message)


@dataclass(frozen=True, eq=False)
class Rows:
    """A source and its engine."""

    source: Source
    engine: Engine

    @cached_property
    def head(self) -> Batch:
        """The first rows, before any is left out."""
        if (batch := self._first(_HEAD_ROWS)) is None:
            raise DataError("the data has no rows.")
        return batch

    def forget_head(self) -> None:
        """Let go of the first rows, which may be a view of all that was read with them."""
        vars(self).pop("head", None)

    def _first(self, rows: int) -> Batch | None:
        return next(self.source.batches(rows), None)

    def scan(
        self,
        screen: Screen,
        function: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        *,
        placeless: bool = False,
    ) -> T:
        """Map a function over the rows that pass a screen, and merge the results."""

        def on_batch(batch: Batch) -> T | None:
            kept = screen.apply(batch).batch
            return function(kept) if len(kept) else None

        columns = self.head.columns.values()
        width = max(prod(getattr(column, "shape", ())[1:]) for column in columns)
        rows = max(1024, _SCAN_VALUES // max(4, width))
        mapped = Placeless(on_batch) if placeless else on_batch
        result = self.engine.reduce(self.source, rows, mapped, skipping_none(merge))
        if result is None:
            raise no_rows(screen.emptiest(self.head))
        return result
