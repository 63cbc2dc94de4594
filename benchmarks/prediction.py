"""The speed of `predict` on many rows and on one, and the time and size of a report."""

import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import hatfit as hf
from benchmarks import timing
from benchmarks.arrays import data

ROW = {"a": 0.1, "b": 1.5, "c": 0.3, "g": "v", "h": "q"}
FORMULAS = [
    "y ~ a + b + c",
    "y ~ a * g + log(b)",
    "y ~ a * g + log(b) + I(c^2) + h",
    "y ~ poly(a, 3) + bs(c, df = 5) + g * h + log(b) + scale(b)",
]
ONE_ROW_SECONDS, REPORT_SECONDS, REPORT_BYTES = 200e-6, 5.0, 2e6


def many_rows(columns, variant):
    X, y, _ = data(10_000_000, columns, variant)

    def scikit_learn():
        from sklearn.linear_model import LinearRegression

        return partial(LinearRegression().fit(X[:1000], y[:1000]).predict, X)

    def ours():
        return partial(hf.fit(X[:1000], y[:1000]).predict, X)

    return timing.Race(ours, {"scikit-learn": scikit_learn}, target=1)


def table(rows):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.uniform(0, 2, (4, rows))
    g, h = rng.choice(list("uvw"), rows), rng.choice(list("pq"), rows)
    return {"a": a, "b": b, "c": c, "g": g, "h": h, "y": a + c**2 + noise}


def one_row():
    import pandas as pd
    import polars as pl

    rows = {"dict": ROW, "pandas": pd.DataFrame([ROW]), "Polars": pl.DataFrame([ROW])}
    timing.header("One row through", *rows, "Target", "Result")
    for formula in FORMULAS:
        fit = hf.fit(formula, table(1000))
        calls = [partial(fit.predict, row) for row in rows.values()]
        best = np.min(
            [[timeit.timeit(f, number=50) / 50 for f in calls] for _ in range(30)], axis=0
        )
        cells = [f"{seconds * 1e6:.0f} µs" for seconds in (*best, ONE_ROW_SECONDS)]
        timing.row(f"`{formula}`", *cells, timing.verdict(best.max() <= ONE_ROW_SECONDS))


def first_report(model, path):
    """Print the seconds that a process's first report takes, with the imports that it needs."""
    fit = (
        hf.fit(*data(1_000_000, 10)[:2])
        if model == "10 columns"
        else hf.fit(model, table(1_000_000))
    )
    start = time.perf_counter()
    fit.report(path)
    print(time.perf_counter() - start)


def reports():
    timing.header("Report on 1M rows", "Time", "Size", "Target", "Result")
    script = "import sys, benchmarks.prediction as b; b.first_report(*sys.argv[1:])"
    for model in "y ~ bs(a, df = 8)", FORMULAS[-1], "10 columns":
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "fit.html"
            seconds = float(subprocess.check_output([sys.executable, "-c", script, model, path]))
            size = path.stat().st_size
        result = timing.verdict(seconds <= REPORT_SECONDS and size < REPORT_BYTES)
        timing.row(f"`{model}`", f"{seconds:.1f} s", f"{size / 1e6:.2f} MB", "5 s, 2 MB", result)


def main():
    words = timing.parser(__doc__).parse_args().words
    shapes = [(1, "C order"), (5, "C order"), (10, "C order"), (10, "Fortran order")]
    named = {f"predict 10M x {columns}, {order}": (columns, order) for columns, order in shapes}
    if races := [name for name in named if timing.chosen(name, words)]:
        timing.compare((name, many_rows(*named[name])) for name in races)
    if timing.chosen("one row", words):
        one_row()
    if timing.chosen("report", words):
        reports()


if __name__ == "__main__":
    main()
