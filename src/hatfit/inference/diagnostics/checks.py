"""The checks of a fit's assumptions, each with a verdict and a sentence on what to do."""

from dataclasses import dataclass, replace
from math import isnan, nan

import numpy as np

from hatfit.inference.diagnostics import residual_tests
from hatfit.inference.diagnostics.collinearity import log_inflation
from hatfit.inference.diagnostics.residual_tests import Outcome, Survey
from hatfit.inference.estimate import Estimate

LEVEL = 0.01  # With four tests, a sound model then fails one of them about one time in 25.
MOST_INFLATION, MOST_DISTANCE = 10.0, 1.0


@dataclass(frozen=True, slots=True)
class _Test:
    """A test of the residuals, and what to say if they pass, if they fail, or if it is moot."""

    name: str
    good: str
    bad: str
    moot: str


_EQUAL_VARIANCE = _Test(
    "Breusch-Pagan",
    good="There is no sign that the size of the noise depends on the predictors.",
    bad='The size of the noise depends on the predictors: use cov="HC3", give weights, or '
    "transform the response.",
    moot="The predictors or the sizes of the residuals do not vary, so there is no test.",
)
_EQUAL_VARIANCE_IF_ROBUST = replace(
    _EQUAL_VARIANCE,
    bad="The size of the noise depends on the predictors: the covariance allows for that, but "
    "prediction intervals do not.",
)
_INDEPENDENCE = _Test(
    "Durbin-Watson",
    good="There is no sign that neighbouring rows are correlated.",
    bad="Neighbouring rows are correlated: look for a missing term, or use "
    "cov=hf.NeweyWest(lag) for a time series and hf.Cluster(groups) for groups.",
    moot="There are too few rows to test for correlation.",
)
_NORMALITY = _Test(
    "Normality",
    good="The residuals are consistent with normal noise.",
    bad="The residuals are not normal, which matters most to prediction intervals: look for "
    "outliers, or transform the response.",
    moot="This test needs at least 8 residuals that vary.",
)
_CURVATURE = _Test(
    "Curvature",
    good="There is no sign of a curve that the model misses.",
    bad="The residuals curve with the fitted values: add a power, a spline or an interaction, "
    "or transform the response.",
    moot="The fitted values vary too little to show a missed curve.",
)


@dataclass(frozen=True, slots=True)
class Check:
    """One check of a fit.

    Attributes
    ----------
    p
        NaN for a check that is not a test.
    ok
        Whether the fit passed, or None if the check does not apply to it.
    """

    name: str
    statistic: float
    p: float
    ok: bool | None
    advice: str


def check(estimate: Estimate) -> list[Check]:
    """Return all the checks. They read the rows three times."""
    found = residual_tests.survey(estimate)
    variance = _EQUAL_VARIANCE if estimate.sandwich is None else _EQUAL_VARIANCE_IF_ROBUST
    tests = variance, _INDEPENDENCE, _NORMALITY, _CURVATURE
    if estimate.df_resid <= 1 or not estimate.residual_norm:
        why = "The fit leaves too little residual to test."
        checks = [Check(test.name, nan, nan, None, why) for test in tests]
    else:
        checks = [
            _judged(variance, residual_tests.breusch_pagan(estimate)),
            _judged(_INDEPENDENCE, residual_tests.durbin_watson(estimate, found)),
            _judged(_NORMALITY, residual_tests.normality(found)),
            _judged(_CURVATURE, residual_tests.curvature(estimate)),
        ]
    if estimate.solution.ridge:  # The verdicts are a guide, but their p-values ignore the penalty.
        checks = [replace(each, p=nan) for each in checks]
    return [*checks, _collinearity(estimate), _influence(found)]


def _judged(test: _Test, outcome: Outcome) -> Check:
    ok = None if isnan(outcome.p) else outcome.p >= LEVEL
    advice = test.moot if ok is None else test.good if ok else test.bad
    return Check(test.name, outcome.statistic, outcome.p, ok, advice)


def _collinearity(estimate: Estimate) -> Check:
    name, spans = "Collinearity", estimate.design.spans
    if estimate.solution.ridge:
        return Check(name, nan, nan, None, "The penalty already steadies collinear coefficients.")
    if not spans:
        return Check(name, nan, nan, None, "There are no predictors.")
    per_column = log_inflation(estimate) / [len(span.columns) for span in spans]
    worst = len(spans) - 1 - int(per_column[::-1].argmax())
    inflation, term = float(np.exp(per_column[worst])), spans[worst].name
    if inflation <= MOST_INFLATION:
        return Check(name, inflation, nan, True, "No term is close to a combination of the others.")
    how = "partly or wholly" if np.isinf(inflation) else "nearly"
    advice = (
        f"{term} is {how} a combination of other terms, so its effect is hard to tell from "
        "theirs: drop or centre a term, or use a ridge."
    )
    return Check(name, inflation, nan, False, advice)


def _influence(found: Survey) -> Check:
    name, worst = "Influential rows", found.worst
    if worst < 0:
        return Check(name, nan, nan, None, "The fit leaves no residual to measure influence by.")
    if worst > MOST_DISTANCE:
        advice = f"The fit leans heavily on {found.place}: check it, and compare a fit without it."
    elif found.alone:
        rows = "One row decides" if found.alone == 1 else f"{found.alone:,} rows each decide"
        advice = f"{rows} a coefficient alone, with leverage 1: merge rare levels, or add data."
    else:
        return Check(name, worst, nan, True, "No single row moves the fit by much.")
    return Check(name, worst, nan, False, advice)
