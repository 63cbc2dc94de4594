"""A basis that the user writes as a function from rows to columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from reprlib import repr as brief

import numpy as np
from numpy.typing import ArrayLike

from hatfit.basis.base import Basis, Functions, Scan
from hatfit.basis.inputs import numbered
from hatfit.basis.sample import sample
from hatfit.errors import OptionError
from hatfit.numerics.double import Double
from hatfit.numerics.types import Floats, Matrix

_PROBE_ROWS = 257
_BLOCKWISE = "It is called on one block of rows at a time"


@dataclass(frozen=True)
class Custom(Basis):
    """The columns that a callable returns.

    Parameters
    ----------
    function
        Takes a read-only float64 array of rows, and returns a value or a row of values for each.
        A row's values must depend on that row alone.
    flat
        Whether a single input is passed as a one-dimensional array.

    Examples
    --------
    >>> Custom(np.log, flat=True)
    Custom(function=<ufunc 'log'>, flat=True)
    """

    function: Callable[[Floats], ArrayLike]
    flat: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise OptionError(f"a custom basis must be callable, not {brief(self.function)}.")

    def learn(self, scan: Scan) -> "CustomFunctions":
        """Count the columns on a sample of rows, and check that the rows are independent."""
        rows = sample(scan, _PROBE_ROWS)
        together = _call(self.function, rows, self.flat)
        functions = CustomFunctions(self.function, self.flat, together.shape[1])
        # Rows in another order expose running sums, and rows alone expose means and ranges.
        order = np.argsort(rows[:, 0])
        for part in order[::-2], order[:1], order[-1:]:
            if not _agree(functions(Double(rows[part])).high, together, together[part]):
                raise OptionError(
                    "the basis function gives a row different values depending on the other rows, "
                    f"as x - x.mean() or np.cumsum(x) would. {_BLOCKWISE}, so compute such "
                    "constants beforehand, or pass the finished columns as X."
                )
        return functions


@dataclass(frozen=True)
class CustomFunctions(Functions):
    """A callable that returns `count` columns. It holds code, so it cannot be saved."""

    function: Callable[[Floats], ArrayLike]
    flat: bool
    count: int

    def names(self, inputs: Sequence[str]) -> list[str]:
        """Name the columns after the callable, or ``f`` if it has no name."""
        name = str(getattr(self.function, "__name__", ""))
        return numbered(name if name.isidentifier() else "f", inputs, self.count)

    def __call__(self, x: Double) -> Double:
        """Evaluate rows by inputs into rows by functions. The callable never sees NaN."""
        if x.high.size and not np.isnan(x.high).any():
            return Double(self._columns(x.high))
        complete = ~np.isnan(x.high).any(axis=1)
        values = np.full((len(x.high), self.count), np.nan, order="F")
        if complete.any():
            values[complete] = self._columns(x.high[complete])
        return Double(values)

    def _columns(self, rows: Matrix) -> Matrix:
        values = _call(self.function, rows, self.flat)
        if values.shape[1] != self.count:
            raise OptionError(
                f"the basis function returned {self.count} column(s) for some rows and "
                f"{values.shape[1]} for others. {_BLOCKWISE}, and must always return the same ones."
            )
        return values


def _call(function: Callable[[Floats], ArrayLike], rows: Matrix, flat: bool) -> Matrix:
    """Return a copy of what the function gives for some rows, as rows by columns."""
    argument = rows[:, 0] if flat and rows.shape[1] == 1 else rows.view()
    argument.flags.writeable = False
    try:
        with np.errstate(all="ignore"):
            values = np.ma.filled(np.asanyarray(function(argument)), np.nan)
    except Exception as error:
        raise OptionError(
            f"the basis function failed on a read-only array of shape {argument.shape}, with "
            f"{type(error).__name__}: {error}\n  {_BLOCKWISE}, and must take any number of rows."
        ) from error
    if values.dtype.kind not in "biuf":
        raise OptionError(
            f"the basis function must return an array of real numbers, not of {values.dtype.name}."
        )
    if len(rows) == 1 and values.ndim < 2:
        values = values.reshape(1, values.size)
    if values.ndim not in (1, 2) or len(values) != len(rows) or not values.size:
        raise OptionError(
            f"the basis function returned shape {values.shape} for {len(rows)} rows. {_BLOCKWISE}, "
            "and must return a row for each: join columns with np.column_stack."
        )
    return np.array(values.reshape(len(rows), -1), dtype=np.float64, order="F")


def _agree(found: Matrix, columns: Matrix, expected: Matrix) -> bool:
    """Compare values, allowing for a matrix product that rounds differently on fewer rows."""
    finite = np.ma.masked_invalid(columns)
    tolerance = 1e-5 * np.ma.ptp(finite, axis=0) + 1e-13 * abs(finite).max(axis=0)
    return bool(np.isclose(found, expected, 0.0, np.ma.filled(tolerance, 0.0), True).all())
