"""The speed of non-negative fits, beside SciPy's `nnls`, which gives no standard errors."""

from functools import partial

import numpy as np
from scipy.optimize import nnls

import hatfit as hf
from benchmarks import timing


def race(rows, columns, responses, target):
    rng = np.random.default_rng(0)
    X = rng.random((rows, columns))
    Y = X @ rng.normal(0.5, 1, (columns, responses)) + 0.1 * rng.normal(size=(rows, responses))

    def ours():
        return hf.fit(X, Y, intercept=False, constraints="nonnegative").se

    def scipy():
        return [nnls(X, y)[0] for y in Y.T]

    return timing.Race(lambda: ours, {"scipy.optimize.nnls": lambda: scipy}, target)


CASES = {
    "300k x 50": partial(race, 300_000, 50, 1, 8.0),
    "200 x 5, 10,000 spectra": partial(race, 200, 5, 10_000, 1.0),
}


def main():
    words = timing.parser(__doc__).parse_args().words
    timing.compare((work, race()) for work, race in CASES.items() if timing.chosen(work, words))


if __name__ == "__main__":
    main()
