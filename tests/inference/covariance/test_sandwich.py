import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import signal, sparse, stats

import hatfit as hf
from tests.inference.textbook import close, filip, pieces, table


def meat(scores, cov, leverage, rank):
    """Sum the products of some rows' scores as each covariance is defined."""
    n = len(scores)
    if isinstance(cov, hf.Cluster):
        codes = np.unique(cov.groups, return_inverse=True)[1]
        sums, count = np.zeros((codes.max() + 1, scores.shape[1])), codes.max() + 1
        np.add.at(sums, codes, scores)
        return sums.T @ sums * count / (count - 1) * (n - 1) / (n - rank)
    if isinstance(cov, hf.NeweyWest):
        total = scores.T @ scores
        for lag in range(1, cov.lag + 1):
            cross = scores[lag:].T @ scores[:-lag]
            total += (1 - lag / (cov.lag + 1)) * (cross + cross.T)
        return total
    factor = {"HC0": 1, "HC1": n / (n - rank), "HC2": 1 / (1 - leverage)}
    return scores.T * factor.get(cov, (1 - leverage) ** -2.0) @ scores


def option(kind, rows):
    groups = np.random.default_rng(1).integers(0, max(20, rows // 3), rows)
    return {"cluster": hf.Cluster(groups), "lag": hf.NeweyWest(3)}.get(kind, kind)


KINDS = ["HC0", "HC1", "HC2", "HC3", "cluster", "lag"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("formula", "rows", "levels", "weights"),
    [
        ("y ~ a + b", 250_000, 2, None),
        ("y ~ g * a + b", 9_000, 20, "w"),
        ("y ~ 0 + g", 99, 5, "w"),
    ],
)
def test_the_covariance_is_its_definition_on_any_threads(kind, formula, rows, levels, weights):
    data, cov = table(rows, levels), option(kind, rows)
    fit = hf.fit(formula, data, weights=weights, cov=cov, threads=3)
    design, solver, r = pieces(fit, data, weights)
    leverage = np.einsum("ij,ji->i", design, solver)
    close(fit.cov, meat(solver.T * r[:, None], cov, leverage, fit.rank))
    assert (fit.cov == hf.fit(formula, data, weights=weights, cov=cov, threads=1).cov).all()


@pytest.mark.parametrize("kind", KINDS)
def test_filip_keeps_its_digits(kind):
    x, y, hat, solver, r = filip()
    cov = option(kind, len(x))
    expected = np.sqrt(np.diag(meat(solver.T * r[:, None], cov, np.diag(hat), 11)))
    fit = hf.fit(x, y, basis=hf.Polynomial(10), cov=cov)
    np.testing.assert_allclose(fit.se, expected, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_a_vast_offset_costs_no_digits(kind):
    data = table(600, 30).with_columns((pl.col("a") * 100).round())
    cov, moved = option(kind, 600), data.with_columns(pl.col("a") + 1e13)
    expected = hf.fit("y ~ a + g", data, cov=cov).se[1:]
    np.testing.assert_allclose(hf.fit("y ~ a + g", moved, cov=cov).se[1:], expected, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", [1e160, 1e-160])
@pytest.mark.parametrize("columns", [["y"], ["a"], ["w"], ["y", "a", "w"]])
def test_units_do_not_matter(kind, unit, columns):
    data, cov = table(200, 20), option(kind, 200)
    plain = hf.fit("y ~ a + g", data, weights="w", cov=cov)
    scaled = hf.fit("y ~ a + g", data.with_columns(pl.col(columns) * unit), weights="w", cov=cov)
    close(scaled.t, plain.t)


@pytest.mark.parametrize("lag", [0, 1, 700, 5000, 11_999])
def test_a_lag_may_be_longer_than_a_block(lag):
    data = table(12_000, 60)
    fit = hf.fit("y ~ a + g", data, cov=hf.NeweyWest(lag))
    _, solver, r = pieces(fit, data)
    scores, kernel = solver[1] * r, 1 - np.abs(np.arange(-lag, lag + 1)) / (lag + 1)
    close(fit.se[1] ** 2, scores @ signal.fftconvolve(scores, kernel)[lag : lag + len(r)])


@pytest.mark.parametrize("kind", ["text", "date", "float", "huge"])
def test_clusters_of_any_kind_may_span_the_batches_of_a_file(kind, tmp_path):
    rows = 300_000
    codes = np.random.default_rng(2).integers(0, 90_000, rows)
    labels = {
        "text": pl.Series(codes).cast(pl.String) + " id",
        "date": pl.Series(codes).cast(pl.Date),
        "float": 1 + codes * 2.0**-52,
        "huge": codes + 2**60,
    }[kind]
    data = table(rows).with_columns(id=labels)
    data.write_parquet(tmp_path / "data.parquet", row_group_size=50_000)
    expected = hf.fit("y ~ a + g", data, cov=hf.Cluster(codes)).cov
    for source in (data, tmp_path / "data.parquet"):
        close(hf.fit("y ~ a + g", source, cov=hf.Cluster("id")).cov, expected, 1e-13)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sparse_matrix_is_like_a_dense_one(kind):
    random = np.random.default_rng(3)
    X, y = random.normal(size=(500, 30)) * (random.random((500, 30)) < 0.1), random.normal(size=500)
    cov = option(kind, 500)
    close(hf.fit(sparse.csr_array(X), y, cov=cov).cov, hf.fit(X, y, cov=cov).cov)


def test_tests_and_intervals_follow_the_clusters():
    data = table(300, 12)
    X, groups = data.select("a", "b").to_numpy(), data["g"].rank("dense").to_numpy()
    fit = hf.fit("y ~ a + b", data, cov=hf.Cluster("g"))
    theirs = sm.OLS(data["y"].to_numpy(), sm.add_constant(X))
    theirs = theirs.fit(cov_type="cluster", cov_kwds={"groups": groups.astype(int)}, use_t=True)
    close(fit.conf_int(), theirs.conf_int())
    np.testing.assert_allclose(
        [*fit.p, fit.f], [*theirs.pvalues, theirs.f_test(np.eye(3)[1:]).fvalue], rtol=1e-9
    )
    close(fit.f_p, stats.f.sf(fit.f, 2, 11))
    assert "clustered, 12 clusters by g, tests on 11 degrees of freedom" in str(fit)


def test_known_sigma_acts_as_weights_but_keeps_z():
    data = table(100).with_columns(s=pl.col("w") ** -0.5)
    fit = hf.fit("y ~ a", data, sigma="s", cov="HC3")
    close(fit.se, hf.fit("y ~ a", data, weights="w", cov="HC3").se)
    close(fit.p, 2 * stats.norm.sf(np.abs(fit.t)))


def test_a_row_without_a_cluster_is_dropped():
    data = table(100, 10)
    gaps = data.with_columns(pl.col("g").replace("L003", None))
    fit = hf.fit("y ~ a", gaps, cov=hf.Cluster("g"))
    assert fit.n_dropped == 10
    close(fit.se, hf.fit("y ~ a", gaps.drop_nulls(), cov=hf.Cluster("g")).se)


def test_what_is_undefined_is_an_error():
    data = table(40)
    with pytest.raises(hf.DataError, match="one cluster"):
        hf.fit("y ~ a", data, cov=hf.Cluster(np.ones(40)))
    with pytest.raises(hf.DataError, match="its own coefficients"):
        hf.fit("y ~ g", data, cov=hf.Cluster("g"))
    with pytest.raises(hf.DataError, match="row 7 has leverage 1"):
        hf.fit("y ~ a + g", data.with_columns(data["g"].scatter(7, "rare")), cov="HC3")
    with pytest.raises(hf.OptionError, match="40 rows"):
        hf.fit("y ~ a", data, cov=hf.NeweyWest(40))
    assert np.isnan(hf.fit("y ~ a + b", data, cov=hf.Cluster(np.arange(40) % 2)).f)


@pytest.mark.parametrize("cov", ["HC0", "HC3", hf.Cluster([1, 2]), hf.NeweyWest(1)])
@pytest.mark.parametrize("sigma", [None, 1.0])
def test_no_degrees_of_freedom_give_no_errors(cov, sigma):
    assert np.isnan(hf.fit([1, 2], [3, 7], cov=cov, sigma=sigma).se).all()


def test_an_exact_fit_has_errors_of_zero():
    assert not hf.fit([1, 2, 3, 4], [3, 5, 7, 9], cov="HC3").se.any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "hc3", r"'HC3', hf.Cluster\(groups\) or hf.NeweyWest"),
        (lambda: hf.NeweyWest(-1), "whole number"),
        (lambda: hf.NeweyWest(1.5), "whole number"),
        (lambda: hf.Cluster(3), "label for each row"),
        (lambda: hf.Cluster([1, 2]), "clusters"),
        (lambda: hf.Cluster(["firm", "year"]), "two-way"),
        (lambda: hf.Cluster("g"), "X is an array"),
        (lambda: hf.Cluster(np.ones((3, 2))), "clusters"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises(hf.HatfitError, match=message):
        hf.fit(np.arange(3.0), np.array([1.0, 3, 2]), cov=make())
