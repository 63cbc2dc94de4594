"""The pairs of features that do not go together, each with its reason. All other pairs work."""

from collections.abc import Collection
from itertools import combinations

from hatfit.design.design import Design
from hatfit.errors import OptionError

# A feature, those that it is refused with, and why. Each is named as in docs/combinations.md.
_RULES = [
    (
        "counts=",
        ["lag() or diff()", "hf.AR1", "hf.NeweyWest", "halflife="],
        "Copies of a row have no order in time. Use weights=.",
    ),
    ("counts=", ["hf.Covariance"], "C would need a row for each copy. Repeat the rows."),
    ("counts=", ["hf.SGD"], 'It would step once for all the copies of a row. Use "gd" or "cg".'),
    (
        "counts=",
        ["random folds"],
        'They would hold out all the copies at once. Use criterion="loo" or groups=.',
    ),
    (
        "several responses",
        ["fit_groups", "fit_rolling", "select"],
        "It takes one response. Call it once for each.",
    ),
    (
        "absorbed effects",
        ["noise="],
        "The effects would change with each noise parameter. Use cov=.",
    ),
    (
        "absorbed effects",
        ["hf.Through"],
        "Constraints act on the coefficients alone. Make the effects terms with factor().",
    ),
    (
        "absorbed effects",
        ['ridge="auto"'],
        'It needs leverages for every λ. Use ridge="evidence", or a number.',
    ),
    (
        "absorbed effects",
        ["a standardised ridge"],
        "Absorbing changes each column's spread. Scale the columns, as in scale(x).",
    ),
    (
        "absorbed effects",
        ["select"],
        "A fold's levels may be in no other fold. Fit each formula, and use hf.compare.",
    ),
    (
        "absorbed effects",
        ["fit_rolling"],
        "Each window would have its own effects. Use by=, or a factor.",
    ),
    (
        "smooths",
        ["ridge=", "prior="],
        "A smooth has a penalty of its own. For a fixed basis, use bs().",
    ),
    ("smooths", ['criterion="evidence"'], 'Their priors are partly flat. Use "cv" or "aic".'),
    (
        "smooths",
        ["fit_rolling"],
        "Each window would need its own smoothness. Write ns(x, 4) for a curve.",
    ),
    ("prior=", ["ridge="], "A ridge is a prior too. Give one of them."),
    (
        "an M-estimate",
        ["ridge=", "prior=", "smooths"],
        "Its standard errors hold only without a penalty.",
    ),
    ("an M-estimate", ["sigma="], "It estimates the scale. Give weights=, as 1 / σ²."),
    (
        "an M-estimate",
        ["hf.AR1", "hf.Variance", "hf.Covariance"],
        "It has no likelihood, and judges each row on its own. Use weights= or cov=.",
    ),
    (
        "hf.Covariance",
        ["hf.AR1", "hf.Variance"],
        "C already says all there is about the noise. Give one of them.",
    ),
    (
        "select",
        ["noise=", "constraints="],
        "It scores ordinary fits. Fit each candidate, and use hf.compare.",
    ),
    (
        "an iterative solver",
        ["absorbed effects", "smooths", "prior=", "constraints=", "noise="],
        'Only the direct solver fits that. Leave solver at "auto".',
    ),
]
REFUSED = {frozenset([one, other]): reason for one, others, reason in _RULES for other in others}


def features_of(design: Design) -> list[str]:
    """Name the features that a model's terms and weights bring."""
    used = {
        "several responses": len(design.response_names) > 1,
        "absorbed effects": design.absorbed is not None,
        "smooths": bool(design.smooths),
        "sigma=": design.weights is not None and design.weights.known,
    }
    return [name for name, is_used in used.items() if is_used]


def require_compatible(features: Collection[str]) -> None:
    """Refuse the first pair of these features that does not go together."""
    for pair in combinations(features, 2):
        if (reason := REFUSED.get(frozenset(pair))) is not None:
            raise OptionError(f"{pair[0]} cannot be combined with {pair[1]}.\n  {reason}")
