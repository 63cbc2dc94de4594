"""A Gaussian prior on the coefficients, and the rows that stand for it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.errors import OptionError
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.double import Double
from hatfit.numerics.factor import factorise
from hatfit.numerics.scaling import NOISE, SCALE
from hatfit.numerics.types import Floats, Matrix, Vector
from hatfit.solvers.penalized.rows import empty_gram
from hatfit.solvers.penalty import PenaltyBlock

if TYPE_CHECKING:
    from hatfit.design.design import Design


@dataclass(frozen=True, eq=False)
class Prior:
    """A Gaussian prior on the coefficients, in their own units.

    A number covers all coefficients but the intercept, which stays flat. An array has an entry for
    each of the fit's `names`. A dict or a pandas Series gives some of them by name.

    Parameters
    ----------
    mean
        By default zero.
    sd
        The standard deviations of independent coefficients. ``inf`` is flat, as is any that a dict
        leaves out.
    cov
        In their place, a positive definite covariance matrix. ``inf`` on its diagonal is flat.

    Examples
    --------
    >>> import hatfit as hf
    >>> fit = hf.fit([1.0], [3.0], intercept=False, sigma=1, prior=hf.Prior(mean=1, sd=1))
    >>> fit.coef, fit.cov
    (array([2.]), array([[0.5]]))
    """

    mean: Any = 0
    sd: Any = None
    cov: Any = None

    def __post_init__(self) -> None:
        if (self.sd is None) == (self.cov is None):
            raise OptionError("a prior needs either sd or cov, as in hf.Prior(sd=1).")
        mean = _numbers("mean", self.mean, 1)
        if not np.isfinite(mean).all():
            raise OptionError(f"the prior's mean must be finite, not {brief(self.mean)}.")
        spread = _numbers("sd", self.sd, 1) if self.cov is None else _numbers("cov", self.cov, 2)
        if spread.ndim == 2:
            _inverse_root(spread)
        elif not (spread > 0).all():
            option, given = ("sd", self.sd) if self.cov is None else ("cov", self.cov)
            raise OptionError(
                f"the prior's {option} must be above 0, not {brief(given)}.\n"
                "  inf is flat. To fix a coefficient, use constraints=."
            )

    def block(self, design: "Design") -> PenaltyBlock | None:
        """Return the block with LᵀL the inverse covariance and λ = 1, or None if all is flat."""
        mean = _for_each("mean", self.mean, design, 0.0)
        if self.cov is None:
            rows = _reciprocal(Double(_for_each("sd", self.sd, design, inf)))
        elif _numbers("cov", self.cov, 2).ndim < 2:
            rows = _reciprocal(Double(np.sqrt(_for_each("cov", self.cov, design, inf))))
        else:
            rows = _inverse_root(_matrix_for(self.cov, design.names))
        return prior_block(design, rows, Double(mean))


def prior_block(design: "Design", rows: Double, mean: Double) -> PenaltyBlock | None:
    """Return the block of a prior on all of a design's coefficients, unless it is flat."""
    if not rows.high.any():
        return None
    columns = range(design.predictors)[design.shown]
    if design.intercept and not rows.high[..., 0].any():
        columns, rows, mean = columns[1:], rows[..., 1:], mean[1:]
    return PenaltyBlock("prior", columns, rows.high, 1.0, "prior", mean, rows.low)


def _is_named(given: Any) -> bool:
    if isinstance(given, Mapping):
        return True
    return hasattr(given, "iloc") and any(isinstance(label, str) for label in given.index)


def _numbers(option: str, given: Any, most: int) -> Floats:
    """Return the values of an argument that has at `most` so many dimensions."""
    values = list(given.values()) if isinstance(given, Mapping) else given
    with suppress(TypeError, ValueError):
        array = np.asarray(values)
        if array.dtype.kind in "iufO" and array.ndim <= most:
            return array.astype(float)
    shapes = "a number, a vector or a matrix" if most == 2 else "a number, a vector or a dict"
    raise OptionError(f"the prior's {option} must be {shapes}, not {brief(given)}.")


def _for_each(option: str, given: Any, design: "Design", default: float) -> Vector:
    """Return a value for each coefficient."""
    names, values = design.names, _numbers(option, given, 1)
    each = np.full(len(names), default)
    if _is_named(given):
        each[_places(list(given.keys()), names)] = values
    elif not values.ndim:
        each[int(design.intercept) :] = values
    elif len(values) != len(names):
        raise _wrong_size(f"{option} has {len(values):,} values", names)
    else:
        each[:] = values
    return each


def _matrix_for(given: Any, names: Sequence[str]) -> Matrix:
    """Return a covariance with a row and a column for each coefficient."""
    values = _numbers("cov", given, 2)
    if not _is_named(given):
        if len(values) != len(names):
            raise _wrong_size(f"cov is {len(values):,} × {len(values):,}", names)
        return values
    if list(given.index) != list(getattr(given, "columns", ())):
        raise OptionError("the rows and the columns of the prior's cov must have the same names.")
    places, matrix = _places(list(given.index), names), np.diag(np.full(len(names), inf))
    matrix[np.ix_(places, places)] = values
    return matrix


def _places(labels: Sequence[Any], names: Sequence[str]) -> list[int]:
    places = {name: j for j, name in enumerate(names)}
    for label in labels:
        if label not in places:
            raise OptionError(
                f"the prior is for {label!r}, which is not a coefficient.\n"
                f"  The coefficients are {listed(names)}."
            )
    if len(set(labels)) < len(labels):
        raise OptionError("the prior names a coefficient twice.")
    return [places[label] for label in labels]


def _wrong_size(fault: str, names: Sequence[str]) -> OptionError:
    return OptionError(
        f"the prior's {fault}, but the model has {len(names):,} coefficients: {listed(names)}.\n"
        "  Give an entry for each, with inf as the sd of any that is to be flat."
    )


def listed(names: Sequence[str]) -> str:
    """Return the first few names."""
    return ", ".join(names[:12]) + ", …" * (len(names) > 12)


def _reciprocal(values: Double) -> Double:
    finite = np.isfinite(values.high)
    return Double(finite.astype(float)) / Double(np.where(finite, values.high, 1.0))


def _inverse_root(cov: Matrix) -> Double:
    """Return the upper triangular L with LᵀL = C⁻¹, which has no row for a flat coefficient."""
    if cov.shape[0] != cov.shape[1]:
        raise OptionError(f"the prior's cov must be square, not {len(cov)} × {cov.shape[1]}.")
    proper = np.flatnonzero(cov.diagonal() != inf)[::-1]  # Reversed, the factor comes out upper.
    own, count = cov[np.ix_(proper, proper)], len(proper)
    if not np.isfinite(own).all():
        raise OptionError("the prior's cov must be finite, but for inf on its diagonal.")
    sds = np.sqrt(np.abs(own.diagonal()))
    if (np.abs(own - own.T) > 1e-8 * np.outer(sds, sds)).any():
        raise OptionError("the prior's cov must be symmetric.")
    scales = np.ldexp(1.0, -np.frexp(sds)[1])
    own = (own / 2 + own.T / 2) * scales * scales[:, None]
    gram, at = empty_gram(count + 1, count), slice(1, count + 1)
    gram.matrix[HIGH, at, at] = np.triu(own)
    gram.facts[SCALE, at], gram.facts[NOISE, at] = scales, 2.0**-53 * np.abs(own.diagonal())
    factor = factorise(gram, count + 1, np.zeros(count + 1), intercept=False)
    if not factor.kept[1:].all():
        raise OptionError(
            "the prior's cov is not positive definite: it gives some combination of coefficients "
            "a variance of 0 or less.\n  To fix a combination, use constraints=."
        )
    rows = np.zeros((2, count, len(cov)))
    rows[:, :, proper] = factor.inverse[:, at, at][:, ::-1]
    return Double(*rows)
