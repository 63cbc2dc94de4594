"""How noisy a new observation is: as an argument says, or else as in the fit."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hatfit.arguments import one_of
from hatfit.data.per_row import PerRow, attached, computed
from hatfit.data.source import Batch, Column, Source
from hatfit.design.weights import SIGMA_KEY, WEIGHTS_KEY, Weights, weights_of
from hatfit.errors import DataError, OptionError
from hatfit.inference.estimate import Estimate
from hatfit.inference.intervals import noise_sd
from hatfit.model.new_rows import conformed, text_inputs
from hatfit.numerics.types import Vector

if TYPE_CHECKING:
    from hatfit.noise.model import FittedNoise

_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?")  # As a number's label is spelt.


def noise_of(estimate: Estimate, weights: Any, sigma: Any) -> tuple[Weights, dict[str, Column]]:
    """Return the rule for the noise, and any array that it reads, under its key."""
    noise, per_row = _noise(estimate, computed(weights), computed(sigma))
    return noise, {key: each.convert(each.given) for key, each in per_row.items()}


def _noise(estimate: Estimate, weights: Any, sigma: Any) -> tuple[Weights, dict[str, PerRow]]:
    if weights is not None and sigma is None and estimate.known_noise:
        raise OptionError("the model was fitted with a known sigma, so give sigma, not weights.")
    if weights is not None or sigma is not None:
        stated, per_row = weights_of(weights, sigma, on_host=True)
        return replace(stated.in_array(estimate.design.array_names), stated=True), per_row
    own = estimate.design.weights or Weights(1.0, known=False)
    if own.source in (WEIGHTS_KEY, SIGMA_KEY):
        raise unknown_noise(own)
    return own, {}


def noise_labels(estimate: Estimate) -> list[str]:
    """Return the columns that a noise model reads as labels, such as the series 07."""
    if (noise := estimate.noise) is None:
        return []
    from hatfit.noise.autoregressive import Autoregression

    names = [name for design in noise.designs for name in text_inputs(design)]
    if part := noise.part(Autoregression):
        columns = zip(part.by, zip(*part.ends.labels, strict=True), strict=True)
        names += [name for name, labels in columns if not all(map(_NUMBER.fullmatch, labels))]
    return names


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
    design, modelled = estimate.design, _modelled(estimate, noise)

    def with_columns(names: Sequence[str]) -> Source:
        wanted = (*names, *(modelled.columns if modelled else ()))
        return select([name for name in dict.fromkeys(wanted) if name not in design.inputs])

    if per_row:
        return noise, attached(with_columns(()), per_row)
    if noise.stated and noise.expression is not None:  # A column may have that very name.
        with suppress(DataError):
            return noise, with_columns([str(noise.source)])
    try:
        return noise, with_columns(noise.columns)
    except DataError:
        if noise.stated or not noise.columns:
            raise
        with_columns(())  # The fault may lie with the inputs.
        raise unknown_noise(noise, in_table=True) from None


def _modelled(estimate: Estimate, noise: Weights) -> "FittedNoise | None":
    """Return the noise model that has a say in a new observation's size."""
    model = estimate.noise
    if model is None or (noise.stated and (noise.known or model.is_given)):
        return None
    return model


def is_known_from_inputs(estimate: Estimate, noise: Weights) -> bool:
    """Tell whether the model's inputs decide how noisy a new observation is."""
    model = estimate.noise
    read = {*noise.columns, *(model.columns if model else ())}
    if (noise.columns and noise.expression is None) or (model and model.is_given):
        return False
    return read <= estimate.design.inputs.keys()


def unit_sd(estimate: Estimate, noise: Weights, batch: Batch, fitted: Vector) -> Vector | float:
    """Return the standard deviation of an observation of weight one, in each of some new rows."""
    if (model := _modelled(estimate, noise)) is None:
        return 1.0 if noise.known else estimate.scale
    for design in model.designs:
        batch = conformed(design, batch)
    return model.sd(estimate.scale, batch, fitted)


def observation_sd(
    estimate: Estimate, noise: Weights, batch: Batch, fitted: Vector
) -> Vector | float:
    """Return the standard deviation of an observation in each of some new rows."""
    if estimate.noise is None:
        return noise_sd(noise, estimate.scale, batch)
    return noise_sd(noise, 1.0, batch) * unit_sd(estimate, noise, batch, fitted)


def unknown_noise(own: Weights, *, in_table: bool = False) -> DataError:
    """Return the error that asks for the new rows' own weights or sigma."""
    column = f", or give the new data the column {own.columns[0]!r}" if in_table else ""
    if in_table and len(own.columns) > 1:
        column = f", or give the new data the columns of {own.source!r}"
    return DataError(
        f"each fitted row had its own {'sigma' if own.known else 'weight'}, so the scatter of a "
        f"new observation depends on its own.\n  Pass {own.option}= with one number, or one for "
        f"each row{column}."
    )
