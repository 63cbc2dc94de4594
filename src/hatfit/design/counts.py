"""Frequency weights: how many copies of itself each row stands for.

A block's weights include the counts, so every sum over rows is that of the repeated rows, and
`Sample.nobs` is their number. What describes a single row, such as its leverage, is found from
`one_copy` of it.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from hatfit.data.per_row import PerRow
from hatfit.data.source import Batch
from hatfit.design.weights import Weights, one_for_each_row
from hatfit.errors import DataError
from hatfit.numerics.block import SIGMAS, WEIGHTS, Block
from hatfit.numerics.types import Array, Mask, Vector

COUNTS_KEY = "(counts)"
OLDEST = 600  # In half-lives. An older row weighs nothing either, but might underflow.
_MOST = 2.0**53  # Beyond this, float64 cannot tell whether a number is whole.


@dataclass(frozen=True, slots=True)
class Counts(Weights):
    """Whole numbers, which are read from the data as weights are."""

    known: bool = False

    @property
    def option(self) -> str:
        """The option that the user gave."""
        return "counts"

    def _invalid(self, values: Array) -> tuple[Mask, str]:
        invalid = (values < 0) | (values > _MOST) | (values > np.floor(values))
        return invalid, "a whole number from 0 up. For relative precisions, use weights="


@dataclass(frozen=True, slots=True)
class Fading(Counts):
    """Fractions of a row: one at the position `last`, and half as much each `halflife` before."""

    halflife: float = inf
    last: int = 0

    @property
    def columns(self) -> tuple[str, ...]:
        """None are read."""
        return ()

    def values(self, batch: Batch) -> Vector:
        """Return each row's fraction."""
        ages = (self.last - batch.position_array()) / self.halflife
        return np.exp2(-np.minimum(ages, OLDEST))


def counts_of(given: Any) -> tuple[Counts, dict[str, PerRow]]:
    """Return the rule for the `counts` option, and any values under their key."""
    if isinstance(given, str):
        return Counts.of_text(given, False), {}
    convert = partial(one_for_each_row, name="counts", matrix=False, on_host=True)
    values = PerRow.of(given, convert)
    if not isinstance(values.column, np.ndarray) or values.column.ndim:
        return Counts(COUNTS_KEY), {COUNTS_KEY: values}
    if not (1 <= (count := float(values.column.real)) <= _MOST and count.is_integer()):
        raise DataError(f"counts is {count:g}. One count for all rows must be whole, and positive.")
    return Counts(count), {}


def all_copies(block: Block, counts: Vector) -> Block:
    """Return the block whose rows each weigh as much as all their copies."""
    if block.weights is None:
        return replace(block, weights=counts, weighting=WEIGHTS)
    counts = counts if block.weights.ndim == 1 else counts[:, None]
    factors = counts if block.weighting == WEIGHTS else np.sqrt(counts)
    is_divided = block.weighting == SIGMAS
    return replace(
        block, weights=block.weights / factors if is_divided else block.weights * factors
    )


def one_copy(block: Block, counts: Vector | None) -> Block:
    """Undo `all_copies`, also after a noise model has reweighted the rows."""
    if counts is None or block.weights is None:
        return block
    factors = counts if block.weighting == WEIGHTS else np.sqrt(counts)
    is_divided = block.weighting == SIGMAS
    return replace(
        block, weights=block.weights * factors if is_divided else block.weights / factors
    )


def as_count(number: Any) -> float:
    """Return a sum of counts as an int, unless they were fractions."""
    return int(number) if float(number).is_integer() else float(number)


def total(values: Array, counts: Vector | None) -> Any:
    """Sum along the last axis, which has a value for each row, over all the copies."""
    return (values if counts is None else values * counts).sum(axis=-1)
