"""The user's choices for a table of several fits: which rows, their labels, and the stars."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hatfit.arguments import invalid, is_number, whole
from hatfit.errors import OptionError, suggestion

_USUAL_STARS = 0.05, 0.01, 0.001


@dataclass(frozen=True, slots=True)
class TableOptions:
    """The checked options of `hatfit.compare`.

    Attributes
    ----------
    names
        The rows to show, in order.
    stars
        The p-values below which an estimate gets one more star, largest first.
    """

    names: Sequence[str]
    headings: Sequence[str]
    labels: Mapping[str, str]
    stars: Sequence[float]
    digits: int

    @staticmethod
    def of(
        terms: Mapping[str, str],
        headings: Sequence[str],
        *,
        keep: Any,
        drop: Any,
        labels: Any,
        stars: Any,
        digits: Any,
    ) -> "TableOptions":
        """Check the options. `terms` maps each row that could be shown to the term it is of."""
        names = list(terms) if keep is None else _chosen("keep", keep, terms)
        dropped = set() if drop is None else set(_chosen("drop", drop, terms))
        if isinstance(labels, list | tuple) and len(labels) == len(headings):
            headings, labels = labels, None
        if labels is not None and not isinstance(labels, Mapping):
            wanted = f"a dict from names to labels, or a list of {len(headings)} headings"
            raise invalid("labels", wanted, labels)
        renamed = {str(name): str(label) for name, label in (labels or {}).items()}
        return TableOptions(
            [name for name in names if name not in dropped],
            [renamed.get(heading, heading) for heading in map(str, headings)],
            renamed,
            _thresholds(stars),
            whole("digits", digits, 1, 15),
        )

    def label(self, name: str) -> str:
        """Return what a name is shown as. An interaction takes the labels of its parts."""
        if name in self.labels:
            return self.labels[name]
        parts = name.split(":")
        if self.labels.keys().isdisjoint(parts):
            return name
        return " × ".join(self.labels.get(part, part) for part in parts)

    def marks(self, p: float) -> str:
        """Return the stars of a p-value."""
        return "*" * sum(bool(p < threshold) for threshold in self.stars)

    def legend(self) -> str:
        """Say what the stars mean."""
        return ", ".join(f"{'*' * k} p < {p:g}" for k, p in enumerate(self.stars, 1))


def _chosen(option: str, given: Any, terms: Mapping[str, str]) -> list[str]:
    patterns = [given] if isinstance(given, str | re.Pattern) else given
    if not isinstance(patterns, list | tuple) or not all(
        isinstance(each, str | re.Pattern) for each in patterns
    ):
        raise invalid(option, "a name, a term, a regular expression or a list of these", given)
    return list(dict.fromkeys(n for each in patterns for n in _matches(option, each, terms)))


def _matches(option: str, pattern: str | re.Pattern[str], terms: Mapping[str, str]) -> list[str]:
    """Take a name as a name: ``log(x)`` is a regular expression too, but does not match itself."""
    if exact := [name for name, term in terms.items() if pattern in (name, term)]:
        return exact
    with suppress(re.error):
        if found := [name for name in terms if re.search(pattern, name)]:
            return found
    text = pattern if isinstance(pattern, str) else pattern.pattern
    raise OptionError(
        f"{option} has {text!r}, which matches no coefficient or term of these fits."
        + suggestion(text, [*terms, *terms.values()])
    )


def _thresholds(stars: Any) -> Sequence[float]:
    if stars is None or isinstance(stars, bool):
        return _USUAL_STARS if stars else ()
    if not isinstance(stars, list | tuple) or not all(is_number(p, 0, 1) and p for p in stars):
        raise invalid("stars", "True, False or a list of p-values such as [0.1, 0.05, 0.01]", stars)
    return sorted(set(map(float, stars)), reverse=True)
