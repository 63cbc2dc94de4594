"""The flags that ask a fit for further tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from hatfit.cli.flags import flag, given, number_or_name
from hatfit.errors import OptionError

Columns = dict[str, list[Any]]
_ANOVAS = {
    1: "each term after the earlier ones",
    2: "each term after those that do not contain it",
    3: "each term after all others",
}


class AnswerTable(NamedTuple):
    """A table, with its key in JSON and the words above it."""

    key: str
    title: str
    columns: Columns


@dataclass(frozen=True)
class Questions:
    """The tables that are wanted."""

    anova: Annotated[int | None, flag("The analysis of variance of this type.", "1|2|3")] = None
    test: Annotated[list[str] | None, flag('Such as "a = b, c = 0"; repeatable.', "TEXT")] = None
    estimate: Annotated[list[str] | None, flag('Such as "a / b"; repeatable.', "TEXT")] = None
    means: Annotated[list[str] | None, flag("Adjusted means; repeatable.", "FACTOR")] = None
    pairs: Annotated[list[str] | None, flag("Their differences; repeatable.", "FACTOR")] = None
    slopes: Annotated[list[str] | None, flag("The average slope; repeatable.", "INPUT")] = None
    within: Annotated[
        list[str] | None, flag("Give those three at each level of this; repeatable.", "FACTOR")
    ] = None
    at: Annotated[
        list[str] | None, flag("Where to take means and pairs; repeatable.", "INPUT=X,X,...")
    ] = None
    scale: Annotated[str | None, flag("The means' scale.", "fitted|original")] = None
    adjust: Annotated[str | None, flag("tukey, holm, bonferroni, sidak or none.", "HOW")] = None
    control: Annotated[str | None, flag("Pair each level with only this one.", "LEVEL")] = None

    def check(self) -> None:
        """Refuse a flag that would have no effect."""
        needs = {"within": ["means", "pairs", "slopes"], "at": ["means", "pairs"]}
        needs |= {"scale": ["means"], "adjust": ["pairs"], "control": ["pairs"]}
        for name, others in needs.items():
            if getattr(self, name) and not any(getattr(self, other) for other in others):
                raise OptionError(f"--{name} needs --{' or --'.join(others)}.")

    def answers(self, result: Any, level: float, heading: str) -> list[AnswerTable]:
        """Ask a fit, or each of several, whose labels go under the `heading`."""
        asked = self._asked(level)
        return [AnswerTable(key, title, stacked(result, ask, heading)) for key, title, ask in asked]

    def _asked(self, level: float) -> Iterator[tuple[str, str, Callable[[Any], Any]]]:
        limits, by = f", with {100 * level:g}% intervals", self.within or None
        common = given(by=by, at=dict(map(_values, self.at or ())) or None, level=level)
        if self.anova is not None:
            title = f"Analysis of variance: {_ANOVAS.get(self.anova)}"
            yield "anova", title, lambda fit: fit.anova(self.anova)
        if self.test:
            yield "tests", "Tests", self._tests
        if self.estimate:
            yield (
                "estimates",
                f"Estimates{limits}",
                lambda f: f.estimate(self.estimate, level=level),
            )
        if self.means:
            scale = given(scale=self.scale)
            title = f"Adjusted means{f' on the {self.scale} scale' * bool(scale)}{limits}"
            yield "means", title, lambda fit: fit.means(self.means, **common, **scale)
        if self.pairs:
            options = given(adjust=self.adjust, control=self.control) | common
            how = self.adjust or "tukey"
            how = "sidak" if how == "tukey" and self.control else how
            fitted = " on the fitted scale" * (self.scale == "original")
            title = f"Differences{fitted}{limits} (adjustment: {how})"
            yield "pairs", title, lambda fit: fit.pairs(self.pairs, **options)
        if self.slopes:
            yield "slopes", f"Average slopes{limits}", lambda fit: self._slopes(fit, level)

    def _tests(self, fit: Any) -> Columns:
        tests = [fit.test(text) for text in self.test or ()]
        figures = {n: [float(getattr(t, n)) for t in tests] for n in ("df", "df_resid", "f", "p")}
        return {"hypothesis": list(self.test or ()), **figures}

    def _slopes(self, fit: Any, level: float) -> Columns:
        return _joined(
            _columns(fit.slopes(x, by=self.within or None, level=level)) for x in self.slopes or ()
        )


def stacked(result: Any, ask: Callable[[Any], Any], heading: str) -> Columns:
    """Return the table of one result, or those of several below each other, each with its label."""
    if not isinstance(result, Mapping):
        return _columns(ask(result))
    return _joined(_labelled(stacked(each, ask, "fit"), heading, k) for k, each in result.items())


def _columns(table: Any) -> Columns:
    from hatfit.model.tables.columns import columns_of

    return table if isinstance(table, dict) else columns_of(table)


def _labelled(table: Columns, heading: str, label: object) -> Columns:
    rows = len(next(iter(table.values())))
    return {f"{heading}_label" if heading in table else heading: [str(label)] * rows, **table}


def _joined(tables: Iterable[Columns]) -> Columns:
    every = list(tables)
    return {name: [value for table in every for value in table[name]] for name in every[0]}


def _values(setting: str) -> tuple[str, list[Any]]:
    name, equals, values = setting.rpartition("=")
    if not equals:
        raise OptionError(f"--at takes an input and its values, as in age=30,50, not {setting!r}.")
    return name.strip(), [number_or_name(value.strip()) for value in values.split(",")]
