"""Linear least squares that is right to the last digit, at the speed of reading the data.

Examples
--------
>>> import hatfit as hf
>>> hf.fit([1, 2, 3], [3, 5, 7]).coef
array([1., 2.])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hatfit.errors import ConvergenceError, DataError, FormulaError, HatfitError, OptionError
from hatfit.version import __version__ as __version__

if TYPE_CHECKING:
    from hatfit.api.accumulator import Accumulator as Accumulator
    from hatfit.api.compare import compare as compare
    from hatfit.api.constraints import Through as Through
    from hatfit.api.covariance import Cluster as Cluster
    from hatfit.api.covariance import NeweyWest as NeweyWest
    from hatfit.api.fit import fit as fit
    from hatfit.api.groups import fit_groups as fit_groups
    from hatfit.api.load import load as load
    from hatfit.api.rolling import fit_rolling as fit_rolling
    from hatfit.api.select import select as select
    from hatfit.basis.fourier import Fourier as Fourier
    from hatfit.basis.gaussian import Gaussian as Gaussian
    from hatfit.basis.polynomial import Polynomial as Polynomial
    from hatfit.basis.sigmoid import Sigmoid as Sigmoid
    from hatfit.basis.smooth import Smooth as Smooth
    from hatfit.basis.spline import Spline as Spline
    from hatfit.data.files import read as read
    from hatfit.model.fit import Fit as Fit
    from hatfit.model.fits import Fits as Fits
    from hatfit.model.selection import Selection as Selection
    from hatfit.noise.autoregressive import AR1 as AR1
    from hatfit.noise.covariance import Covariance as Covariance
    from hatfit.noise.robust import Bisquare as Bisquare
    from hatfit.noise.robust import Huber as Huber
    from hatfit.noise.variance import Variance as Variance
    from hatfit.solvers.iterative.cg import CG as CG
    from hatfit.solvers.iterative.gd import GD as GD
    from hatfit.solvers.iterative.sgd import SGD as SGD
    from hatfit.solvers.penalty import Ridge as Ridge
    from hatfit.solvers.prior import Prior as Prior

# Each name is imported when first used, so that `hatfit --help` does not wait for Numba.
_HOMES = {
    "Accumulator": "api.accumulator",
    "Cluster": "api.covariance",
    "Fit": "model.fit",
    "Fits": "model.fits",
    "Fourier": "basis.fourier",
    "Gaussian": "basis.gaussian",
    "NeweyWest": "api.covariance",
    "Polynomial": "basis.polynomial",
    "Prior": "solvers.prior",
    "Selection": "model.selection",
    "Sigmoid": "basis.sigmoid",
    "Smooth": "basis.smooth",
    "Spline": "basis.spline",
    "Through": "api.constraints",
    "AR1": "noise.autoregressive",
    "Bisquare": "noise.robust",
    "Covariance": "noise.covariance",
    "Huber": "noise.robust",
    "Variance": "noise.variance",
    "Ridge": "solvers.penalty",
    "CG": "solvers.iterative.cg",
    "GD": "solvers.iterative.gd",
    "SGD": "solvers.iterative.sgd",
    "compare": "api.compare",
    "fit": "api.fit",
    "fit_groups": "api.groups",
    "fit_rolling": "api.rolling",
    "load": "api.load",
    "read": "data.files",
    "select": "api.select",
}

__all__ = ["ConvergenceError", "DataError", "FormulaError", "HatfitError", "OptionError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hatfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"hatfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
