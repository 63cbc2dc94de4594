"""The likelihood about its peak: a profile for each coefficient, or the joint region of two.

With a penalty, it is the posterior that peaks at the fit, and that is drawn.
"""

from functools import partial
from math import isinf

import numpy as np
from matplotlib.axes import Axes

from hatfit.design.design import INTERCEPT
from hatfit.errors import HatfitError, OptionError
from hatfit.inference.distributions import critical_t
from hatfit.inference.estimate import Estimate
from hatfit.inference.grid import places_of
from hatfit.inference.likelihood import has_likelihood, is_off_peak, unconstrained
from hatfit.model.fit import Fit
from hatfit.model.summary import number
from hatfit.numerics.types import Floats, Matrix, Vector
from hatfit.plots import style
from hatfit.plots.panels import MOST_PANELS, Picture, legend_on_top, titled
from hatfit.plots.view import View

_MARGIN = 1.5  # The view reaches so many times as far as the interval does.
_INNER = (0.5, 0.8)  # Smaller regions, drawn inside the one that was asked for.


def picture(fit: Fit, view: View) -> Picture:
    """Return the joint region if there are two coefficients, and otherwise their profiles."""
    if not has_likelihood(fit._estimate):
        raise HatfitError('an M-estimate has no likelihood. Try kind="coefficients".')
    best, names = unconstrained(fit._estimate), fit.names
    if not best.scale > 0:
        raise HatfitError(
            "the fit is exact, so its likelihood has no width.\n  Give sigma, or add rows."
        )
    estimable = np.flatnonzero(~np.isnan(best.coef)).tolist()
    chosen = estimable if view.x is None else places_of(view.x, names, "coefficient")
    if aliased := [names[j] for j in chosen if j not in estimable]:
        raise OptionError(f"{aliased[0]!r} is aliased, so the likelihood has no peak along it.")
    if not chosen:
        raise HatfitError("the model has no coefficient to draw the likelihood of.")
    critical = critical_t(view.level, best.test_df)
    if len(set(chosen)) == len(chosen) == 2:
        return Picture(partial(_draw_region, fit, best, chosen, view.level))
    shown = chosen[:MOST_PANELS] if view.x is None else chosen
    title = "Marginal log posterior" if best.penalized else "Profile log-likelihood"
    title += f", with {100 * view.level:g}% intervals"
    title += f" ({len(shown)} of {len(chosen):,} coefficients)" * (len(shown) < len(chosen))
    return Picture.of([partial(_draw_profile, fit, best, j, critical) for j in shown], title)


def _named(name: str) -> str:
    return "intercept" if name == INTERCEPT else f"coefficient of {style.literal(name)}"


def _fall(best: Estimate, t: Floats) -> Floats:
    """Return the fall from the peak at t standard errors, with all else fitted again."""
    if best.known_noise or best.penalized:
        return -0.5 * t * t
    return np.asarray(-0.5 * best.nobs * np.log1p(t * t / best.df_resid))


def _draw_profile(fit: Fit, best: Estimate, j: int, critical: float, ax: Axes) -> None:
    peak, se = best.coef[j], best.se[j]
    t, inside = (np.linspace(-reach, reach, 201) for reach in (_MARGIN * critical, critical))
    heights = _fall(best, t)
    ax.plot(peak + se * t, heights, color=style.BLUE)
    under = peak + se * inside, heights[0], _fall(best, inside)
    ax.fill_between(*under, color=style.BLUE, alpha=0.18, linewidth=0)
    ax.plot([peak, peak], [heights[0], 0], color=style.BLUE, linewidth=0.8)
    if is_off_peak(fit._estimate):
        ax.axvline(fit.coef[j], color=style.VERMILION, linestyle="--", label="this fit")
        legend_on_top(ax, columns=1)
    ax.set_ylim(bottom=heights[0])
    ax.set(xlabel=_named(fit.names[j]), ylabel="relative to the peak")
    titled(ax, f"{number(peak, 4)} ± {number(critical * se, 2)}")


def _radius(level: float, df: float) -> float:
    """Return how many standard errors a joint region of two reaches: √(2F), or √χ²."""
    fall = -2 * np.log1p(-level)
    return float(np.sqrt(fall if isinf(df) else df * np.expm1(fall / df)))


def _draw_region(fit: Fit, best: Estimate, pair: list[int], level: float, ax: Axes) -> None:
    peak, errors = best.coef[pair], best.se[pair]
    # The triangular factor of the correlations takes a circle to the region's outline.
    factor = np.linalg.qr((best.loadings().high[pair] / (errors / best.scale)[:, None]).T, "r")
    angles = np.linspace(0, 2 * np.pi, 361)
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) @ factor * errors
    levels = [*(each for each in _INNER if each < level), level]
    for each in levels:
        edge = (peak + _radius(each, best.test_df) * outline).T
        ax.fill(*edge, color=style.BLUE, alpha=0.15, linewidth=0)
        ax.plot(*edge, color=style.BLUE, linewidth=1.4 if each == level else 0.5)
    ax.lines[-1].set_label(f"{', '.join(f'{100 * each:g}' for each in levels)}% regions")
    ax.plot(*peak, "+", color=style.BLACK, markersize=9, markeredgewidth=1.5, label="peak")
    if is_off_peak(fit._estimate):
        ax.plot(*fit.coef[pair], "o", color=style.VERMILION, label="this fit")
    ax.margins(0.15)
    if best.penalized and len(fit.names) == 2:
        _draw_likelihood(ax, fit, pair)
    ax.set(xlabel=_named(fit.names[pair[0]]), ylabel=_named(fit.names[pair[1]]))
    titled(ax, "Posterior" if best.penalized else "Joint confidence region, from the likelihood")
    legend_on_top(ax, columns=4)


def _draw_likelihood(ax: Axes, fit: Fit, pair: list[int]) -> None:
    """Add the contours of the data's own likelihood, which the penalty has pulled the fit from."""
    a, b = np.meshgrid(np.linspace(*ax.get_xlim(), 90), np.linspace(*ax.get_ylim(), 90))
    rss: Matrix = fit.at({fit.names[pair[0]]: a, fit.names[pair[1]]: b}).rss
    heights: Vector = rss.min() + np.ptp(rss) * np.linspace(0.05, 0.8, 6) ** 2
    if np.all(np.diff(heights) > 0):
        ax.contour(a, b, rss, heights, colors=style.GREY, linewidths=0.7, linestyles="--", zorder=0)
        ax.plot([], [], color=style.GREY, linewidth=0.7, linestyle="--", label="likelihood")
