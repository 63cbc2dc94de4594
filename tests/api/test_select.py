"""Model choice against brute-force refits."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from flint import fmpq, fmpq_mat
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

import hatfit as hf
from tests.hard_problems import make

DEGREES = [hf.Polynomial(degree) for degree in (0, 1, 2, 3, 6, 12, 16)]


def curve(rows=83, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 4, rows)
    return x, x**3 - 5 * x**2 + rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def table(rows=90):
    x, y, w = curve(rows)
    rng = np.random.default_rng(5)
    site = rng.choice(list("abc"), rows)
    columns = {"x": x, "z": rng.normal(size=rows), "site": site, "w": w, "y": y + (site == "b")}
    return pl.DataFrame(columns)


def squared_errors(X, y, w, folds, **options):
    """Return w·e² for each row, from a fit to the other folds."""
    errors = np.zeros(len(y))
    for fold in np.unique(folds):
        held = folds == fold
        fit = hf.fit(X[~held], y[~held], weights=w[~held], **options)
        errors[held] = w[held] * (y[held] - fit.predict(X[held])) ** 2
    return errors


@pytest.mark.parametrize("criterion", ["cv", "loo"])
@pytest.mark.parametrize("fault", ["none", "years", "wild y", "wild x", "heavy row"])
def test_scores_equal_refits(criterion, fault):
    x, y, w = curve(41)
    x += 2000 * (fault == "years")
    y[5] += 1e15 * (fault == "wild y")
    x[5] += 1e3 * (fault == "wild x")
    w[5] += 1e14 * (fault == "heavy row")
    choice = hf.select(x, y, DEGREES, weights=w, criterion=criterion)
    folds = choice.folds if criterion == "cv" else np.arange(len(y))
    errors = np.array([squared_errors(x, y, w, folds, basis=basis) for basis in DEGREES])
    assert_allclose(choice.scores, errors.mean(axis=1), 1e-10)
    if criterion == "cv":
        by_fold = [errors[:, folds == k].mean(axis=1) for k in range(5)]
        assert_allclose(choice.fold_scores.T, by_fold, 1e-10)
    else:
        assert_allclose(choice.table()["se"], errors.std(axis=1, ddof=1) / np.sqrt(41), 1e-8)


def rational_score(problem, folds, strength):
    """Return the mean of w·e² over refits in exact arithmetic."""
    exactly = np.vectorize(lambda value: fmpq(*float(value).as_integer_ratio()), otypes=[object])
    X, y = exactly(problem.X), exactly(problem.y)
    X = (
        X
        if problem.degree is None
        else X[:, None] ** np.arange(1, problem.degree + 1, dtype=object)
    )
    w = exactly(np.ones(len(y)) if problem.weights is None else problem.weights)
    penalty = np.diag(exactly([0.0] * problem.intercept + [strength] * X.shape[1]))
    X, total = np.c_[np.ones((len(y), int(problem.intercept)), object), X], 0
    for held in (folds == fold for fold in np.unique(folds)):
        weighted = X[~held].T * w[~held]
        matrix, moments = weighted @ X[~held] + penalty, weighted @ y[~held, None]
        coef = fmpq_mat(matrix.tolist()).solve(fmpq_mat(moments.tolist())).entries()
        total += w[held] @ (y[held] - X[held] @ np.array(coef, object)) ** 2
    return float(total) / len(y)


@pytest.mark.parametrize("criterion", ["cv", "loo"])
@pytest.mark.parametrize(
    "family",
    [
        "ordinary",
        "uneven_units",
        "calendar_polynomial",
        "hidden_condition_1e13",
        "nearly_exact",
        "offset_response",
        "offsets_without_intercept",
        "spread_weights",
        "huge_first_row",
    ],
)
def test_scores_of_hard_problems_are_exact(family, criterion):
    problem, strengths = make(family, 20, 4), [0.0, 1e-8, 0.5, 1e4]
    options = {"basis": problem.degree and hf.Polynomial(problem.degree), **problem._options}
    choice = hf.select(problem.X, problem.y, ridge=strengths, criterion=criterion, **options)
    folds = choice.folds if criterion == "cv" else np.arange(20)
    assert_allclose(choice.scores, [rational_score(problem, folds, s) for s in strengths], 1e-11)


def test_an_outlier_in_one_fold_leaves_the_fit_that_omits_it_exact():
    x, y, w = curve()
    folds = np.arange(len(y)) % 3
    X = np.c_[x, w]
    X[0, 1] = 1e25
    choice = hf.select(X, y, [None], folds=folds)
    errors = squared_errors(X, y, np.ones(len(y)), folds)
    assert_allclose(choice.fold_scores[0], [errors[folds == k].mean() for k in range(3)], 1e-10)


@pytest.mark.parametrize("criterion", ["cv", "loo"])
def test_penalties_are_crossed_with_bases(criterion):
    x, y, w = curve(30)
    bases, strengths = [hf.Polynomial(2), hf.Polynomial(12)], [0, 1e-4, 1.0, 100.0]
    choice = hf.select(x, y, bases, ridge=strengths, weights=w, criterion=criterion)
    folds = choice.folds if criterion == "cv" else np.arange(len(y))
    options = [{"basis": basis, "ridge": each} for basis in bases for each in strengths]
    assert_allclose(
        choice.scores, [squared_errors(x, y, w, folds, **each).mean() for each in options], 1e-10
    )
    assert_array_equal(choice.best.coef, hf.fit(x, y, weights=w, **options[choice.index]).coef)
    assert_allclose(choice.table()["train"][6], hf.fit(x, y, weights=w, **options[6]).mse, 1e-13)


@pytest.mark.parametrize(("columns", "standardize"), [(4, True), (40, False), (300, False)])
def test_penalties_as_candidates(columns, standardize):
    rng = np.random.default_rng(0)
    X, (_, y, w) = rng.normal(size=(20, columns)), curve(20)
    penalties = [hf.Ridge(each, standardize=standardize) for each in (0.1, 30.0)]
    choice = hf.select(X, y, penalties, weights=w, groups=np.arange(20) // 2)
    truth = [squared_errors(X, y, w, choice.folds, ridge=each).mean() for each in penalties]
    assert_allclose(choice.scores, truth, 1e-10)


def test_mixed_bases_score_as_they_do_alone():
    x, y, _ = curve()
    bumps = [hf.Gaussian(count, width) for count in (4, 7) for width in (0.5, 1.0)]
    candidates = [*bumps, hf.Spline(5), hf.Spline(6), [hf.Polynomial(1), np.sin], np.cos, None]
    alone = [hf.select(x, y, [each]).scores[0] for each in candidates]
    assert_allclose(hf.select(x, y, candidates).scores, alone, 1e-12)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("option", ["weights", "sigma"])
def test_information_criteria_are_the_fits_own(criterion, option):
    x, y, w = curve()
    choice = hf.select(x, y, DEGREES, criterion=criterion, **{option: w})
    fits = [hf.fit(x, y, basis=basis, **{option: w}) for basis in DEGREES]
    assert_allclose(choice.scores, [getattr(fit, criterion) for fit in fits], 1e-13)
    terms = fits[3].residuals ** 2 * (w / fits[3].sigma2_ml if option == "weights" else w**-2)
    assert_allclose(choice.table()["se"][3], np.sqrt(len(y)) * terms.std(ddof=1), 1e-10)


FORMULAS = [
    "y ~ x",
    "y ~ z + x + site",
    "y ~ site * x",
    "y ~ 0 + site + poly(x, 3)",
    "y ~ poly(x, 3) + site + z",
    "y ~ x + offset(z)",
]


@pytest.mark.parametrize("stored", [False, True])
def test_formulas_share_the_rows_that_are_complete_for_all(stored, tmp_path):
    data = table().with_columns(z=pl.when(pl.col("w") > 0.7).then("z"))
    data.write_parquet(path := tmp_path / "data.parquet")
    choice, common = hf.select(FORMULAS, path if stored else data, weights="w"), data.drop_nulls()
    for formula, score in zip(FORMULAS, choice.scores, strict=True):
        total = 0.0
        for k in range(5):
            held = common.filter(choice.folds == k)
            fit = hf.fit(formula, common.filter(choice.folds != k), weights="w")
            total += held["w"].to_numpy() @ (held["y"].to_numpy() - fit.predict(held)) ** 2
        assert_allclose(score, total / len(common), 1e-10)
    simple = hf.select(["y ~ poly(x, 3)", "y ~ z"], data, criterion="bic").best
    assert_allclose(simple.fitted, hf.fit("y ~ poly(x, 3)", common).fitted, 1e-12)
    assert (len(simple.residuals), simple.n_dropped) == (len(common), len(data) - len(common))


def test_folds_are_even_seeded_and_free_of_threads():
    x, y, _ = curve(150_003)
    one, two = (hf.select(x, y, DEGREES[:5], threads=count, seed=4) for count in (1, 2))
    assert_array_equal(one.fold_scores, two.fold_scores)
    assert np.ptp(np.bincount(one.folds)) == 1
    assert 0.19 < np.mean(one.folds == hf.select(x, y, [None], seed=5).folds) < 0.21
    assert 0.19 < np.mean(one.folds[5:] == one.folds[:-5]) < 0.21


def test_the_standard_error_is_that_of_the_folds_mean():
    choice = hf.select(*curve(80)[:2], DEGREES, folds=4)
    assert_allclose(choice.table()["se"], choice.fold_scores.std(axis=1, ddof=1) / 2, 1e-12)


def test_groups_stay_whole():
    data = table().with_columns(team=pl.format("t{}", pl.int_range(90) % 13))
    folds = hf.select(FORMULAS, data, groups="team", folds=4).folds
    assert len(set(zip(data["team"], folds, strict=True))) == 13
    assert np.ptp(np.bincount(folds)) <= 7


def test_time_order_is_scikit_learns_split():
    x, y, _ = curve()
    truth = [
        np.mean((y[test] - hf.fit(x[train], y[train]).predict(x[test])) ** 2)
        for train, test in TimeSeriesSplit(4).split(x)
    ]
    assert_allclose(hf.select(x, y, [None], time=True, folds=4).fold_scores[0], truth, 1e-12)
    order = np.random.default_rng(0).permutation(len(y))
    days = np.datetime64("2020-01-01") + order
    choice = hf.select(x[order], y[order], [None], time=days, folds=4)
    assert_allclose(choice.fold_scores[0], truth, 1e-12)
    assert_array_equal(choice.folds == -1, order < 19)


def test_the_one_standard_error_rule_takes_the_simplest_close_candidate():
    x, y, _ = curve(60)
    degrees = [hf.Polynomial(degree) for degree in range(9, 0, -1)]
    choice = hf.select(x, y - 0.8 * x**3, degrees, one_se=True)
    rows = choice.table().sort("score")
    close = rows.filter(pl.col("score") <= rows["score"][0] + rows["se"][0])
    assert choice.label == close.sort("df")["candidate"][0] != rows["candidate"][0]
    assert "one standard error" in repr(choice)


def test_a_winner_at_the_edge_is_pointed_out():
    x, y, _ = curve()
    short = hf.select(x, y, DEGREES[:4])
    assert short.at_edge
    assert "edge: Polynomial degree 3 is the greatest" in repr(short)
    assert "edge" not in repr(hf.select(x, y, DEGREES))
    assert "ridge 10 is the least" in repr(hf.select(x, y, ridge=[1e4, 10, 1e3]))


@pytest.mark.parametrize("criterion", ["cv", "loo", "aic"])
@pytest.mark.parametrize("unit", [2.0**-600, 1.0, 2.0**600])
def test_exact_data_in_any_unit_gets_the_simplest_exact_model(criterion, unit):
    x = np.arange(40.0)
    choice = hf.select(x, unit * (x**2 - x), DEGREES[::-1], criterion=criterion)
    assert choice.label == "Polynomial(2)"


@pytest.mark.parametrize("criterion", ["cv", "loo"])
def test_a_level_in_one_row_is_noted(criterion):
    data = table().with_columns(site=pl.Series(["rare", *table()["site"][1:]]))
    choice = hf.select(["y ~ x", "y ~ x + site"], data, criterion=criterion)
    assert np.isfinite(choice.scores).all()
    assert "In y ~ x + site, a coefficient could not be estimated" in repr(choice)


def test_labels_tables_and_pickles():
    data = pd.DataFrame(table().to_dict(as_series=False))
    choice = hf.select({"line": "y ~ x", "<b>": "y ~ poly(x, 3)"}, data, ridge=[0, "auto"])
    assert isinstance(choice, hf.Selection)
    assert choice.table().candidate.tolist()[::3] == ["line, ridge 0", "<b>, ridge auto"]
    assert "<b>" not in choice._repr_html_()
    assert repr(pickle.loads(pickle.dumps(choice))) == repr(choice)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": None}, "nothing to choose"),
        ({"candidates": []}, "empty"),
        ({"candidates": range(1, 5)}, "hf.Polynomial"),
        ({"criterion": "r2"}, "'cv', 'loo', 'aic', 'bic' or 'evidence'"),
        ({"folds": 1}, "from 2"),
        ({"folds": 30}, "do not fill 30 folds"),
        ({"folds": np.zeros(20)}, "distinct labels"),
        ({"groups": np.arange(20) % 3}, "as many groups"),
        ({"groups": np.arange(20), "time": True}, "only one"),
        ({"groups": np.arange(20), "criterion": "loo"}, 'criterion="cv"'),
        ({"ridge": [-1]}, "from 0 up"),
        ({"fold": 3}, "folds"),
        ({"y": np.ones((20, 2))}, "one response"),
        ({"y": np.r_[np.ones(19), np.nan]}, "row 19"),
        ({"candidates": [hf.Polynomial(19)], "criterion": "aic"}, "no candidate"),
    ],
)
def test_mistakes_are_explained(options, message):
    x, y, _ = curve(20)
    with pytest.raises(hf.HatfitError, match=message):
        hf.select(**{"X": x, "y": y, "candidates": DEGREES[:3], **options})


def test_different_responses_are_not_compared():
    with pytest.raises(hf.HatfitError, match="different responses"):
        hf.select(["y ~ x", "z ~ x"], table())


def test_the_plot_shows_training_and_validation_error():
    choice = hf.select(*curve()[:2], DEGREES[::-1])
    ax = choice.plot().axes[0]
    drawn = [np.asarray(line.get_ydata(), float).tolist() for line in ax.lines]
    assert choice.scores[::-1].tolist() in drawn
    assert choice.table()["train"].to_list()[::-1] in drawn
    assert ax.get_xlabel() == "Polynomial degree"


@pytest.mark.parametrize("columns", [4, 300])
def test_the_ridge_path_passes_through_the_fits(columns):
    X, y = np.random.default_rng(0).normal(size=(20, columns)), curve(20)[1]
    lines = hf.fit(X, y, ridge=hf.Ridge(2.0, standardize=True)).plot("ridge").axes[0].lines
    line = next(each for each in lines if each.get_label().startswith("x"))
    j, (strength, value) = int(line.get_label()[1:]), line.get_xydata()[30]
    fit = hf.fit(X, y, ridge=hf.Ridge(strength, standardize=True))
    assert_allclose(value, fit.coef[j] * X[:, j - 1].std(), 1e-9)


def test_formulas_may_come_from_a_generator_but_must_come_first():
    data = {"x": [1, 2, 3, 4, 5, 6], "y": [1.1, 3.8, 9.2, 15.9, 25.1, 35.8]}
    formulas = (f"y ~ I(x^{power})" for power in (1, 2, 3))
    assert hf.select(formulas, data, criterion="loo").label == "y ~ I(x^2)"
    with pytest.raises(hf.OptionError, match="formulas come first"):
        hf.select(data, ["y ~ x"])
