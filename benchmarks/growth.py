"""Time and peak memory of the matrix's large, narrow cells, and of ten times their rows.

Each is measured in a process of its own. It needs Linux, 12 GB of memory and 8 GB of disk.
"""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from benchmarks import matrix, timing


@dataclass(frozen=True)
class Stored(matrix.Cell):
    """A cell whose table is read from a file, which is quicker than making it in each process."""

    store: Path
    written: Path | None = None

    def table(self):
        return pl.read_ipc(self.store, n_rows=self.rows).rechunk()

    def path(self):
        return self.written or super().path()


def chosen(folder, words):
    """Yield a narrow cell of each job through its first and last interface; of `fit`, all."""
    for name, cell in matrix.cells(folder):
        job, ways = cell.job, [way for way in cell.job.interfaces if way != "command"]
        width = 7 if 7 in job.columns else job.columns[0]
        wanted = cell.interface in (ways if job.name == "fit" else (ways[0], ways[-1]))
        if wanted and cell.columns == width and timing.chosen(name, ["large", *words]):
            yield name, cell


def measure(name, rows, store, written):
    with tempfile.TemporaryDirectory() as folder:
        cell = Stored(**vars(dict(matrix.cells(folder))[name]), store=store)
        cell.job.ours(replace(cell, rows=5_000).data())()  # Loading the kernels is not counted.
    call = cell.job.ours(replace(cell, rows=rows, written=written).data())
    time.sleep(1.5)  # Polars gives back what it has freed, which would hide as much new memory.
    return timing.megabytes(call), timing.seconds(call)


def measured(name, cell, rows):
    written = replace(cell, rows=rows).path() if cell.interface in matrix.FILES else None
    return timing.in_a_new_process(measure, name, rows, cell.store, written)


def main():
    words = timing.parser(__doc__).parse_args().words
    timing.header("Work", "Time", "At 10×", "Extra memory", "At 10×")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as tables:
        for name, cell in chosen(folder, words):
            if not (store := Path(tables, str(cell.columns))).exists():
                matrix.table.__wrapped__(10 * matrix.SIZES["large"], cell.columns).write_ipc(store)
            stored = Stored(**vars(cell), store=store)
            light, quick = measured(name, stored, cell.rows)
            heavy, slow = measured(name, stored, 10 * cell.rows)
            times = (f"{1e3 * each:,.0f} ms" for each in (quick, slow))
            timing.row(name, *times, f"{light:,.0f} MB", f"{heavy:,.0f} MB")
    print(f"\n{timing.machine()}")


if __name__ == "__main__":
    main()
