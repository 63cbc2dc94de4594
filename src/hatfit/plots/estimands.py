"""Adjusted means with their intervals, an interaction plot, and a slope along its input."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from hatfit.errors import OptionError
from hatfit.inference.estimands.core import inferred
from hatfit.inference.estimands.margins import Margins
from hatfit.inference.estimands.slopes import Slope
from hatfit.inference.grid import Input, partners, places_of
from hatfit.inference.roots import spaced
from hatfit.model.fit import Fit
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Matrix, Vector
from hatfit.plots import panels, style
from hatfit.plots.panels import MOST_LEVELS, MOST_PANELS, Picture
from hatfit.plots.view import View

_POINTS, _MOST_SERIES = 400, 12
_TITLE = "Adjusted means, with {:g}% intervals"


def means(fit: Fit, view: View) -> Picture:
    """Return a panel of adjusted means for each factor."""
    margins = fit._margins
    factors = [name for name in margins.positions if not margins.is_absorbed(name)]
    names = margins.named(view.x) or factors[:MOST_PANELS]
    if not names:
        raise OptionError('the model has no factor to draw the means of. Try kind="effects".')
    drawn = [_panel(fit, margins, View(level=view.level), name, None) for name in names]

    def draw(*axes: Axes) -> None:
        for panel, ax in zip(drawn, axes, strict=True):
            panel(ax)
        limits = np.array([ax.get_ylim() for ax in axes if np.isfinite(ax.dataLim.y0)])
        for ax in axes if limits.size else ():  # One scale lets the factors be compared.
            ax.set_ylim(limits.min(), limits.max())

    return Picture(draw, len(drawn), title=_TITLE.format(100 * view.level))


def interaction(fit: Fit, view: View) -> Picture:
    """Return the adjusted means along one input, with a line for each value of another."""
    margins = fit._margins
    names = margins.named(view.x)
    shared = (margins.read_by(term) for term in fit._estimate.design.terms)
    pairs = [read for read in shared if len(read) == 2 and set(names) <= set(read)]
    if len(names) < 2 and pairs:  # The input with more values goes along the bottom.
        ordered = sorted(pairs[0], key=lambda name: -(len(margins.axes[name].levels) or np.inf))
        names = list(dict.fromkeys(names + ordered))
    if len(names) != 2:
        raise OptionError('an interaction plot needs two inputs, as in x=["dose", "group"].')
    return Picture.of([_panel(fit, margins, view, *names)], _TITLE.format(100 * view.level))


def slopes(fit: Fit, view: View) -> Picture:
    """Return a panel for each numeric input, with a line for each level of a factor it meets."""
    margins, design = fit._margins, fit._estimate.design
    numeric = [name for name, x in margins.axes.items() if x.extent]
    cut_up = set() if view.x else {n for n in numeric if margins.named(n) != [n]}
    names = [x.name for x in _chosen(margins, view.x)] or [n for n in numeric if n not in cut_up]
    if not names:
        raise OptionError('the model has no numeric input, and so no slope. Try kind="means".')
    extents, drawn = view.extents([margins.axes[name] for name in names[:MOST_PANELS]]), []
    for name in names[:MOST_PANELS]:
        slope, x = Slope.of(fit._estimate, name), margins.axes[name]
        by = next((o for o in partners(design, x, list(margins.axes.values())) if o.levels), None)
        own = _placed(margins, x, by, extents.get(name))
        focal = [name, *([by.name] if by else [])]
        values = _values(fit, own.rows(focal, slope.differentiator), view.level)
        label = f"Slope of {panels.response_of(fit._estimate)}"
        drawn.append(partial(_draw, own, x, by, values, label, zero=True))
    return Picture.of(drawn, f"Slopes, with {100 * view.level:g}% bands")


def _chosen(margins: Margins, names: object) -> list[Input]:
    known = list(margins.axes)
    return (
        [] if names is None else [margins.axes[known[k]] for k in places_of(names, known, "input")]
    )


def _panel(fit: Fit, margins: Margins, view: View, along: str, across: str | None) -> panels.Panel:
    x, by = margins.axes[along], None if across is None else margins.axes[across]
    own = _placed(margins, x, by, view.extents([x]).get(along))
    values = _values(fit, own.rows([along, *([across] if across else [])]), view.level)
    return partial(_draw, own, x, by, values, panels.response_of(fit._estimate), zero=False)


def _placed(
    margins: Margins, x: Input, by: Input | None, extent: tuple[float, float] | None
) -> Margins:
    """Set x across its range, and `by` at its levels or at three values."""

    def positions(of: Input, count: int, most: int, ends: tuple[float, float] | None) -> Vector:
        if of.levels:
            return np.arange(float(min(len(of.levels), most)))
        if ends is None:
            raise OptionError(f"the model does not record what values {of.name!r} took.")
        return np.unique(spaced(*ends, count))

    at = {x.name: positions(x, _POINTS, MOST_LEVELS, extent or x.extent)}
    return margins.placed(at | ({by.name: positions(by, 3, _MOST_SERIES, by.extent)} if by else {}))


def _values(fit: Fit, rows: Double, level: float) -> Matrix:
    found = fit._estimands(rows)
    columns = inferred(fit._estimate, found.estimates, found.se, level)
    return np.array([columns[name] for name in ("estimate", "lower", "upper")])


def _draw(
    margins: Margins, x: Input, by: Input | None, values: Matrix, label: str, ax: Axes, zero: bool
) -> None:
    at = margins.positions[x.name]
    series = [_text(each) for each in margins.labels([by.name])[by.name]] if by else [""]
    for k, text in enumerate(series):
        middle, lower, upper = values[:, k * len(at) : (k + 1) * len(at)]
        colour, dashes, name = style.colour(k), style.dashes(k), text or None
        if x.levels:
            dodged = at + (k - (len(series) - 1) / 2) * min(0.1, 0.5 / len(series))
            ax.vlines(dodged, lower, upper, color=colour, linewidth=1.4)
            line = dashes if by else "none"
            ax.plot(dodged, middle, color=colour, marker=style.marker(k), ls=line, label=name)
        else:
            ax.fill_between(x.shown(at), lower, upper, color=colour, alpha=0.16, linewidth=0)
            ax.plot(x.shown(at), middle, color=colour, ls=dashes, linewidth=1.8, label=name)
    if np.isnan(values[0]).all():
        panels.say(ax, "The data cannot determine these.")
    if zero:
        ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=0)
    panels.label_input(ax, x)
    ax.set_ylabel(label)
    if by:
        cut = f" (first {_MOST_SERIES})" * (len(by.levels) > _MOST_SERIES)
        panels.legend_on_top(ax, columns=len(series), title=by.name + cut)


def _text(value: Array) -> str:
    return style.literal(f"{value:.4g}" if isinstance(value, float) else value)
