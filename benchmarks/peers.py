"""Each peer at its best. A function here does the untimed work, and returns the call to time.

The call returns the coefficients, intercept first. Only statsmodels also finds standard errors.
"""

import logging

import numpy as np


def _estimator(model, X, y, weights):
    def call():
        model.fit(X, y, sample_weight=weights)
        slopes = model.coef_.T
        return np.concatenate([[model.intercept_], slopes]) if model.fit_intercept else slopes

    return call


def scikit_learn(X, y, weights=None, intercept=True):
    from sklearn.linear_model import LinearRegression

    return _estimator(LinearRegression(fit_intercept=intercept), X, y, weights)


def ridge(X, y, weights=None, intercept=True):
    from sklearn.linear_model import Ridge

    return _estimator(Ridge(0.0, solver="cholesky", fit_intercept=intercept), X, y, weights)


def intelex(X, y, weights=None, intercept=True):
    from sklearnex.linear_model import LinearRegression

    logging.getLogger("sklearnex").setLevel(logging.WARNING)  # pyfixest makes it log each fit.
    model = LinearRegression(fit_intercept=intercept and weights is None)

    def call():
        # Given weights it would hand the work to scikit-learn; scaling the rows is much faster.
        data = (X, y) if weights is None else _whitened(X, y, weights, intercept)
        coef = _estimator(model, *data, None)()
        if not hasattr(model, "_onedal_estimator"):
            raise RuntimeError("scikit-learn-intelex fell back to scikit-learn")
        return coef

    return call


def _whitened(X, y, weights, intercept):
    root = np.sqrt(weights)
    scaled = np.empty_like(X, shape=(len(X), intercept + X.shape[1]))
    scaled[:, : int(intercept)] = root[:, None]
    np.multiply(X, root[:, None], out=scaled[:, int(intercept) :])
    return scaled, y * root


def mend_polars_ds():
    """Restore a method that its weighted fit calls and Polars 2 removed. Frames are one chunk."""
    import polars as pl

    if not hasattr(pl.col("w"), "rechunk"):
        pl.Expr.rechunk = lambda self: self


def polars_ds(X, y, weights=None, intercept=True, solver="qr"):
    import polars as pl
    import polars_ds as pds

    frame = pl.DataFrame(np.asfortranarray(X), orient="row")
    inputs = frame.columns
    frame = frame.with_columns(y=y, w=weights).rechunk()
    mend_polars_ds()
    query = pds.lin_reg(
        *inputs,
        target="y",
        weights=None if weights is None else "w",
        add_bias=intercept,
        solver=solver,
        null_policy="ignore",
        singular_x_tol=0.0,
    )
    return lambda: np.roll(frame.select(query).item().to_numpy(), int(intercept))


def polars_ds_cholesky(X, y, weights=None, intercept=True):
    # Its compiled code knows only this spelling, and takes "cholesky" to mean QR.
    return polars_ds(X, y, weights, intercept, solver="choleskey")


def _with_ones(X, intercept):
    return np.column_stack([np.ones(len(X)), X]) if intercept else X


def statsmodels_fit(X, y, weights=None, intercept=True):
    """Return a call that gives the whole result."""
    from statsmodels.api import OLS, WLS

    design = _with_ones(X, intercept)
    if weights is None:
        return lambda: OLS(y, design, hasconst=intercept).fit()
    return lambda: WLS(y, design, weights, hasconst=intercept).fit()


def statsmodels(X, y, weights=None, intercept=True):
    fit = statsmodels_fit(X, y, weights, intercept)

    def call():
        result = fit()
        _ = result.bse
        return result.params

    return call


def lstsq(X, y, weights=None, intercept=True):
    if weights is not None:
        return lambda: np.linalg.lstsq(*_whitened(X, y, weights, intercept))[0]
    design = _with_ones(X, intercept)
    return lambda: np.linalg.lstsq(design, y)[0]


PEERS = {
    "intelex": intelex,
    "polars-ds": polars_ds,
    "polars-ds Cholesky": polars_ds_cholesky,
    "Ridge": ridge,
    "scikit-learn": scikit_learn,
    "statsmodels": statsmodels,
    "lstsq": lstsq,
}
