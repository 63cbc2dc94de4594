"""Fitting arrays on a device."""

import pickle
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.api.options import RowOptions
from hatfit.api.problems import array_model
from hatfit.data import device as data
from hatfit.engines.gpu import device_residuals
from hatfit.engines.threads import Threads
from hatfit.numerics.double import Double
from hatfit.numerics.scaling import NOISE
from tests import exact, hard_problems
from tests.engines.gpu.arrays import ROWS, on_strict, ordinary


def moved(problem, put):
    arrays = {name: getattr(problem, name) for name in ("X", "y", "weights", "sigma")}
    return replace(problem, **{name: put(a) for name, a in arrays.items() if np.ndim(a)})


def positive(rows=ROWS):
    return np.random.default_rng(1).uniform(0.1, 10, rows)


def opened(X, y, weights=None, sigma=None):
    return array_model(X, y, None, True, RowOptions.of(Threads(), weights, sigma, None))


def assert_right(fit, truth, digits):
    worst = min(exact.scores(fit, truth).values())
    assert worst >= digits
    assert digits <= fit.digits <= worst + 0.3


@pytest.mark.parametrize("family", hard_problems.FAMILIES)
def test_hard_problems_reach_twelve_digits_and_claim_no_more_than_they_have(put, family):
    problem = hard_problems.make(family, 4500, 5)
    assert_right(moved(problem, put).fit(), problem.truth, 12)


@pytest.mark.parametrize(
    "family",
    [
        "ordinary",
        "unrelated_response",
        "correlation_0.9999",
        "unix_seconds",
        "uneven_units",
        "nearly_exact",
        "offset_response",
        "single_precision",
        "rare_dummies",
    ],
)
def test_common_data_never_leaves_the_device(put, rows_copied, family):
    problem = hard_problems.make(family, ROWS, 5)
    assert_right(moved(problem, put).fit(), problem.truth, 12.5)
    assert not rows_copied


def test_an_ordinary_fit_needs_no_correction_and_only_square_matrices_cross(
    put, rows_copied, monkeypatch
):
    problem, crossed = hard_problems.make("ordinary", ROWS, 20), []
    for module in ("device_rows", "device_gram"):
        monkeypatch.setattr(
            f"hatfit.engines.gpu.{module}.to_host", lambda a: crossed.append(a) or data.to_host(a)
        )
    monkeypatch.delattr(device_residuals, "residual_products")
    assert_right(moved(problem, put).fit(), problem.truth, 14.5)
    assert not rows_copied
    assert len(crossed) == 2
    assert max(np.prod(array.shape) for array in crossed) == 4 * 22 * 22


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("option", ["weights", "sigma"])
@pytest.mark.parametrize("per_row", [True, False])
def test_weights_stay_on_the_device(put, rows_copied, option, per_row, intercept):
    X, y = ordinary()
    given = {option: positive() if per_row else 0.3, "intercept": intercept}
    problem = hard_problems.Problem(X + 50 * intercept, y, **given)
    fit, on_host = moved(problem, put).fit(), problem.fit()
    assert not rows_copied
    in_full = replace(problem, **{option: np.broadcast_to(given[option], ROWS)})
    assert_right(fit, in_full.truth, 13)
    assert_allclose([fit.loglik, fit.r2], [on_host.loglik, on_host.r2], rtol=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_error_bound_holds_where_all_roundings_lean_one_way(put, weighted):
    rng = np.random.default_rng(0)
    X = rng.choice([-0.1, 1 / 3], (ROWS, 3), p=[0.01, 0.99]) * [1, 7e5, 3e-7]
    y, weights = rng.lognormal(0, 3, ROWS), np.full(ROWS, 0.7) if weighted else None
    problem = opened(put(X), put(y), None if weights is None else put(weights))
    found = problem.device.summed(problem)[0].gram
    truth = opened(X, y, weights).cross_products().gram
    error = Double.rows_of(found.matrix, 5) - Double.rows_of(truth.matrix, 5)
    bound = np.sqrt(np.outer(found.facts[NOISE, 1:5], found.facts[NOISE, 1:5]))
    assert (np.abs(np.triu(error.high[1:5, 1:5])) <= bound).all()
    assert_array_equal(found.extent()[:, 1:5], truth.extent()[:, 1:5])


@pytest.mark.parametrize("option", [None, "weights", "sigma"])
def test_residual_products_survive_the_cancellation_of_a_solution(put, rows_copied, option):
    rng, count = np.random.default_rng(2), 2500
    X = rng.normal(size=(count, 2)) * [1, 1e-5] + [1e6, 0]
    y, given = 2 + X @ [0.7, 3e4] + 1e-6 * rng.normal(size=count), positive(count)
    problem = opened(put(X), put(y), **({option: put(given)} if option else {}))
    passes = problem.device.summed(problem)[1]
    row = Double(np.array([-2, -0.7, -3e4, 1]), np.array([1e-17, 3e-18, -1e-13, 0]))
    found = passes.residual_products(row.stacked())
    assert not rows_copied

    rational = np.vectorize(Fraction)
    Z = rational(np.column_stack([np.ones(count), X, y]))
    r = Z @ (rational(row.high) + rational(row.low))
    # A 200-bit weight stands for 1 / σ², whose exact sums would take minutes.
    inverse = np.array([Fraction(round(2**200 / s**2), 2**200) for s in rational(given)])
    w = {None: 1, "weights": rational(given), "sigma": inverse}[option]
    errors = rational(found[:, 0, :5]).sum(axis=0) - [*((w * r) @ Z), (w * r) @ r]
    assert (np.abs(errors[:4]) <= 1e-28 * (w * np.abs(Z[:, 3])) @ np.abs(Z)).all()
    assert abs(errors[4]) <= 2e-16 * (w * r) @ r


@pytest.mark.parametrize("dtype", ["float32", "int64", "int8", "uint8", "bool"])
def test_every_real_dtype_is_summed_in_float64(put, rows_copied, dtype):
    X, y = ordinary()
    X = X > 0 if dtype == "bool" else np.abs(X * 20).astype(dtype)
    assert_right(hf.fit(put(X), put(y)), exact.solve(X.astype(float), y), 13)
    assert not rows_copied


def test_shapes_and_layouts(put, rows_copied):
    X, y = ordinary()
    Y = np.column_stack([y, X[:, 0] ** 2])
    for given, responses, as_host in [
        (put(X[:, 0].copy()), put(y[:, None]), (X[:, 0], y)),
        (put(X.T.copy()).T, put(Y), (X, Y)),
        (put(X)[::2, 1:3], put(y)[::2], (X[::2, 1:3], y[::2])),
        (put(X[:7]), put(y[:7]), (X[:7], y[:7])),
    ]:
        assert_allclose(hf.fit(given, responses).coef, hf.fit(*as_host).coef, rtol=1e-13)
    assert not rows_copied


def test_the_users_arrays_are_left_as_they_were(put):
    X, y = ordinary()
    arrays = [X + 100, y, positive()]
    on_device = [put(array.copy()) for array in arrays]
    hf.fit(*on_device[:2], weights=on_device[2]).predict(on_device[0])
    for array, original in zip(on_device, arrays, strict=True):
        assert_array_equal(data.to_host(array), original)


def test_the_others_come_to_the_device_of_x(put):
    (X, y), w = ordinary(), positive()
    expected = hf.fit(X, y, weights=w).coef
    for given, response, weights in [
        (put(X), y, list(w)),
        (put(X), on_strict(y, "device2"), on_strict(w, "CPU_DEVICE")),
        (X, put(y), put(w)),
    ]:
        assert_allclose(hf.fit(given, response, weights=weights).coef, expected, rtol=1e-13)
    table = {"a": X[:, 0], "y": y}
    fit = hf.fit("y ~ a", table, weights=put(w))
    assert_array_equal(fit.coef, hf.fit(X[:, 0], y, weights=w).coef)


@pytest.mark.parametrize(
    "options",
    [
        {"basis": hf.Polynomial(2)},
        {"basis": hf.Spline(5)},
        {"ridge": 3.0},
        {"ridge": "auto"},
        {"cov": "HC3"},
        {"cov": hf.NeweyWest(2)},
        {"solver": "cg"},
        {"weights": np.arange(600) % 3},
    ],
    ids=str,
)
def test_every_option_works_through_the_host(put, options):
    X, y = ordinary(600, 2)
    fit, expected = hf.fit(put(X), put(y), **options), hf.fit(X, y, **options)
    for name in ("coef", "se", "nobs", "residuals", "leverage"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-12, atol=1e-13)
    new = put(X)
    assert type(fit.predict(new)) is type(new)
    assert_allclose(data.to_host(fit.predict(new)), expected.predict(X), atol=1e-13)


def test_other_entry_points_take_device_arrays(put, tmp_path):
    (X, y), groups = ordinary(600, 2), np.arange(600) % 20
    fit, expected = hf.fit(put(X), put(y)), hf.fit(X, y)
    clustered = hf.fit(put(X), put(y), cov=hf.Cluster(put(groups)))
    assert_allclose(clustered.se, hf.fit(X, y, cov=hf.Cluster(groups)).se, rtol=1e-13)
    new = np.array([[0.0, 0.0], [0.0, 99.0]])
    assert fit.interval(put(new))["extrapolated"].to_list() == [False, True]
    stream = hf.Accumulator()
    stream.update(put(X), put(y), put(np.ones(600)))
    fit.save(tmp_path / "model.json")
    for other in (stream.fit(), hf.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(data.to_host(other.predict(put(X))), expected.fitted, atol=1e-13)
    candidates = [hf.Polynomial(1), hf.Polynomial(2)]
    best = hf.select(put(X), put(y), candidates).best
    assert_allclose(best.coef, hf.select(X, y, candidates).best.coef, rtol=1e-13)


def test_an_aliased_column_is_found(put):
    X, y = ordinary()
    X = np.column_stack([X, X[:, 0] + X[:, 1], np.full(ROWS, 0.1), np.zeros(ROWS)])
    fit = hf.fit(put(X), put(y))
    assert fit.aliased == hf.fit(X, y).aliased == ["x5", "x6", "x7"]
    with pytest.warns(UserWarning, match="cannot determine"):
        assert np.isnan(data.to_host(fit.predict(put(X[:3] + 1)))).all()


@pytest.mark.parametrize(
    ("spoilt", "value", "message"),
    [
        ("X", np.nan, r"X has a missing value \(NaN\) in row 5000, column 0"),
        ("y", -np.inf, "y has an infinite value in row 5000"),
        ("weights", -1.0, "weights is -1 in row 5000"),
        ("sigma", -1.0, "sigma is -1 in row 5000"),
        ("sigma", 0.0, "sigma is 0 in row 5000"),
        ("sigma", np.inf, "sigma is inf in row 5000"),
    ],
)
def test_a_bad_value_is_named(put, spoilt, value, message):
    X, y = ordinary()
    arrays = {"X": X, "y": y}
    arrays.setdefault(spoilt, positive())[5000] = value
    with pytest.raises(hf.DataError, match=message):
        hf.fit(**{name: put(array) for name, array in arrays.items()})


def test_incomplete_rows_can_be_dropped(put):
    X, y = ordinary()
    X[::7, 1] = np.nan
    fit, expected = (hf.fit(*pair, missing="drop") for pair in [(put(X), put(y)), (X, y)])
    assert fit.n_dropped == 1286
    assert_array_equal(fit.coef, expected.coef)


def test_bad_shapes_are_refused(put):
    X, y = ordinary(10)
    for given, response, message in [
        (X, y[:9], "X has 10 rows, but y has 9"),
        (X[:0], y[:0], "no rows"),
        (X[:, :, None], y, "only rows and columns"),
        (X + 1j, y, "complex"),
    ]:
        with pytest.raises(hf.DataError, match=message):
            hf.fit(put(given), put(response))


def test_cpu_tensors_are_read_in_place(torch):
    X, y = ordinary()
    tensor = torch.from_numpy(X).requires_grad_()
    assert np.shares_memory(opened(tensor, y).rows.source.columns["(X)"], X)
    fit = hf.fit(tensor, torch.from_numpy(y))
    assert_array_equal(fit.coef, hf.fit(X, y).coef)
    assert torch.equal(fit.predict(tensor), torch.from_numpy(fit.fitted.copy()))


@pytest.mark.parametrize("as_device", [False, True])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_parameters(torch, monkeypatch, dtype, as_device):
    monkeypatch.setattr(data, "on_host", lambda array: not as_device)
    X, y = (torch.nn.Parameter(torch.tensor(a).to(getattr(torch, dtype))) for a in ordinary())
    fit = hf.fit(X, y)
    assert_right(fit, exact.solve(*(a.detach().double().numpy() for a in (X, y))), 13)
    assert not fit.predict(X).requires_grad


def test_a_tensor_without_dense_values_is_refused(torch):
    for tensor in (torch.eye(3).to_sparse(), torch.eye(3, device="meta")):
        with pytest.raises(hf.DataError, match="X cannot be read"):
            hf.fit(tensor, [1, 2, 3])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    with pytest.raises(hf.HatfitError, match=r"hatfit\[gpu\]"):
        hf.fit(*map(on_strict, ordinary(10)))


def test_a_numpy_fit_imports_none_of_this():
    code = (
        "import sys, hatfit as hf; hf.fit([1, 2, 4], [1, 2, 3], weights=[1, 2, 1]).predict([1]);"
        "print([m for m in sys.modules if '.device' in m and 'hatfit' in m or 'api_compat' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
