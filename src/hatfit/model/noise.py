"""How noisy a new observation is: as an argument says, or else as in the fit."""

from math import inf
from typing import Any

from hatfit.data.arrays import as_numbers
from hatfit.data.source import Column
from hatfit.design.weights import SIGMA_KEY, WEIGHTS_KEY, Weights
from hatfit.errors import DataError, OptionError
from hatfit.stats.estimate import Estimate


def noise_of(estimate: Estimate, weights: Any, sigma: Any) -> tuple[Weights, dict[str, Column]]:
    """Return the rule for the noise, and any array that it reads, under its key."""
    if weights is not None and sigma is not None:
        raise OptionError("give weights or sigma, not both.")
    if weights is not None and estimate.known_noise:
        raise OptionError("the model was fitted with a known sigma, so give sigma, not weights.")
    if sigma is not None:
        return _given(sigma, SIGMA_KEY)
    if weights is not None:
        return _given(weights, WEIGHTS_KEY)
    own = estimate.design.weights or Weights(1.0, known=False)
    if own.source in (WEIGHTS_KEY, SIGMA_KEY):
        raise unknown_noise(own)
    return own, {}


def _given(given: Any, key: str) -> tuple[Weights, dict[str, Column]]:
    name, known = key.strip("()"), key == SIGMA_KEY
    if isinstance(given, str):
        return Weights(given, known), {}
    values = as_numbers(given, name, allow_masked=True)
    if values.shape[1:] not in ((), (1,)):
        raise DataError(f"{name} has shape {values.shape}, but needs one number for each new row.")
    if values.ndim:
        return Weights(key, known), {key: values.reshape(-1)}
    if not 0 < float(values) < inf:
        raise DataError(f"the new {name} is {float(values):g}. It must be finite, and positive.")
    return Weights(float(values), known), {}


def unknown_noise(own: Weights, *, in_table: bool = False) -> DataError:
    """Return the error that asks for the new rows' own weights or sigma."""
    column = f", or give the new data the column {own.source!r}" if in_table else ""
    return DataError(
        f"each fitted row had its own {'sigma' if own.known else 'weight'}, so the scatter of a "
        f"new observation depends on its own.\n  Pass {own.option}= with one number, or one for "
        f"each row{column}."
    )
