"""The F test for all the coefficients but the intercept being zero."""

from math import inf, nan

from hatfit.inference.estimate import Estimate


def overall_df(estimate: Estimate) -> int:
    """Return how many coefficients the overall F test is about."""
    return 0 if estimate.constrained else estimate.rank - estimate.design.intercept


def overall_f(estimate: Estimate) -> float:
    """Return the F statistic for all coefficients but the intercept being zero."""
    tested, explained = overall_df(estimate), estimate.solution.explained_norm
    if not tested or estimate.solution.penalty or explained < 0:
        return nan
    if estimate.scale == 0:
        return inf if explained else nan
    if estimate.sandwich is None:
        return (explained / estimate.scale) * (explained / estimate.scale) / tested
    # Those coefficients are zero just if the components along all later basis vectors are.
    effects = estimate.exact_effects[estimate.factorization.kept][-tested:] / estimate.scale
    return estimate.sandwich.wald(effects, slice(-tested, None)) / tested
