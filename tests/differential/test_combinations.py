"""The manual's table of combinations is true."""

import re
from itertools import combinations

import pytest

import hatfit as hf
from hatfit.api.combinations import REFUSED
from tests.differential import calls, table
from tests.differential.comparison import compare
from tests.differential.draws import CHANCES, draw_with

DRAWN = [*(feature for option in CHANCES for feature in option), "the command"]
PAIRS = [p for p in combinations(DRAWN, 2) if not any(set(p) <= set(each) for each in CHANCES)]
DATA = {"x": range(12), "y": [k * k % 7 for k in range(12)], "g": [1, 2, 3] * 4, "n": [2] * 12}
FORMULAS = {
    "several responses": "cbind(y, g) ~ x",
    "absorbed effects": "y ~ x | g",
    "smooths": "y ~ s(x, k = 4)",
}
OPTIONS = {
    "counts=": {"counts": DATA["n"]},
    "noise=": {"noise": hf.AR1()},
    "constraints=": {"constraints": "x = 0"},
    'criterion="evidence"': {"criterion": "evidence"},
    "hf.Through": {"constraints": hf.Through({"x": 1, "g": 1}, 0)},
    "hf.SGD": {"solver": "sgd"},
}


def test_the_table_is_the_one_in_the_code():
    assert {frozenset(pair): reason for pair, reason in table.LISTED.items()} == REFUSED
    assert set(DRAWN) <= table.FEATURES
    assert not any(name in pair for name in table.UNRESTRICTED for pair in REFUSED)


@pytest.mark.parametrize("feature", DRAWN[:-1])
def test_a_pair_that_is_not_listed_works(feature, tmp_path):
    for seed, pair in enumerate(PAIRS):
        if pair[0] == feature and table.is_allowed(pair):
            assert compare(draw_with(set(pair), seed), tmp_path), pair


def call_with(pair, folder):
    if pair <= set(DRAWN):
        return calls.fitted(draw_with(pair, 0), folder)
    formula = next((FORMULAS[name] for name in pair if name in FORMULAS), "y ~ x")
    options = {key: value for name in pair for key, value in OPTIONS.get(name, {}).items()}
    if "halflife=" in pair:
        return hf.Accumulator(halflife=5).update(DATA["x"], DATA["y"], **options)
    if "fit_rolling" in pair:
        return hf.fit_rolling(formula, DATA, 6)
    if pair & {"hf.SGD", "hf.Through"}:
        return hf.fit(formula, DATA, **options)
    return hf.select([formula], DATA, **options)


@pytest.mark.parametrize("pair", table.LISTED, ids=" and ".join)
def test_a_listed_pair_is_refused_with_its_reason(pair, tmp_path):
    drawn = [set(each) for each in PAIRS if table.REFUSED.get(frozenset(each)) and _is(each, pair)]
    for features in drawn or [set(pair)]:
        with pytest.raises(hf.OptionError, match=re.escape(table.LISTED[pair])):
            call_with(features, tmp_path)


def _is(features, pair):
    return all(set(features) & set(table.members(name)) for name in pair)


@pytest.mark.slow
@pytest.mark.parametrize("feature", DRAWN[:-1])
def test_every_feature_has_its_plots(feature, tmp_path):
    result = calls.fitted(draw_with({feature, "factors"}, 0), tmp_path)
    if feature == "saving":
        result.save(tmp_path / "model.json")
        result = hf.load(tmp_path / "model.json")
    figures = [result.plot()]
    fit = result if isinstance(result, hf.Fit) else next(iter(result.values()))
    figures += map(fit.plot, ["coefficients", "means"] + ["diagnostics"] * (feature != "saving"))
    assert all(figure.axes for figure in figures)
