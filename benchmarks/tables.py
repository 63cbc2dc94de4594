"""Formulas on frames, files and the command line: ``python -m benchmarks.tables [words]``."""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks import timing
from benchmarks.timing import Race

NUMERIC = [f"x{j}" for j in range(10)]
FORMULA = "y ~ " + " + ".join(NUMERIC)
ROWS = 2_000_000
EXAMPLE = Path(__file__).parents[1] / "examples" / "co2.csv"
SCRIPT = """import pandas as pd, statsmodels.formula.api as smf, sys
print(smf.ols("co2 ~ year", pd.read_csv(sys.argv[1])).fit().summary())"""


@cache
def frame(levels=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, len(NUMERIC)))
    y = X @ rng.normal(size=len(NUMERIC)) + rng.normal(size=ROWS)
    table = pl.DataFrame(X, schema=NUMERIC)
    if not levels:
        return table.with_columns(y=y)
    codes = rng.integers(levels, size=ROWS)
    labels = pl.Series([f"level{k}" for k in range(levels)]).gather(codes)
    return table.with_columns(y=y + rng.normal(size=levels)[codes], g=labels)


def factor_race(library, levels):
    def data():
        return frame(levels).to_pandas() if library == "pandas" else frame(levels)

    def ours():
        table = data()
        return lambda: hf.fit(f"{FORMULA} + g", table, cov="HC1").se

    def pyfixest():
        from pyfixest import feols

        table = data()
        return lambda: feols(f"{FORMULA} | g", table, vcov="HC1").se()

    return Race(ours, {"pyfixest": pyfixest}, 3 if levels == 50 else 1)


def written(folder, suffix, copies=1):
    """Write the rows to a file, or to several for a glob. One is about 400 MB as text."""
    for k in range(copies):
        if not (path := Path(folder, f"part{k}.{suffix}")).exists():
            getattr(frame(), f"write_{suffix}")(path)
    return str(Path(folder, f"part{'*' if copies > 1 else 0}.{suffix}"))


def fit_file(path):
    hf.fit([1, 2, 3], [1, 2, 4])
    return lambda: hf.fit(FORMULA, path).se


def file_race(folder, suffix):
    path, read = written(folder, suffix), getattr(pl, f"read_{suffix}")

    def polars_ds():
        import polars_ds as pds

        return lambda: read(path).select(pds.lin_reg(*NUMERIC, target="y", add_bias=True))

    def intelex():
        from sklearnex.linear_model import LinearRegression

        def run():
            table = read(path)
            return LinearRegression().fit(table.select(NUMERIC).to_numpy(), table["y"].to_numpy())

        return run

    peers = {"Polars + polars-ds": polars_ds, "Polars + intelex": intelex}
    return Race(partial(fit_file, path), peers, 1, {"Polars' read": lambda: partial(read, path)})


def command(*arguments):
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return lambda: run


def command_race():
    ours = command("-m", "hatfit", "fit", EXAMPLE, "co2 ~ year")
    peers = {"pandas + statsmodels": command("-c", SCRIPT, EXAMPLE)}
    return Race(ours, peers, 1.5, {"hatfit --help": command("-m", "hatfit", "--help")})


def whole_process_megabytes(path):
    script = (
        f"import hatfit; hatfit.fit({FORMULA!r}, {path!r}); print(open('/proc/self/status').read())"
    )
    status = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    return int(status.partition(b"VmHWM:")[2].split()[0]) / 1e3


def main():
    words = timing.parser(__doc__).parse_args().words
    with tempfile.TemporaryDirectory() as folder:
        races = {
            f"2M x 10 and a factor of {levels} levels, HC1, {library}": partial(
                factor_race, library, levels
            )
            for levels in (50, 1000)
            for library in ("pandas", "Polars")
        }
        races["2M x 11, CSV file"] = partial(file_race, folder, "csv")
        races["2M x 11, Parquet file"] = partial(file_race, folder, "parquet")
        races["small CSV, whole command"] = command_race
        timing.compare((name, race()) for name, race in races.items() if timing.chosen(name, words))
        if timing.chosen("memory", words):
            timing.header("Peak of the whole process", "2M rows", "20M rows")
            for suffix in ("csv", "parquet"):
                peaks = (whole_process_megabytes(written(folder, suffix, n)) for n in (1, 10))
                timing.row(suffix, *(f"{peak:.0f} MB" for peak in peaks))


if __name__ == "__main__":
    main()
