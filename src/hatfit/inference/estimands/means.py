"""Marginal means, their differences, and the area under a curve."""

from collections.abc import Sequence
from itertools import combinations
from math import prod
from reprlib import repr as brief
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import Legendre

from hatfit.data.objects import label_of
from hatfit.errors import DataError, OptionError, suggestion
from hatfit.inference.estimands.margins import Margins, listed, positions_of
from hatfit.inference.estimands.multiplicity import ADJUSTMENTS, Family
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul
from hatfit.numerics.types import Array, Vector

_NODES, _FIRST_PANELS, _MOST_PANELS, _MOST_HALVINGS = 12, 64, 4096, 120


class Differences(NamedTuple):
    """The labels and the rows of some comparisons, one `family` after another."""

    labels: dict[str, Any]
    rows: Double
    family: Family


def differences(
    margins: Margins, factors: Sequence[str], by: Sequence[str], adjust: object, control: object
) -> Differences:
    """Compare each mean with every later one, or else with a control, within each group."""
    adjust = "none" if adjust is None else str(adjust).lower()
    if adjust not in ADJUSTMENTS:
        raise OptionError(
            f"there is no adjustment {brief(adjust)}.{suggestion(adjust, ADJUSTMENTS)}\n"
            f"  Choose from {', '.join(map(repr, ADJUSTMENTS))}."
        )
    margins.require_unabsorbed(factors)
    means = margins.rows([*factors, *by], level=False)
    names = [
        " ".join(map(_text, each)) for each in zip(*margins.labels(factors).values(), strict=True)
    ]
    if not 1 < len(names) <= 1000:
        raise OptionError(f"pairs compares from 2 to 1,000 means, not {len(names):,}. See at=.")
    if control is None:
        first, second = np.array(list(combinations(range(len(names)), 2))).T
    else:
        if (base := " ".join(map(_text, listed(control)))) not in names:
            raise OptionError(
                f"the control {base!r} is not among the levels.{suggestion(base, names)}\n"
                f"  They are {', '.join(map(repr, names[:20]))}."
            )
        first = np.delete(np.arange(len(names)), names.index(base))
        second = np.full(len(first), names.index(base))
        adjust = "sidak" if adjust == "tukey" else adjust  # Tukey's is for all the pairs.
    starts = np.arange(0, len(means.high), len(names))[:, None]
    rows = means[(starts + first).ravel()] - means[(starts + second).ravel()]
    contrasts = [f"{names[a]} - {names[b]}" for a, b in zip(first, second, strict=True)]
    groups = {name: np.repeat(own, len(first)) for name, own in margins.labels(by).items()}
    labels = {"contrast" + "_" * ("contrast" in groups): contrasts * len(starts), **groups}
    return Differences(labels, rows, Family(adjust, len(first)))


def _text(value: Any) -> str:
    is_time = isinstance(value, np.datetime64)
    return str(np.datetime_as_string(value, unit="auto")) if is_time else label_of(value)


def integrals(
    margins: Margins, x: object, a: object, b: object, by: Sequence[str]
) -> tuple[dict[str, Array], Double]:
    """Return the labels and the rows of the areas from each `a` to its `b`, in each group."""
    numeric = [
        name for name, axis in margins.axes.items() if axis.kind != "text" and not axis.levels
    ]
    if x is None and len(numeric) == 1:
        x = numeric[0]
    if not isinstance(x, str) or x not in numeric:
        raise OptionError(
            "name the numeric input to integrate along, with x=.\n"
            f"  The model has {', '.join(map(repr, numeric[:20])) or 'none'}."
        )
    axis, count = margins.axes[x], prod(len(margins.positions.get(name, [0])) for name in by)
    starts, ends = positions_of(axis, a), positions_of(axis, b)
    if len(starts) != len(ends) and min(len(starts), len(ends)) > 1:
        raise OptionError(f"there are {len(starts)} lower limits, but {len(ends)} upper ones.")
    starts, ends = np.broadcast_arrays(starts, ends)
    parts = [_integral(margins, x, *limits, by) for limits in zip(starts, ends, strict=True)]
    rows = Double.side_by_side(parts).rearranged(
        lambda part: part.T.reshape(len(parts) * count, -1)
    )
    labels = {
        "from": np.repeat(axis.shown(starts), count),
        "to": np.repeat(axis.shown(ends), count),
    }
    return labels | {
        name: np.tile(own, len(parts)) for name, own in margins.labels(by).items()
    }, rows


def _integral(margins: Margins, x: str, a: float, b: float, by: Sequence[str]) -> Double:
    """Integrate every entry of L by Lobatto's rule, halving each panel until its halves agree.

    The rule includes a panel's ends, so no knot or step can hide near one.
    """
    polynomial = Legendre.basis(_NODES - 1)
    inner = polynomial.deriv().roots().real.astype(float)
    inner -= polynomial.deriv()(inner) / polynomial.deriv(2)(inner)
    nodes = np.concatenate([[-1.0], inner, [1.0]])
    weights = polynomial(nodes) ** -2.0
    shares = Double(weights) / _total(Double(weights[:, None]))

    def areas(starts: Vector, ends: Vector) -> Double:
        at = starts + np.outer((nodes + 1) / 2, ends - starts)
        at[-1] = ends
        with np.errstate(all="ignore"):
            values = margins.placed({x: at.ravel()}).rows([*by, x])
        values = values.rearranged(lambda part: part.reshape(_NODES, len(starts), -1))
        # A singularity at a limit is left to the halving, which converges if the integral does.
        singular = ~np.isfinite(values.high) & np.isin(at, (a, b))[:, :, None]
        values = values.rearranged(lambda part: np.where(singular, 0.0, part))
        return _total(values * shares[:, None, None]) * (Double(ends) - Double(starts))[:, None]

    edges = np.linspace(a, b, _FIRST_PANELS + 1)
    starts, ends = edges[:-1], edges[1:]
    whole = areas(starts, ends)
    rounding = 2.0**-50 * max(1.0, max(abs(a), abs(b)) / (abs(b - a) or np.inf))
    tolerance, total = rounding * np.abs(whole.high).sum(axis=0), 0.0 * whole[0]
    for _ in range(_MOST_HALVINGS):
        middles, count = starts / 2 + ends / 2, len(starts)
        starts, ends = np.append(starts, middles), np.append(middles, ends)
        halves = areas(starts, ends)
        if not np.isfinite(halves.high).all() or count > _MOST_PANELS:
            break
        both = halves[:count] + halves[count:]
        settled = (np.abs((both - whole).high) <= tolerance).all(axis=1)
        total += _total(both * Double(settled[:, None] * 1.0))
        if settled.all():
            return total
        left = np.tile(~settled, 2)
        starts, ends, whole = starts[left], ends[left], halves[left]
    raise DataError(
        f"the curve cannot be integrated from {a:g} to {b:g}: near {x} = {starts[0]:g} it is "
        "undefined, unbounded or too rough.\n  Choose limits within its domain, or closer together."
    )


def _total(values: Double) -> Double:
    """Sum over the first axis."""
    count, *shape = values.high.shape
    flat = values.rearranged(lambda part: part.reshape(count, -1))
    found = Double.rows_of(matmul(Double(np.ones(count)).stacked(), flat.stacked()), prod(shape))
    return found.rearranged(lambda part: part.reshape(shape))
