"""Each feature, through each interface, at three sizes: ``python -m benchmarks.matrix [words]``.

The data is correlated, skewed and offset. A cell must be no slower than the fastest peer that does
the same job, and a large one in memory twice as fast. The words select cells, as in
``fit pandas 100k``. `growth` makes the large ones larger.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import job_peers, jobs, timing
from benchmarks.timing import Race

SIZES = {"100": 100, "100k": 100_000, "large": 3_000_000}
COLUMNS = (1, 7, 33, 130, 400)
IN_MEMORY = ("arrays", "pandas", "Polars", "estimator")
FILES = ("CSV", "Parquet", "command")
# The widest cells have fewer rows, so that the peers' copies fit in memory and text in a minute.
MOST_VALUES, MOST_TEXT_VALUES = 100_000_000, 25_000_000


@lru_cache(maxsize=1)
def table(rows, columns):
    rng = np.random.default_rng(rows + columns)
    shared, inputs, y = rng.normal(size=rows), {}, rng.normal(size=rows)
    for j in range(columns):
        z = 0.6 * shared + 0.8 * rng.normal(size=rows)
        inputs[f"x{j}"] = [z, np.exp(z), 2000 + 15 * z, 1e-3 * z][j % 4]
        y += rng.normal() * z
    g, h = rng.integers(min(12, rows // 25), size=rows), rng.integers(3, size=rows)
    return pl.DataFrame(inputs).with_columns(
        y=y + 0.1 * g,
        gappy=pl.Series(np.where(rng.random(rows) < 0.05, np.nan, y)).fill_nan(None),
        w=rng.uniform(0.5, 2, rows),
        g=pl.Series([f"site{k}" for k in range(12)]).gather(g),
        h=pl.Series(["low", "mid", "high"]).gather(h),
        k=rng.integers(max(5, rows // 150), size=rows),
        unit=1000 + 7 * rng.integers(rows // 13, size=rows),
    )


@dataclass(frozen=True)
class Cell:
    job: jobs.Job
    interface: str
    rows: int
    columns: int
    folder: str

    @property
    def inputs(self):
        return [f"x{j}" for j in range(self.columns)]

    def table(self):
        return table(self.rows, self.columns)

    def frame(self):
        whole, rng = self.table(), np.random.default_rng(0)
        responses = {name: whole["y"] + rng.normal(size=self.rows) for name in self.job.responses}
        return whole.select(*self.inputs, *self.job.reads).with_columns(**responses)

    def path(self):
        kind = "parquet" if self.interface == "Parquet" else "csv"
        for old in Path(self.folder).iterdir():
            old.unlink()
        getattr(self.frame(), f"write_{kind}")(path := Path(self.folder, f"data.{kind}"))
        return path

    def data(self):
        if self.interface in FILES:
            data = self.path()
        else:
            data = self.frame().to_pandas() if self.interface == "pandas" else self.frame()
        return job_peers.Inputs(self.interface, data, self.inputs, self.job.responses)

    def race(self):
        if self.interface == "command":
            return self.command_race()
        inputs = self.data()
        peers = {name: partial(peer, inputs) for name, peer in self.job.rivals(inputs).items()}
        large = self.rows > SIZES["100k"] and self.interface in IN_MEMORY
        loops = 20 if self.rows == SIZES["100"] else 1
        return Race(partial(self.job.ours, inputs), peers, 2 if large else 1, loops=loops)

    def command_race(self):
        path, formula = self.path(), self.job.formula(self.inputs)

        def python(*arguments):
            command = [sys.executable, *arguments]
            return lambda: partial(subprocess.run, command, check=True, capture_output=True)

        scripts, flags = self.job.scripts, self.job.flags
        peers = {name: python("-c", text, path, formula) for name, text in scripts.items()}
        return Race(python("-m", "hatfit", self.job.command, path, formula, *flags), peers, 1)


def cells(folder):
    for size, wanted in SIZES.items():
        for columns in COLUMNS:
            for job in jobs.JOBS:
                for interface in job.interfaces:
                    most = MOST_TEXT_VALUES if interface in ("CSV", "command") else MOST_VALUES
                    rows = min(wanted, most // columns, job.most_rows)
                    repeated = size == "large" and rows <= SIZES["100k"]
                    if columns in job.columns and rows > 2 * columns and not repeated:
                        name = f"{job.name}, {interface}, {size}, {columns}c ({rows:,} rows)"
                        yield name, Cell(job, interface, rows, columns, folder)


def main():
    parser = timing.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        wanted = (c for c in cells(folder) if timing.chosen(c[0], options.words))
        timing.compare(((name, cell.race()) for name, cell in wanted), options.repeats)


if __name__ == "__main__":
    main()
