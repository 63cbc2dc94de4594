"""What the user asks of a plot, beside its kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hatfit.arguments import invalid
from hatfit.errors import OptionError
from hatfit.inference.grid import Input, places_of
from hatfit.numerics.double import Double


@dataclass(frozen=True, slots=True)
class View:
    """The options of `Fit.plot`."""

    x: Any = None
    level: float = 0.95
    extent: Any = None
    draws: int | None = None
    keep: Any = None
    label: str | None = None

    def extents(self, drawn: Sequence[Input]) -> dict[str, tuple[float, float]]:
        """Return the range to show of those inputs that were given one."""
        if self.extent is None:
            return {}
        numeric = [x for x in drawn if x.extent]
        if not numeric:
            raise OptionError("extent is for a numeric input, and this plot shows none.")
        if isinstance(self.extent, Mapping):
            places = places_of(list(self.extent), [x.name for x in numeric], "numeric input")
            pairs = zip(places, self.extent.values(), strict=True)
            return {numeric[k].name: _ends(numeric[k], pair) for k, pair in pairs}
        if len(numeric) > 1:
            raise OptionError(
                f"this plot shows {len(numeric)} numeric inputs. Choose one with x, or name it, "
                f"as in extent={{{numeric[0].name!r}: (0, 10)}}."
            )
        return {numeric[0].name: _ends(numeric[0], self.extent)}


def _ends(x: Input, pair: Any) -> tuple[float, float]:
    """Return the user's two ends of an input as positions along it."""
    wanted = f"two {'dates' if x.is_time else 'numbers'}, the lesser first, for {x.name!r}"
    try:
        if x.is_time:  # Through text, so that a bare number is a year and not a microsecond.
            seconds = Double.of(np.array([str(end) for end in pair], "datetime64[us]")).high
            ends = seconds / (86_400 if x.kind == "date" else 1)
        else:
            ends = np.array(pair, float)
    except (TypeError, ValueError):
        raise invalid("extent", wanted, pair) from None
    if ends.shape != (2,) or not 0 < ends[1] - ends[0] < np.inf:
        raise invalid("extent", wanted, pair)
    return float(ends[0]), float(ends[1])
