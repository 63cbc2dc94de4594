import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hatfit.basis.fourier import Fourier
from tests.basis.scans import design, learn

RNG = np.random.default_rng(2)


@pytest.mark.parametrize(
    ("x", "period"),
    [
        (RNG.normal(0, 20, 200), 2 * math.pi),
        (1.7e9 + RNG.uniform(0, 1e7, 200), 86400),
        (1.7e9 + RNG.uniform(0, 1e7, 200), 365.2425),
        (17 * 10**17 + RNG.integers(0, 10**15, 200), 86400e9),
        (17 * 10**17 + RNG.integers(0, 10**15, 200), 100),
    ],
)
def test_values_match_a_phase_reduced_in_rational_arithmetic(x, period):
    turns = [[k * Fraction(t) / Fraction(period) % 1 for k in (1, 2, 3)] for t in x.tolist()]
    angles = 2 * np.pi * np.array(turns, dtype=float)
    values = design(Fourier(3, period), x)
    assert_allclose(values[:, 0::2], np.sin(angles), rtol=0, atol=1e-14)
    assert_allclose(values[:, 1::2], np.cos(angles), rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("x", "period"),
    [
        (np.arange(-60, 600), 12),
        (1958 + np.arange(600) / 12, 1),
        (np.arange(600) * 0.1, 1.2),
        (np.arange(600) * (2 * np.pi / 12), 2 * np.pi),
        (1_700_006_400 + 7200 * np.arange(600), 86400),
    ],
)
def test_the_nyquist_sine_is_exactly_zero(x, period):
    values = design(Fourier(6, period), x)
    assert not values[:, 10].any()
    assert_allclose(np.abs(values[:, 11]), 1, rtol=1e-10)


def test_the_nyquist_cosine_is_exactly_zero_at_mid_month():
    assert not design(Fourier(6, 1), 1958 + (np.arange(600) + 0.5) / 12)[:, 11].any()


def test_a_small_phase_keeps_its_relative_accuracy():
    assert design(Fourier(1, 1), [1e-30])[0, 0] == pytest.approx(2e-30 * np.pi, rel=1e-15, abs=0)


def test_names_spell_out_each_wave():
    names = learn(Fourier(2, 12), [0.0]).names(["t"])
    assert names == ["sin(2pi*t/12)", "cos(2pi*t/12)", "sin(4pi*t/12)", "cos(4pi*t/12)"]
