"""The iterative solvers against scikit-learn's: time, the loss reached, and memory."""

from functools import partial

import numpy as np
from scipy import sparse

import hatfit as hf
from benchmarks import timing

SPARSE_SHAPE, ENTRIES = (1_000_000, 50_000), 10


def rotated(rows=200_000, columns=100):
    """Singular values from 1 to 0.01, in a random rotation."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((columns, columns)))[0]
    X = (rng.standard_normal((rows, columns)) * np.geomspace(1, 0.01, columns)) @ rotation
    return X, X @ rng.standard_normal(columns) + 0.1 * rng.standard_normal(rows)


def scattered(shape=SPARSE_SHAPE, *, skewed=False):
    """Ten entries a row, in columns that are equally frequent, or as skewed as words are."""
    rng, (rows, columns) = np.random.default_rng(0), shape
    frequencies = 1 / np.arange(1, columns + 1) if skewed else np.ones(columns)
    where = rng.choice(columns, rows * ENTRIES, p=frequencies / frequencies.sum()).astype(np.int32)
    starts = np.arange(0, len(where) + 1, ENTRIES, dtype=np.int32)
    X = sparse.csr_array((rng.standard_normal(len(where)), where, starts), shape)
    X.sum_duplicates()
    return X, X @ rng.standard_normal(columns) + rng.standard_normal(rows)


def wide(rows=5_000, columns=20_000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    return X, X @ rng.standard_normal(columns) / columns**0.5 + rng.standard_normal(rows)


def tall():
    return wide(200_000, 3_000)


def _peer(name, X, y, **options):
    from sklearn import linear_model

    return partial(getattr(linear_model, name)(**options).fit, X, y)


SAG = partial(_peer, "Ridge", alpha=0, solver="sag", tol=1e-4, random_state=0)
LSQR = partial(_peer, "Ridge", alpha=0, solver="lsqr", tol=1e-6)
SPARSE_CG = partial(_peer, "Ridge", alpha=0, solver="sparse_cg", tol=1e-6)
KRYLOV = {'Ridge(solver="lsqr")': LSQR, 'Ridge(solver="sparse_cg")': SPARSE_CG}
LINEAR = partial(_peer, "LinearRegression")

# The data, our solver, the peer, and the speed-up that is required.
CASES = {
    "200k x 100, sgd": (rotated, "sgd", {'Ridge(solver="sag")': SAG}, 5),
    "200k x 100, gd": (rotated, "gd", {'Ridge(solver="lsqr")': LSQR}, 1),
    "1M x 50,000, sparse": (scattered, "auto", {"LinearRegression": LINEAR}, 2),
    "1M x 50,000, skewed": (
        partial(scattered, skewed=True),
        "auto",
        {"LinearRegression": LINEAR},
        1,
    ),
    # The fit is exact. With this tol hatfit stops where the peers do, at about six digits.
    "5,000 x 20,000, dense, cg": (wide, hf.CG(tol=8e-4), KRYLOV, 1),
    # This takes 5 GB, and the peers as much again.
    "200k x 3,000, dense, cg": (tall, hf.CG(tol=1e-6), KRYLOV, 1),
}


def _method(model):
    """Say what ran."""
    if not isinstance(model, hf.Fit):
        return getattr(model, "solver_", "lsqr")
    stronger = ", the last on orthonormal columns" * ("orthonormal" in model.history)
    return f"{model.solver}, {model.n_iter} iterations{stronger}"


def _remembering(call, X, y, losses, name):
    """Return a setup for a call, and note the mean squared error that it reaches."""

    def setup():
        run = call()
        model = run()
        losses[name] = _method(model), float(np.mean((model.predict(X) - y) ** 2))
        return run

    return setup


def races(words, losses):
    for work, (make, solver, peers, target) in CASES.items():
        if timing.chosen(work, words):
            X, y = make()
            calls = {name: partial(peer, X, y) for name, peer in peers.items()}
            calls[timing.OURS] = partial(partial, hf.fit, X, y, solver=solver)
            noted = losses.setdefault(work, {})
            setups = {name: _remembering(call, X, y, noted, name) for name, call in calls.items()}
            yield work, timing.Race(setups.pop(timing.OURS), setups, target)


def _warmed(work):
    make, solver, *_ = CASES[work]
    X, y = make()
    hf.fit(X[:50], y[:50], solver=hf.CG(max_iter=40))
    return partial(hf.fit, X, y, solver=solver)


def memory(words):
    timing.header("Work", "Peak extra memory")
    for work in list(CASES)[2:]:
        if timing.chosen(f"{work} memory", words):
            timing.row(work, f"{timing.extra_megabytes(partial(_warmed, work)):.0f} MB")


def epochs():
    """A step must cost its non-zeros, so an epoch of single rows hardly depends on the width."""
    timing.header("SGD, 200k sparse rows, one at a time", "An epoch")
    for columns in (2_000, 20_000, 200_000):
        solver = hf.SGD(batch_size=1, max_iter=4, tol=0)
        seconds = hf.fit(*scattered((200_000, columns)), solver=solver).history["seconds"]
        timing.row(f"{columns:,} columns", f"{np.diff(seconds).min() * 1e3:.0f} ms")


def raw_problems():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 10, 5_000), 0.1 * rng.standard_normal(5_000)
    units = np.column_stack([1.7e9 + 1e4 * x, 1e-6 * rng.random(5_000), 1e7 * rng.random(5_000)])
    yield "timestamps and mixed units", units, units @ [1e-4, 1e6, 1e-7] + noise, None
    for basis in (hf.Polynomial(9), hf.Gaussian(25), hf.Sigmoid(15)):
        yield type(basis).__name__, x, np.sin(x) + noise, basis


def accuracy():
    """The reference data sets get the same check in tests/solvers/iterative/test_convergence.py."""
    solvers = ("gd", "sgd", "cg")
    timing.header("Excess MSE with defaults (iterations)", *solvers, "Within 1e-6")
    for name, X, y, basis in raw_problems():
        best = hf.fit(X, y, basis=basis).mse
        fits = [hf.fit(X, y, basis=basis, solver=solver) for solver in solvers]
        cells = (f"{fit.mse / best - 1:.0e} ({fit.n_iter})" for fit in fits)
        timing.row(name, *cells, timing.verdict(all(f.mse / best - 1 <= 1e-6 for f in fits)))


def main():
    words, losses = timing.parser(__doc__).parse_args().words, {}
    if any(timing.chosen(work, words) for work in CASES):
        timing.compare(races(words, losses), repeats=3)
        timing.header("Work", "Contender", "Method", "Mean squared error")
    for work, reached in losses.items():
        for name, (method, loss) in reached.items():
            timing.row(work, name, method, f"{loss:.14g}")
    for name, table in {
        "memory": partial(memory, words),
        "epochs": epochs,
        "raw": accuracy,
    }.items():
        if not words or name in words:
            table()


if __name__ == "__main__":
    main()
