"""Comparing fits that have noise models, by their likelihoods."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isclose, isnan

import numpy as np

from hatfit.errors import OptionError
from hatfit.inference import distributions, residuals
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.nesting import NestedTest
from hatfit.noise.model import FittedNoise


def _difference(*both: Estimate) -> str | None:
    """Name what two fits do not share. Their weights may differ, as a likelihood counts them."""
    if len({(each.sample.rows, each.nobs) for each in both}) > 1:
        return "rows"
    same_name = len({each.design.response_names[each.response] for each in both}) == 1
    if not all(each.problem for each in both):
        return None if same_name else "responses"
    ours, theirs = (residuals.fitted(each) + residuals.residuals(each) for each in both)
    if np.abs(ours - theirs).max() <= 1e-14 * np.abs(ours).max():
        return None
    return "rows or responses" if same_name else "responses"


def on_one_scale(estimates: Sequence[Estimate]) -> list[Estimate]:
    """Give all the fits of a REML fit's data their restricted likelihoods, if those compare."""
    found, settled = list(estimates), set[int]()
    for j, model in enumerate(estimates):
        for k, each in enumerate(estimates if model.restricted and j not in settled else ()):
            noise = each.noise or FittedNoise(())
            if k != j and noise.likelihood is not None and not _difference(model, each):
                _require_alike(model, each, f"fits {min(j, k) + 1} and {max(j, k) + 1}")
                found[k] = replace(each, noise=replace(noise, likelihood="REML"))
                settled.add(k)
    return found


def _require_alike(model: Estimate, other: Estimate, pair: str) -> None:
    is_free = not (other.solution.penalty or other.constrained or other.absorbed)
    if (
        not is_free
        or _terms(other) != _terms(model)
        or other.design.offsets != model.design.offsets
    ):
        raise OptionError(
            f"{pair} have different terms, so a REML likelihood cannot compare them.\n"
            '  Give each noise model method="ML", or test the terms with fit.test or fit.anova.'
        )
    if other.noise is not None and other.noise.method == "ML":
        raise OptionError(
            f"{pair} were made by REML and by ML, whose likelihoods cannot be compared.\n"
            "  Give both the same method."
        )


def tested(a: Estimate, b: Estimate) -> tuple[NestedTest | None, str | None]:
    """Return any test of two fits, and what they do not share if that rules one out."""
    if what := _difference(a, b):
        return None, what
    found = _step(a, b)
    descriptions = {each.noise.description if each.noise else "" for each in (a, b)}
    return found, "noise models" if found is None and len(descriptions) > 1 else None


def _terms(estimate: Estimate) -> set[str]:
    return {n for n, b in zip(estimate.design.names, estimate.coef, strict=True) if not isnan(b)}


def _noise_parameters(estimate: Estimate) -> set[str]:
    parts = estimate.noise.parts if estimate.noise else ()
    return {each.name for part in parts for each in part.parameters(1.0, 0.0)}


def _step(a: Estimate, b: Estimate) -> NestedTest | None:
    """Test nested fits. Under one given covariance that is the F test, and else F is LR / df."""
    small, big = sorted((a, b), key=lambda each: each.parameters)
    df, alike = round(big.parameters - small.parameters), a.design.weights == b.design.weights
    if not (df and alike and a.design.offsets == b.design.offsets and _terms(small) <= _terms(big)):
        return None
    if any(each.solution.penalty or each.constrained or each.sandwich for each in (a, b)):
        return None
    if a.absorbed or b.absorbed:
        return None
    given = [each.noise is not None and each.noise.is_given for each in (a, b)]
    if any(given):
        if not (all(given) and isclose(a.log_weights, b.log_weights, rel_tol=1e-12)):
            return None
        f, test_df = (small.rss - big.rss) / big.scale**2 / df, big.test_df
    elif _noise_parameters(small) <= _noise_parameters(big):
        f, test_df = 2.0 * (big.loglik - small.loglik) / df, inf
    else:
        return None
    return NestedTest(df, f, float(distributions.f_p(f, df, test_df))) if f >= 0 else None
