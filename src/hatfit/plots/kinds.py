"""The kinds of plot that a fit has."""

from collections.abc import Callable, Mapping
from reprlib import repr as brief
from typing import Any

from matplotlib.figure import Figure

from hatfit.errors import OptionError, suggestion
from hatfit.model.fit import Fit
from hatfit.plots import (
    basis,
    coefficients,
    contours,
    convergence,
    diagnostics,
    effects,
    projection,
    ridge,
)
from hatfit.plots.panels import Picture


def plot(fit: Fit, kind: object, ax: Any, x: Any, level: float) -> Figure:
    """Draw one kind of plot."""
    estimate = fit._estimate
    kinds: Mapping[str, Callable[[], Picture]] = {
        "fit": lambda: effects.whole(fit, x, level),
        "effects": lambda: effects.picture(fit, x, level),
        "diagnostics": lambda: diagnostics.picture(estimate),
        **dict.fromkeys(diagnostics.PANELS, lambda: diagnostics.picture(estimate, [str(kind)])),
        "coefficients": lambda: coefficients.picture(fit, level),
        "basis": lambda: basis.picture(estimate, x),
        "projection": lambda: projection.picture(estimate),
        "convergence": lambda: convergence.picture(estimate),
        "contours": lambda: contours.picture(estimate),
        "ridge": lambda: ridge.picture(estimate),
    }
    if not isinstance(kind, str) or kind not in kinds:
        raise OptionError(
            f"there is no kind of plot {brief(kind)}.{suggestion(str(kind), kinds)}\n"
            f"  The kinds are {', '.join(map(repr, kinds))}."
        )
    if x is not None and kind not in ("fit", "effects", "basis"):
        raise OptionError(f"x chooses the inputs of 'fit', 'effects' and 'basis', not of {kind!r}.")
    return kinds[kind]().show(ax)
