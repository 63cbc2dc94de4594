"""How noisy a new observation is: as an argument says, or else as in the fit."""

from collections.abc import Callable, Sequence
from typing import Any

from hatfit.arguments import one_of
from hatfit.data.per_row import PerRow, attached, computed
from hatfit.data.source import Column, Source
from hatfit.design.weights import SIGMA_KEY, WEIGHTS_KEY, Weights, weights_of
from hatfit.errors import DataError, OptionError
from hatfit.inference.estimate import Estimate


def noise_of(estimate: Estimate, weights: Any, sigma: Any) -> tuple[Weights, dict[str, Column]]:
    """Return the rule for the noise, and any array that it reads, under its key."""
    noise, per_row = _noise(estimate, computed(weights), computed(sigma))
    return noise, {key: each.convert(each.given) for key, each in per_row.items()}


def _noise(estimate: Estimate, weights: Any, sigma: Any) -> tuple[Weights, dict[str, PerRow]]:
    if weights is not None and sigma is None and estimate.known_noise:
        raise OptionError("the model was fitted with a known sigma, so give sigma, not weights.")
    if weights is not None or sigma is not None:
        return weights_of(weights, sigma, on_host=True)
    own = estimate.design.weights or Weights(1.0, known=False)
    if own.source in (WEIGHTS_KEY, SIGMA_KEY):
        raise unknown_noise(own)
    return own, {}


def interval_rows(
    estimate: Estimate,
    select: Callable[[Sequence[str]], Source],
    kind: Any,
    weights: Any,
    sigma: Any,
) -> tuple[Weights | None, Source]:
    """Return the noise that a kind of interval includes, and new rows with any column it reads.

    `select` opens the model's inputs, and some further columns.
    """
    if one_of("kind", kind, ("confidence", "prediction")) == "confidence":
        return None, select(())
    noise, per_row = _noise(estimate, weights, sigma)
    if per_row:
        return noise, attached(select(()), per_row)
    if not isinstance(noise.source, str):
        return noise, select(())
    try:
        return noise, select([noise.source])
    except DataError:
        if noise is not estimate.design.weights:
            raise
        select(())  # The fault may lie with the inputs.
        raise unknown_noise(noise, in_table=True) from None


def unknown_noise(own: Weights, *, in_table: bool = False) -> DataError:
    """Return the error that asks for the new rows' own weights or sigma."""
    column = f", or give the new data the column {own.source!r}" if in_table else ""
    return DataError(
        f"each fitted row had its own {'sigma' if own.known else 'weight'}, so the scatter of a "
        f"new observation depends on its own.\n  Pass {own.option}= with one number, or one for "
        f"each row{column}."
    )
