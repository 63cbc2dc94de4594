"""The table of combinations, as the manual has it."""

from itertools import combinations, product
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "combinations.md"
FAMILIES = {
    "ridge=": ['ridge="auto"', 'ridge="evidence"', "a standardised ridge"],
    "noise=": ["hf.AR1", "hf.Variance", "hf.Covariance", "an M-estimate"],
    "several responses": ['missing="each"'],
}


def _rows():
    lines = PAGE.read_text(encoding="utf-8").replace("`", "").splitlines()
    for line in [line for line in lines if line.startswith("| ")][1:]:
        features, others, reason = (cell.strip() for cell in line.strip("|").split("|"))
        yield features.split(", "), [] if others == "nothing" else others.split(", "), reason


def members(name):
    return [name] * (name != "noise=") + FAMILIES.get(name, [])


ROWS = list(_rows())
FEATURES = {each for own, others, _ in ROWS for name in own + others for each in members(name)}
UNRESTRICTED = [name for own, others, _ in ROWS if not others for name in own]
LISTED = {pair: reason for own, others, reason in ROWS for pair in product(own, others)}
REFUSED = {
    frozenset(pair): reason
    for (one, other), reason in LISTED.items()
    for pair in product(members(one), members(other))
}


def is_allowed(features):
    return not any(frozenset(pair) in REFUSED for pair in combinations(features, 2))
