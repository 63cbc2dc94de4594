"""A progress bar for passes that take a while."""

import sys
from collections.abc import Callable, Iterator
from time import monotonic
from typing import TypeVar

from hatfit.data.source import Batch, Source

T = TypeVar("T")

_PATIENCE = 1.0  # The seconds before a bar appears unasked.


def tracked(source: Source, rows: int, wanted: bool | None) -> Iterator[Batch]:
    """Yield a source's batches. A bar shows if wanted, or by default if someone is waiting."""
    return with_bar(source.batches(rows), source.expected_rows, wanted, len)


def with_bar(
    batches: Iterator[T], total: int, wanted: bool | None, size: Callable[[T], int]
) -> Iterator[T]:
    """Yield some batches of work, whose sizes add up to about a `total`."""
    done, deadline = 0, monotonic() + _PATIENCE
    if not wanted:
        for batch in batches:
            yield batch
            done += size(batch)
            if wanted is None and monotonic() > deadline and _is_watched():
                break
        else:
            return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=not wanted, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=total, completed=done)
        for batch in batches:
            yield batch
            bar.advance(task, size(batch))
        bar.update(task, completed=total)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
