"""The memory that a fit needs beyond its data: at most 50 MB and a few M × M matrices."""

from functools import partial

import numpy as np

import hatfit as hf
from benchmarks import arrays, timing

ALLOWANCE = 50  # MB
MATRICES = 4


def _warmed(X, y, weights=None, **options):
    """Fit a few rows first, so that loading the compiled kernels is not counted."""
    few = 2 * X[0].size + 200
    arrays.ours(X[:few], y[:few], weights=None if weights is None else weights[:few], **options)()
    return arrays.ours(X, y, weights=weights, **options)


def linear(rows, columns, variant="C order", dtype=np.float64):
    X, y, weights = arrays.data(rows, columns, variant)
    return _warmed(X.astype(dtype, copy=False), y, weights)


def expanded(rows, basis, size):
    return _warmed(*arrays.curve(rows), basis=getattr(hf, basis)(size))


# Each case with its number of columns.
CASES = {
    "5M x 5": (5, partial(linear, 5_000_000, 5)),
    "20M x 5": (5, partial(linear, 20_000_000, 5)),
    **{
        f"2M x 20, {variant}": (20, partial(linear, 2_000_000, 20, variant))
        for variant in ["C order", "Fortran order", "weights", "second pass"]
    },
    "2M x 20, float32": (20, partial(linear, 2_000_000, 20, dtype=np.float32)),
    "500k x 100": (100, partial(linear, 500_000, 100)),
    "50k x 1000, wide": (1000, partial(linear, 50_000, 1000)),
    "5M points, degree-9 polynomial": (9, partial(expanded, 5_000_000, "Polynomial", 9)),
    "1M points, 50 Gaussians": (50, partial(expanded, 1_000_000, "Gaussian", 50)),
}


def main():
    words = timing.parser(__doc__).parse_args().words
    timing.header("Work", "Peak extra memory", "Target", "Result")
    for work, (columns, setup) in CASES.items():
        if timing.chosen(work, words):
            used = timing.extra_megabytes(setup)
            # A matrix of double-doubles has 16 bytes an entry.
            limit = ALLOWANCE + MATRICES * 16 * (columns + 1) ** 2 / 1e6
            timing.row(work, f"{used:.1f} MB", f"{limit:.0f} MB", timing.verdict(used <= limit))
    print(f"\nThe target allows {MATRICES} double-double matrices. {timing.machine()}")


if __name__ == "__main__":
    main()
