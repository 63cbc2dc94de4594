"""Showing one or more fits, with the tables that were asked of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hatfit as hf
from hatfit.cli.flags import given
from hatfit.cli.outputs import Outputs, check_targets, print_json, record_of
from hatfit.cli.questions import AnswerTable, Questions, stacked
from hatfit.cli.tables import Markup, SideBySide
from hatfit.errors import OptionError


@dataclass(frozen=True)
class Presentation:
    """All the flags that say what becomes of the fits."""

    outputs: Outputs
    questions: Questions
    side_by_side: SideBySide
    markup: Markup

    def check(self, inputs: Iterable[Path], models: int) -> None:
        """Refuse what cannot be done, before any work is."""
        outputs, read = self.outputs, list(inputs)
        outputs.check(read)
        check_targets(filter(None, [self.markup.output]), [*read, *outputs.files])
        self.questions.check()
        self.markup.check(as_json=outputs.as_json)
        if models > 1 and outputs.files:
            raise OptionError("--save, --plot and --report need a single model.")
        together, asked = models > 1 or self.side_by_side.options(), self.questions != Questions()
        laid_out = (together or asked or self.markup.kind) and not self.markup.has_numbers
        if self.markup.digits is not None and not laid_out:
            raise OptionError("--digits rounds tables, but not the summary or a CSV file.")
        has_intervals = asked or outputs.as_json or outputs.files or self.markup.has_numbers
        if outputs.level is not None and together and not has_intervals:
            raise OptionError("--level has no effect: fits side by side show standard errors.")
        if self.markup.has_numbers and "stars" in self.side_by_side.options():
            raise OptionError(f"a {self.markup.kind} table has the p-values. Leave out the stars.")

    def present(self, results: Mapping[str, Any]) -> None:
        """Write the files and print, given each model under its formula or its file's name."""
        markup, level, options = self.markup, self.outputs.coverage, self.side_by_side.options()
        result = results if len(results) > 1 else next(iter(results.values()))
        heading = "model" if len(results) > 1 else "fit"
        answers, comparison = self.questions.answers(result, level, heading), None
        if options or len(results) > 1:
            comparison = hf.compare(*results.values(), **options, **given(digits=markup.digits))
        # Files come first, so that a reader who closes the pipe early still gets them.
        if len(results) == 1:
            self.outputs.write_files(result)
        if markup.kind and self._write_tables(result, comparison, answers):
            return
        if self.outputs.as_json:
            print_json(_record(results, comparison, level) | {a.key: a.columns for a in answers})
        else:
            print(comparison or _summary(result, self.outputs), *markup.text(answers), sep="\n\n")

    def _write_tables(self, result: Any, comparison: Any, answers: list[AnswerTable]) -> bool:
        """Write those that were asked for, or else the coefficients."""
        if comparison and not self.markup.has_numbers:
            return self.markup.write(answers, [comparison.cells()])
        level = self.outputs.coverage
        return self.markup.write(answers or [_coefficients(result, comparison, level)])


def _summary(result: Any, outputs: Outputs) -> Any:
    """Several fits have a brief form, which has no intervals."""
    return result if outputs.level is None else result.summary(outputs.level)


def _coefficients(result: Any, comparison: Any, level: float) -> AnswerTable:
    from hatfit.model.tables.columns import columns_of

    if type(result) is dict:
        columns = stacked(result, lambda fit: fit.table(level), "model")
    else:
        columns = columns_of(result.table(level))
    if comparison:
        layout, shown = comparison.layout, set(comparison.layout.names)
        rows = [k for k, name in enumerate(columns["term"]) if name in shown]
        columns = {name: [values[k] for k in rows] for name, values in columns.items()}
        columns["term"] = list(map(layout.label, columns["term"]))
    return AnswerTable("coefficients", f"Coefficients, with {100 * level:g}% intervals", columns)


def _record(results: Mapping[str, Any], comparison: Any, level: float) -> dict[str, Any]:
    from hatfit.model.tables.columns import columns_of

    first, *others = records = [record_of(result, level) for result in results.values()]
    return {"models": records, "table": columns_of(comparison.table())} if others else first
