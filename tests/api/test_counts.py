"""Frequency weights, against the fit to the rows when they are physically repeated."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hatfit as hf
from hatfit.basis import quantiles
from hatfit.cli.app import run

STATISTICS = "coef se p nobs df_resid rss r2 adj_r2 residual_sd loglik aic bic mse rank".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(18), 90
    x, z, g = rng.uniform(1, 4, n), rng.normal(size=n), rng.choice(list("abc"), n)
    y = np.exp(1 + np.sin(2 * x) / 2 + z / 5 + (g == "b") / 3 + rng.normal(0, 0.1, n) * x)
    columns = {"x": x, "z": z, "g": g, "y": y, "v": y + rng.normal(size=n)}
    columns |= {"w": rng.uniform(0.5, 2, n), "n": rng.integers(0, 6, n)}
    data = pd.DataFrame(columns | {"firm": rng.integers(0, 40, n), "lab": rng.integers(0, 7, n)})
    data.loc[3, ["z", "n"]] = np.nan, 2
    data.loc[5, ["g", "x", "n"]] = "never", 1e6, 0
    return data


def repeated(data):
    return data.loc[data.index.repeat(data.n)]


def both(formula, data, function=hf.fit, **options):
    return function(formula, data, counts="n", **options), function(
        formula, repeated(data), **options
    )


def close(found, expected, rtol=1e-11, name=""):
    if isinstance(expected, pd.DataFrame):
        found, expected = found.select_dtypes("number"), expected.select_dtypes("number")
    np.testing.assert_allclose(found, expected, rtol, 1e-13, err_msg=name)


def same(fit, oracle, rtol=1e-11, names=STATISTICS):
    for name in names:
        close(getattr(fit, name), getattr(oracle, name), rtol, name)


def first_copies(values, oracle):
    return np.asarray(values)[~oracle.augment().dropna().index.duplicated()]


@pytest.mark.parametrize("weighting", [{}, {"weights": "w"}, {"sigma": "w"}, {"sigma": 0.5}])
@pytest.mark.parametrize(
    "cov", ["classical", "HC0", "HC1", "HC2", "HC3", hf.Cluster("firm", "lab")]
)
def test_the_statistics_are_those_of_the_repeated_rows(table, weighting, cov):
    fit, oracle = both("y ~ x + z + g", table, cov=cov, **weighting)
    same(fit, oracle)
    assert fit.names == oracle.names
    assert type(fit.nobs) is int


@pytest.mark.parametrize(
    "terms",
    ["poly(x, 3)", "scale(x) + I(scale(z)^2)", "bs(x, 6)", "ns(x, 4) * g", "cut(x, 3)", "0 + x"],
)
def test_transforms_learn_from_every_copy(table, terms):
    same(*both(f"y ~ {terms}", table), 1e-9)


def test_knots_are_exact_when_the_values_do_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(quantiles, "CAPACITY", 64)
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=6000), "y": rng.normal(size=6000)})
    data["n"] = np.where(data.x > 2, 60, rng.integers(0, 3, 6000))
    same(*both("y ~ ns(x, 3)", data), 1e-9)


@pytest.mark.parametrize(
    ("formula", "options", "rtol"),
    [
        ("y ~ x + z + g", {"ridge": hf.Ridge(30.0, standardize=True)}, 1e-11),
        ("y ~ poly(x, 5) + z + g", {"ridge": "auto", "weights": "w"}, 1e-6),
        ("y ~ x + z + g", {"ridge": "evidence"}, 1e-6),
        ("y ~ x + z", {"prior": hf.Prior(0, sd=0.3)}, 1e-6),
        ("y ~ x + z", {"constraints": "x + z = 1", "cov": "HC3"}, 1e-11),
        ("y ~ s(x, k = 8) + g", {}, 1e-6),
        ("y ~ te(x, z, k = 4)", {"weights": "w"}, 1e-5),
        ("y ~ x + z", {"noise": hf.Huber(), "weights": "w"}, 1e-8),
        ("y ~ x + z", {"noise": hf.Bisquare()}, 1e-8),
        ("y ~ x + z", {"noise": hf.Variance("~ scale(x) + g"), "cov": "HC3"}, 1e-6),
        ("y ~ x + z", {"noise": hf.Variance("fitted", method="ML")}, 1e-6),
        ("y ~ x + z", {"solver": "cg"}, 1e-6),
        ("y ~ x + g", {"solver": hf.GD(step=0.1, max_iter=5, tol=0), "ridge": 2}, 1e-9),
    ],
)
def test_other_estimators_see_every_copy(table, formula, options, rtol):
    same(*both(formula, table, **options), rtol)


@pytest.mark.parametrize("cov", ["classical", "HC1", hf.Cluster("firm")])
def test_a_repeated_row_is_no_singleton(table, cov):
    fit, oracle = both("y ~ x + z | firm + lab", table, cov=cov, weights="w")
    same(fit, oracle, names=[*STATISTICS, "n_singletons", "r2_within"])
    close(fit.fixed_effects["firm"], oracle.fixed_effects["firm"], 1e-9)
    new = table.loc[fit.influence().index[:5]]
    close(fit.interval(new), oracle.interval(new), 1e-9)
    close(fit.influence(), first_copies(oracle.influence(), oracle), 1e-9)
    assert 0 < fit.n_singletons < hf.fit("y ~ x + z | firm + lab", table[table.n > 0]).n_singletons


@pytest.mark.parametrize("weighting", [{}, {"weights": "w"}, {"sigma": "w"}])
def test_results_for_each_row_are_those_of_one_copy(table, weighting):
    data = table.copy()
    data.loc[0, ["y", "n"]] = 1e6, 1  # Its studentised residual takes a refit.
    for own in table, data:
        fit, oracle = both("y ~ x + z + g", own, **weighting)
        for name in "residuals", "fitted", "leverage":
            close(getattr(fit, name), first_copies(getattr(oracle, name), oracle))
        close(fit.influence(), first_copies(oracle.influence(), oracle), 1e-9)
        close(fit.dfbetas(), first_copies(oracle.dfbetas(), oracle), 1e-9)
        close(fit.project(own.y[fit.influence().index]), fit.fitted, 1e-9)
        assert fit.augment().fitted.notna().equals((own.n > 0) & own.z.notna())


@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ s(x, k = 4)"])
def test_the_checks_agree_but_for_those_of_order(table, formula):
    fit, oracle = both(formula, table, sigma="w")
    for ours, theirs in zip(fit.check(), oracle.check(), strict=True):
        if ours.name in ("Durbin-Watson", "Breusch-Godfrey"):
            assert ours.ok is None
        else:
            close([ours.statistic, ours.p], [theirs.statistic, theirs.p], 1e-6, ours.name)


@pytest.mark.parametrize("weighting", [{}, {"weights": "1 / x"}])
def test_estimands_and_intervals_agree_also_after_saving(table, weighting, tmp_path):
    fit, oracle = both("log(y) ~ poly(x, 2) * g + z", table, **weighting)
    fit.save(tmp_path / "model.json")
    new = table.iloc[6:10]
    for each in fit, hf.load(tmp_path / "model.json"):
        same(each, oracle, 1e-9)
        close(each.means("g"), oracle.means("g"), 1e-9)
        close(each.anova(), oracle.anova(), 1e-8)
        close(each.predict(new, scale="original"), oracle.predict(new, scale="original"), 1e-9)
        close(each.interval(new, kind="prediction"), oracle.interval(new, kind="prediction"), 1e-9)
        assert f"{oracle.nobs} observations in {len(fit.fitted)} rows" in str(each.summary())
    close(fit.slopes("x", by="g"), oracle.slopes("x", by="g"), 1e-9)
    close(fit.at(fit.coef * 0.9).loglik, oracle.at(oracle.coef * 0.9).loglik, 1e-9)
    close(fit.at(fit.coef * 0.9).gradient, oracle.at(oracle.coef * 0.9).gradient, 1e-9)


def test_nested_fits_compare_as_those_of_the_repeated_rows_do(table):
    fits = zip(both("y ~ z", table), both("y ~ z + x + g", table), strict=True)
    ours, theirs = (hf.compare(*pair) for pair in fits)
    close(ours.table(), theirs.table())
    assert "counts" in ours.to_markdown().lower()


@pytest.mark.parametrize(
    "options", [{}, {"sigma": "w"}, {"cov": "HC3", "weights": "w"}, {"ridge": 2}]
)
def test_groups(table, options):
    fits, oracle = both("y ~ x + z", table, hf.fit_groups, by="g", **options)
    assert list(fits) == list(oracle)
    assert not fits.empty
    same(fits, oracle, names=["coef", "se", "nobs", "r2"])
    same(fits["b"], oracle["b"])


@pytest.mark.parametrize("options", [{}, {"missing": "each"}, {"weights": ["w", "x"]}])
@pytest.mark.parametrize("cov", ["classical", "HC2"])
def test_several_responses(table, options, cov):
    data = table.assign(v=table.v.mask(table.index % 7 == 0))
    fits, oracle = both("cbind(y, v) ~ x + z", data, cov=cov, **options)
    same(fits["y"], oracle["y"])
    same(fits["v"], oracle["v"])
    close(np.unique(fits.residuals), np.unique(oracle.residuals), 1e-9)


@pytest.mark.parametrize(
    ("shape", "responses", "options"),
    [
        ((30, 3), 70, {}),
        ((12, 300), 1, {"ridge": "auto"}),
        ((12, 300), 1, {"ridge": 3, "sigma": 2}),
    ],
)
def test_arrays_of_many_responses_or_many_columns(shape, responses, options):
    rng = np.random.default_rng(2)
    X, n = rng.normal(size=shape), rng.integers(0, 4, shape[0])
    y = (X[:, :1] + rng.normal(size=(shape[0], responses))).squeeze()
    fit = hf.fit(X, y, counts=n, **options)
    oracle = hf.fit(X.repeat(n, 0), y.repeat(n, 0), **options)
    same(fit, oracle, 1e-6, ["coef", "nobs", "df_resid"])
    if options.get("ridge") == "auto":
        # A copy predicts its twin, so the score is flat as λ goes to 0, where se is like √λ.
        oracle = hf.fit(X.repeat(n, 0), y.repeat(n, 0), ridge=fit.ridge)
    same(fit, oracle, 1e-6, ["se"])


def test_a_sparse_matrix_and_a_file(table, tmp_path):
    data = table.dropna()
    oracle = hf.fit("y ~ x + z", repeated(data))
    same(hf.fit(sparse.csr_array(data[["x", "z"]].to_numpy()), data.y, counts=data.n), oracle)
    data[["y", "x", "n", "z"]].to_csv(tmp_path / "rows.csv", index=False)
    same(hf.fit("y ~ .", tmp_path / "rows.csv", counts="n"), oracle)


@pytest.mark.parametrize(
    "options",
    [{"criterion": "loo"}, {"criterion": "bic"}, {"criterion": "evidence"}, {"groups": "firm"}],
)
def test_selection(table, options):
    formulas = ["y ~ x", "y ~ poly(x, 4) + z"]
    choice, oracle = both(formulas, table, hf.select, weights="w", **options)
    close(choice.table(), oracle.table(), 1e-6)
    same(choice.best, oracle.best, 1e-6)


def test_plots_follow_the_copies(table):
    fit, oracle = both("y ~ x + z", table)
    ours, theirs = (each.plot("residuals").axes[0].lines[-1].get_xydata() for each in (fit, oracle))
    close(ours, theirs, 1e-9)
    ours, theirs = (each.plot("effects").axes[0].lines[0].get_xydata() for each in (fit, oracle))
    close(ours, theirs, 1e-9)


def test_the_command_takes_counts_and_a_subset(table, tmp_path, capsys, monkeypatch):
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    arguments = ["fit", str(path), "y ~ x", "--counts", "n", "--subset", "g == 'a'"]
    monkeypatch.setattr("sys.argv", ["hatfit", *arguments])
    with suppress(SystemExit):
        run()
    assert f"{table.n[table.g == 'a'].sum()} observations in" in capsys.readouterr().out


def test_huge_counts_cost_nothing():
    fit = hf.fit([0, 0, 1, 1], [0, 1, 0, 1], counts=np.array([3, 1, 1, 3]) * 10**12)
    assert fit.nobs == 8 * 10**12
    close(fit.coef, [0.25, 0.5])
    close(fit.se[1], np.sqrt(1.5e12 / (8e12 - 2) / 2e12))


@pytest.mark.parametrize("count", [-1, 1.5, np.inf])
def test_a_count_must_be_a_whole_number(count):
    with pytest.raises(hf.DataError, match=r"counts is .* in row 2. It must be a whole number"):
        hf.fit([1, 2, 3, 4], [1, 3, 2, 5], counts=[1, 2, count, 1])


def test_a_missing_count_is_a_missing_value():
    data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "n": [2, None, 2, 1]}
    fit = hf.fit("y ~ x", data, counts="n")
    assert (fit.nobs, fit.n_dropped) == (5, 1)
    with pytest.raises(hf.DataError, match="'n' has a missing value"):
        hf.fit("y ~ x", data, counts="n", missing="error")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"noise": hf.AR1()}),
        ("y ~ x", {"noise": hf.Covariance(np.eye(90))}),
        ("y ~ x", {"cov": hf.NeweyWest(2)}),
        ("y ~ lag(x)", {}),
        ("y ~ x", {"solver": "sgd"}),
    ],
)
def test_what_needs_the_copies_in_order_is_refused(table, formula, options):
    with pytest.raises(hf.OptionError, match=r"counts=.*combined|combined with counts="):
        hf.fit(formula, table, counts="n", **options)


def test_random_folds_are_refused(table):
    with pytest.raises(hf.OptionError, match='criterion="loo"'):
        hf.select(["y ~ x", "y ~ z"], table, counts="n")


@pytest.mark.parametrize("name", ["freq_weights", "fweights", "frequency"])
def test_other_libraries_names_suggest_counts(name):
    with pytest.raises(hf.OptionError, match="Did you mean 'counts'"):
        hf.fit([1, 2, 3], [1, 3, 2], **{name: [1, 2, 3]})
