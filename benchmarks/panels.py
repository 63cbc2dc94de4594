"""The speed of absorbed effects, standard errors included, beside fixest and pyfixest.

fixest runs in the Rscript that the variable RSCRIPT names, or else in the one on the path. It is
timed there, after it has read the data.
"""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks import timing

INPUTS = [f"x{j}" for j in range(5)]
YEARS = 10
# The speed-ups required over fixest and over pyfixest.
TARGETS = {"units and years": (3, 6), "workers and firms": (5, 10), "on a ring": (10, 10)}
CASES = {
    "units and years": {"graph": "years"},
    "workers and firms": {},
    "on a ring": {"graph": "ring"},
    "partly thin": {"graph": "mixed"},
    "three large factors": {"third": True},
    "text ids": {"text": True},
    "shuffled rows": {"shuffled": True},
    "20M rows": {"workers": 2_000_000},
}
FIXEST = """
suppressMessages(library(fixest))
given <- commandArgs(TRUE)
setFixest_nthreads(0)
data <- read.csv(given[1])
once <- function() system.time(se(feols(as.formula(given[2]), data, vcov = "iid")))[["elapsed"]]
first <- once()
cat(if (first > 5) first else min(replicate(3, once())))
"""


def panel(graph="random", workers=200_000, third=False, text=False, shuffled=False):
    """A tenth of the workers move each year: to any firm, or to a neighbour on a ring.

    In a mixed graph, those who start in the first half of the ring move anywhere within that half.
    """
    rng, shape, firms = np.random.default_rng(0), (workers, YEARS), workers // 10
    moves, start = rng.random(shape) < 0.1, rng.integers(0, firms, (workers, 1))
    near = (start + (moves * rng.integers(-3, 4, shape)).cumsum(1)) % firms
    far = start + (moves * rng.integers(0, firms, shape)).cumsum(1)
    firm = {
        "years": np.tile(np.arange(YEARS), workers),
        "random": far % firms,
        "ring": near,
        "mixed": np.where(start < firms // 2, far % (firms // 2), near),
    }[graph].ravel()
    ids = {"worker": np.arange(workers).repeat(YEARS), "firm": firm}
    if third:
        ids["manager"] = rng.integers(0, firms, len(firm))
    effect = rng.normal(size=workers)[ids["worker"]] + rng.normal(size=firms).cumsum()[firm] / 30
    X = rng.normal(size=(len(INPUTS), len(firm))) + effect
    y = X.sum(0) + effect + rng.normal(size=len(firm))
    frame = pl.DataFrame({"y": y, **dict(zip(INPUTS, X, strict=True)), **ids})
    if text:
        frame = frame.with_columns(pl.format("id {}", name).alias(name) for name in ids)
    formula = f"y ~ {' + '.join(INPUTS)} | {' + '.join(ids)}"
    return formula, frame.sample(fraction=1, shuffle=True, seed=0) if shuffled else frame


def best_of(call):
    call()
    first = timing.seconds(call)
    return first if first > timing.VERY_SLOW else min(first, *map(timing.seconds, [call] * 4))


def fixest(formula, frame):
    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(path := Path(folder, "panel.csv"))
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", FIXEST, str(path), formula]
        with suppress(FileNotFoundError, subprocess.CalledProcessError):
            return float(subprocess.run(command, capture_output=True, check=True).stdout)
    return None


def pyfixest(formula, frame):
    """Return the time of its best method that converges."""
    try:
        import pyfixest as pf
    except ModuleNotFoundError:
        return None
    data, times = frame.to_pandas(), []
    for method in (pf.LsmrDemeaner(), pf.MapDemeaner(fixef_maxiter=200)):
        options = {"vcov": "iid", "lean": True, "copy_data": False, "demeaner": method}
        with suppress(ValueError):
            times.append(best_of(lambda options=options: pf.feols(formula, data, **options).se()))
    return min(times, default=None)


def compared(ours, theirs, target):
    if theirs is None:
        return timing.NOT_INSTALLED
    return f"{1e3 * theirs:,.0f} ms ({theirs / ours:.1f}×{f', target {target}×' if target else ''})"


def main():
    parser = timing.parser(__doc__)
    parser.add_argument("--alone", action="store_true", help="time no peers")
    arguments = parser.parse_args()
    print("| Panel | hatfit | fixest | pyfixest's best |\n|---|---|---|---|")
    for name, settings in CASES.items():
        if timing.chosen(name, arguments.words):
            formula, frame = panel(**settings)
            ours, cells = best_of(lambda f=formula, d=frame: hf.fit(f, d).se), ["", ""]
            if not arguments.alone and len(frame) < 10**7:
                pairs = zip((fixest, pyfixest), TARGETS.get(name, (None, None)), strict=True)
                cells = [compared(ours, peer(formula, frame), target) for peer, target in pairs]
            print(f"| {name} | {1e3 * ours:,.0f} ms | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
