"""The autocorrelation of the residuals, in the order of the rows or of AR(1)'s times."""

from dataclasses import dataclass
from math import log10

import numpy as np

from hatfit.errors import HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import Visit, each_row, noise_weights
from hatfit.noise.autoregressive import Autoregression, Chain
from hatfit.numerics.types import Matrix, Vector

_MOST_LAGS = 40


@dataclass(frozen=True, slots=True)
class Autocorrelation:
    """The correlations between rows that are 1, 2, … places apart in a series.

    Attributes
    ----------
    whitened, raw
        Those of the residuals as they were summed, and before that if a noise model mixed rows.
    modelled
        What AR(1) expects of the raw ones.
    pairs
        How many pairs of rows each rests on.
    """

    whitened: Vector
    raw: Vector | None
    modelled: Vector | None
    pairs: Vector


def autocorrelation(estimate: Estimate) -> Autocorrelation:
    """Hold the residuals, and correlate them."""
    if not estimate.residual_norm:
        raise HatfitError("the fit is exact, so its residuals have no autocorrelation.")
    if estimate.sample.is_counted:
        raise HatfitError("rows with counts have no order, so they have no autocorrelation.")
    noise, unit, n = estimate.noise, estimate.residual_norm, estimate.nobs
    mixed, weights_of = noise is not None and noise.mixes_rows, noise_weights(estimate)

    def both(visit: Visit) -> Matrix:
        raw = [visit.original.scaled(unit) * np.sqrt(weights_of(visit))] if mixed else []
        return np.array([visit.scaled(unit), *raw]).T

    values, places, part = (
        each_row(estimate, both),
        np.arange(n),
        noise and noise.part(Autoregression),
    )
    if part:
        series = Chain.of(estimate.rows, part.time, part.by).series
        values = values[series.rows_at(places)]
        places -= np.repeat(series.bounds[:-1], np.diff(series.bounds))
    found, pairs, modelled = [], [], []
    for lag in range(1, min(_MOST_LAGS, int(10 * log10(n)), int(places.max())) + 1):
        paired = places[lag:] >= lag
        found.append(np.einsum("i,ij,ij->j", paired, values[lag:], values[:-lag]) / paired.sum())
        pairs.append(paired.sum())
        if part:
            gaps = (series.times[lag:] - series.times[:-lag]).high[paired]
            modelled.append(part.decay.correlations(part.theta, part.decay.lags(gaps)).a.mean())
    whitened, *raw = np.transpose(found) / np.square(values).mean(axis=0)[:, None]
    expected = np.array(modelled) if part else None
    return Autocorrelation(whitened, raw[0] if raw else None, expected, np.array(pairs, float))
