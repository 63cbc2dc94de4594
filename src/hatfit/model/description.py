"""A model in a few words: its whole formula, and the options that change its numbers."""

import re
from collections.abc import Callable

from hatfit.design.counts import COUNTS_KEY
from hatfit.design.subset import SUBSET_KEY
from hatfit.design.weights import SIGMA_KEY, WEIGHTS_KEY
from hatfit.inference.estimate import Estimate

_ABBREVIATED = re.compile(r"…|[~+(]\s*\.(?![\w.])")
_CLUSTER_COUNT = re.compile(
    r"(,| and) [\d,]+ clusters by (.+?)(?= and [\d,]+ clusters|, negative|$)"
)


def response_name(estimate: Estimate) -> str:
    """Return the name of the fit's own response."""
    return estimate.design.response_names[estimate.response]


def absorbed_names(estimate: Estimate) -> list[str]:
    """Return the name of each absorbed factor."""
    return [factor.name for factor in estimate.absorbed.factors] if estimate.absorbed else []


def whole_formula(estimate: Estimate) -> str:
    """Return the formula, with the terms that a dot or an ellipsis stands for."""
    design = estimate.design
    if not _ABBREVIATED.search(design.title):
        return design.title
    terms = ["0"] * (not design.intercept and not estimate.absorbed)
    terms += [*(span.name for span in design.spans), *(f"offset({o})" for o in design.offsets)]
    absorbed = f" | {' + '.join(absorbed_names(estimate))}" * bool(estimate.absorbed)
    return f"{response_name(estimate)} ~ {' + '.join(terms) or 1}{absorbed}"


def error_kind(estimate: Estimate, label: Callable[[str], str] = str) -> str:
    """Say where the standard errors come from, in few enough words for a column."""
    if estimate.sandwich is not None:
        name, joins = estimate.sandwich.name, {",": " by ", " and": " and "}
        return _CLUSTER_COUNT.sub(lambda way: joins[way[1]] + label(way[2]), name)
    if estimate.penalized:
        return "posterior"
    if estimate.noise and estimate.noise.parts:
        return "noise model"
    return "known sigma" if estimate.known_noise else "classical"


def settings(estimate: Estimate) -> dict[str, str]:
    """Return the options that were used, other than the covariance, each with its value."""
    found, weights, solution = {}, estimate.design.weights, estimate.solution
    if weights is not None and not (estimate.noise and estimate.noise.is_given):
        found[weights.option] = _as_given(weights.source)
    for option, rule in ("counts", estimate.design.counts), ("subset", estimate.design.subset):
        if rule is not None:
            found[option] = _as_given(rule.source)
    if estimate.noise and estimate.noise.parts:
        found["noise"] = estimate.noise.description
    if solution.ridge:
        found["ridge"] = f"{solution.ridge:g}"
    elif estimate.penalized:
        found["prior"] = "Gaussian"
    if solution.binding is not None:
        names = solution.binding.names
        found["constraints"] = ", ".join(names) if len(names) <= 3 else f"{len(names):,}"
    return found


def _as_given(source: str | float) -> str:
    if not isinstance(source, str):
        return f"{source:g}"
    return "by row" if source in (WEIGHTS_KEY, SIGMA_KEY, COUNTS_KEY, SUBSET_KEY) else source


def whole_model(estimate: Estimate) -> str:
    """Return the formula, with the options in brackets."""
    parts = [f"{option} {value}" for option, value in settings(estimate).items()]
    parts += [] if estimate.sandwich is None else [estimate.sandwich.name]
    return whole_formula(estimate) + f" ({'; '.join(parts)})" * bool(parts)
