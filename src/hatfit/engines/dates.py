"""Finding the columns of date-times that are dates. It depends on every row, not on a batch."""

from dataclasses import replace
from functools import partial
from typing import Any

from hatfit.data.dates import Dated, at_midnight, may_be_dates
from hatfit.engines.rows import Placeless, Rows

_BATCH_ROWS = 1 << 16


def with_dates(rows: Rows) -> Rows:
    """Return the rows with those date-times that are dates converted in every batch."""
    if not (names := _date_columns(rows)):
        return rows
    source: Any = rows.source
    # Partitions are converted where they lie, which an overlay in this process would prevent.
    spread = hasattr(source, "graph")
    return replace(rows, source=replace(source, dates=names) if spread else Dated(source, names))


def _date_columns(rows: Rows) -> frozenset[str]:
    """Return the columns of date-times without a zone that are all at midnight.

    The first rows rule out most. Any that are left take a pass over the data.
    """
    head = rows.head
    times = [name for name, column in head.columns.items() if may_be_dates(column)]
    names = at_midnight(head, times) if times else frozenset()
    if not names or len(head) == rows.source.rows:
        return names
    find = Placeless(partial(at_midnight, names=names))
    return rows.engine.reduce(rows.source, _BATCH_ROWS, find, frozenset.intersection) or frozenset()
