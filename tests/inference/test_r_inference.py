"""Every stored statistic of the R cases, other than predictions."""

import json
from functools import cache

import numpy as np
import pytest

import hatfit as hf
from tests import reference

CASES = [
    "hartnagel_plain",
    "salaries_interactions",
    "airquality_missing",
    "states_weights",
    "whiteside_no_intercept",
    "anorexia_offset",
    "npk_aliased",
    "prestige_splines",
    "mtcars_multi_response",
    "chickweight_clustered",
]

pytestmark = pytest.mark.parametrize("case", CASES)


@cache
def stored(case):
    return json.loads((reference.folder("r") / f"{case}.json").read_text())


@cache
def fits(case, cov="classical"):
    """Return each response's fit with its stored results."""
    model, path = stored(case)["model"], reference.folder("r") / f"{case}.csv"
    found = hf.fit(model["r_formula"], path, weights=model["weights"], cov=cov)
    every = list(found.values()) if isinstance(found, hf.Fits) else [found]
    return list(zip(every, stored(case)["responses"], strict=True))


def agree(ours, theirs, *, each=True):
    """Compare to 1e-9 of each entry or, for values that may cancel, of the largest."""
    theirs = np.array(theirs, float)
    slack = 0 if each else 1e-9 * np.nanmax(np.abs(theirs))
    np.testing.assert_allclose(np.array(ours, float), theirs, rtol=1e-9, atol=slack)


def test_estimates_and_quality(case):
    for fit, r in fits(case):
        for name in ("coef", "se", "t", "p", "rss", "r2", "adj_r2", "loglik", "aic", "bic"):
            agree(getattr(fit, name), r[name])
        agree(fit.conf_int().T, [r["conf_low"], r["conf_high"]])
        agree([fit.residual_sd, fit.f, fit.f_p], [r["sigma"], r["f"]["statistic"], r["f"]["p"]])
        for name in ("nobs", "rank", "df_resid"):
            assert getattr(fit, name) == stored(case)["sample"][name]


def test_fitted_values_and_residuals(case):
    sample = stored(case)["sample"]
    complete = np.setdiff1d(np.arange(sample["n_rows"]), sample["rows_missing"])
    used = ~np.isin(complete, sample["rows_zero_weight"])
    for fit, r in fits(case):
        agree(fit.fitted, np.array(r["fitted"])[used])
        agree(fit.residuals, np.array(r["residuals"])[used], each=False)


def test_influence(case):
    for fit, r in fits(case):
        table, theirs = fit.influence(), r["influence"]
        agree(fit.leverage, theirs["hat"])
        agree(table["leverage"], theirs["hat"])
        for name in ("cooks_distance", "rstandard", "rstudent", "dffits"):
            agree(table[name], theirs[name], each=False)
        agree(fit.dfbetas().to_numpy()[:10], theirs["dfbetas_head"], each=False)


def test_robust_errors(case):
    model = stored(case)["model"]
    options = {kind: kind for kind in ("HC0", "HC1", "HC2", "HC3")}
    if model["cluster"]:
        options["cluster"] = hf.Cluster(model["cluster"])
    if model["newey_west_lag"] is not None:
        options["newey_west"] = hf.NeweyWest(model["newey_west_lag"])
    for name, cov in options.items():
        for fit, r in fits(case, cov):
            agree(fit.se, r["robust_se"][name])
            assert {kind for kind, se in r["robust_se"].items() if se} == set(options)


@pytest.mark.parametrize("kind", [1, 2])
def test_anova(case, kind):
    for fit, r in fits(case):
        table, theirs = fit.anova(type=kind), r[f"anova_type{kind}"]
        assert table["term"].to_list() == theirs["terms"]
        for name in ("df", "sum_sq", "f", "p"):
            agree(table[name], theirs[name])


def test_variance_inflation(case):
    for fit, r in fits(case):
        if r["vif"]:
            assert fit.vif()["term"].to_list() == r["vif"]["terms"]
            agree(fit.vif()["vif"], r["vif"]["gvif"])
            agree(fit.vif()["df"], r["vif"]["df"])
        elif fit.aliased:
            assert np.isinf(fit.vif()["vif"][-1])
        else:
            with pytest.raises(hf.HatfitError, match="needs an intercept"):
                fit.vif()


def test_checks(case):
    for fit, r in fits(case):
        checks = fit.check()
        agree(checks["influential rows"].statistic, max(r["influence"]["cooks_distance"]))
        if theirs := r["breusch_pagan"]:
            ours = checks["breusch_pagan"]
            agree([ours.statistic, ours.p], [theirs["statistic"], theirs["p"]])
            agree(checks["Durbin-Watson"].statistic, r["durbin_watson"])
