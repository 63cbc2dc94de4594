"""The derivatives of basis functions. All are in closed form but those of a user's own."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from hatfit.basis.base import Functions
from hatfit.basis.bspline import bsplines, curvature_normals, reflect
from hatfit.basis.fourier import Harmonics
from hatfit.basis.gaussian import Gaussians
from hatfit.basis.margin import Margin
from hatfit.basis.orthogonal import OrthogonalPolynomials
from hatfit.basis.polynomial import Monomials
from hatfit.basis.sigmoid import Sigmoids
from hatfit.basis.smooths import Smooths
from hatfit.basis.spline import Splines
from hatfit.basis.standard import Standardization
from hatfit.numerics.double import Double
from hatfit.numerics.types import Floats, Matrix, Vector

_OCTAVES, _ORDERS = 26, 4


def partial_derivatives(functions: Functions, x: Double, k: int) -> Double:
    """Return the derivative of each function in input k, as rows by functions."""
    high, low = _parts(x, k)
    inputs = x.high.shape[1]
    match functions:
        case Monomials():
            return _of_monomials(functions, x, k)
        case Gaussians(centers):
            gaps = centers[:, k] - high[:, None] - low[:, None]
            widths = functions.each_width[:, k]
            return Double(gaps / widths / widths * functions(x).high)
        case Smooths():
            return Double(_of_smooths(functions, x, k).T)
        case OrthogonalPolynomials():
            return Double(_of_orthogonal(functions, x).T)
        case Splines(knots):
            own = _of_splines(functions, high, low, k)
            counts = [len(own) + len(each) - len(knots[k]) for each in knots]
            return _among(own, sum(counts[:k]), sum(counts))
        case Sigmoids(centers):
            scales = functions.each_scale[k, :, None]
            tail = np.exp(-np.abs((high - centers[k, :, None] + low) / scales))
            own = tail / np.square(1 + tail) / scales
        case Harmonics(order, periods):
            waves = Harmonics(order, periods[k : k + 1])(x[:, k : k + 1]).high.T
            rates = 2 * np.pi * np.arange(1, order + 1)[:, None] / periods[k]
            own = np.empty_like(waves)
            own[::2], own[1::2] = rates * waves[1::2], -rates * waves[::2]
        case Standardization():
            own = np.where(np.isnan(high), np.nan, 1 / functions.scales[k])[None]
        case _:
            return Double(_of_any(functions, x.high, k))
    return _among(own, k * len(own), inputs * len(own))


def numerical_derivative(shifted: Callable[[float], Floats], scale: float) -> Floats:
    """Differentiate at zero, by Richardson's extrapolation of central differences.

    The steps double up to about `scale`. Each value comes from the step with the least error among
    those that agree with the smaller ones, since a long step can miss a feature altogether.
    """
    previous: list[Floats] = []
    best: Floats = np.array(np.nan)
    least: Floats = np.array(np.inf)
    for step in np.ldexp(1.0, np.frexp(scale)[1] + np.arange(-_OCTAVES, 0)).tolist():
        with np.errstate(all="ignore"):
            above, below = shifted(step), shifted(-step)
            row = [(above - below) / (2 * step)]
            for order, finer in enumerate(previous[:_ORDERS], start=1):
                row.append(finer + (finer - row[-1]) / (4**order - 1))
            if previous:
                rounding = 2.0**-52 * (np.abs(above) + np.abs(below)) / step * 2 ** len(row)
                error = np.abs(row[-1] - previous[-1]) + rounding
                better = (error < least) & ~(np.abs(row[-1] - best) > 1e3 * least)
                best, least = np.where(better, row[-1], best), np.where(better, error, least)
        previous = row
    return best


def _parts(x: Double, k: int) -> tuple[Vector, Vector]:
    high = np.ascontiguousarray(x.high[:, k])
    return high, np.zeros(len(high)) if x.low is None else np.ascontiguousarray(x.low[:, k])


def _among(own: Matrix, start: int, count: int) -> Double:
    """Place one input's derivatives among the zeros of the other inputs' functions."""
    if len(own) < count:
        own = np.pad(own, ((start, count - start - len(own)), (0, 0)))
    return Double(own.T)


def _of_monomials(functions: Monomials, x: Double, k: int) -> Double:
    """Each is a multiple of a lower one."""
    exponents = functions.exponents()
    places = {each: j for j, each in enumerate(exponents, start=1)}
    lower = [places.get((*e[:k], e[k] - 1, *e[k + 1 :]), 0) for e in exponents]
    values = Double.side_by_side([Double(np.ones(len(x.high))), functions(x)])
    multiples = (values[:, j] * float(e[k]) for j, e in zip(lower, exponents, strict=True))
    return Double.side_by_side(list(multiples))


def _of_orthogonal(functions: OrthogonalPolynomials, x: Double) -> Matrix:
    """Differentiate the three-term recurrence."""
    (high, low), norms = _parts(x, 0), functions.norms
    centred, values = high - functions.origin + low, [functions.constant, *functions(x).high.T]
    slopes = np.zeros((len(norms) + 1, len(high)))
    for j, norm in enumerate(norms):
        earlier = norms[j - 1] * slopes[j - 1] if j else 0.0
        slopes[j + 1] = (values[j] + (centred - functions.shifts[j]) * slopes[j] - earlier) / norm
    return slopes[1:]


def _of_bsplines(high: Vector, low: Vector, knots: Vector, degree: int) -> Matrix:
    """Each is the difference of two B-splines of the next lower degree."""
    slopes = np.zeros((len(knots) - degree - 1, len(high)))
    if degree:
        widths = knots[degree + 1 : -1] - knots[1 : -degree - 1]
        lower = bsplines(high, low, knots[1:-1], degree - 1)
        lower *= np.divide(degree, widths, out=np.zeros(len(widths)), where=widths > 0)[:, None]
        slopes[1:] = lower
        slopes[:-1] -= lower
    return slopes


def _of_splines(functions: Splines, high: Vector, low: Vector, k: int) -> Matrix:
    knots = np.pad(functions.knots[k], functions.degree, mode="edge")
    skipped = int(not functions.intercept)
    if not functions.natural:
        return _of_bsplines(high, low, knots, functions.degree)[skipped:]
    inside = high.clip(
        knots[0], knots[-1]
    )  # Beyond its ends, it keeps the slope that it has there.
    slopes = _of_bsplines(inside, np.where(inside == high, low, 0.0), knots, 3)[skipped:]
    for normal in curvature_normals(knots, skipped):
        reflect(normal, slopes, np.zeros(len(high)))
    return slopes[2:]


def _of_smooths(functions: Smooths, x: Double, k: int) -> Matrix:
    (part,) = (each for each in functions.parts if k in each.inputs)
    factors = (
        (Margin.slopes if j == k else Margin.values)(functions.margins[j], *_parts(x, j))
        for j in part.inputs
    )
    own = reduce(lambda a, b: (a[:, None] * b).reshape(len(a) * len(b), -1), factors)
    return _among(own[int(functions.centered) :], part.columns.start, functions.width).high.T


def _of_any(functions: Functions, x: Matrix, k: int) -> Matrix:
    own, unit = x[np.isfinite(x[:, k]), k], np.eye(x.shape[1])[k]
    size = float(np.abs(own).max(initial=0.0))
    scale = max(float(np.ptp(own)), 2.0**-20 * size) if len(set(own[:9])) > 1 else size
    return numerical_derivative(lambda step: functions(Double(x + step * unit)).high, scale or 1.0)
