"""Fitting a draw, and comparing everything that the fit reports with the oracle."""

import re
import warnings

import numpy as np
from scipy.special import stdtrit

import hatfit as hf
from tests.differential import calls, columns, optimum
from tests.differential.oracle import Oracle, Tuned, labels_of
from tests.differential.precise import dot, exact, precision, rounded, zeros

# An error is relative to the value plus its standard error. The second bound is for a fit with
# float64 among its inputs: a spline's columns, the root of a penalty, or a parameter of the noise.
EXACT, ROUNDED = 1e-12, 1e-8
NESTED = 1e-5  # For a search inside a fixed-point iteration: a chosen λ under Variance("fitted").
DEGENERATE = "has leverage 1|variance collapses|their noise did not converge"


def compare(draw, folder):
    """Raise an AssertionError that names the first result which differs.

    Return whether there was a fit to compare. A few small tables are rightly refused.
    """
    with precision(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Of predictions that are NaN.
        try:
            return _compare(draw, folder)
        except Exception as error:
            error.add_note(f"{draw.formula}\n{draw}")
            raise


def _compare(draw, folder):
    try:
        result = calls.fitted(draw, folder)
    except (hf.DataError, hf.ConvergenceError) as error:
        if re.search(DEGENERATE, str(error)):
            return False
        raise
    if "too small" in getattr(result, "status", ()):
        result.save(folder / "model.json")
        return False
    fits = _each(result)
    if draw.variance == "fitted" and any(abs(fit.noise.coef[1]) > 1e4 for fit in fits):
        return False  # A ridge has made ŷ all but constant, so its power means nothing.
    oracles = list(_oracles(draw, fits))
    for fit, oracle in zip(fits, oracles, strict=True):
        _compare_rows(fit, oracle)
        optimum.check(oracle, fit)
    if "the command" in draw.features:
        result = calls.through_the_command(draw, folder)
    elif "saving" in draw.features:
        result.save(folder / "model.json")
        result = hf.load(folder / "model.json")
    for fit, oracle in zip(_each(result), oracles, strict=True):
        _compare_model(fit, oracle)
        _compare_new_rows(fit, oracle)
        _compare_estimands(fit, oracle)
    if len(fits) > 1:
        _compare_stack(result, draw)
    return True


def _each(result):
    return [result] if isinstance(result, hf.Fit) else list(result.values())


def _repeated(draw, rows):
    """Return the numbers of those rows that are in the subset, each as often as it occurred."""
    table, has = draw.table, draw.features.__contains__
    counts = (
        rows * (table["n"] if has("counts=") else 1) * (table["chosen"] if has("subset=") else 1)
    )
    return np.repeat(np.arange(draw.rows), counts[: draw.rows])


def _usable(draw, response=None):
    """Tell which rows are complete and have a weight: for one response, or by default for any."""
    table, each = draw.table, slice(None)
    if 'missing="each"' in draw.features:
        each = slice(0) if response is None else slice(response, response + 1)
    read = ["x2", *draw.clusters, *(term for term in draw.terms if term in table)]
    read += ["g"] * any("(g" in term or term.endswith(":g") for term in draw.terms)
    read = [table[name] for name in (*read, *draw.responses[each], *draw.weights[each])]
    usable = ~np.any([x == "" if x.dtype.kind == "U" else np.isnan(x) for x in read], axis=0)
    weights = draw.weights if response is None else draw.weights[response:][:1]
    return usable & np.any([table[name] > 0 for name in weights] or [usable], axis=0)


def _without_singletons(draw, rows):
    labels = [labels_of(draw.table, factor)[rows] for factor in draw.absorbed]
    alone = np.any([(own[:, None] == own).sum(axis=1) == 1 for own in labels], axis=0)
    return _without_singletons(draw, rows[~alone]) if alone.any() else rows


def _oracles(draw, fits):
    table, every = draw.table, np.ones(len(draw.table["y1"]), bool)
    usable = [_usable(draw, k) for k in range(len(draw.responses))]
    learned = _repeated(draw, _usable(draw))
    weighed = np.any([table[name] > 0 for name in draw.weights] or [every], axis=0)
    terms = columns.of_terms(draw, learned, _repeated(draw, weighed))
    if any(term.any_basis for term in terms):
        theirs = fits[0].design(calls.inputs(draw, learned))[:, int(draw.intercept) :]
        parts = np.split(theirs, np.cumsum([term.values.shape[1] for term in terms]), axis=1)
        terms = [
            term.in_basis_of(part, learned) if term.any_basis else term
            for term, part in zip(terms, parts, strict=False)
        ]
    groups = [every]
    if "fit_groups" in draw.features:
        groups = [table["site"] == site for site in np.unique(table["site"])]
    members = [(k, group) for group in groups for k in range(len(usable))]
    for fit, (k, group) in zip(fits, members, strict=True):
        rows = _without_singletons(draw, _repeated(draw, usable[k] & group))
        assert fit.nobs == len(rows), f"nobs: {fit.nobs} for {len(rows)}"
        yield Oracle(draw, terms, k, rows, np.flatnonzero(group), _tuned(draw, fit, rows))


def _tuned(draw, fit, rows):
    penalty = fit._estimate.solution.penalty  # A smooth's strength has no public name.
    traces = [
        block.strength * (len(block.columns) if block.rows is None else np.sum(block.rows**2))
        for block in (penalty.blocks if penalty else ())
    ]
    weights = fit.noise.weights[_distinct(rows)] if draw.variance or draw.robust else 1.0
    return Tuned(exact(np.array(traces)), fit.noise.rho if draw.series else 0.0, weights)


def _distinct(rows):
    """Return the place of each copy among the rows of the data that a fit used."""
    return np.unique(rows, return_inverse=True)[1]


def _tolerance(draw):
    if draw.variance == "fitted" and draw.chooses_strengths:
        return NESTED
    is_rounded = any(
        term.startswith(("log", "poly(u, 2", "bs", "ns", "s(", "te")) for term in draw.terms
    )
    is_tuned = isinstance(draw.ridge, str) or draw.prior or draw.series or draw.variance
    is_iterated = draw.robust or "an iterative solver" in draw.features
    return ROUNDED if is_rounded or is_tuned or is_iterated or len(draw.clusters) > 1 else EXACT


def _close(oracle, name, value, truth, scale=0.0):
    value, truth = rounded(value), rounded(truth)
    assert value.shape == truth.shape, f"{name}: shape {value.shape} for {truth.shape}"
    allowed = _tolerance(oracle.draw) * (abs(truth) + np.nan_to_num(scale)) + 1e-30
    is_same = (abs(value - truth) <= allowed) | (np.isnan(value) & np.isnan(truth))
    assert is_same.all(), f"{name}: {value[~is_same].tolist()} for {truth[~is_same].tolist()}"


def _root(variances):
    return np.sqrt(np.maximum(rounded(variances), 0.0))


def _compare_rows(fit, oracle):
    fitted = dot(oracle.design[oracle.rows], oracle.solution.coef)
    residuals = rounded(oracle.response - fitted)
    places, fitted = _distinct(oracle.rows), fitted + oracle.offset[oracle.rows]
    assert len(fit.residuals) == places[-1] + 1, "the number of residuals"
    _close(oracle, "residuals", fit.residuals[places], residuals, residuals.std())
    _close(oracle, "fitted", fit.fitted[places], fitted, residuals.std())


def _compare_model(fit, oracle):
    draw, shown = oracle.draw, slice(oracle.first, None)
    aliased = np.where(np.isin(np.arange(oracle.size), oracle.solution.kept), 0.0, np.nan)[shown]
    cov = rounded(oracle.cov[shown, shown]) + aliased + aliased[:, None]
    se = _root(cov.diagonal())
    _close(oracle, "coef", fit.coef, rounded(oracle.solution.coef[shown]) + aliased, se)
    _close(oracle, "df_resid", fit.df_resid, oracle.df)
    _close(oracle, "rss", fit.rss, oracle.rss)
    # The repair of a two-way covariance is a subtraction, so its error is relative to the terms.
    before = 0 * se if oracle.unrepaired is None else oracle.unrepaired[shown]
    _close(oracle, "se", fit.se, se, before)
    _close(oracle, "cov", fit.cov, cov, np.outer(se + before, se + before))
    _close(
        oracle,
        "TSS / RSS",
        1 / (1 - fit.r2),
        1 / (1 - oracle.r2),
        1 / (1 - float(oracle.r2)) ** 2 + 1,
    )
    _close(oracle, "loglik", fit.loglik, oracle.loglik, oracle.n)
    count = float(oracle.edf) + (not draw.known) + bool(draw.series) + bool(draw.variance)
    _close(oracle, "aic", fit.aic, 2 * count - 2 * oracle.loglik, oracle.n)
    if not (draw.constraints or draw.robust):
        evidence = oracle.log_evidence(oracle.strengths)
        _close(oracle, "log_evidence", fit.log_evidence, evidence, oracle.n)


def _compare_table(oracle, name, table, column, values, variances, terms=0.0):
    values, se = rounded(values), _root(variances)
    if oracle.unrepaired is not None and (se < 1e-30).all():
        return  # The repair left nothing of the covariance.
    t = stdtrit(oracle.test_df, 0.975)
    _close(oracle, name, table[column].to_numpy(), values, se)
    _close(oracle, f"{name} se", table["se"].to_numpy(), se, terms)
    upper, size = values + t * se, abs(values) + t * (se + terms)
    _close(oracle, f"{name} upper", table["upper"].to_numpy(), upper, size)


def _compare_new_rows(fit, oracle):
    draw, rows = oracle.draw, np.arange(oracle.draw.rows, len(oracle.design))
    new, (values, variances) = calls.inputs(draw, rows), oracle.combined(oracle.design[rows])
    values = values + oracle.offset[rows]
    for effects in oracle.effects:  # A level whose rows were all dropped.
        values[rounded(effects[rows]).sum(axis=1) == 0] = exact(np.nan)
    _close(oracle, "predict", fit.predict(new), values, _root(variances))
    if draw.absorbed and (len(draw.clusters) > 1 or draw.newey_west or draw.is_loaded):
        return  # The effects' covariance is not available.
    if set(draw.clusters) & set(draw.absorbed) or (rounded(variances) < 1e-60).all():
        return  # The sandwich finds no error in these predictions, or in their effects.
    variances = variances + 0 * values
    _compare_table(oracle, "confidence", fit.interval(new), "fit", values, variances)
    given, noise = {}, oracle.variance * oracle.given[rows] ** 2
    if draw.weights or draw.covariance is not None:
        own = oracle.given[rows]
        given = {"sigma": rounded(own)} if draw.known else {"weights": rounded(own**-2)}
    if draw.robust:
        noise = oracle.given[rows] ** 2 * oracle.robust_scale**2
    if draw.variance and not draw.known:
        g = optimum.covariate(oracle, rows)
        noise = oracle.given[rows] ** 2 * exact(np.exp(2 * (fit.noise.coef @ [g**0, g])))
    table = fit.interval(new, "prediction", **given)
    _compare_table(oracle, "prediction", table, "fit", values, variances + noise)


def _compare_estimands(fit, oracle):
    """The delta method, on a polynomial in two coefficients."""
    at, gradient = oracle.first + oracle.draw.intercept, zeros(1, oracle.size)
    a, b = oracle.solution.coef[at : at + 2]
    gradient[0, at : at + 2] = 1 + b, a + 3 * b * b
    value, variance = oracle.combined(gradient)
    table = fit.estimate("x1 + x1 * x2 + x2^3")
    # The two parts of the error may cancel, so it is judged beside their sum.
    errors = _root(oracle.cov.diagonal()) if oracle.unrepaired is None else oracle.unrepaired
    value, terms = 0 * value + a + a * b + b * b * b, abs(rounded(gradient)) @ errors
    _compare_table(oracle, "estimate", table, "estimate", value, variance, terms)


def _compare_stack(fits, draw):
    """The arrays of several fits hold what each of them says."""
    for name in "coef", "se", "p", "rss", "r2", "nobs", "df_resid":
        each = [getattr(fit, name) for fit in fits.values()]
        np.testing.assert_allclose(getattr(fits, name), each, 1e-11, 1e-14, err_msg=f"all {name}")
    rows = np.arange(draw.rows, len(draw.table["y1"]))
    new = calls.inputs(draw, rows)
    each = np.column_stack([fit.predict(new) for fit in fits.values()])
    if "fit_groups" in draw.features:
        each = each[np.arange(len(rows)), 1 * (draw.table["site"][rows] == "south")]
    np.testing.assert_allclose(fits.predict(new), each, 1e-13, err_msg="all predictions")
