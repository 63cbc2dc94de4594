"""The pairs of features that do not go together, each with its reason. All other pairs work."""

from collections.abc import Collection
from itertools import combinations

from hatfit.errors import OptionError

# A feature is named as the user writes it.
REFUSED: dict[frozenset[str], str] = {
    frozenset(pair): reason
    for *pair, reason in [
        ("absorbed effects", "an iterative solver", "They are removed exactly, before any solver."),
        (
            "absorbed effects",
            'ridge="auto"',
            'It needs leverages. Use ridge="evidence", or a number.',
        ),
        ("absorbed effects", "a standardised ridge", "Scale the columns, as in scale(x)."),
        (
            "absorbed effects",
            "noise=",
            "The effects would change with each noise parameter. Use cov=.",
        ),
        ("constraints=", "an iterative solver", "They act on the direct solver's factor."),
        ("prior=", "an iterative solver", "The posterior comes from the direct solver's factor."),
        ("prior=", "ridge=", "A ridge is a prior too. Give one of them."),
        ("smooths", "an iterative solver", "Their strengths come from the direct solver's factor."),
        ("smooths", 'criterion="evidence"', "Their priors are partly flat. Use cv or aic."),
        ("smooths", "prior=", "A smooth has a prior of its own. For a fixed basis, use bs()."),
        ("smooths", "ridge=", "A smooth has a penalty of its own. For a fixed basis, use bs()."),
        ("noise=", "an iterative solver", "Only the direct solver whitens the rows."),
        *(
            ("select", option, "It scores ordinary fits. Fit each candidate, and use hf.compare.")
            for option in ("noise=", "constraints=")
        ),
        ("hf.Covariance", "fit_groups", "Fit each group with its own block of C."),
        *(
            ("counts=", ordered, "Copies of a row have no order in time. Use weights=.")
            for ordered in ("hf.AR1", "hf.NeweyWest", "lag() or diff()", "halflife=")
        ),
        (
            "counts=",
            "hf.Covariance",
            "C would need a row for each copy. Repeat the rows.",
        ),
        (
            "counts=",
            "random folds",
            'They would hold out all the copies of a row at once. Use criterion="loo", which holds '
            "out one, or give groups=.",
        ),
        ("counts=", "hf.SGD", 'It would step once for all the copies of a row. Use "gd" or "cg".'),
        ("an M-estimate", "sigma=", "It estimates the scale. Give weights = 1 / sigma²."),
        *(
            ("an M-estimate", penalty, "Its standard errors hold only without a penalty.")
            for penalty in ("ridge=", "prior=", "smooths")
        ),
    ]
}


def require_compatible(features: Collection[str]) -> None:
    """Refuse the first pair of these features that does not go together."""
    for pair in combinations(features, 2):
        if (reason := REFUSED.get(frozenset(pair))) is not None:
            raise OptionError(f"{pair[0]} cannot be combined with {pair[1]}.\n  {reason}")
