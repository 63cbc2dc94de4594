"""Fits on a local Dask cluster of two one-threaded workers: speed, memory and traffic."""

import tempfile
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
from distributed import Client, LocalCluster, wait

import hatfit as hf
from benchmarks import timing
from benchmarks.timing import Race
from hatfit.data.task_graphs import Scheduler

COLUMNS, CHUNK = 10, 500_000
COEF = np.arange(1.0, COLUMNS + 1)


@contextmanager
def two_workers(memory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, memory_limit=memory, **options) as cluster, Client(cluster) as c:
        yield c


def generated(rows, columns=COLUMNS, chunk=CHUNK):
    rng = da.random.default_rng(0)
    X = rng.random((rows, columns), chunks=(chunk, columns))
    return X, 5 + X @ np.arange(1.0, columns + 1) + (rng.random(rows, chunks=chunk) - 0.5)


def dask_ml(X, y):
    from dask_ml.linear_model import LinearRegression

    def call():
        with warnings.catch_warnings(action="ignore"):
            return LinearRegression().fit(X, y).coef_

    return call


def lstsq(X, y):
    # It is given its column of ones ready made, so that only the solve is timed.
    ones = da.ones((len(X), 1), chunks=(X.chunks[0], 1))
    A = da.hstack([ones, X]).rechunk({1: -1}).persist()
    wait(A)
    return lambda: da.linalg.lstsq(A, y)[0].compute()


def speed(peer, setup, target, millions=20):
    with two_workers("6GB") as client:
        X, y = client.persist(generated(millions * 1_000_000))
        wait([X, y])
        race = Race(lambda: partial(hf.fit, X, y), {peer: partial(setup, X, y)}, target)
        timing.compare([(f"{millions}M × 10, held by the workers", race)], repeats=3)


def peak_megabytes(client):
    return max(client.run(timing._peak_megabytes).values())


def large(name, open_data):
    """Fit 200M × 10, which is 17.6 GB, on workers of 1 GB."""
    with tempfile.TemporaryDirectory() as folder, two_workers("1GB") as client:
        hf.fit(*generated(4 * CHUNK))
        data, workers = open_data(Path(folder)), set(client.nthreads())
        fits = []
        seconds = timing.seconds(lambda: fits.append(hf.fit(*data, client=client)))
        (fit,), survived = fits, set(client.nthreads()) == workers
        right = fit.nobs == 200_000_000 and np.allclose(fit.coef, [5, *COEF], atol=0.02)
        timing.header("Work", "Time", "Largest worker's peak", "Result")
        peak = f"{peak_megabytes(client):,.0f} MB"
        timing.row(name, f"{seconds:.1f} s", peak, timing.verdict(right and survived))


def parquet(folder):
    """Write one file of 2M rows, and give it 100 names, so that the disk need hold only one."""
    X, y = (each.compute() for each in generated(2_000_000))
    first = folder / "part000.parquet"
    pl.DataFrame(X).with_columns(y=y).write_parquet(first)
    for k in range(1, 100):
        (folder / f"part{k:03}.parquet").hardlink_to(first)
    return "y ~ .", str(folder / "*.parquet")


def parquet_frame(folder):
    formula, files = parquet(folder)
    return formula, dd.read_parquet(files, split_row_groups=2)


def traffic():
    """Weigh what one partition receives and sends in a plain fit."""
    timing.header("Columns", "Partition", "Task sent to it", "Summary sent back")
    with two_workers("1GB"):
        for columns in (10, 100, 1000):
            rows = 10_000_000 // columns
            sent, returned = _weighed(*generated(rows, columns, rows))
            size = f"{rows:,} rows, {8e-6 * rows * (columns + 1):,.0f} MB"
            timing.row(f"{columns:,}", size, f"{sent:,} bytes", f"{returned:,} bytes")


def _weighed(X, y):
    from cloudpickle import dumps

    sizes, results = [], Scheduler.results

    def watched(self, graph, keys):
        for parcel in results(self, graph, keys):
            sizes.append((len(dumps(graph)), len(parcel.content)))
            yield parcel

    with patch.object(Scheduler, "results", watched):
        hf.fit(X, y)
    return sizes[0]


CASES = {
    "lstsq": partial(speed, "dask.array.linalg.lstsq", lstsq, 2),
    "dask-ml 2M": partial(speed, "dask-ml", dask_ml, 5, millions=2),
    "dask-ml 20M": partial(speed, "dask-ml", dask_ml, 5),  # It takes minutes.
    "large generated": partial(large, "200M × 10, generated", lambda _: generated(200_000_000)),
    "large files": partial(large, "200M × 10, a glob of Parquet files", parquet),
    "large frame": partial(large, "200M × 10, dd.read_parquet", parquet_frame),
    "traffic": traffic,
}

if __name__ == "__main__":
    words = timing.parser(__doc__).parse_args().words
    for name, case in CASES.items():
        if timing.chosen(name, words):
            case()
