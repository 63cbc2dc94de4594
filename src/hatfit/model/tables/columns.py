"""Putting a table of results, such as an ANOVA or some means, into cells."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

from hatfit.arguments import is_real
from hatfit.model.summary import number, p_value
from hatfit.model.tables.cells import TableCells, to_its_error

Columns = Mapping[str, Sequence[Any]]

_HEADINGS = {"term": "", "coef": "Estimate", "estimate": "Estimate", "se": "Std. error", "f": "F"}
_HEADINGS |= {
    "sum_sq": "Sum of squares",
    "lower": "Lower",
    "upper": "Upper",
    "df_resid": "Resid. df",
}
_IN_THE_ERRORS_UNIT = ("coef", "estimate", "se", "lower", "upper")


def columns_of(frame: Any) -> dict[str, list[Any]]:
    """Return the columns of a pandas or Polars frame as lists."""
    return {name: frame[name].to_list() for name in frame.columns}


def cells_of(columns: Columns, digits: int = 3, notes: Sequence[str] = ()) -> TableCells:
    """Round each estimate and its limits at the last of so many digits of its standard error."""
    written = [_written(name, columns, digits) for name in columns]
    sides = "".join(">" if all(map(is_real, values)) else "<" for values in columns.values())
    header = [_HEADINGS.get(name, name) for name in columns]
    return TableCells([header], [list(zip(*written, strict=True))], sides, notes)


def _written(name: str, columns: Columns, digits: int) -> list[str]:
    values = columns[name]
    if not all(isinstance(value, float) for value in values):
        return ["" if value is None else str(value) for value in values]
    if name in _IN_THE_ERRORS_UNIT and "se" in columns:
        return [to_its_error(v, se, digits) for v, se in zip(values, columns["se"], strict=True)]
    return ["" if isnan(value) else _figure(name, value, digits) for value in values]


def _figure(name: str, value: float, digits: int) -> str:
    if name == "p":
        return p_value(value)
    if name in ("t", "f"):
        return number(value, digits + 1)
    return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else number(value, digits + 3)
