"""The textbook forms take exactly the steps that a student works by hand."""

import numpy as np
import pytest
from scipy import sparse

import hatfit as hf

RNG = np.random.default_rng(0)
X = RNG.normal(size=(23, 9)) * (RNG.random((23, 9)) < 0.4)
Y, W = RNG.normal(size=23) + 2, RNG.uniform(0.5, 2, 23)
PHI = np.column_stack([np.ones(23), X])
LAYOUTS = [np.array, np.asfortranarray, sparse.csr_array, lambda x: np.repeat(x, 2, 1)[:, ::2]]


def gradient(beta, rows=slice(None), ridge=0.0):
    data = PHI[rows].T @ (W[rows] * (PHI[rows] @ beta - Y[rows])) / len(Y[rows])
    return data + ridge * np.append(0, beta[1:]) / len(Y)


def path_of(fit):
    return np.column_stack([fit.history[f"coef_{name}"] for name in fit.names])


def test_two_steps_worked_by_hand():
    fit = hf.fit([1, 2], [2, 4], solver=hf.GD(step=0.1, max_iter=2))
    # The gradient is (-3, -5) at zero, and (-1.95, -3.3) at (0.3, 0.5).
    assert path_of(fit) == pytest.approx(np.array([[0, 0], [0.3, 0.5], [0.495, 0.83]]))
    assert list(fit.history["loss"])[:2] == pytest.approx([5, (1.2**2 + 2.7**2) / 4])
    assert fit.history["gradient_norm"][0] == pytest.approx(34**0.5)
    assert (fit.converged, fit.n_iter, fit.solver) == (False, 2, "gd")
    assert "NOT converged" in str(fit)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("momentum", "ridge"), [(0, 0.0), (0.6, 3.0)])
def test_gradient_descent(layout, momentum, ridge):
    path = [np.zeros(10)] * 2
    for _ in range(12):
        last = path[-1]
        path.append(last - 0.1 * gradient(last, ridge=ridge) + momentum * (last - path[-2]))
    solver = hf.GD(step=0.1, momentum=momentum, precondition=False, max_iter=12, path=True)
    fit = hf.fit(layout(X), Y, weights=W, ridge=ridge, solver=solver)
    assert path_of(fit) == pytest.approx(np.array(path[1:]), abs=1e-13)
    assert fit.rss == pytest.approx(W @ (Y - PHI @ path[-1]) ** 2, rel=1e-12)


def test_polynomials_descend_in_the_users_powers():
    x, beta = np.linspace(1, 2, 23), np.zeros(3)
    powers = np.vander(x, 3, increasing=True)
    for _ in range(5):
        beta -= 0.05 * powers.T @ (powers @ beta - Y) / 23
    solver = hf.GD(step=0.05, precondition=False, max_iter=5)
    fit = hf.fit(x, Y, basis=hf.Polynomial(2), solver=solver)
    assert fit.coef == pytest.approx(beta, rel=1e-13)
    assert fit.predict(x) == pytest.approx(powers @ beta, rel=1e-13)


@pytest.mark.parametrize("layout", LAYOUTS[:3])
@pytest.mark.parametrize("reduced", [False, True])
@pytest.mark.parametrize(
    ("batch", "decay", "average", "ridge"),
    [(1, 0, False, 0.0), (1, 0, True, 1e-3), (2, 0.5, True, 4.0), (5, 0.5, False, 4.0)],
)
def test_stochastic_steps(layout, reduced, batch, decay, average, ridge):
    beta, seen, generator = np.zeros(10), [], np.random.default_rng(7)
    for epoch in range(3):
        order, anchor, seen = generator.permutation(23), beta, [] if reduced else seen
        for start in range(0, 23, batch):
            rows = order[start : start + batch]
            slope = gradient(beta, rows, ridge)
            if reduced:
                slope += gradient(anchor, ridge=ridge) - gradient(anchor, rows, ridge)
            seen.append(beta := beta - 0.05 / (1 + decay * epoch) * slope)
        result = np.mean(seen, axis=0) if average else beta
        beta = result if reduced else beta
    solver = hf.SGD(
        step=0.05, batch_size=batch, decay=decay, average=average, variance_reduction=reduced,
        seed=7, precondition=False, max_iter=3,
    )  # fmt: skip
    fit = hf.fit(layout(X), Y, weights=W, ridge=ridge, solver=solver)
    assert fit.coef == pytest.approx(result, abs=1e-10)


@pytest.mark.parametrize("layout", LAYOUTS[:3])
@pytest.mark.parametrize("average", [False, True])
def test_a_step_alone_is_lms_and_each_update_can_be_recorded(layout, average):
    path = [np.zeros(10)]
    for row in [*range(23)] * 2:
        path.append(path[-1] - 0.05 * gradient(path[-1], [row], 2.0))
    if average:
        path[1:] = np.cumsum(path[1:], axis=0) / np.arange(1, 47)[:, None]
    solver = hf.SGD(step=0.05, max_iter=2, shuffle=False, average=average, path="updates")
    fit = hf.fit(layout(X), Y, weights=W, ridge=2.0, solver=solver)
    losses = [(W @ (PHI @ beta - Y) ** 2 + 2 * beta[1:] @ beta[1:]) / 46 for beta in path]
    assert path_of(fit) == pytest.approx(np.array(path), abs=1e-12)
    assert np.array(fit.history["loss"]) == pytest.approx(losses, rel=1e-12)
    assert np.array(fit.history["iteration"]) == pytest.approx(np.arange(47) / 23)
    assert fit.n_iter == 2


def test_recording_updates_changes_no_iterate():
    fits = [hf.fit(X, Y, solver=hf.SGD(batch_size=5, path=path)) for path in (True, "updates")]
    assert np.array_equal(path_of(fits[0]), path_of(fits[1])[::5])


def test_the_default_steps_are_on_standardised_columns():
    x = X * np.geomspace(1e-3, 1e3, 9) + 5
    z, beta = np.c_[np.ones(23), (x - x.mean(axis=0)) / x.std(axis=0)], np.r_[Y.mean(), [0] * 9]
    for _ in range(3):
        beta -= 0.2 * z.T @ (z @ beta - Y) / 23
    fit = hf.fit(x, Y, solver=hf.GD(step=0.2, precondition=True, max_iter=3))
    assert fit.predict(x) == pytest.approx(z @ beta, rel=1e-9)
    default = hf.fit(x, Y, solver="gd")
    assert default.n_iter > 10
    assert "orthonormal" not in str(default)
    assert hf.fit(x, Y, solver=hf.GD(precondition="full")).n_iter == 1


@pytest.mark.parametrize("solver", [hf.GD, hf.SGD, hf.CG])
def test_no_iterations_give_the_start(solver):
    fit = hf.fit(X, Y, solver=solver(start=np.arange(10), max_iter=0))
    assert (list(fit.coef), fit.n_iter, fit.converged) == ([*range(10)], 0, False)
    assert fit.rss == pytest.approx(np.sum((PHI @ np.arange(10) - Y) ** 2))


def test_a_run_that_diverges_keeps_its_path():
    path = [np.zeros(10)]
    for _ in range(6):
        path.append(path[-1] - 2.0 * gradient(path[-1]))
    with pytest.raises(hf.ConvergenceError, match="diverged") as caught:
        hf.fit(X, Y, weights=W, solver=hf.GD(step=2.0, max_iter=6, path=True))
    assert path_of(caught.value.fit) == pytest.approx(np.array(path))


def test_warm_starts_continue_a_run_even_one_row_at_a_time():
    plain = {"step": 0.05, "variance_reduction": False, "precondition": False, "tol": 0}
    whole = hf.fit(X, Y, solver=hf.SGD(batch_size=1, shuffle=False, max_iter=1, **plain))
    fit = None
    for k in range(23):
        fit = hf.fit(X[k : k + 1], Y[k : k + 1], solver=hf.SGD(start=fit, max_iter=1, **plain))
    assert fit.coef == pytest.approx(whole.coef, abs=1e-14)


def test_conjugate_gradients_finish_in_as_many_steps_as_columns():
    fit = hf.fit(X, Y, solver=hf.CG(precondition=False))
    assert fit.n_iter <= 11
    assert fit.coef == pytest.approx(np.linalg.lstsq(PHI, Y)[0], abs=1e-6)


def test_a_callback_sees_each_iterate_and_can_stop():
    seen = []
    solver = hf.GD(
        precondition=False, path=True, callback=lambda p: seen.append(p) or len(seen) == 3
    )
    fit = hf.fit(X, Y, solver=solver)
    assert ([p.iteration for p in seen], fit.n_iter, fit.converged) == ([1, 2, 3], 3, False)
    assert np.array_equal([p.coef for p in seen], path_of(fit)[1:])
    assert [p.loss for p in seen] == list(fit.history["loss"])[1:]


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        ("GD", {"step": 0}, "step must be a positive"),
        ("GD", {"momentum": 1}, "momentum must be"),
        ("GD", {"steps": 1}, "Did you mean 'step'"),
        ("CG", {"max_iter": 2.5}, "max_iter must be a count"),
        ("CG", {"tol": 0}, "never stops"),
        ("CG", {"precondition": "jacobi"}, "True, False, 'diagonal' or 'full'"),
        ("CG", {"start": [1, 2]}, "start must be 10 finite numbers"),
        ("GD", {"path": "updates"}, "path must be"),
        ("SGD", {"batch_size": 0}, "batch_size must be"),
        ("SGD", {"seed": -1}, "seed must be"),
    ],
)
def test_bad_options_are_named(solver, options, message):
    with pytest.raises(hf.OptionError, match=message):
        hf.fit(X, Y, solver=getattr(hf, solver)(**options))
