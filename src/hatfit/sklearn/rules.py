"""What each parameter of an estimator may be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from hatfit.arguments import invalid


@dataclass(frozen=True, slots=True)
class Rule:
    """A test of a value, and the words for those that pass."""

    accepts: Callable[[Any], object]
    wanted: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.wanted} or {other.wanted}",
        )

    def because(self, reason: str) -> "Rule":
        """Return the same rule with a reason, for a value that scikit-learn would take."""
        return Rule(self.accepts, f"{self.wanted} ({reason})")


def among(*choices: str | None) -> Rule:
    """Return the rule for some words."""
    return Rule(
        lambda value: isinstance(value, str | None) and value in choices,
        " or ".join(map(repr, choices)),
    )


def _are_penalties(value: Any) -> bool:
    values = np.asarray(value)
    is_list = values.dtype.kind in "fiu" and values.ndim < 2 and values.size > 0
    return is_list and bool(values.min() >= 0 and values.max() < inf)


NONE = among(None)
FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
FALSE = Rule(lambda value: FLAG.accepts(value) and not value, "False")
WHOLE = Rule(lambda value: isinstance(value, Integral), "a whole number")
COUNT = Rule(lambda value: WHOLE.accepts(value) and value >= 1, "a count from 1")
NUMBER = Rule(
    lambda value: isinstance(value, Real) and 0 <= float(value) < inf, "a number from 0 up"
)
POSITIVE = Rule(lambda value: NUMBER.accepts(value) and value > 0, "a positive number")
SHARE = Rule(lambda value: NUMBER.accepts(value) and value < 1, "a number from 0 up to but not 1")
PENALTIES = NUMBER | Rule(_are_penalties, "a list of such")
SEED = NONE | WHOLE | Rule(lambda value: isinstance(value, np.random.RandomState), "a RandomState")


def enforce(estimator: object, rules: Mapping[str, Rule]) -> None:
    """Refuse the first parameter that breaks its rule."""
    for name, rule in rules.items():
        if not rule.accepts(value := getattr(estimator, name)):
            raise invalid(f"{type(estimator).__name__}'s {name}", rule.wanted, value)
