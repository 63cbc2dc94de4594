"""The speed of a whole `hf.fit` on arrays, standard errors included, beside every peer."""

from functools import partial

import numpy as np

import hatfit as hf
from benchmarks import timing
from benchmarks.peers import PEERS

TALL = {"5M x 5": (5_000_000, 5), "2M x 20": (2_000_000, 20), "500k x 100": (500_000, 100)}
VARIANTS = ["C order", "Fortran order", "weights", "uneven units", "correlation 0.9"]
FASTEST = ["intelex", "polars-ds Cholesky", "Ridge"]


def data(rows, columns, variant="C order"):
    """Return X, y and the weights: random coefficients and unit noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    if variant == "correlated and offset":
        X = 0.8 * X + 0.6 * rng.normal(size=(rows, 1)) + rng.uniform(-100, 100, columns)
    if variant == "correlation 0.9":
        X = 0.1**0.5 * X + 0.9**0.5 * rng.normal(size=(rows, 1))
    y = 1 + X @ rng.normal(size=columns) + rng.normal(size=rows)
    if variant == "uneven units":
        X *= np.logspace(-3, 6, columns)
    if variant == "second pass":
        # A condition of about 1e11, which is more than one pass in double-double can bear.
        X[:, -1] = X[:, 0] + 2e-11 * X[:, -1]
    weights = rng.uniform(0.5, 2, rows) if variant == "weights" else None
    return np.asfortranarray(X) if variant == "Fortran order" else X, y, weights


def curve(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    return x, np.sin(x) + rng.normal(size=rows)


def ours(X, y, **options):
    return lambda: hf.fit(X, y, **options).se


def linear(names, *, shape, target, variant="C order", only=None, loops=1):
    X, y, weights = data(*shape, variant)
    peers = {name: partial(PEERS[name], X, y, weights) for name in only or names}
    options = {} if weights is None else {"weights": weights}
    flat = X.ravel("K")
    limits = {"X.T @ X": lambda: lambda: X.T @ X, "one read": lambda: lambda: flat @ flat}
    return timing.Race(partial(ours, X, y, **options), peers, target, limits, loops)


def _expanding(peer, expand, y, intercept):
    """Time a peer together with the making of its design matrix."""
    peer(np.eye(3), y[:3])  # its imports are not timed
    return lambda: peer(expand(), y, intercept=intercept)()


def polynomial(names):
    x, y = curve(5_000_000)

    def chebyshev():
        low, high = x.min(), x.max()
        return np.polynomial.chebyshev.chebvander((x - (low + high) / 2) * (2 / (high - low)), 9)

    peers = {name: partial(_expanding, PEERS[name], chebyshev, y, False) for name in names}
    return timing.Race(partial(ours, x, y, basis=hf.Polynomial(9)), peers, target=3)


def gaussians(names):
    x, y = curve(1_000_000)
    centers, width = np.linspace(0, 10, 50, retstep=True)

    def kernel():
        from sklearn.metrics.pairwise import rbf_kernel

        return rbf_kernel(x[:, None], centers[:, None], gamma=0.5 / width**2)

    def setup(peer):
        kernel()
        return _expanding(peer, kernel, y, True)

    peers = {name: partial(setup, PEERS[name]) for name in names}
    return timing.Race(partial(ours, x, y, basis=hf.Gaussian(centers, width)), peers, target=2)


CASES = {
    **{
        f"{size}, correlated and offset": partial(
            linear, shape=shape, variant="correlated and offset", target=target
        )
        for size, shape, target in [
            ("4M x 7", (4_000_000, 7), 3.5),
            ("1.2M x 27", (1_200_000, 27), 3.5),
            ("400k x 83", (400_000, 83), 3.5),
            ("40k x 900", (40_000, 900), 1.6),
        ]
    },
    **{
        f"{size}, {variant}": partial(linear, shape=shape, variant=variant, target=2)
        for variant in VARIANTS
        for size, shape in TALL.items()
    },
    "50k x 1000, wide": partial(linear, shape=(50_000, 1000), target=1.2),
    "80 x 4, loop": partial(linear, shape=(80, 4), target=2, only=["statsmodels"], loops=1000),
    "5M points, degree-9 polynomial": polynomial,
    "1M points, 50 Gaussians": gaussians,
    **{
        f"{size}, second pass": partial(
            linear, shape=shape, variant="second pass", target=1, only=["lstsq"]
        )
        for size, shape in TALL.items()
    },
}


def main():
    parser = timing.parser(__doc__)
    parser.add_argument("--quick", action="store_true", help="the fastest peers only, in 3 turns")
    options = parser.parse_args()
    names = FASTEST if options.quick else list(PEERS)
    races = (
        (work, race(names)) for work, race in CASES.items() if timing.chosen(work, options.words)
    )
    timing.compare(races, repeats=3 if options.quick else 5)


if __name__ == "__main__":
    main()
