"""The `noise` option."""

from reprlib import repr as brief
from typing import Any

from hatfit.api.combinations import require_compatible
from hatfit.api.options import RowOptions
from hatfit.design.weights import Weights
from hatfit.errors import OptionError
from hatfit.noise.autoregressive import AR1
from hatfit.noise.covariance import Covariance, GeneralisedLeastSquares
from hatfit.noise.gaussian import GaussianNoise
from hatfit.noise.model import NoiseModel
from hatfit.noise.robust import MEstimator
from hatfit.noise.variance import Variance


def noise_of(noise: object, options: RowOptions) -> NoiseModel:
    """Check the option, and note any columns that it needs."""
    listed: list[Any] = list(noise) if isinstance(noise, list | tuple) else [noise]
    if not listed or not all(
        isinstance(each, AR1 | Variance | Covariance | MEstimator) for each in listed
    ):
        raise OptionError(
            "noise must be hf.AR1(...), hf.Variance(...), a list of those two, hf.Covariance(C), "
            f"hf.Huber() or hf.Bisquare(), not {brief(noise)}."
        )
    kinds = [
        "an M-estimate" if isinstance(each, MEstimator) else f"hf.{type(each).__name__}"
        for each in listed
    ]
    require_compatible(kinds)
    if len(set(kinds)) < len(kinds):
        raise OptionError(f"noise has {max(kinds, key=kinds.count)} twice. Give it once.")
    if isinstance(only := listed[0], MEstimator):
        return only
    if isinstance(only, Covariance):
        if options.weights is None:
            options.weights = Weights(1.0, known=True) if only.known else None
        elif options.weights.known != only.known:
            raise OptionError(
                f"{options.weights.option}= and hf.Covariance(C, known={only.known}) disagree on "
                "whether the scale is known.\n  Give sigma= with known=True, or weights= with "
                "known=False."
            )
        return GeneralisedLeastSquares(only)
    if len({each.method for each in listed}) > 1:
        raise OptionError("Variance and AR1 share one likelihood. Give both the same method.")
    variance = next((each for each in listed if isinstance(each, Variance)), None)
    series = next((_series(each, options) for each in listed if isinstance(each, AR1)), None)
    options.read += variance.columns if variance else ()
    return GaussianNoise(variance, series, only.method)


def _series(model: AR1, options: RowOptions) -> tuple[str | None, tuple[str, ...]]:
    """Return the keys of the time and of the series."""
    by: Any = model.by
    named = isinstance(by, list | tuple) and all(isinstance(name, str) for name in by)
    # A list of text is either some columns' names, which are few and distinct, or labels.
    given = [] if by is None else by if named and len(set(by)) == len(by) else [by]
    keys = tuple(options.add_labels("series", each) for each in given)
    if isinstance(model.time, str):  # It is often a predictor too.
        options.read += (model.time,)
        return model.time, keys
    return None if model.time is None else options.add_labels("time", model.time), keys
