"""From a formula and its data to a problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hatfit.api.combinations import require_compatible
from hatfit.api.options import RowOptions
from hatfit.data.source import Source, Table
from hatfit.data.tables import open_table
from hatfit.design.builder import design_of
from hatfit.design.outline import ModelPlan, Outline, model_plan
from hatfit.design.units import time_kinds
from hatfit.engines.lags import Lagging, has_lags
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows
from hatfit.errors import DataError


@dataclass(frozen=True, slots=True)
class TableModel:
    """A formula and its rows, before anything is learned from them."""

    outline: Outline
    rows: Rows

    def problem(self, *, optimistic: bool = False) -> Problem:
        """Learn the design. See `design_of` for `optimistic`."""
        design = design_of(self.outline, self.rows, optimistic=optimistic)
        return Problem(design, self.rows, self.outline.screen)


def formula_model(text: str, data: Any, options: RowOptions) -> TableModel:
    """Open the data of a formula."""
    return formula_models([text], data, options)[0]


def formula_models(texts: Sequence[str], data: Any, options: RowOptions) -> list[TableModel]:
    """Open the data of some formulas. They share their rows: those that are complete for all."""
    table, texts = Lagging(open_table(data)), tuple(texts)
    options.look_in(table)
    rule = options.rule(table=True)
    plan, header = model_plan(texts, None, rule), None
    if rule.counts is not None and has_lags(plan.columns):
        require_compatible(["counts=", "lag() or diff()"])
    source = _select(table, plan)
    if not plan.outlines:
        plan = model_plan(texts, header := tuple(source.names), rule)
        source = table.select(plan.columns) if len(plan.columns) < len(header) else source
    if rule.weights is not None and rule.weights.per_response:
        options.require_order_of([str(y) for y in plan.outlines[0].formula.responses])
    if hasattr(source, "require_labels"):  # Only text can spell one number in two ways.
        source.require_labels({name for outline in plan.outlines for name in outline.labels})
    rows = options.rows_of(source)
    if times := time_kinds(rows.head.columns):
        plan = model_plan(texts, header, rule, times)
    return [TableModel(outline, rows) for outline in plan.outlines]


def _select(table: Table, plan: ModelPlan) -> Source:
    if plan.with_pi != plan.columns:
        try:
            return table.select(plan.with_pi, rest=plan.rest)
        except DataError:  # No column has that name, so pi is the number.
            pass
    return table.select(plan.columns, rest=plan.rest)
