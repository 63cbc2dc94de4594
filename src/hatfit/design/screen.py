"""Which rows take part in a fit: those of any subset that have a weight and no value missing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hatfit.data.source import Batch, Column, Compressed, Labels
from hatfit.design.counts import Counts
from hatfit.design.cutting import is_even_cut
from hatfit.design.evaluate import evaluate
from hatfit.design.subset import SUBSET_KEY, Subset
from hatfit.design.weights import Weights
from hatfit.errors import DataError
from hatfit.formula.syntax import (
    TRANSFORMS,
    Binary,
    Call,
    Expression,
    Missing,
    children,
    columns_of,
)
from hatfit.numerics.types import Array, Mask

# These can give a value where an input is missing, or the reverse.
_LENIENT = frozenset({"is.na", "isnan", "ifelse", "where", "isin", "cut", "%in%", "&", "|"})


@dataclass(frozen=True, slots=True)
class Screened:
    """The rows that take part, and how many of the others there were."""

    batch: Batch
    incomplete: int = 0
    zero_weight: int = 0
    excluded: int = 0


@dataclass(frozen=True, slots=True)
class Screen:
    """The rule for leaving rows out.

    Attributes
    ----------
    columns, expressions
        A row is incomplete if any of these is missing in it.
    others
        Further such columns that the design does not read, such as clusters.
    drop
        Whether an incomplete row is left out, or is an error.
    subset, counts
        A row outside the subset, or with a count of zero, is excluded: it is as if it were not in
        the data, so none of its other values is checked.
    """

    columns: tuple[str, ...]
    expressions: tuple[Expression, ...] = ()
    weights: Weights | None = None
    drop: bool = False
    others: tuple[str, ...] = ()
    subset: Subset | None = None
    counts: Counts | None = None

    @staticmethod
    def of(
        expressions: Iterable[Expression],
        available: Iterable[str],
        weights: Weights | None,
        *,
        drop: bool,
        others: tuple[str, ...] = (),
        subset: Subset | None = None,
        counts: Counts | None = None,
    ) -> "Screen":
        """Return the screen of a model that reads these expressions."""
        names, columns, lenient = frozenset(available), list[str](), list[Expression]()
        for part in (part for whole in expressions for part in _row_wise_parts(whole)):
            if any(map(_is_lenient, walk(part))):
                lenient.append(part)
            else:
                columns += (name for name in columns_of(part, names) if name in names)
        columns += (name for each in (weights, counts) if each for name in each.columns)
        distinct = tuple(dict.fromkeys(columns))
        return Screen(distinct, tuple(lenient), weights, drop, others, subset, counts)

    def of_inputs(self, expressions: Iterable[Expression], available: Iterable[str]) -> "Screen":
        """Return the screen that looks for gaps in these expressions, and not in the others."""
        return Screen.of(
            expressions,
            available,
            self.weights,
            drop=self.drop,
            subset=self.subset,
            counts=self.counts,
        )

    @property
    def excludes(self) -> bool:
        """Whether there is a subset or there are counts."""
        return self.subset is not None or self.counts is not None

    def included(self, batch: Batch) -> Mask:
        """Tell which rows are not excluded, and refuse an invalid count."""
        included = np.ones(len(batch), bool) if self.subset is None else self.subset.holds(batch)
        return included if self.counts is None else included ^ self.counts.zeros(batch, included)

    def apply(self, batch: Batch) -> Screened:
        """Leave out rows, and refuse an infinite value or an invalid weight."""
        kept = self.included(batch)
        weighted = included = int(np.count_nonzero(kept))
        if self.weights is not None:
            kept ^= self.weights.zeros(batch, kept)
            weighted = int(np.count_nonzero(kept))
        suspects = [n for n in self.columns + self.others if not is_clean(batch.columns[n])]
        for name in suspects:
            if not self.drop:
                _refuse(batch, name, _missing(batch.columns[name]), kept, "a missing value (NaN)")
            kept &= ~_by_row(batch.columns[name], _missing(batch.columns[name]))
        for expression in self.expressions:
            value = evaluate(expression, batch.columns)
            gaps = _missing(value if isinstance(value, Labels) else value.high)
            if not self.drop:
                _refuse(batch, str(expression), gaps, kept, "a missing value (NaN)")
            kept &= ~gaps
        for name in suspects:
            if not isinstance(column := batch.columns[name], Labels):
                _refuse(batch, name, np.isinf(_cells(column)), kept, "an infinite value")
        if (count := int(np.count_nonzero(kept))) == len(batch):
            return Screened(batch)
        left_out = weighted - count, included - weighted, len(batch) - included
        return Screened(batch[np.flatnonzero(kept)], *left_out)

    def emptiest(self, batch: Batch) -> str | None:
        """Return the column of a table that makes the most rows incomplete, if any does.

        If all the rows are excluded, return the key of the subset.
        """
        if self.excludes and not len(batch := batch[np.flatnonzero(self.included(batch))]):
            return SUBSET_KEY
        columns = {n: batch.columns[n] for n in self.columns + self.others if not _is_array(n)}
        gaps = {name: int(_by_row(c, _missing(c)).sum()) for name, c in columns.items()}
        return max(filter(gaps.get, gaps), key=gaps.__getitem__, default=None)


def walk(expression: Expression) -> Iterator[Expression]:
    """Yield all the parts of an expression, innermost first."""
    for child in children(expression):
        yield from walk(child)
    yield expression


def is_transform(expression: Expression) -> bool:
    """Tell whether an expression is a call that learns from all the rows."""
    return isinstance(expression, Call) and expression.function in TRANSFORMS


def is_clean(column: Column) -> bool:
    """Tell quickly whether every value is present and finite."""
    if isinstance(column, Labels):
        return bool(column.codes.min() >= 0)
    cells = _cells(column)
    return cells.dtype.kind in "iub" or bool(np.isfinite(cells).all())


def _row_wise_parts(expression: Expression) -> Iterator[Expression]:
    if any(map(is_transform, walk(expression))):
        for child in children(expression):
            yield from _row_wise_parts(child)
    else:
        yield expression


def _is_lenient(expression: Expression) -> bool:
    if is_even_cut(expression):  # Its intervals cover all the rows.
        return False
    if isinstance(expression, Binary):
        return any(symbol in _LENIENT for symbol, _ in expression.steps)
    return isinstance(expression, Missing) or (
        isinstance(expression, Call) and expression.function in _LENIENT
    )


def _cells(column: Array | Compressed) -> Array:
    return column.values if isinstance(column, Compressed) else column


def _missing(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(_cells(column))


def _by_row(column: Column | None, cells: Mask) -> Mask:
    if isinstance(column, Compressed):
        return np.diff(np.concatenate([[0], np.cumsum(cells)])[column.starts]) > 0
    return cells if cells.ndim == 1 else np.asarray(cells.any(axis=1))


def _refuse(batch: Batch, name: str, cells: Mask, kept: Mask, fault: str) -> None:
    column = batch.columns.get(name)
    faulty = _by_row(column, cells) & kept
    if not faulty.any():
        return
    row = int(faulty.argmax())
    place = batch.place(row)
    if isinstance(column, Compressed):
        start = column.starts[row]
        place += f", column {column.columns[start + cells[start:].argmax()]}"
    elif cells.ndim == 2:
        place += f", column {cells[row].argmax()}"
    remedy = 'Fill it in, or pass missing="drop" to leave out such rows.'
    if name == "(y)" and cells.ndim == 2:
        remedy += ' With missing="each", only that response loses them.'
    remedy = remedy if "missing" in fault else "Correct it, or remove the row."
    raise DataError(f"{shown(name)} has {fault} in {place}.\n  {remedy}")


def shown(key: str) -> str:
    """Name a column in a message. Arrays are keyed by their argument's name in brackets."""
    return key[1:-1] if _is_array(key) else f"column {key!r}"


def _is_array(key: str) -> bool:
    return key.startswith("(") and key.endswith(")")
