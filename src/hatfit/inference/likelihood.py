"""How well a model fits: sums of squares, the Gaussian likelihood, and the overall F test."""

from math import inf, log, nan, pi

from hatfit.inference.estimate import Estimate


def rss(estimate: Estimate) -> float:
    """Return Σ w r²."""
    return estimate.residual_norm * estimate.residual_norm


def _shares(estimate: Estimate) -> tuple[float, float]:
    """Return the explained and the residual share of the total sum of squares."""
    explained, residual = estimate.solution.explained_norm, estimate.residual_norm
    if not (total := estimate.solution.total_norm):
        return nan, nan
    return (explained / total) * abs(explained / total), (residual / total) * (residual / total)


def r2(estimate: Estimate) -> float:
    """Return the share of the sum of squares that is explained: about the mean, or about zero."""
    return _shares(estimate)[0]


def adjusted_r2(estimate: Estimate) -> float:
    """Return R², with each sum of squares divided by its degrees of freedom."""
    total_df, df = estimate.sample.rows - estimate.design.intercept, estimate.df_resid
    return 1.0 - _shares(estimate)[1] * total_df / df if df > 0 else nan


def overall_df(estimate: Estimate) -> int:
    """Return how many coefficients the overall F test is about."""
    return estimate.rank - estimate.design.intercept


def overall_f(estimate: Estimate) -> float:
    """Return the F statistic for all coefficients but the intercept being zero."""
    tested, explained = overall_df(estimate), estimate.solution.explained_norm
    if not tested or estimate.solution.ridge or explained < 0:
        return nan
    if estimate.scale == 0:
        return inf if explained else nan
    if estimate.sandwich is None:
        return (explained / estimate.scale) * (explained / estimate.scale) / tested
    # Those coefficients are zero just if the components along all later basis vectors are.
    effects = estimate.exact_effects[estimate.geometry.kept][-tested:] / estimate.scale
    return estimate.sandwich.wald(effects, slice(-tested, None)) / tested


def log_likelihood(estimate: Estimate) -> float:
    """Return −½ Σ [r² / σᵢ² + log 2πσᵢ²], with σᵢ² = σ² / wᵢ and σ known or at its estimate."""
    n, norm = estimate.sample.rows, estimate.residual_norm
    if estimate.known_noise:
        misfit = rss(estimate)
    elif estimate.df_resid <= 0:
        return nan
    else:
        misfit = n * (1.0 + 2.0 * log(norm) - log(n)) if norm else -inf
    return -0.5 * (misfit + n * log(2.0 * pi) - estimate.sample.log_weights)


def _parameters(estimate: Estimate) -> float:
    return estimate.model_df + (not estimate.known_noise)


def aic(estimate: Estimate) -> float:
    """Return Akaike's criterion. An estimated σ counts as a parameter."""
    return 2.0 * _parameters(estimate) - 2.0 * log_likelihood(estimate)


def bic(estimate: Estimate) -> float:
    """Return the Bayesian criterion. An estimated σ counts as a parameter."""
    return log(estimate.sample.rows) * _parameters(estimate) - 2.0 * log_likelihood(estimate)
