"""From a formula and its data to a problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from hatfit.api.options import RowOptions, require_same_order
from hatfit.data.source import Source, Table
from hatfit.data.tables import open_table
from hatfit.design.of_formula import Outline, design_of_formula, formula_expressions
from hatfit.design.screen import Screen
from hatfit.design.weights import Weights
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows
from hatfit.errors import DataError
from hatfit.formula.syntax import Expression, columns_of
from hatfit.formula.terms import Formula, expand, formula_columns, uses_dot

Names: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class TableModel:
    """A formula and its rows, before anything is learned from them."""

    outline: Outline
    rows: Rows

    def problem(self, *, hasty: bool = False) -> Problem:
        """Learn the design. See `design_of_formula` for `hasty`."""
        design = design_of_formula(self.outline, self.rows, hasty=hasty)
        return Problem(design, self.rows, self.outline.screen)


def formula_model(text: str, data: Any, options: RowOptions) -> TableModel:
    """Open the data of a formula."""
    return formula_models([text], data, options)[0]


def formula_models(texts: Sequence[str], data: Any, options: RowOptions) -> list[TableModel]:
    """Open the data of some formulas. They share their rows: those that are complete for all."""
    table, texts, named = open_table(data), tuple(texts), tuple(options.named)
    source = _select(table, *_wanted(texts, named))
    header, drop = tuple(source.names), options.drops(table=True)
    used, outlines = _outlines(texts, header, named, options.weights, drop, options.others)
    source = table.select(used) if len(used) < len(header) else source
    require_same_order(source.index(None), options.given)
    rows = options.rows_of(source, {})
    return [TableModel(outline, rows) for outline in outlines]


@lru_cache(maxsize=64)
def _wanted(texts: Names, also: Names) -> tuple[Names, Names, bool]:
    """Return the columns to read, those if one is called pi, and whether the rest are read too."""

    def wanted(available: Sequence[str]) -> Names:
        names = (name for text in texts for name in formula_columns(text, available))
        return tuple(dict.fromkeys([*names, *also]))

    return wanted(()), wanted(["pi"]), any(map(uses_dot, texts))


def _select(table: Table, names: Names, with_pi: Names, rest: bool) -> Source:
    if with_pi != names:
        try:
            return table.select(with_pi, rest=rest)
        except DataError:  # No column has that name, so pi is the number.
            pass
    return table.select(names, rest=rest)


@lru_cache(maxsize=16)
def _outlines(
    texts: Names, header: Names, named: Names, weights: Weights | None, drop: bool, others: Names
) -> tuple[Names, tuple[Outline, ...]]:
    """Return the columns that some formulas use, and all that follows from those names alone."""
    columns = [name for name in header if name not in named]
    formulas = [expand(text, columns) for text in texts]
    parts = read_by(formulas)
    if any(map(uses_dot, texts)):  # In y ~ . - id, whatever is in id must not matter.
        read = {name for part in parts for name in columns_of(part, columns)}
        header = tuple(name for name in header if name in read or name in named)
    screen = Screen.of(parts, header, weights, drop=drop, others=others)
    titles = (" ".join(text.split()) for text in texts)
    return header, tuple(Outline(*pair, screen) for pair in zip(titles, formulas, strict=True))


def read_by(formulas: Sequence[Formula]) -> list[Expression]:
    """Return all that some formulas read, on both sides."""
    return [part for each in formulas for part in (*each.responses, *formula_expressions(each))]
