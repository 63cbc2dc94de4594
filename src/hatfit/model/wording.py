"""Putting a fit into words, for its summary."""

from collections.abc import Iterator
from itertools import compress
from math import inf, isnan

import numpy as np

from hatfit.design.subset import SUBSET_KEY
from hatfit.design.units import unit_note
from hatfit.inference.diagnostics.collinearity import nearly_aliased, tied_to_aliased
from hatfit.inference.diagnostics.listing import listed
from hatfit.inference.hypothesis.overall import overall_df
from hatfit.model.results import Results
from hatfit.model.smooths import smooth_names, smooth_table
from hatfit.model.summary import Sheet, number, p_value
from hatfit.solvers.iterative.history import switched_after
from hatfit.solvers.solution import Binding


def sheet(fit: Results, title: str | None = None, level: float = 0.95) -> Sheet:
    """Return what the summary of a fit says."""
    estimate = fit._estimate
    title = title or estimate.design.title
    if estimate.cheap_factorization() is None or isnan(estimate.solution.residual_norm):
        return _bare_sheet(fit, title)
    tested = not estimate.penalized
    statistic = "z" if estimate.test_df == inf else "t"
    intervals, ends = fit.conf_int(level), (f"{50 + side * 50 * level:.9g}%" for side in (-1, 1))
    header = ["", "Estimate", "Std. error", *([statistic, "p"] * tested), *ends]
    aliased, held, rows = set(fit.aliased), _held(fit), []
    for name, coef, se, t, p, limits in zip(
        fit.names, fit.coef, fit.se, fit.t, fit.p, intervals, strict=True
    ):
        digits = _worthwhile_digits(coef, se)
        cells = [number(coef, digits), number(se, 4), *([_statistic(t), p_value(p)] * tested)]
        cells += [number(limit, digits) for limit in limits]
        if name in held:
            cells[1:] = [held[name], *[""] * (len(cells) - 2)]
        rows.append([name, *(["aliased"] + [""] * (len(cells) - 1) if name in aliased else cells)])
    hidden, figures, notes = smooth_names(estimate.design), list(_figures(fit)), list(_notes(fit))
    rows = [row for row in rows if row[0] not in hidden]
    return Sheet(title, _subtitle(fit), header, rows, figures, notes, smooth_table(estimate))


def _held(fit: Results) -> dict[str, str]:
    """Say of each coefficient that constraints decide whether it is fixed, or at a bound."""
    if (binding := fit._estimate.solution.binding) is None:
        return {}
    errors = fit._estimate.factorization.unscaled_se[fit._estimate.design.shown]
    bounds = list(compress(binding.names, binding.active & ~binding.equal))
    return {
        name: "at bound" if any(f" {name} " in f" {text} " for text in bounds) else "fixed"
        for name in compress(fit.names, errors == 0)
    }


def _constraint_notes(binding: Binding) -> Iterator[str]:
    if names := list(compress(binding.names, binding.equal)):
        yield f"Constrained: {listed(names)}."
    if names := list(compress(binding.names, binding.active & ~binding.equal)):
        yield (
            f"At the bound: {listed(names)}. A coefficient there has no test, and the errors of "
            "the others are conditional on its staying there."
        )
    elif not binding.equal.all():
        yield "No inequality binds."


def _bare_sheet(fit: Results, title: str) -> Sheet:
    """Return what can be said without an M × M matrix, or without the residuals."""
    estimate, ridge = fit._estimate, fit._estimate.solution.ridge
    pairs = zip(fit.names, fit.coef.tolist(), strict=True)
    rows = [[name, "aliased" if isnan(coef) else number(coef)] for name, coef in pairs]
    uncentred = "" if estimate.design.intercept else ", about zero"
    measured = not isnan(estimate.solution.residual_norm)
    figures = [("Mean squared error", number(fit.mse))] if measured else []
    figures.append(("R²", number(fit.r2) + uncentred))
    figures += [("Ridge", number(ridge))] * bool(ridge)
    figures.append(("Accuracy", _counted(int(fit.digits), "digit")))
    notes = ["Standard errors were not computed. Asking for fit.se does so, or says why it cannot."]
    if not measured:
        notes = ["The residuals are so small that one pass cannot measure them, nor the errors."]
    elif not ridge and estimate.solution.effective_rank is None:
        notes.append("The columns were not shown to be independent.")
    notes += filter(None, [unit_note(estimate.design)])
    return Sheet(title, _subtitle(fit), ["", "Estimate"], rows, figures, notes)


def _worthwhile_digits(coef: float, se: float) -> int:
    """Show six digits, or more where the standard error would otherwise be lost in rounding."""
    return next((d for d in range(6, 15) if not 0 < se < abs(coef) * 10.0 ** (2 - d)), 15)


def _statistic(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e5 else number(value, 3)


def _counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}" if count == 1 else f"{round(count, 2):,.10g} {noun}s"


def _freedom(df: float) -> str:
    return _counted(df, "degree") + " of freedom"


def _subtitle(fit: Results) -> str:
    sample, weights = fit._estimate.sample, fit._estimate.design.weights
    subset, counts = fit._estimate.design.subset, fit._estimate.design.counts
    why = ["outside the subset"] * bool(subset) + ["with a count of zero"] * bool(counts)
    left_out = [f"{sample.excluded:,} {' or '.join(why)}"] * bool(sample.excluded)
    left_out += [f"{sample.incomplete:,} dropped for missing values"] * bool(sample.incomplete)
    left_out += [f"{sample.zero_weight:,} dropped for zero weight"] * bool(sample.zero_weight)
    left_out += [_counted(fit.n_singletons, "singleton") + " dropped"] * bool(fit.n_singletons)
    rows = _counted(fit.nobs, "observation") + " in " if counts else ""
    parts = [
        rows + _counted(sample.rows, "row") + (f" ({', '.join(left_out)})" if left_out else "")
    ]
    if weights is not None:
        parts.append("known sigma" if weights.known else "weighted")
    parts.append(f"{fit.solver} solver")
    if fit.solver != "direct":
        outcome = "converged" if fit.converged else "NOT converged"
        parts.append(f"{outcome} after {_counted(fit.n_iter, 'iteration')}")
        if (slow := switched_after(fit._estimate.solution.history)) is not None:
            parts.append(f"preconditioned by orthonormal columns after {slow:,}")
    return ", ".join(parts)


def _figures(fit: Results) -> Iterator[tuple[str, str]]:
    estimate = fit._estimate
    if (subset := estimate.design.subset) is not None and subset.source != SUBSET_KEY:
        yield "Subset", subset.source
    for factor in estimate.absorbed.factors if estimate.absorbed else ():
        yield "Absorbed", f"{factor.name}, {_counted(factor.size, 'level')}"
    if estimate.known_noise:
        chi2 = f"{number(fit.chi2)} on {_freedom(fit.df_resid)}, p {p_value(fit.chi2_p)}"
        yield "Chi-square", chi2
    else:
        yield "Residual sd", f"{number(fit.residual_sd)} on {_freedom(fit.df_resid)}"
    digits = _worthwhile_digits(1.0, 1.0 - fit.r2)
    uncentred = "" if estimate.design.intercept else ", about zero"
    kind = f", within {number(fit.r2_within)}" if estimate.absorbed else uncentred
    yield "R²", f"{number(fit.r2, digits)}, adjusted {number(fit.adj_r2, digits)}{kind}"
    if estimate.solution.ridge:
        penalty = number(estimate.solution.ridge)
        yield "Ridge", f"{penalty}, with {_freedom(estimate.columns_df)} in effect"
    elif estimate.penalized:
        yield "Prior", f"Gaussian, with {_freedom(estimate.model_df)} in effect"
        if not estimate.constrained:
            yield "Log evidence", f"{fit.log_evidence:.2f}"
    elif overall_df(estimate) and not (estimate.known_noise or estimate.solution.penalty):
        dfs = f"{overall_df(estimate):,} and {estimate.test_df:,} degrees of freedom"
        yield "F", f"{number(fit.f)} on {dfs}, p {p_value(fit.f_p)}"
    if estimate.noise is None or estimate.noise.likelihood:
        loglik = f"{fit.loglik:.2f}" + " (restricted)" * estimate.restricted
        yield "Log-likelihood", f"{loglik}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}"
    if estimate.noise is not None:
        from hatfit.model.noise_results import Noise

        yield from Noise(estimate, pandas=False).figures()
    if (sandwich := estimate.sandwich) is not None:
        df = "" if sandwich.df == inf else f", tests on {_freedom(sandwich.df)}"
        yield "Covariance", sandwich.name + df
    yield "Accuracy", f"{int(fit.digits)} digits, condition number {fit.condition:.3g}"


def _notes(fit: Results) -> Iterator[str]:
    estimate = fit._estimate
    if units := unit_note(estimate.design):
        yield units
    if not fit.converged:
        yield "The solver stopped short of the minimiser, which all these statistics assume."
    if fit.aliased:
        others = "the absorbed effects and earlier columns" if estimate.absorbed else "earlier ones"
        yield f"An aliased column is a combination of {others}, so it has no coefficient."
        if not (estimate.constrained or estimate.design.smooths) and (
            names := tied_to_aliased(estimate)
        ):
            yield (
                "These coefficients depend on which columns were dropped, as the data does not "
                f"determine them alone: {listed(names)}."
            )
    if not (estimate.solution.penalty or estimate.constrained) and (
        names := nearly_aliased(estimate)
    ):
        yield (
            f"Within a millionth of a combination of earlier columns: {listed(names)}."
            " If the difference is only rounding in the data, leave such columns out."
        )
    untested = (fit.se == 0) & np.isnan(estimate.testable(fit.se))
    if (binding := estimate.solution.binding) is not None:
        yield from _constraint_notes(binding)
    elif names := list(compress(fit.names, untested)):
        yield (
            f"No test for {listed(names)}: the residuals cancel by construction, so this "
            "covariance gives an error of zero whatever the noise."
        )
    if estimate.sandwich is not None and estimate.sandwich.note:
        yield estimate.sandwich.note
    if fit.df_resid <= 0:
        yield "There are no more rows than coefficients, so the noise cannot be estimated."
    elif fit.residual_sd == 0:
        yield "The fit is exact."
    if estimate.penalized and estimate.sandwich is not None:
        yield "The intervals allow for the noise, but not for the bias that the penalty causes."
    elif estimate.solution.ridge:
        yield "The intervals are Bayesian: they read the penalty as a Gaussian prior."
    elif estimate.penalized:
        yield "The estimates, errors and intervals are those of the posterior."
    elif estimate.design.smooths:
        how = "Intervals are Bayesian" if estimate.sandwich is None else "Intervals ignore its bias"
        yield f"Each smooth's penalty was chosen by REML. {how}, and tests are approximate."
