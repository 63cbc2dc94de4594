import pickle

import numpy as np
import polars as pl
import pytest

import hatfit as hf
from tests.inference.textbook import close, table

DATA = table(90)


def fit(terms, data=DATA, **options):
    return hf.fit(f"y ~ {terms}", data, **options)


def forgetful(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("keep", [lambda model: model, forgetful])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"sigma": "w"}])
def test_a_growing_chain_is_the_sequential_anova(keep, options):
    fits = [fit(terms, **options) for terms in ("1", "a", "a + g", "a + g + b")]
    found, expected = hf.compare(*map(keep, fits)).table(), fits[-1].anova()
    for name in ("df", "f", "p"):
        np.testing.assert_allclose(found[name], [np.nan, *expected[name][:3]], rtol=1e-11)
    assert found["aic"].to_list() == [each.aic for each in fits]


@pytest.mark.parametrize("cov", ["classical", "HC3", hf.Cluster(np.arange(90) % 11)])
@pytest.mark.parametrize(
    ("terms", "hypothesis"),
    [
        ("I(a + b)", "a = b, w = 0"),
        ("a + offset(-2 * b)", "b = -2, w = 0"),
        ("0 + b + poly(a, 1, raw = TRUE)", "(Intercept) = w = 0"),
    ],
)
def test_nesting_is_decided_by_the_column_spaces(terms, hypothesis, cov):
    small, big = fit(terms, cov=cov, weights="w"), fit("a + b + w", cov=cov, weights="w")
    test = big.test(hypothesis)
    for pair in ((small, big), (big, small)):
        close(hf.compare(*pair).table().select("df", "f", "p").row(1), [2, test.f, test.p], 1e-12)


def test_models_that_are_not_nested_get_no_test():
    impostor = fit("a", DATA.with_columns(a=pl.col("w")))
    for small in (fit("w"), impostor, fit("a + offset(w)"), fit("a", ridge=1.0), fit("b + a")):
        for keep in (lambda model: model, forgetful):
            assert np.isnan(hf.compare(keep(small), fit("a + b")).table()["f"].to_numpy()).all()


@pytest.mark.parametrize("keep", [lambda model: model, forgetful])
def test_fits_of_different_things_are_shown_without_a_test(keep):
    def without(row):
        return DATA.with_columns(DATA["a"].scatter(row, None))

    for first, second, what in [
        (fit("a"), fit("a + b", without(3)), "rows"),
        (fit("a", without(2)), fit("a + b", without(3)), "rows"),
        (fit("a", DATA[1:]), fit("a + b", DATA[:-1]), "rows"),
        (fit("a"), hf.fit("b ~ a", DATA), "responses"),
        (fit("a"), fit("a + b", weights="w"), "weights"),
        (fit("a"), fit("a + b", sigma=1.0), "weights"),
    ]:
        both = hf.compare(keep(first), keep(second))
        assert f"(1) and (2) have different {what}" in repr(both)
        assert np.isnan(both.table()["f"].to_numpy()).all()
        assert both.table()["nobs"].to_list() == [first.nobs, second.nobs]


def test_fits_are_tested_only_if_their_noise_is_the_same():
    given = hf.Covariance(0.5 ** np.abs(np.subtract.outer(range(90), range(90))), known=False)
    small, big = fit("a", noise=given), fit("a + b", noise=given)
    close(hf.compare(small, big).table()["p"][1], big.p[2])
    for noise in (given, hf.Huber()):
        both = hf.compare(fit("a"), fit("a + b", noise=noise))
        assert (both.steps, both.differences) == ((None, None), (None, "noise models"))


def test_a_saturated_fit_has_no_test_and_does_not_give_the_noise():
    small, big, saturated = (fit(terms, DATA[:4]) for terms in ("a", "a + b", "a + b + w"))
    _, tested, untested = hf.compare(small, big, saturated).steps
    close(tested.p, big.p[2])
    assert untested is None


def test_a_wider_fit_of_other_rows_does_not_give_the_noise():
    small, big = fit("a"), fit("a + b")
    close(hf.compare(small, big, fit("a + b + w", DATA[1:])).table()["p"][1], big.p[2])


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_absorbed_effects_are_tested_as_their_dummies_are(options):
    absorbed = [fit(terms, **options) for terms in ("a", "a | g", "a + b | g")]
    dummies = [fit(terms, **options) for terms in ("a", "a + g", "a + b + g")]
    found, expected = (
        hf.compare(*fits).table()[1:]["df", "f", "p"] for fits in (absorbed, dummies)
    )
    close(found.to_numpy(), expected.to_numpy(), 1e-10)
    assert not any(hf.compare(fit("b"), fit("a | g")).steps)


@pytest.mark.parametrize("keep", [lambda model: model, forgetful])
def test_with_robust_errors_only_slopes_are_tested_beside_absorbed_effects(keep):
    fits = [fit(terms, cov="HC1") for terms in ("a", "a | g", "a + b | g")]
    _, effects, slope = hf.compare(*map(keep, fits)).steps
    assert effects is None
    close(slope.p, fits[2].p[1])


def test_the_same_rows_may_come_from_different_sources(tmp_path):
    gaps = DATA.with_columns(DATA["b"].scatter(3, None))
    gaps.write_csv(tmp_path / "data.csv")
    rows, big = gaps.drop_nulls(), fit("a + b", tmp_path / "data.csv")
    small = hf.fit(rows["a"].to_numpy(), rows["y"].to_numpy())
    close(hf.compare(small, big).table()["p"][1], big.p[2])


def test_the_text_shows_each_model_and_the_test():
    small, big = fit("a"), fit("a + b", cov="HC1")
    text = repr(hf.compare(small, big))
    assert f"({big.se[2]:#.3g})" in text
    assert f"{big.t[2] ** 2:#.4g}" in text
    assert "y ~ a + b (HC1)" in text


def test_the_text_shows_chi_square_only_with_known_errors():
    small, big = fit("a", sigma=1.0), fit("a + b", sigma=1.0)
    row = next(row for row in repr(hf.compare(small, big)).splitlines() if "Chi-square" in row)
    assert row.split()[1:] == [f"{(each.residuals**2).sum():.2f}" for each in (small, big)]
    assert "Chi-square" not in repr(hf.compare(fit("a"), fit("a + b")))


@pytest.mark.parametrize("arguments", [(), (fit,), (1, 2)])
def test_it_takes_fits(arguments):
    with pytest.raises(hf.OptionError, match="compare"):
        hf.compare(*arguments)
