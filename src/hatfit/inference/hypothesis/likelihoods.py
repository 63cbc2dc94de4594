"""Comparing fits that have noise models, by their likelihoods."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isclose, isnan

import numpy as np

from hatfit.errors import OptionError
from hatfit.inference import distributions, residuals
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.nesting import Candidate, Step
from hatfit.noise.model import FittedNoise


def difference(a: Candidate, b: Candidate) -> str | None:
    """Name what two fits do not share. Their weights may differ, as a likelihood counts them."""
    both = a.estimate, b.estimate
    if both[0].nobs != both[1].nobs:
        return "rows"
    same_name = len({each.design.response_names[each.response] for each in both}) == 1
    if not all(each.problem for each in both):
        return None if same_name else "responses"
    ours, theirs = (residuals.fitted(each) + residuals.residuals(each) for each in both)
    if np.abs(ours - theirs).max() <= 1e-14 * np.abs(ours).max():
        return None
    return "rows or responses" if same_name else "responses"


def on_one_scale(estimates: Sequence[Estimate]) -> list[Estimate]:
    """Return estimates that report the same kind of likelihood, or say why they cannot."""
    if (first := next((k for k, each in enumerate(estimates) if each.restricted), None)) is None:
        return list(estimates)
    model, found = estimates[first], []
    for k, each in enumerate(estimates):
        noise, pair = (
            each.noise or FittedNoise(()),
            f"fits {min(k, first) + 1} and {max(k, first) + 1}",
        )
        if noise.likelihood is None:
            found.append(each)
            continue
        restricted = each.solution.penalty or each.constrained
        if (
            restricted
            or _terms(each) != _terms(model)
            or each.design.offsets != model.design.offsets
        ):
            raise OptionError(
                f"{pair} have different terms, so a REML likelihood cannot compare them.\n"
                '  Give each noise model method="ML", or test the terms with fit.test or fit.anova.'
            )
        if noise.method == "ML":
            raise OptionError(
                f"{pair} were made by REML and by ML, whose likelihoods cannot be compared.\n"
                "  Give both the same method."
            )
        found.append(replace(each, noise=replace(noise, likelihood="REML")))
    return found


def _terms(estimate: Estimate) -> set[str]:
    return {n for n, b in zip(estimate.design.names, estimate.coef, strict=True) if not isnan(b)}


def _noise_parameters(estimate: Estimate) -> set[str]:
    parts = estimate.noise.parts if estimate.noise else ()
    return {each.name for part in parts for each in part.parameters(1.0, 0.0)}


def step(a: Estimate, b: Estimate) -> Step | None:
    """Test nested fits. Under one given covariance that is the F test, and else F is LR / df."""
    small, big = sorted((a, b), key=lambda each: each.parameters)
    df, alike = round(big.parameters - small.parameters), a.design.weights == b.design.weights
    if not (df and alike and a.design.offsets == b.design.offsets and _terms(small) <= _terms(big)):
        return None
    if any(each.solution.penalty or each.constrained or each.sandwich for each in (a, b)):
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
    return Step(df, f, float(distributions.f_p(f, df, test_df))) if f >= 0 else None
