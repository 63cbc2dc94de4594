"""A progress bar for passes that take a while."""

import sys
from collections.abc import Iterator
from time import monotonic

from hatfit.data.source import Batch, Source

_PATIENCE = 1.0  # The seconds before a bar appears unasked.


def tracked(source: Source, rows: int, wanted: bool | None) -> Iterator[Batch]:
    """Yield a source's batches. A bar shows if wanted, or by default if someone is waiting."""
    batches, done = source.batches(rows), 0
    deadline = monotonic() + _PATIENCE
    if not wanted:
        for batch in batches:
            yield batch
            done += len(batch)
            if wanted is None and monotonic() > deadline and _is_watched():
                break
        else:
            return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=not wanted, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=source.expected_rows, completed=done)
        for batch in batches:
            yield batch
            bar.advance(task, len(batch))
        bar.update(task, completed=source.expected_rows)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
