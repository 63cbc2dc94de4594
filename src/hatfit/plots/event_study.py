"""Chosen coefficients. Those of one ``i()`` are drawn along its levels, as an event study."""

import re
from reprlib import repr as brief

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hatfit.design.indicators import Indicators
from hatfit.errors import OptionError
from hatfit.model.fit import Fit
from hatfit.numerics.types import Indices
from hatfit.plots import style
from hatfit.plots.panels import Picture

_LABEL_ROOM = 70  # So many characters fit along the axis.


def kept(fit: Fit, keep: object) -> Indices:
    """Return the coefficients whose names hold some text, or else match it as a pattern."""
    patterns = keep if isinstance(keep, list | tuple) else [keep]
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise OptionError(f"keep must be a part of a name, or a list of them, not {brief(keep)}.")
    names, chosen = fit.names, set[int]()
    for pattern in map(str, patterns):
        if not (found := _matching(names, pattern)):
            raise OptionError(
                f"keep={pattern!r} matches no coefficient.\n"
                f"  They are {', '.join(names[:8])}{', …' * (len(names) > 8)}."
            )
        chosen.update(found)
    return np.array(sorted(chosen))


def _matching(names: list[str], pattern: str) -> list[int]:
    if pattern in names:
        return [names.index(pattern)]
    try:
        literal = [j for j, name in enumerate(names) if pattern in name]
        return literal or [j for j, name in enumerate(names) if re.search(pattern, name)]
    except re.error:
        return []


def picture(fit: Fit, rows: Indices, level: float) -> Picture | None:
    """Draw some coefficients in the order of their levels, if they all come from one ``i()``."""
    design = fit._estimate.design
    for term, columns in design.placed():
        factor, own = term.variables[0], rows + design.shown.start - columns.start
        holds_all = len(own) and own.min() >= 0 and own.max() < len(columns)
        if holds_all and isinstance(factor, Indicators) and len(factor.names) == len(columns):
            return _along(fit, factor, rows, own, level)
    return None


def _along(fit: Fit, factor: Indicators, rows: Indices, own: Indices, level: float) -> Picture:
    places = dict(zip(factor.order, _places(factor.order), strict=True))
    at = np.array([places[name] for name in factor.levels])
    references, at = at[: factor.references], at[factor.references + own]
    if len(inside := references[(references > at.min() - 2) & (references < at.max() + 2)]):
        references = inside  # Such a code as -1000 for the never treated would crush the rest.
    values, limits = fit.coef[rows], fit.conf_int(level)[rows].T

    def draw(ax: Axes) -> None:
        ax.axhline(0, color=style.GREY, linewidth=0.8)
        ax.errorbar(at, values, abs(limits - values), fmt="o", color=style.BLUE, markersize=5)
        zeros = np.zeros(len(references))
        ax.plot(references, zeros, "o", color=style.BLUE, mfc="white", label="reference")
        for place in references:
            ax.axvline(place, color=style.GREY, linewidth=0.8, linestyle=":", zorder=1)
            above = ax.get_xaxis_transform()
            ax.text(place, 1.01, "reference", transform=above, ha="center", color=style.SLATE)
        for place in at[np.isnan(values)]:
            ax.text(place, 0, " aliased", rotation=90, ha="center", va="bottom", color=style.SLATE)
        shown = np.r_[at, references]
        ax.set_xlim(shown.min() - (margin := max(np.ptp(shown), 1.0) / 20), shown.max() + margin)
        labels = {place: style.literal(name) for name, place in places.items()}
        if _are_numbers(factor.order):
            ax.xaxis.set_major_locator(MaxNLocator(12, integer=not (shown % 1).any()))
            ax.ticklabel_format(axis="x", useOffset=False)
        else:
            most = _LABEL_ROOM // (2 + max(map(len, labels.values())))
            ax.xaxis.set_major_locator(MaxNLocator(max(most, 1), integer=True))
            ax.xaxis.set_major_formatter(FuncFormatter(lambda place, _: labels.get(place, "")))
        ax.set_xlabel(style.literal(factor.expression))
        ax.set_ylabel(f"coefficient, with its {100 * level:g}% interval")

    return Picture(draw)


def _are_numbers(levels: tuple[str, ...]) -> bool:
    return all(re.fullmatch(r"[-+]?\d+(\.\d+)?(e[-+]\d+)?", level) for level in levels)


def _places(levels: tuple[str, ...]) -> list[float]:
    """Put numbers where they belong, so that gaps show, and other levels one after another."""
    return list(map(float, levels if _are_numbers(levels) else range(len(levels))))
