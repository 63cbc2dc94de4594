"""How the candidates of a selection fared, and the words for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hatfit.model.summary import Sheet, number

RIDGE, DF = "ridge", "degrees of freedom"
_CRITERIA = {
    "loo": "leave-one-out cross-validation",
    "aic": "AIC",
    "bic": "BIC",
    "evidence": "-2 log evidence",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """One candidate. `settings` are numbers such as a degree, and `family` is what else it is."""

    label: str
    family: str
    settings: Mapping[str, float]
    df: float
    training: float
    score: float
    se: float
    folds: Sequence[float]
    undetermined: bool


@dataclass(frozen=True, slots=True)
class Standings:
    """All the candidates, with the place of the `chosen` one and of the `lowest` score."""

    entries: Sequence[Entry]
    chosen: int
    lowest: int
    criterion: str
    method: str

    @property
    def title(self) -> str:
        """The name of the criterion."""
        return _CRITERIA.get(self.criterion, self.method)

    @property
    def is_error(self) -> bool:
        """Whether scores are mean squared errors."""
        return self.criterion in ("cv", "loo")

    def varied(self) -> dict[str, list[float]]:
        """Return the distinct values, in order, of each setting that has several."""
        values: dict[str, set[float]] = {}
        for entry in self.entries:
            for name, value in entry.settings.items():
                values.setdefault(name, set()).add(value)
        return {name: sorted(each) for name, each in values.items() if len(each) > 1}

    def edges(self) -> Iterator[str]:
        """Say in which directions a better candidate may lie beyond those that were tried."""
        winner, varied = self.entries[self.lowest], self.varied()
        sizes = sorted({entry.df for entry in self.entries})
        if not varied and len(sizes) > 2:
            varied = {DF: sizes}
        for name, value in {**winner.settings, DF: winner.df}.items():
            tried = varied.get(name)
            if tried and value and value in (tried[0], tried[-1]):
                end, beyond = ("least", "less") if value == tried[0] else ("greatest", "more")
                yield f"{name} {value:g} is the {end} that was tried, and {beyond} may be better"


def sheet(standings: Standings, rows: int) -> Sheet:
    """Return what the summary of a selection says."""
    errors, entries = standings.is_error, standings.entries
    header = ["Train MSE", "Test MSE"] if errors else ["-2 log L", standings.title]
    write = number if errors else "{:.2f}".format
    table = [
        [
            *(entry.label, f"{round(entry.df, 2):g}", write(entry.training), write(entry.score)),
            number(entry.se, 3) if errors else write(entry.se),
            "best" if k == standings.chosen else "lowest" * (k == standings.lowest),
        ]
        for k, entry in enumerate(entries)
    ]
    title = f"Best of {len(entries):,}: {entries[standings.chosen].label}"
    subtitle, notes = f"{rows:,} rows, {standings.title}", list(_notes(standings))
    return Sheet(title, subtitle, ["", "df", *header, "Std. error", ""], table, (), notes)


def _notes(standings: Standings) -> Iterator[str]:
    if standings.chosen != standings.lowest:
        yield "The best is the simplest candidate within one standard error of the lowest score."
    for edge in standings.edges():
        yield f"The lowest score is at the edge: {edge}."
    if lacking := [entry.label for entry in standings.entries if entry.undetermined]:
        others = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
        yield (
            f"In {lacking[0]}{others}, a coefficient could not be estimated without the held-out "
            "rows, and counted as zero for them."
        )
