"""Choosing among models by the evidence, and among those with priors or smooths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hatfit as hf

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, 30)
Y = 4 * X**3 - 2 * X + RNG.normal(0, 0.2, 30)
TABLE = pd.DataFrame({"x": X, "y": Y, "fold": np.arange(30) % 3})
DEGREES = [hf.Polynomial(degree) for degree in range(1, 8)]


@pytest.mark.parametrize("options", [{}, {"ridge": 0.01}, {"prior": hf.Prior(sd=3), "sigma": 0.2}])
def test_the_evidence_finds_the_degree(options):
    choice = hf.select(X, Y, DEGREES, criterion="evidence", **options)
    fits = [hf.fit(X, Y, basis=each, **(options or {"ridge": "evidence"})) for each in DEGREES]
    assert_allclose(choice.scores, [-2 * fit.log_evidence for fit in fits], rtol=1e-10)
    assert choice.index == 2
    assert_allclose(choice.best.coef, fits[2].coef, rtol=1e-9)
    assert "-2 log evidence" in choice.summary()


@pytest.mark.parametrize("criterion", ["cv", "loo"])
def test_priors_are_scored_as_refits_would_be(criterion):
    priors = [hf.Prior(1, 0.1), hf.Prior(sd=[1, 3, 3, 3])]
    folds = TABLE.fold.values if criterion == "cv" else np.arange(30)
    options = {"basis": DEGREES[2], "sigma": 0.5}
    rule = {"folds": folds} if criterion == "cv" else {"criterion": "loo"}
    choice = hf.select(X, Y, priors, **options, **rule)
    for prior, score in zip(priors, choice.scores, strict=True):
        errors = [
            hf.fit(X[~held], Y[~held], prior=prior, **options).predict(X[held]) - Y[held]
            for held in folds == np.unique(folds)[:, None]
        ]
        assert_allclose(score, np.mean(np.square(errors)) / 0.25, rtol=1e-10)
    assert list(choice.table()["candidate"]) == ["prior mean 1, sd 0.1", "prior sd"]


def test_smooths_are_scored_with_their_penalty():
    smooth = "y ~ s(x, knots = c(-2, -1.2, -0.6, 0, 0.6, 1.2, 2))"
    fit = hf.fit(smooth, TABLE)
    errors = [
        hf.fit(smooth, TABLE[TABLE.fold != k]).predict(held) - held.y
        for k, held in TABLE.groupby("fold")
    ]
    for rule, expected in [
        ({"folds": "fold"}, np.mean(np.square(np.concatenate(errors)))),
        ({"criterion": "loo"}, np.mean((fit.residuals / (1 - fit.leverage)) ** 2)),
        ({"criterion": "aic"}, fit.aic),
    ]:
        choice = hf.select(["y ~ x", smooth], TABLE, **rule)
        assert_allclose(choice.scores[1], expected, rtol=1e-8)
        assert_allclose(choice.best.coef, fit.coef, rtol=1e-12)


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ x"], {"ridge": [0, 1], "criterion": "evidence"}, "needs a proper prior"),
        (["y ~ x", "y ~ 0 + x"], {"criterion": "evidence"}, "intercept has a flat prior"),
        (["y ~ x", "y ~ s(x)"], {"criterion": "evidence"}, "partly flat"),
        (["y ~ s(x)"], {"ridge": [1, 2]}, "penalty of its own"),
        (["y ~ x"], {"ridge": 1, "prior": hf.Prior(sd=1)}, "A ridge is a prior too"),
        (["y ~ x"], {"prior": [1, 2]}, "hf.Prior"),
    ],
)
def test_what_cannot_be_compared_is_refused(formulas, options, message):
    with pytest.raises(hf.OptionError, match=message):
        hf.select(formulas, TABLE, **options)


def test_a_list_given_as_the_basis_is_not_mistaken_for_candidates():
    with pytest.raises(hf.OptionError, match="joins these 7 bases into one model"):
        hf.select(X, Y, basis=DEGREES, prior=hf.Prior(sd=3))
