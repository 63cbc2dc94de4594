"""Many responses to one design, against exact answers and against a fit of each."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf
from hatfit.sklearn import LinearRegression, Ridge, RidgeCV
from hatfit.solvers import responses
from tests import exact
from tests.hard_problems import FAMILIES, make

MANY = 70  # More than a panel, and not a whole number of tiles.
SOME = [0, 33, MANY - 1]
OUT_OF_RANGE = ["huge_values", "tiny_values", "huge_and_tiny_columns"]


def data(rows=150, columns=3, count=MANY, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, 2 + X @ rng.normal(size=(columns, count)) + rng.normal(size=(rows, count))


def table(rows=150):
    X, Y = data(rows)
    frame = pd.DataFrame(np.c_[X, Y], columns=["a", "b", "c", *(f"y{k}" for k in range(MANY))])
    frame["g"] = np.random.default_rng(1).choice(list("pqrs"), rows)
    return frame.assign(w=1 + frame["a"] ** 2), f"cbind({', '.join(frame.columns[3:-1])})"


def same(found, expected, rtol=2e-15):
    assert_allclose(found, expected, rtol=rtol, atol=0, equal_nan=True)


def agree(fits, single, places=SOME, rtol=2e-15):
    """Check the stacked results, and each built fit, against a separate fit."""
    for k in places:
        own, expected = fits[list(fits)[k]], single(k)
        for name in ("coef", "se", "rss", "r2", "adj_r2", "residual_sd", "nobs"):
            same(getattr(fits, name)[k], getattr(expected, name), rtol)
            same(getattr(own, name), getattr(expected, name), rtol)
        assert (own.n_dropped, own.rank, own.ridge) == pytest.approx(
            (expected.n_dropped, expected.rank, expected.ridge), rel=rtol
        )


@pytest.fixture
def solved_alone(monkeypatch):
    """Count the responses that the ordinary solver is given."""
    counts, directly = [], responses._directly

    def counting(problem, ridge):
        counts.append(len(problem.design.response_names))
        return directly(problem, ridge)

    monkeypatch.setattr(responses, "_directly", counting)
    return counts


@pytest.mark.parametrize(("rows", "columns"), [(60, 3), (1100, 8)])
@pytest.mark.parametrize("family", FAMILIES)
def test_hard_problems_keep_their_digits(family, rows, columns, solved_alone):
    problem = make(family, rows, columns)
    factors = np.linspace(0.5, 1, MANY, dtype=problem.y.dtype)
    fits = replace(problem, y=np.outer(problem.y, factors)).fit()
    for k in (0, 33):
        truth = replace(problem, y=problem.y * factors[k]).truth
        scores = exact.scores(fits[k], truth)
        assert min(scores.values()) >= (13 if "1e13" in family else 14.5), scores
        assert fits[k].digits <= min(scores.values()) + 0.5
        assert_array_equal([fits.coef[k], fits.se[k]], [fits[k].coef, fits[k].se])
        assert exact.score(fits.r2[k], truth.r2) >= 14
    assert set(solved_alone) == {2} or family in OUT_OF_RANGE


@pytest.mark.parametrize("ridge", [1e-9, 0.7, 1e9])
@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in OUT_OF_RANGE])
def test_hard_problems_keep_their_digits_under_a_ridge(family, ridge):
    problem = make(family, 200, 4)
    fits = replace(problem, y=np.tile(problem.y[:, None], MANY)).fit(ridge=ridge)
    truth = exact.solve(
        problem.X, problem.y, ridge=ridge, degree=problem.degree, **problem._options
    )
    for name in ("coef", "rss", "r2"):
        assert exact.score(getattr(fits, name)[-1], getattr(truth, name)) >= 14, name


def test_each_response_takes_the_steps_that_it_needs(solved_alone):
    X, Y = data(count=3000)
    X = np.round(8 * X)
    Y[:, 5], Y[:, 6], Y[:, 1500] = 0.0, 255.1, 3 + 2 * X[:, 1]
    Y[:, 7] += 1e13
    Y[:, 8] = X @ [0.1, 0.2, 0.3]
    Y[:, 9] *= 1e200
    Y[:, 10] *= 1e-200
    Y[:, 2999] = 1e-170 * (-1) ** np.arange(len(X))
    fits = hf.fit(X, Y)
    assert solved_alone == [2, 3]
    assert fits.coef[[5, 6, 1500]].tolist() == [[0, 0, 0, 0], [255.1, 0, 0, 0], [3, 0, 2, 0]]
    assert not fits.rss[[5, 6, 1500]].any()
    assert not fits.residuals[:, [5, 6, 1500]].any()
    agree(fits, lambda k: hf.fit(X, Y[:, k]), [4, 5, 6, 7, 9, 10, 11, 1500, 2999])
    assert min(exact.scores(fits[8], exact.solve(X, Y[:, 8])).values()) >= fits[8].digits > 13


@pytest.mark.parametrize(("rows", "count"), [(130, 2500), (9000, 1100)])
def test_bits_depend_on_neither_threads_nor_layout(rows, count):
    X, Y = data(rows, count=count)
    expected, spaced = hf.fit(X, Y, threads=1), np.repeat(Y, 2, axis=1)[:, ::2]
    for values in Y, np.asfortranarray(Y), spaced, pd.DataFrame(Y):
        fits = hf.fit(X, values, threads=3)
        assert_array_equal([fits.coef, fits.se], [expected.coef, expected.se])
    agree(expected, lambda k: hf.fit(X, Y[:, k]), [0, 1025, count - 1])


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.uint8, 99), (np.int64, 2**60)])
def test_other_types_are_exact(dtype, offset):
    X, Y = data()
    Y = (np.abs(9 * Y) % 100).astype(dtype) + dtype(offset)
    agree(hf.fit(X, Y), lambda k: hf.fit(X, Y[:, k]))


@pytest.mark.parametrize(
    "right",
    [
        "a + g",
        "0 + a * g",
        "poly(a, 4) + b",
        "bs(a, 6) + offset(c)",
        "a + b + I(a + b)",
        "a + I(a^2) + poly(a, 3, raw=TRUE)",
        "1",
    ],
)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"sigma": "w", "ridge": 2.0}])
def test_formulas(right, options):
    frame, left = table()
    frame.loc[[3, 77], "y40"] = np.nan
    fits, complete = hf.fit(f"{left} ~ {right}", frame, **options), frame.dropna()
    for k in SOME:
        single = hf.fit(f"I(y{k} + 0 * y40) ~ {right}", frame, **options)
        for name in ("coef", "se", "rss", "r2"):
            same(getattr(fits, name)[k], getattr(single, name), 1e-14)
        assert_allclose(fits.residuals[:, k], single.residuals, rtol=1e-14)
        assert_allclose(fits.fitted[:, k], single.fitted, rtol=1e-14)
        assert_allclose(fits[f"y{k}"].residuals, single.residuals, rtol=1e-14)
        assert_allclose(fits.predict(complete[:5])[:, k], single.predict(complete[:5]), rtol=1e-14)
        assert fits[f"y{k}"].n_dropped == 2


OPTIONS = [
    {},
    {"intercept": False},
    {"cov": "HC1"},
    {"cov": hf.Cluster(np.arange(150) % 9)},
    {"ridge": hf.Ridge(3.0, standardize=True), "cov": "HC3"},
    {"ridge": "auto"},
    {"solver": "cg"},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_a_gap_in_any_response_removes_its_row_from_all(options):
    X, Y = data()
    Y[4, 0] = Y[90, 68] = Y[91, 30] = X[17, 1] = np.nan
    Y[90, 3] = np.inf  # It is never looked at.
    fits = hf.fit(X, Y, missing="drop", **options)
    gaps = np.where(np.isnan(Y).any(axis=1), np.nan, 0.0)
    rtol = 1e-6 if "solver" in options or options.get("ridge") == "auto" else 1e-14

    def single(k):
        return hf.fit(X, Y[:, k] + gaps, missing="drop", **options)

    agree(fits, single, rtol=rtol)
    assert_allclose(fits.residuals[:, 33], single(33).residuals, atol=10 * rtol)
    assert_allclose(fits[33].leverage, single(33).leverage, rtol=10 * rtol)


@pytest.mark.parametrize("options", [{}, {"ridge": "auto"}, {"solver": "cg"}])
@pytest.mark.parametrize(("value", "fault"), [(np.nan, "a missing"), (-np.inf, "an infinite")])
def test_a_bad_value_is_named(value, fault, options):
    X, Y = data()
    Y[140, 67] = value
    with pytest.raises(hf.DataError, match=f"y has {fault} value.* in row 140, column 67"):
        hf.fit(X, Y, **options)


@pytest.mark.parametrize("kind", [float, "boolean"])
def test_a_gap_in_a_late_column_of_a_table_removes_its_row_from_all(kind):
    frame, left = table()
    frame["y50"] = (frame["y50"] > frame["y50"].median()).astype(kind).where(frame.index > 90)
    fits, kept = hf.fit(f"{left} ~ a", frame), hf.fit(f"{left} ~ a", frame[91:])
    same(fits.coef, kept.coef)
    assert '59 rows, 91 dropped for missing values (with missing="each"' in repr(fits)


def test_a_response_that_cannot_be_computed_is_named():
    frame, left = table()
    with pytest.raises(hf.DataError, match=r"log\(a\).* row \d+"):
        hf.fit(f"{left[:-1]}, log(a)) ~ b", frame)


def test_no_complete_row_is_an_error():
    X, Y = data(MANY)
    np.fill_diagonal(Y, np.nan)
    with pytest.raises(hf.DataError, match="no rows are left"):
        hf.fit(X, Y, missing="drop")


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"ridge": "auto"}])
def test_files_and_dask_arrays(tmp_path, options):
    da = pytest.importorskip("dask.array")
    frame, left = table(700)
    frame.loc[650, "y66"] = np.nan
    frame.to_parquet(tmp_path / "spectra.parquet")
    X, Y = frame[["a", "b"]].to_numpy(), frame.filter(like="y").to_numpy()
    expected = hf.fit(X, Y, missing="drop", **options)
    lazy = da.from_array(X, (300, 2)), da.from_array(Y, (300, MANY))
    for fits in (
        hf.fit(f"{left} ~ a + b", tmp_path / "spectra.parquet", **options),
        hf.fit(*lazy, missing="drop", **options),
    ):
        rtol = 1e-6 if "ridge" in options else 1e-14
        same([fits.coef, fits.se], [expected.coef, expected.se], rtol)
        assert_allclose(fits.residuals, expected.residuals, atol=rtol)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"sigma": 2.0}, {"ridge": "auto"}])
@pytest.mark.parametrize("count", [3, MANY])
def test_tables_and_intervals_are_those_of_each_fit(count, options):
    X, Y = data(count=count)
    fits = hf.fit(X, Y, **options)
    tables = {
        "table": ((0.8,), {}),
        "interval": ((2 * X[:6],), {}),
        "interval ": ((X[:6], "prediction", 0.8), {"sigma": np.arange(1.0, 7.0)}),
        "interval  ": ((X[:6], "prediction"), {}),
    }
    for method, (arguments, named) in tables.items():
        found = getattr(fits, method.strip())(*arguments, **named).to_pandas()
        own = found[found.pop("response") == count - 1].reset_index(drop=True)
        expected = getattr(fits[count - 1], method.strip())(*arguments, **named).to_pandas()
        pd.testing.assert_frame_equal(own, expected, rtol=1e-14, atol=1e-14)
    assert_array_equal(fits.predict(X)[:, 1], fits[1].predict(X))


def test_undetermined_predictions_warn_once():
    X, Y = data()
    X[:, 2] = X[:, 0]
    with pytest.warns(UserWarning, match="first in row 1") as warned:
        found = hf.fit(X, Y).predict([[1, 2, 1], [1, 2, 3]])
    assert len(warned) == 1
    assert np.isnan(found).tolist() == [[False] * MANY, [True] * MANY]


def test_a_change_in_any_response_is_noticed():
    X, Y = data()
    fits = hf.fit(X, Y)
    Y[5, 50] += 1
    for results in fits, fits[50]:
        with pytest.raises(hf.DataError, match="has changed"):
            _ = results.residuals


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"ridge": "auto"}, {"solver": "cg"}])
def test_saving_and_pickling_keep_every_bit_and_no_data(tmp_path, options):
    X, Y = data(2000)
    fits = hf.fit(X, Y, **options)
    _ = fits.residuals
    fits.save(tmp_path / "all.json")
    fits[33].save(tmp_path / "one.json")
    pickled = pickle.dumps(fits)
    assert len(pickled) < Y.nbytes / 2
    for copy in hf.load(tmp_path / "all.json"), pickle.loads(pickled):
        assert repr(copy) == repr(fits)
        assert_array_equal([copy.coef, copy.se], [fits.coef, fits.se])
        assert_array_equal(copy.predict(X[:3]), fits.predict(X[:3]))
        assert str(copy[33]) == str(hf.load(tmp_path / "one.json"))
        with pytest.raises(hf.HatfitError, match="holds no data"):
            _ = copy.residuals


def test_it_prints_as_one_short_table_and_plots():
    fits = hf.fit(*data(count=5000))
    lines = repr(fits).splitlines()
    assert lines[1] == "5,000 responses; 150 rows"
    assert lines[3].split() == ["response", "(Intercept)", "x1", "x2", "x3", "residual_sd", "r2"]
    same(
        list(map(float, lines[5].split())),
        [1, *fits.coef[1], fits[1].residual_sd, fits.r2[1]],
        1e-3,
    )
    assert (len(lines), lines[-1]) == (17, "... and 4,988 more")
    assert len(fits.plot(x=["x1", "x3"]).axes) == 2
    with pytest.raises(KeyError, match="no fit has the label -1"):
        fits[-1]


def test_a_long_list_of_responses_is_cut_short():
    frame, left = table()
    title = repr(hf.fit(f"{left} ~ a + g", frame)).splitlines()[0]
    assert title == "cbind(y0, y1, y2, y3, y4, y5, y6, y7, y8, y9, y10, y11, ...) ~ a + g"


@pytest.mark.parametrize("constraints", ["nonnegative", "x1 + x2 = 1"])
def test_constraints_hold_for_each_response(constraints):
    X, Y = data()
    fits = hf.fit(X, Y, constraints=constraints)
    agree(fits, lambda k: hf.fit(X, Y[:, k], constraints=constraints))


def test_an_unfinished_iteration_holds_all_its_fits():
    with pytest.raises(hf.ConvergenceError) as caught:
        hf.fit(*data(), solver=hf.GD(step=1e3))
    assert len(caught.value.fit) == MANY


def test_each_response_starts_where_it_is_told():
    X, Y = data()
    start = hf.fit(X, Y).coef
    assert max(fit.n_iter for fit in hf.fit(X, Y, solver=hf.CG(start=start)).values()) <= 1


def accumulated(X, Y):
    total, part = hf.Accumulator(missing="drop"), hf.Accumulator(missing="drop")
    total.update(X[:20], Y[:20])
    part.update(X[20:], Y[20:])
    total.merge(pickle.loads(pickle.dumps(part)))
    return total


@pytest.mark.parametrize("ridge", [0.0, 2.0])
def test_an_accumulator_gives_the_batch_fit(ridge):
    X, Y = data()
    Y[3, 69] = Y[50, 0] = np.nan
    expected = hf.fit(X, Y, missing="drop", ridge=ridge)
    agree(accumulated(X, Y).fit(ridge=ridge), expected.__getitem__, rtol=1e-14)


@pytest.mark.parametrize(
    ("ours", "options"),
    [
        (LinearRegression, {}),
        (Ridge, {"alpha": 3.0}),
        (Ridge, {"alpha": np.linspace(0, 9, MANY)}),
        (RidgeCV, {"alphas": [0.1, 3, 30], "store_cv_results": True}),
        (RidgeCV, {"alphas": [0.1, 3, 30], "alpha_per_target": True}),
    ],
)
def test_estimators_agree_with_scikit_learn(ours, options):
    from sklearn import linear_model

    X, Y = data()
    if ours is LinearRegression:
        X = np.c_[X, X[:, 0] + X[:, 1]]
    model, theirs = ours(**options), getattr(linear_model, ours.__name__)(**options).fit(X, Y)
    if ours is RidgeCV:
        model.fit(X, Y)
    else:
        pickle.loads(pickle.dumps(model.fit(X[:40], Y[:40]))).partial_fit(X[40:], Y[40:])
        model.partial_fit(X[40:], Y[40:])
    for name in ("coef_", "intercept_", "alpha_", "cv_results_"):
        assert_allclose(getattr(model, name, 0), getattr(theirs, name, 0), rtol=1e-8)
    assert_allclose(model.predict(X), theirs.predict(X), rtol=1e-8)
    assert model.predict(X[:2], return_std=True)[1].shape == (2, MANY)


@pytest.mark.parametrize(
    "work",
    [
        lambda X, Y: hf.fit(X, Y).se,
        lambda X, Y: hf.fit(X, Y, basis=hf.Polynomial(2), ridge=1.0).residuals,
        lambda X, Y: hf.fit(X, Y, cov="HC1").se,
        lambda X, Y: accumulated(X, Y).fit().se,
        lambda X, Y: Ridge().fit(X, Y).predict(X),
    ],
)
def test_memory_is_linear_in_the_responses(work):
    X, Y = data(40, 1, 3000)
    work(X, Y[:, :MANY])
    tracemalloc.start()
    work(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 3
