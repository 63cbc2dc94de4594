"""The kinds of plot that a fit has."""

from collections.abc import Callable, Mapping
from reprlib import repr as brief
from typing import Any

from matplotlib.figure import Figure

from hatfit.arguments import whole
from hatfit.errors import OptionError, suggestion
from hatfit.model.fit import Fit
from hatfit.plots import (
    autocorrelation,
    basis,
    coefficients,
    contours,
    convergence,
    diagnostics,
    effects,
    estimands,
    likelihood,
    projection,
    residuals,
    ridge,
    surface,
)
from hatfit.plots.panels import Picture
from hatfit.plots.view import View

_MOST_DRAWS = 1000
_KINDS_OF_OPTION = {
    "x": (
        "fit",
        "effects",
        "surface",
        "basis",
        "residuals",
        "likelihood",
        "means",
        "interaction",
        "slopes",
    ),
    "extent": ("fit", "effects", "surface", "basis", "interaction", "slopes"),
    "keep": ("coefficients",),
    "draws": ("fit", "effects"),
    "label": ("convergence", "contours"),
}


def plot(fit: Fit, kind: object, ax: Any, view: View) -> Figure:
    """Draw one kind of plot."""
    estimate = fit._estimate
    if view.keep is not None and kind == "fit":  # That is the default kind.
        kind = "coefficients"

    def of_residuals() -> Picture:
        if view.x is None:
            return diagnostics.picture(estimate, [str(kind)])
        return residuals.picture(estimate, view.x)

    kinds: Mapping[str, Callable[[], Picture]] = {
        "fit": lambda: surface.whole(fit, view),
        "effects": lambda: effects.picture(fit, view),
        "surface": lambda: surface.picture(fit, view),
        "means": lambda: estimands.means(fit, view),
        "interaction": lambda: estimands.interaction(fit, view),
        "slopes": lambda: estimands.slopes(fit, view),
        "diagnostics": lambda: diagnostics.picture(estimate),
        **dict.fromkeys(diagnostics.PANELS, of_residuals),
        "autocorrelation": lambda: autocorrelation.picture(estimate, view.level),
        "coefficients": lambda: coefficients.picture(fit, view.level, view.keep),
        "likelihood": lambda: likelihood.picture(fit, view),
        "basis": lambda: basis.picture(estimate, view),
        "projection": lambda: projection.picture(estimate),
        "convergence": lambda: convergence.picture(estimate, view.label),
        "contours": lambda: contours.picture(estimate, view.label),
        "ridge": lambda: ridge.picture(estimate),
    }
    if not isinstance(kind, str) or kind not in kinds:
        raise OptionError(
            f"there is no kind of plot {brief(kind)}.{suggestion(str(kind), kinds)}\n"
            f"  The kinds are {', '.join(map(repr, kinds))}."
        )
    for option, takers in _KINDS_OF_OPTION.items():
        if getattr(view, option) is not None and kind not in takers:
            raise OptionError(f"{option} is for {', '.join(map(repr, takers))}, not for {kind!r}.")
    if view.draws is not None:
        whole("draws", view.draws, 0, _MOST_DRAWS)
    return kinds[kind]().show(ax)
