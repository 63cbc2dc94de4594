"""Whole processes that make their first fits: after `pip install`, and with nothing compiled.

It installs this clone into a temporary folder, so it needs pip and its index.
"""

import argparse
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import timing

ROOT = Path(__file__).parents[1]
REPEATS = 3
MOST_TIMES_PEER, MOST_SECONDS = 3, 8

POINTS = "x, y = [1.0, 2.0, 3.0, 5.0], [2.1, 3.9, 6.2, 9.8]"
PEER = f"import statsmodels.api as sm; {POINTS}; sm.OLS(y, sm.add_constant(x)).fit().bse"
FIT = f"import hatfit as hf; {POINTS}; hf.fit(x, y).se"
FEATURES = """
import numpy as np
import hatfit as hf

x, z, noise = np.random.default_rng(0).normal(size=(3, 500))
rows = np.arange(500)
data = {"x": x, "z": z, "y": x + z + noise, "w": 1.0 + rows % 3, "g": rows % 20}

hf.fit("y ~ x + z", data, weights="w").se
fit = hf.fit("y ~ x + factor(g)", data)
hf.fit("y ~ x + z", data, cov="HC3").se
hf.fit("y ~ x + z", data, cov=hf.Cluster("g")).se
hf.fit("y ~ x + z", data, ridge=1.0).coef
hf.fit(x, data["y"], basis=hf.Polynomial(3)).se
fit.predict(data)
fit.interval(data)
hf.fit_groups("y ~ x + z", data, by="g").coef
hf.fit("co2 ~ year", "examples/co2.csv").se
fit.influence()
"""


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    run = partial(subprocess.run, command, env=os.environ | environment, cwd=ROOT, check=True)
    return timing.seconds(run)


def first_run(code, install):
    """Time a process whose cache is empty."""
    with TemporaryDirectory() as cache:
        return python("-c", code, PYTHONPATH=install, NUMBA_CACHE_DIR=cache)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as install:
        seconds = python("-m", "pip", "install", "--quiet", "--no-deps", "--target", install, ROOT)
        timing.header("Whole process", "Time", "Against statsmodels", "Target", "Result")
        timing.row("`pip install .`, without dependencies", f"{seconds:.0f} s", "", "", "")
        for state in ("after `pip install`", "with nothing compiled"):
            turns = [
                [first_run(code, install) for code in (PEER, FIT, FEATURES)] for _ in range(REPEATS)
            ]
            peer, fit, features = map(min, zip(*turns, strict=True))
            ratio = f"{fit / peer:.1f}× its {peer:.2f} s"
            target = f"{MOST_TIMES_PEER}×", timing.verdict(fit <= MOST_TIMES_PEER * peer)
            timing.row(f"first fit, {state}", f"{fit:.2f} s", ratio, *target)
            target = f"{MOST_SECONDS} s", timing.verdict(features <= MOST_SECONDS)
            timing.row(f"eleven features, {state}", f"{features:.2f} s", "", *target)
            shutil.rmtree(Path(install, "hatfit", "kernels"), ignore_errors=True)
    print(f"\nThe best of {REPEATS} runs, each with an empty cache. {timing.machine()}")


if __name__ == "__main__":
    main()
