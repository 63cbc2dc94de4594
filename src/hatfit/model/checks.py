"""The checks of a fit, as the user sees them."""

from collections.abc import Iterable
from dataclasses import fields
from math import isnan
from typing import Any

from hatfit.data.frames import make_table
from hatfit.errors import suggestion
from hatfit.inference.diagnostics.checks import Check
from hatfit.model.summary import Sheet, Summarised, Summary, number, p_value

_VERDICTS = {True: "ok", False: "look", None: "n/a"}


class Checks(Summarised, tuple[Check, ...]):
    """A sequence of `Check` records, which are also found by name: ``checks["normality"]``."""

    _pandas: bool

    def __new__(cls, checks: Iterable[Check], *, pandas: bool = False) -> "Checks":
        """Collect some checks."""
        self = super().__new__(cls, checks)
        self._pandas = pandas
        return self

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for check in self:
            if _letters(check.name) == _letters(key):
                return check
        names = [check.name for check in self]
        raise KeyError(f"no check is named {key!r}.{suggestion(key, names)} They are {names}.")

    @property
    def ok(self) -> bool:
        """Whether the fit passed every check that applies to it."""
        return all(check.ok is not False for check in self)

    def table(self) -> Any:
        """Return a table of `name`, `statistic`, `p`, `ok` and `advice`."""
        columns = {f.name: [getattr(check, f.name) for check in self] for f in fields(Check)}
        return make_table(columns, pandas=self._pandas)

    def summary(self) -> Summary:
        """Return the figures and the advice, as text."""
        rows = [
            [c.name, number(c.statistic, 4), "" if isnan(c.p) else p_value(c.p), _VERDICTS[c.ok]]
            for c in self
        ]
        advice = [(check.name, check.advice) for check in self]
        return Summary.of(Sheet("Checks", "", ["", "Statistic", "p", ""], rows, advice))


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.casefold()))
