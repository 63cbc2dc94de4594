"""The period of a basis: a number, one for each input, or a span of time."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from hatfit.basis import checks
from hatfit.errors import OptionError
from hatfit.numerics.types import Vector
from hatfit.spans import is_span, seconds_in


def checked_period(name: str, period: Any, *, gaps: bool = False) -> Any:
    """Check the option. With `gaps`, a list may hold zero for an input that does not repeat."""
    if is_span(period):
        seconds_in(name, period)
        return period
    periods = checks.numbers(name, period, dimensions=1)
    some = gaps and periods.ndim and periods.any()
    checks.positive(name, periods[periods != 0].tolist() if some else period, dimensions=1)
    return checks.frozen(periods)


def period_in_units(period: Any, seconds: Sequence[float | None]) -> Any:
    """Turn a span into a number for each input, if all of them are times."""
    if isinstance(period, float) and 365 <= period <= 366 and 1 in seconds:
        raise OptionError(
            f"the period {period:g} would count seconds, as the input has a time of day or a "
            f'zone.\n  Write "{period:g}d" for days, or "{period:g}s" if seconds are meant.'
        )
    if not is_span(period) or None in seconds:
        return period
    span = seconds_in("the period", period)
    return [float(span / Fraction(unit)) for unit in seconds if unit]


def numeric_period(period: Any, inputs: Sequence[str]) -> Vector:
    """Return the period of each input. It must no longer be a span."""
    if is_span(period):
        raise OptionError(
            f"the period {period!r} is a span of time, which needs dates, times or "
            f"durations, unlike {', '.join(inputs)}.\n  Give it as a number in the "
            "input's units. In a formula, as.Date() reads dates from text."
        )
    periods = np.asarray(period, np.float64)
    if periods.ndim:
        checks.require_inputs(len(periods), len(inputs))
    return np.full(len(inputs), periods)
