"""The loss and the likelihood of a fit's data at other coefficients."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hatfit.arguments import invalid
from hatfit.errors import DataError, OptionError, suggestion
from hatfit.inference.statistics import gaussian_loglik
from hatfit.model.results import Results
from hatfit.numerics.types import Floats

if TYPE_CHECKING:
    from hatfit.inference.likelihood import SumOfSquares


class Loss(NamedTuple):
    """How well some coefficients fit the data. For a stack of them, each field is an array.

    Attributes
    ----------
    rss, mse
        Σ w r², and that over N. Neither includes a penalty.
    loglik
        The Gaussian log-likelihood, and never the restricted one. It is NaN for an M-estimate.
    gradient
        That of J = (RSS + penalty) / 2N, with the coefficients along the last axis.
    """

    rss: Any
    mse: Any
    loglik: Any
    gradient: Floats


class Likelihood(Results):
    """The part of a fit that evaluates other coefficients."""

    def at(self, coef: Any, sigma: Any = None) -> Loss:
        """Return the RSS, the MSE, the log-likelihood and J's gradient at any coefficients.

        It does not read the data, so a loaded model can do it. A noise model stays as it was
        fitted, and absorbed effects are fitted again.

        Parameters
        ----------
        coef
            A value for each of `names`, in order or by name. Further leading axes stack several
            sets. An aliased coefficient may be NaN, which counts as zero.
        sigma
            The standard deviation of a row of weight one, or one for each set. By default it is
            the fit's known sigma, or else the likeliest at these coefficients, √MSE.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit([1, 2, 3, 4], [2.0, 4.0, 6.0, 9.0])
        >>> there = fit.at([0, 2])
        >>> round(there.rss, 9), there.gradient.round(9)
        (1.0, array([-0.25, -1.  ]))
        >>> fit.at([[0, 2], [0, 3]], sigma=1).loglik.round(2)
        array([ -4.18, -15.18])
        """
        from hatfit.inference.likelihood import has_likelihood

        estimate, values = self._estimate, self._coefficients(coef)
        shape, n = values.shape[:-1], estimate.nobs
        scale = self._noise_scale(sigma, shape)
        flat, gradient = self._sum_of_squares(values.reshape(np.prod(shape, dtype=int), -1))
        norms = flat.reshape(shape)
        with np.errstate(over="ignore"):
            squares = norms * norms
        log_weights = estimate.log_weights if has_likelihood(estimate) else np.nan
        fields = squares, squares / n, gaussian_loglik(norms, n, log_weights, scale)
        rss, mse, loglik = (each if np.ndim(each) else float(each) for each in fields)
        return Loss(rss, mse, loglik, gradient.reshape(values.shape))

    @cached_property
    def _sum_of_squares(self) -> "SumOfSquares":
        from hatfit.inference.likelihood import SumOfSquares

        return SumOfSquares.of(self._estimate)

    def _coefficients(self, coef: Any) -> Floats:
        """Return the user's coefficients as an array, with the fit's along the last axis."""
        names = self.names
        keys = list(coef.keys()) if hasattr(coef, "keys") else []
        try:
            if any(isinstance(key, str) for key in keys):
                _require_names(keys, names)
                coef = np.stack(np.broadcast_arrays(*(coef[name] for name in names)), axis=-1)
            values = np.atleast_1d(np.asarray(coef).astype(np.float64, casting="same_kind"))
        except DataError:
            raise
        except (TypeError, ValueError):
            raise invalid("coef", "numbers, one for each coefficient", coef) from None
        if values.shape[-1] != len(names) or not values.size:
            raise DataError(
                f"coef has shape {values.shape}, but the model has {len(names):,} coefficient(s)."
                f"\n  Give one for each of fit.names, which starts with {names[:3]}."
            )
        values = np.where(np.isnan(values) & np.isnan(self.coef), 0.0, values)
        if len(faulty := np.argwhere(~np.isfinite(values))):
            raise DataError(
                f"coef has {values[tuple(faulty[0])]} for {names[faulty[0, -1]]!r}. Give a number."
            )
        return values

    def _noise_scale(self, sigma: Any, shape: tuple[int, ...]) -> Floats | float | None:
        """Return the standard deviation of a weighted row, or None if it is to be estimated."""
        weights, known = self._estimate.design.weights, self._estimate.known_noise
        if sigma is None:
            return 1.0 if known else None
        values = np.asarray(sigma)
        if values.dtype.kind not in "fiu" or not ((values > 0) & (values < np.inf)).all():
            raise invalid("sigma", "a positive number", sigma)
        try:
            np.broadcast_shapes(values.shape, shape)
        except ValueError:
            raise invalid("sigma", "one number, or one for each set of coef", sigma) from None
        if not known:
            return values.astype(np.float64)
        if weights is None or isinstance(weights.source, str):
            raise OptionError(
                "this fit already has a sigma for each row, so one more would be ambiguous.\n"
                "  Leave out sigma, or fit with weights = 1 / sigma², whose scale is free."
            )
        return values.astype(np.float64) / weights.source


def _require_names(keys: list[Any], names: list[str]) -> None:
    known = set(names)
    if strays := [str(key) for key in keys if key not in known]:
        raise DataError(
            f"the model has no coefficient {strays[0]!r}.{suggestion(strays[0], names)}"
        )
    if lacking := known.difference(keys):
        raise DataError(f"coef has no value for {min(lacking)!r}. Give one for each of fit.names.")
