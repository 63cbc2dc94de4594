import numpy as np
import pytest
import scipy.sparse as sp
from flint import arb, arb_mat, ctx
from numpy.testing import assert_allclose

import hatfit as hf
from hatfit.noise import cholesky
from tests.dense_gls import correlations, gls
from tests.exact import score

N = 60


def matrices():
    t, rng = np.arange(N), np.random.default_rng(0)
    sd, order = rng.uniform(0.1, 10, N), rng.permutation(N)
    banded = sp.diags([0.2, 0.5, 1.1, 0.5, 0.2], range(-2, 3), (N, N)).toarray()
    return {
        "dense": correlations(0.9, t) * np.outer(sd, sd),
        "ill-conditioned": np.exp(-(np.subtract.outer(t, t) ** 2) / 50) + 1e-10 * np.eye(N),
        "banded": banded,
        "sparse": sp.csr_array(banded),
        "scrambled": sp.coo_matrix(banded[np.ix_(order, order)]),
        "diagonal": sp.diags(sd),
        "ones vanish": np.minimum.outer(t, t) + 1.0,
    }


def in_full(C):
    return C.toarray() if sp.issparse(C) else C


@pytest.mark.parametrize("name", matrices())
@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_thirteen_digits_against_exact_arithmetic(name, offset):
    C, rng = matrices()[name], np.random.default_rng(1)
    x = offset + rng.normal(size=(N, 3))
    y = 7 + x @ [1.0, -2.0, 3.0] + rng.normal(size=N)
    fit = hf.fit(x, y, noise=hf.Covariance(C, known=False))
    with ctx.workprec(600):
        V, X = arb_mat(in_full(C).tolist()), arb_mat(np.c_[np.ones(N), x].tolist())
        Y, solved = arb_mat(y[:, None].tolist()), V.solve(X).transpose()
        inverse = (solved * X).inv()
        r = Y - X * (coef := inverse * solved * Y)
        variance = (r.transpose() * V.solve(r))[0, 0] / arb(N - 4)
        se = [float((variance * inverse[j, j]).sqrt()) for j in range(4)]
    assert score(fit.coef, [float(b) for b in coef.entries()]) >= 13
    assert score(fit.se, se) >= 13


@pytest.mark.parametrize("name", ["dense", "scrambled"])
@pytest.mark.parametrize("known", [True, False])
def test_factors_missing_rows_and_several_responses(name, known):
    C, rng = matrices()[name], np.random.default_rng(2)
    d = {"x": rng.normal(size=N), "g": rng.choice(["a", "b", "c"], N)}
    d |= {"u": rng.normal(size=N), "v": rng.normal(size=N)}
    d["x"][[3, 40]] = np.nan
    fits = hf.fit("cbind(u, v) ~ x * g", d, noise=hf.Covariance(C, known=known))
    used = ~np.isnan(d["x"])
    for response, fit in fits.items():
        X = fit.design(d)[used]
        dense = gls(X, d[response][used], in_full(C)[np.ix_(used, used)], known=known)
        assert_allclose([fit.coef, fit.se], [dense.coef, dense.se], rtol=1e-10)
        assert fit.loglik == pytest.approx(dense.loglik)
        assert np.isnan(fit.chi2) != known
        assert_allclose(fit.residuals, d[response][used] - X @ dense.coef, atol=1e-10)


def test_a_long_band_is_never_made_dense():
    n, rng = 200_000, np.random.default_rng(3)
    shocks, x = rng.normal(size=n + 1), rng.normal(size=n)
    C = sp.diags([0.5, 1.25, 0.5], [-1, 0, 1], (n, n))
    fit = hf.fit(x, 2 * x + shocks[1:] + 0.5 * shocks[:-1], noise=hf.Covariance(C))
    assert fit.chi2 / n == pytest.approx(1, abs=0.01)
    assert fit.se[1] == pytest.approx((0.75 / n) ** 0.5, rel=0.01)


def changed(i, j, value, both=False):
    C = np.eye(N)
    C[i, j] = value
    C[j, i] = value if both else C[j, i]
    return C


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("C", "message"),
    [
        (changed(2, 5, 0.5), r"not symmetric: C\[., .\]"),
        (changed(2, 5, np.nan, both=True), "not finite"),
        (changed(2, 5, 1.5, both=True), "not positive definite: row 5"),
        (changed(2, 5, 1.0, both=True), "not positive definite"),
        (changed(4, 4, -1.0), r"C\[4, 4\] is -1"),
        (np.eye(N - 1), r"shape \(59, 59\), but the data has 60 rows"),
    ],
)
def test_a_bad_matrix_is_named(C, message, form):
    with pytest.raises(hf.DataError, match=message):
        hf.fit(np.arange(N), np.arange(N) % 7, noise=hf.Covariance(form(C)))


def test_a_matrix_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(cholesky, "usable_memory", lambda: 1e9)
    n = 20_000
    arrow = sp.lil_array(sp.eye(n))
    arrow[0, 1:] = arrow[1:, 0] = 1e-3
    for C in (arrow, np.broadcast_to(1.0, (n, n))):
        with pytest.raises(hf.DataError, match="too large for memory"):
            hf.fit(np.arange(n), np.arange(n) % 7, noise=hf.Covariance(C))
