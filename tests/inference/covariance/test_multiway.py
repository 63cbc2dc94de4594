"""Several ways of clustering, against the dense formula."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hatfit as hf


def dense(X, y, *ways):
    half = np.linalg.solve(X.T @ X, X.T * (y - X @ np.linalg.lstsq(X, y)[0]))
    shared = np.any([np.equal.outer(way, way) for way in ways], axis=0)
    least, (n, k) = min(len(set(way)) for way in ways), X.shape
    return least / (least - 1) * (n - 1) / (n - k) * half @ shared @ half.T


@pytest.mark.parametrize("count", [2, 3])
def test_rows_that_share_any_cluster_count_once(count, tmp_path):
    rng = np.random.default_rng(0)
    ways = rng.integers(0, [[30], [25], [40]], (3, 900))[:count]
    x, y = rng.normal(size=(2, 900)) + np.sin(ways).sum(axis=0)
    expected = dense(np.c_[np.ones(900), x], y, *ways)
    assert_allclose(hf.fit(x, y, cov=hf.Cluster(*ways)).cov, expected, rtol=1e-12)
    names = list("abc")[:count]
    data = pl.DataFrame({"x": x, "y": y, **dict(zip(names, ways, strict=True))})
    data.with_columns(a=pl.format("firm {}", "a")).write_csv(tmp_path / "data.csv")
    fit = hf.fit("y ~ x", tmp_path / "data.csv", cov=hf.Cluster(*names))
    assert_allclose(fit.cov, expected, rtol=1e-12)
    assert "30 clusters by a and 25 clusters by b" in str(fit)
    assert "tests on 24 degrees of freedom" in str(fit)


def test_negative_eigenvalues_are_set_to_zero():
    rng = np.random.default_rng(1)
    X, y, ways = rng.normal(size=(60, 5)), rng.normal(size=60), rng.integers(0, 4, (2, 60))
    values, vectors = np.linalg.eigh(dense(np.c_[np.ones(60), X], y, *ways))
    assert values.min() < 0
    fit = hf.fit(X, y, cov=hf.Cluster(*ways))
    assert_allclose(fit.cov, vectors * values.clip(0) @ vectors.T, atol=1e-14)
    assert "negative eigenvalues set to zero" in str(fit)
    for unit in (1e-9, 1e9):
        scaled = hf.fit(X * [1, unit, 1, 1, 1] + 1000, y, cov=hf.Cluster(*ways))
        assert (scaled.se > 0).all()
