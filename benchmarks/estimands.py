"""Time average slopes on 2M rows, beside the fit that they follow."""

import time

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks import timing

ROWS, MOST_FITS, REPEATS = 2_000_000, 3, 5
CASES = [
    ("y ~ x + I(x^2) + z", None),
    ("y ~ x + I(x^2) + z * g", None),
    ("y ~ (x + I(x^2)) * g + z", "g"),
    ("y ~ log(x) * z + g", "g"),
    ("y ~ poly(x, 5) + z", None),
    ("y ~ ns(x, 8) * g + z", "g"),
    ("y ~ s(x) + z", None),
]


def least(call, clock):
    times = []
    for _ in range(REPEATS):
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def main():
    parser = timing.parser(__doc__)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, on a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 9, ROWS), rng.normal(size=ROWS)
    data = pl.DataFrame({"y": np.sin(x) + z + rng.normal(size=ROWS), "x": x, "z": z})
    levels = pl.Series("g", list("abcde"), pl.Categorical)
    data = data.with_columns(levels.gather(rng.integers(5, size=ROWS)))
    timing.header("Model", "By", "Fit", "Slopes", "Ratio", f"At most {MOST_FITS}")
    for formula, by in CASES:
        if timing.chosen(formula, arguments.words):
            fit = hf.fit(formula, data)
            fitting = least(lambda formula=formula: hf.fit(formula, data), clock)
            sloping = least(lambda fit=fit, by=by: fit.slopes("x", by=by), clock)
            times, ratio = (f"{1e3 * t:.0f} ms" for t in (fitting, sloping)), sloping / fitting
            verdict = timing.verdict(ratio <= MOST_FITS)
            timing.row(f"`{formula}`", by or "", *times, f"{ratio:.1f}", verdict)


if __name__ == "__main__":
    main()
