"""With defaults the iterative solvers reach the minimiser, and when they do not they say so."""

import json
import pickle
import re

import numpy as np
import polars as pl
import pytest

import hatfit as hf
from tests import reference

each_solver = pytest.mark.parametrize("solver", ["gd", "sgd", "cg"])
RNG = np.random.default_rng(1)
T = RNG.uniform(0, 10, 400)
Y = np.sin(T) + 0.1 * RNG.normal(size=400)
UNITS = np.column_stack([1.7e9 + 1e3 * T, 1e-6 * RNG.normal(size=400), 1e7 * RNG.random(400)])


@each_solver
def test_every_reference_model_reaches_rs_loss(solver):
    paths = sorted(reference.folder("r").glob("*.json"))
    assert paths
    for path in paths:
        case = json.loads(path.read_text())
        model = case["model"]
        found = hf.fit(
            model["r_formula"], path.with_suffix(".csv"), weights=model["weights"], solver=solver
        )
        fits = found.values() if isinstance(found, hf.Fits) else [found]
        for fit, expected in zip(fits, case["responses"], strict=True):
            assert (fit.converged, fit.solver, fit.nobs) == (True, solver, case["sample"]["nobs"])
            assert fit.rss == pytest.approx(expected["rss"], rel=1e-10)
            for name in ("coef", "se"):
                wanted = np.array(expected[name], float)
                assert getattr(fit, name) == pytest.approx(wanted, rel=1e-3, nan_ok=True)


@each_solver
@pytest.mark.parametrize(
    ("x", "options"),
    [
        (UNITS, {}),
        (UNITS * 1e200, {"sigma": 0.1 + T}),
        (UNITS, {"intercept": False, "ridge": 3.0}),
        (UNITS, {"ridge": hf.Ridge(30.0, standardize=True), "weights": np.floor(T)}),
        (UNITS[:, 0], {"basis": hf.Polynomial(6)}),
        (T, {"basis": hf.Polynomial(9), "ridge": hf.Ridge(0.1, standardize=True)}),
        (T, {"basis": hf.Gaussian(20, width=2)}),
        (T, {"basis": hf.Gaussian(12), "ridge": "auto"}),
        (T, {"basis": hf.Sigmoid(15), "cov": "HC1"}),
    ],
)
def test_raw_columns_need_no_tuning_and_the_digits_are_honest(solver, x, options):
    exact, fit = hf.fit(x, Y, **options), hf.fit(x, Y, solver=solver, **options)
    assert fit.mse == pytest.approx(exact.mse, rel=1e-6)
    assert fit.aliased == exact.aliased
    assert fit.coef == pytest.approx(exact.coef, rel=2 * 10**-fit.digits, abs=0, nan_ok=True)
    assert fit.se == pytest.approx(exact.se, rel=1e-4, abs=0, nan_ok=True)
    assert fit.residuals == pytest.approx(exact.residuals, abs=1e-5)
    assert fit.r2 == pytest.approx(exact.r2, abs=1e-6)


@each_solver
def test_exact_and_constant_responses_converge(solver):
    assert hf.fit(T, 2 * T + 1, solver=solver).coef == pytest.approx([1, 2], rel=1e-10)
    assert hf.fit(T, np.full(400, 0.1), solver=solver).coef == pytest.approx([0.1, 0], abs=1e-15)


@each_solver
def test_slow_progress_moves_to_orthonormal_columns_and_says_so(solver, tmp_path):
    fit = hf.fit(T, Y, basis=hf.Gaussian(20, width=2), solver=solver)
    flags, losses = np.array(fit.history["orthonormal"]), np.array(fit.history["loss"])
    slow = np.count_nonzero(flags == 0) - 1
    assert (slow >= 5, list(flags)) == (True, sorted(flags))
    assert losses[-1] < losses[slow] < losses[1]
    fit.save(tmp_path / "fit.json")
    for each in fit, hf.load(tmp_path / "fit.json"):
        assert f"orthonormal columns after {slow}" in " ".join(str(each).split())


@pytest.mark.parametrize("kind", ["convergence", "contours"])
def test_runs_in_one_axes_have_their_own_colours_and_labels(kind):
    with pytest.raises(hf.ConvergenceError) as caught:
        hf.fit(T, Y, solver=hf.GD(step=0.1, max_iter=3))
    ax = caught.value.fit.plot(kind).axes[0]
    hf.fit(T, Y, solver="gd").plot(kind, ax)
    hf.fit(T, Y, solver=hf.SGD(step=0.001, max_iter=1, path="updates")).plot(kind, ax, label="LMS")
    lines = {line.get_label().removesuffix(": loss"): line for line in ax.lines}
    assert len({lines[name].get_color() for name in ("GD", "GD 2", "LMS")}) == 3
    assert len(lines["LMS"].get_xdata()) == 401


def test_a_stalled_descent_is_not_called_converged():
    # The gradient falls by ten digits at once, while the slope has hardly begun to move.
    x = 1e-10 * T
    with pytest.raises(hf.ConvergenceError, match="precondition") as caught:
        hf.fit(x, T + Y, solver=hf.GD(precondition=False))
    partial = pickle.loads(pickle.dumps(caught.value)).fit
    assert (partial.converged, partial.n_iter, partial.digits) == (False, 10_000, 0)
    assert not hf.fit(x, T + Y, solver=hf.GD(precondition=False, max_iter=100)).converged


@pytest.mark.parametrize("momentum", [0, 0.5])
def test_divergence_names_the_largest_stable_step(momentum):
    phi = np.column_stack([np.ones(400), T])
    stable = 2 * (1 + momentum) / np.linalg.eigvalsh(phi.T @ phi / 400)[-1]
    options = {"momentum": momentum, "precondition": False, "max_iter": 200}
    with pytest.raises(hf.ConvergenceError, match="diverged") as caught:
        hf.fit(T, Y, solver=hf.GD(step=1.02 * stable, **options))
    named = float(re.search(r"stable step is (.*)\.\n", str(caught.value))[1])
    assert named == pytest.approx(stable, rel=1e-3)
    assert hf.fit(T, Y, solver=hf.GD(step=0.98 * stable, **options)).mse < np.mean(Y**2)


@pytest.mark.parametrize("solver", [hf.SGD, hf.GD])
@pytest.mark.parametrize("step", [0.1, 1e300])
def test_an_explosion_is_an_error_and_no_warning(solver, step):
    with pytest.raises(hf.ConvergenceError, match="largest stable step"):
        hf.fit(UNITS, Y, solver=solver(step=step, precondition=False, max_iter=5))


def test_plain_sgd_does_not_claim_the_minimiser():
    fit = hf.fit(T, Y, solver=hf.SGD(variance_reduction=False, decay=1, max_iter=30))
    assert not fit.converged
    assert fit.mse == pytest.approx(hf.fit(T, Y).mse, rel=0.02)


def test_textbook_sgd_ends_by_itself_near_the_minimiser():
    fit = hf.fit(T, Y, solver=hf.SGD(step=0.001))
    assert (fit.converged, fit.n_iter) == (False, 100)
    assert fit.mse == pytest.approx(hf.fit(T, Y).mse, rel=0.05)


def test_the_seed_alone_decides_the_result():
    first, again, other = (hf.fit(UNITS, Y, solver=hf.SGD(seed=seed)).coef for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("solver", [hf.GD, hf.SGD, hf.CG])
def test_a_start_at_the_minimiser_stops_at_once(solver):
    exact = hf.fit(T, Y, basis=hf.Polynomial(4))
    method = solver(start=exact.coef, precondition="diagonal")
    assert hf.fit(T, Y, basis=hf.Polynomial(4), solver=method).n_iter == 1


def test_changed_data_is_noticed_however_few_the_digits():
    y = Y.copy()
    fit = hf.fit(T, y, solver=hf.GD(precondition=False, max_iter=2))
    y[0] += 0.1
    with pytest.raises(hf.DataError, match="changed"):
        _ = fit.residuals


def test_the_plots_show_the_history():
    fit = hf.fit(T, Y, solver=hf.GD(step=0.02, precondition=False, max_iter=20))
    assert list(fit.plot("convergence").axes[0].lines[0].get_ydata()) == list(fit.history["loss"])
    path, _, minimiser, contour, *_ = fit.plot("contours").axes[0].lines
    assert path.get_xydata()[-1] == pytest.approx(fit.coef)
    assert minimiser.get_xydata()[0] == pytest.approx(hf.fit(T, Y).coef)
    losses = [np.mean((a + b * T - Y) ** 2) for a, b in contour.get_xydata()[::100]]
    assert losses == pytest.approx([losses[0]] * len(losses), rel=1e-12)
    with pytest.raises(hf.OptionError, match="exactly two"):
        hf.fit(UNITS, Y, solver="cg").plot("contours")
    with pytest.raises(hf.OptionError, match="no iterations"):
        hf.fit(T, Y).plot("convergence")


def test_descent_does_not_read_a_large_file_for_each_slow_step(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 6)) + 3 * rng.normal(size=(500, 1))
    y = X @ np.arange(6) + rng.normal(size=500)
    pl.DataFrame(X).with_columns(y=y).write_parquet(path := tmp_path / "rows.parquet")
    assert hf.fit("y ~ .", path, solver="gd").n_iter > 20
    monkeypatch.setattr("hatfit.solvers.iterative.panels._KEPT_VALUES", 0)
    fit = hf.fit("y ~ .", path, solver="gd")
    assert fit.n_iter < 10
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(np.c_[np.ones(500), X], y)[0], 1e-6, 1e-8)
