"""The checks of a fit's assumptions, each with a verdict and a sentence on what to do."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from math import isnan, nan
from typing import TYPE_CHECKING

import numpy as np

from hatfit.inference import distributions
from hatfit.inference.diagnostics import residual_tests
from hatfit.inference.diagnostics.collinearity import log_inflation
from hatfit.inference.diagnostics.knots import lack_of_fit
from hatfit.inference.diagnostics.listing import listed
from hatfit.inference.diagnostics.residual_tests import Outcome
from hatfit.inference.diagnostics.survey import Survey, powers_of, survey
from hatfit.inference.estimate import Estimate
from hatfit.inference.leverage import has_leverage
from hatfit.inference.residuals import over_rows

if TYPE_CHECKING:
    from hatfit.noise.model import FittedNoise

# A sound model fails one of all the tests about one time in 20. Those that mostly repeat another
# test's verdict have the stricter level.
LEVEL, STRICT_LEVEL = 0.01, 0.005
_TOO_GOOD = 0.999  # The p-value of a chi-square that is too small to believe.
MOST_INFLATION, MOST_DISTANCE = 10.0, 1.0


@dataclass(frozen=True, slots=True)
class _Test:
    """A test of the residuals, and what to say if they pass, if they fail, or if it is moot."""

    name: str
    good: str
    bad: str
    moot: str
    level: float = LEVEL


_EQUAL_VARIANCE = _Test(
    "Breusch-Pagan",
    good="There is no sign that the size of the noise depends on the predictors.",
    bad="The size of the noise depends on the predictors: model it with "
    'noise=hf.Variance("fitted") or its terms, use cov="HC3", give weights, or transform the '
    "response.",
    moot="The predictors or the sizes of the residuals do not vary, so there is no test.",
)
_EQUAL_VARIANCE_IF_ROBUST = replace(
    _EQUAL_VARIANCE,
    bad="The size of the noise depends on the predictors: the covariance allows for that, but "
    "prediction intervals do not without noise=hf.Variance(...).",
)
_INDEPENDENCE = _Test(
    "Durbin-Watson",
    good="There is no sign that neighbouring rows are correlated.",
    bad="Neighbouring rows are correlated: look for a missing term, or use noise=hf.AR1() or "
    "cov=hf.NeweyWest(lag) for a time series and hf.Cluster(groups) for groups.",
    moot="There are too few rows to test for correlation.",
)
_NORMALITY = _Test(
    "Normality",
    good="The residuals are consistent with normal noise.",
    bad="The residuals are not normal, which matters most to prediction intervals: look for "
    "outliers, use noise=hf.Huber() for heavy tails, or transform the response.",
    moot="This test needs at least 8 residuals that vary.",
)
_CURVATURE = _Test(
    "Curvature",
    good="There is no sign of a curve that the model misses.",
    bad="The residuals curve with the fitted values: add a power, a spline or an interaction, "
    "or transform the response.",
    moot="The fitted values vary too little to show a missed curve.",
)
_LAGGED_RESIDUAL = _Test(
    "Breusch-Godfrey",
    good="There is no sign that a residual predicts the next, beyond what any fit leaves.",
    bad="Each residual predicts the next. If a predictor is a lag of the response, that biases the "
    "coefficients: add further lags. Otherwise use noise=hf.AR1(), cov=hf.NeweyWest(lag) or "
    "hf.Cluster(groups).",
    moot="The model's columns already hold the lagged residuals, so there is no test.",
    level=STRICT_LEVEL,
)
_OUTLIERS = _Test(
    "Outliers",
    good="No row is further from the fit than the noise explains.",
    bad="Further from the fit than the noise explains: {}. Look for a mistake in the data, and "
    "compare a fit without such rows, or one with noise=hf.Bisquare().",
    moot="No row has a residual that the others can judge.",
    level=STRICT_LEVEL,
)
_ERROR_BARS = _Test(
    "Chi-square",
    good="The residuals are as large as sigma says.",
    bad="The residuals are {:.3g} times as large as sigma says: the model misses something, or "
    "sigma is too small, and with it the standard errors. Weights would estimate the scale.",
    moot="There are no residual degrees of freedom to test sigma by.",
    level=STRICT_LEVEL,
)
_CORRELATED = (
    ": look for a missing term, and cluster by the absorbed unit. A lag of the response among the "
    "predictors is biased if the units have few rows."
)
_REMEDIES_WITH_EFFECTS = {
    _EQUAL_VARIANCE.name: ': use clusters or cov="HC1", give weights, or transform the response.',
    _INDEPENDENCE.name: _CORRELATED,
    _LAGGED_RESIDUAL.name: _CORRELATED,
    _NORMALITY.name: ": look for outliers, or transform the response.",
    _OUTLIERS.name: ", and compare a fit without such rows.",
}
_NO_LEVERAGE = "This needs the leverages, for which the absorbed factors have too many levels."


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
    """Return all the checks. They read the rows three times, or more beside an extreme row."""
    found = survey(estimate, _OUTLIERS.level) if has_leverage(estimate) else None
    variance = _EQUAL_VARIANCE if estimate.sandwich is None else _EQUAL_VARIANCE_IF_ROBUST
    if estimate.df_resid <= 1 or not estimate.residual_norm:
        why = "The fit leaves too little residual to test."
        tests = variance, _INDEPENDENCE, _NORMALITY, _CURVATURE, _LAGGED_RESIDUAL, _OUTLIERS
        checks = [Check(test.name, nan, nan, None, why) for test in tests]
    elif found is None:
        unit = estimate.residual_norm
        powers = over_rows(estimate, lambda v: powers_of(v.scaled(unit), v.counts), operator.add)
        checks = [
            _judged(variance, residual_tests.breusch_pagan(estimate)),
            Check(_INDEPENDENCE.name, nan, nan, None, _NO_LEVERAGE),
            _judged(_NORMALITY, residual_tests.normality(powers)),
            _judged(_CURVATURE, residual_tests.curvature(estimate)),
            *(Check(t.name, nan, nan, None, _NO_LEVERAGE) for t in (_LAGGED_RESIDUAL, _OUTLIERS)),
        ]
    else:
        checks = [
            _judged(variance, residual_tests.breusch_pagan(estimate)),
            _judged(_INDEPENDENCE, residual_tests.durbin_watson(estimate, found)),
            _judged(_NORMALITY, residual_tests.normality(found.powers)),
            _judged(_CURVATURE, residual_tests.curvature(estimate)),
            _judged(_LAGGED_RESIDUAL, *residual_tests.breusch_godfrey(estimate, found)),
            _outliers(estimate, found),
        ]
    if estimate.sample.is_counted:
        why = "Rows with counts have no order, so there is no test."
        ordered = _INDEPENDENCE.name, _LAGGED_RESIDUAL.name
        checks = [Check(c.name, nan, nan, None, why) if c.name in ordered else c for c in checks]
    checks += _knots(estimate)
    if estimate.noise is not None:
        checks = list(map(partial(_given_noise, estimate.noise), checks))
    if estimate.absorbed is not None:
        checks = [_given_effects(estimate, each) for each in checks]
    if estimate.known_noise:
        checks.append(_error_bars(estimate))
    if estimate.penalized:  # The verdicts are a guide, but their p-values ignore the penalty.
        checks = [replace(each, p=nan) for each in checks]
    return [*checks[:4], _collinearity(estimate), _influence(found), *checks[4:]]


def _given_noise(noise: "FittedNoise", found: Check) -> Check:
    """Reword a check, where the usual advice is to use the noise model that the fit has."""
    if noise.likelihood is None and found.name in (_NORMALITY.name, _OUTLIERS.name):
        advice = "The M-estimate allows for wild values. fit.noise.weights shows which they are."
        return Check(found.name, nan, nan, None, advice)
    if found.ok is False and noise.mixes_rows and "hf.AR1" in found.advice:
        advice = (
            "Neighbouring rows are still correlated after whitening: look for a missing term, or "
            "add cov=hf.NeweyWest(lag) or hf.Cluster(groups)."
        )
        return replace(found, advice=advice)
    return found


def _given_effects(estimate: Estimate, found: Check) -> Check:
    """Reword a check, where the usual advice is a noise model, which absorbed effects rule out."""
    if found.ok is not False or "noise=" not in found.advice:
        return found
    finding = found.advice.partition(", and compare" if found.name == _OUTLIERS.name else ":")[0]
    if found.name == _EQUAL_VARIANCE.name and estimate.sandwich is not None:
        remedy = ": the covariance allows for that, but prediction intervals do not."
    else:
        remedy = _REMEDIES_WITH_EFFECTS[found.name]
    return replace(found, advice=finding.partition(". If")[0] + remedy)


def _judged(test: _Test, outcome: Outcome, second_opinion: Outcome | None = None) -> Check:
    """Fail a test if its outcome is significant, and so is any second opinion."""
    ok = None if isnan(outcome.p) else max(outcome.p, (second_opinion or outcome).p) >= test.level
    advice = test.moot if ok is None else test.good if ok else test.bad
    return Check(test.name, outcome.statistic, outcome.p, ok, advice)


def _outliers(estimate: Estimate, found: Survey) -> Check:
    places = [row.place for row in found.outlying[: max(found.outliers, 1)]]
    test = replace(_OUTLIERS, bad=_OUTLIERS.bad.format(listed(places, found.outliers)))
    return _judged(test, residual_tests.greatest_outlier(estimate, found))


def _knots(estimate: Estimate) -> list[Check]:
    """Check that each smooth has enough knots. They share one test's level."""
    smooths = estimate.design.smooths
    testable = smooths and estimate.df_resid > 1 and estimate.residual_norm
    outcomes = lack_of_fit(estimate) if testable else [Outcome()] * len(smooths)
    checks = []
    for smooth, outcome in zip(smooths, outcomes, strict=True):
        k = max(len(smooth.functions.knots[j]) for j in smooth.part.inputs)
        test = _Test(
            f"Knots of {smooth.name}",
            good="The residuals show nothing that more knots would follow.",
            bad=f"The residuals still vary along {smooth.name}, so k = {k} is too small: try "
            f"k = {2 * k}. If that changes little, the noise may be correlated.",
            moot="The data leaves no room for more knots.",
            level=STRICT_LEVEL / len(smooths),
        )
        checks.append(_judged(test, outcome))
    return checks


def _error_bars(estimate: Estimate) -> Check:
    chi2, df = estimate.rss, estimate.df_resid
    if not df > 0:
        return _judged(_ERROR_BARS, Outcome())
    p, ratio = float(distributions.chi2_p(chi2, df)), estimate.residual_sd
    if p > _TOO_GOOD:
        advice = (
            f"The residuals are only {ratio:.3g} times as large as sigma says: sigma is too large, "
            "and with it the standard errors, or the rows are not independent."
        )
        return Check(_ERROR_BARS.name, chi2, p, False, advice)
    return _judged(replace(_ERROR_BARS, bad=_ERROR_BARS.bad.format(ratio)), Outcome(chi2, p))


def _collinearity(estimate: Estimate) -> Check:
    name, spans = "Collinearity", estimate.design.spans
    if estimate.solution.penalty:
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


def _influence(found: Survey | None) -> Check:
    name = "Influential rows"
    if found is None:
        return Check(name, nan, nan, None, _NO_LEVERAGE)
    if not found.influential:
        return Check(name, nan, nan, None, "The fit leaves no residual to measure influence by.")
    worst, place = found.influential[0].size, found.influential[0].place
    if worst > MOST_DISTANCE:
        advice = f"The fit leans heavily on {place}: check it, and compare a fit without it."
    elif found.alone:
        rows = "One row decides" if found.alone == 1 else f"{found.alone:,} rows each decide"
        advice = f"{rows} a coefficient alone, with leverage 1: merge rare levels, or add data."
    else:
        return Check(name, worst, nan, True, "No single row moves the fit by much.")
    return Check(name, worst, nan, False, advice)
