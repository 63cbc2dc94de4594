"""What a fit learned about its noise."""

from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from hatfit.data.frames import make_table
from hatfit.inference.distributions import critical_t
from hatfit.inference.estimate import Estimate
from hatfit.inference.intervals import noise_sd
from hatfit.inference.residuals import Visit, each_row, fitted_values, noise_weights
from hatfit.model.results import frozen
from hatfit.model.summary import Sheet, Summarised, Summary, number
from hatfit.noise.autoregressive import Autoregression
from hatfit.noise.covariance import GivenCovariance
from hatfit.noise.model import FittedNoise, Parameter, Part
from hatfit.noise.robust import RobustScale
from hatfit.noise.variance import VarianceFunction
from hatfit.numerics.types import Vector

P = TypeVar("P", bound=Part)


class Noise(Summarised):
    """The fitted noise model: `Fit.noise`. It has those attributes that the model has.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"y": [1, 2, 3, 10, 20, 30], "lab": ["a", "a", "a", "b", "b", "b"]}
    >>> noise = hf.fit("y ~ lab", data, noise=hf.Variance("~ lab")).noise
    >>> noise.names, abs(noise.coef.round(3))
    (['(Intercept)', 'labb'], array([0.   , 2.303]))
    """

    def __init__(self, estimate: Estimate, *, pandas: bool) -> None:
        assert estimate.noise is not None
        self._estimate, self._pandas = estimate, pandas
        self._noise: FittedNoise = estimate.noise

    def _part(self, kind: type[P], attribute: str, option: str) -> P:
        if (part := self._noise.part(kind)) is None:
            raise AttributeError(
                f"this noise model ({self._noise.description}) has no {attribute}: {option} has."
            )
        return part

    @property
    def rho(self) -> float:
        """AR(1)'s correlation over one unit of time."""
        return self._part(Autoregression, "rho", "hf.AR1").rho

    @property
    def coef(self) -> Vector:
        """The coefficients of log σ, intercept first. An aliased one is NaN."""
        return self._part(VarianceFunction, "coef", "hf.Variance").coef(self._estimate.scale)

    @property
    def names(self) -> list[str]:
        """The name of each of `coef`."""
        return list(self._part(VarianceFunction, "names", "hf.Variance").terms.names)

    @property
    def scale(self) -> float:
        """The standard deviation of a row of weight one: for an M-estimate, median |r| / 0.6745."""
        robust = self._noise.part(RobustScale)
        return float(self._estimate.scale) if robust is None else robust.scale

    @cached_property
    def weights(self) -> Vector:
        """What the model multiplied each fitted row's weight by."""
        return frozen(each_row(self._estimate, noise_weights(self._estimate)))

    @cached_property
    def sigma(self) -> Vector:
        """The standard deviation of the noise in each fitted row."""
        estimate, noise = self._estimate, self._noise
        if (given := noise.part(GivenCovariance)) is not None and np.isnan(given.common_sd):
            raise AttributeError("a fit keeps no copy of C. sigma is scale * sqrt(C.diagonal()).")
        design, scale, fitted_of = estimate.design, estimate.scale, fitted_values(estimate)

        def on_rows(visit: Visit) -> Vector:
            own = 1.0 if design.weights is None else noise_sd(design.weights, 1.0, visit.batch)
            sd = own * noise.sd(scale, visit.batch, fitted_of(visit))
            return np.broadcast_to(sd, visit.block.rows)

        return frozen(each_row(estimate, on_rows))

    def _parameters(self, level: float) -> list[Parameter]:
        critical, scale = float(critical_t(level, self._estimate.df_resid)), self._estimate.scale
        return [each for part in self._noise.parts for each in part.parameters(scale, critical)]

    def table(self, level: float = 0.95) -> Any:
        """Return a table of each `parameter` with its `estimate`, `lower` and `upper`."""
        found = self._parameters(level)
        numbers = np.array([each[1:] for each in found]).reshape(-1, 3).T
        columns = dict(zip(("estimate", "lower", "upper"), numbers, strict=True))
        return make_table({"parameter": [p.name for p in found], **columns}, pandas=self._pandas)

    def figures(self) -> list[tuple[str, str]]:
        """Return the lines that a fit's summary shows."""
        noise, figures = self._noise, []
        method = f", by {noise.method}" if noise.method else ""
        for name, estimate, lower, upper in self._parameters(0.95):
            limits = f", 95% from {number(lower, 4)} to {number(upper, 4)}"
            limits = limits if np.isfinite(lower) else ", at the end of its range"
            figures.append(
                (f"  {name}", "aliased" if np.isnan(estimate) else number(estimate) + limits)
            )
        if (robust := noise.part(RobustScale)) is not None:
            figures.append(("  downweighted", f"{robust.halved:,} row(s), to under a half"))
        return [("Noise", noise.description + method), *figures]

    def summary(self) -> Summary:
        """Return the parameters and their intervals, as text."""
        return Summary.of(Sheet("", "", [""], [], self.figures()))
