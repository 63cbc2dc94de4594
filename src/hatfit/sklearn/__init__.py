"""Estimators with scikit-learn's interface, solved by hatfit.

Examples
--------
>>> from hatfit.sklearn import LinearRegression
>>> model = LinearRegression().fit([[1], [2], [3]], [3, 5, 7])
>>> model.coef_, float(model.intercept_)
(array([2.]), 1.0)
"""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "hatfit.sklearn needs scikit-learn.\n  Install it with: pip install 'hatfit[sklearn]'",
        name="sklearn",
    )

from hatfit.sklearn.exact import LinearRegression, Ridge
from hatfit.sklearn.features import BasisFeatures
from hatfit.sklearn.gd import GDRegressor
from hatfit.sklearn.ridge_cv import RidgeCV
from hatfit.sklearn.sgd import SGDRegressor
from hatfit.sklearn.smooth import SmoothRegressor

__all__ = [
    "BasisFeatures",
    "GDRegressor",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
    "SmoothRegressor",
]
