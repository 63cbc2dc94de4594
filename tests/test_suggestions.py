import re
from functools import partial

import pytest

import hatfit as hf
from hatfit.suggestions import option_hint


def refusal(function, option):
    with pytest.raises(hf.OptionError) as raised:
        function(**{option: 1})
    return str(raised.value).splitlines()[0]


@pytest.mark.parametrize(
    ("function", "given", "meant"),
    [
        (hf.fit, "weigths", "weights"),
        (hf.fit, "weight", "weights"),
        (hf.fit, "Sigmas", "sigma"),
        (hf.fit, "constraint", "constraints"),
        (hf.fit, "intersept", "intercept"),
        (hf.fit, "sample_weight", "weights"),
        (hf.fit, "fit_intercept", "intercept"),
        (hf.fit, "n_jobs", "threads"),
        (hf.fit, "yerr", "sigma"),
        (hf.select, "random_state", "seed"),
        (partial(hf.read, "data.csv"), "sep", "separator"),
        (hf.GD, "learning_rate", "step"),
        (hf.SGD, "maxiter", "max_iter"),
    ],
)
def test_a_slip_or_a_synonym_gets_the_option(function, given, meant):
    assert refusal(function, given).endswith(f"Did you mean {meant!r}?")


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("sigma_x", "takes the inputs as exact"),
        ("sigma2", "root of a variance"),
        ("learning_rate", "solver=hf.GD(step="),
        ("alpha", "ridge="),
        ("cluster", "cov=hf.Cluster"),
        ("by", "hf.fit_groups"),
    ],
)
def test_a_foreign_option_gets_advice(given, advice):
    assert advice in refusal(hf.fit, given)
    assert "Did you mean" not in refusal(hf.fit, given)


@pytest.mark.parametrize(
    "given", ["sigma_z", "x_weights", "ridge_path", "cov_kwds", "prior_n", "cv"]
)
def test_a_name_that_only_looks_like_an_option_gets_no_guess(given):
    assert re.fullmatch(r"fit\(\) has no option '\w+'\.", refusal(hf.fit, given))


def test_frequencies_are_never_taken_for_weights():
    assert option_hint("freq_weights", ["weights", "counts"]) == " Did you mean 'counts'?"
    assert "not frequencies" in option_hint("freq_weights", ["weights"])
