"""What every family of functions promises."""

import json
import pickle
from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hatfit.basis.fourier import Fourier
from hatfit.basis.gaussian import Gaussian
from hatfit.basis.orthogonal import Orthogonal
from hatfit.basis.sigmoid import Sigmoid
from hatfit.basis.smooth import Smooth, Tensor
from hatfit.basis.spline import Spline
from hatfit.basis.standard import Standardized
from hatfit.errors import DataError, HatfitError, OptionError
from tests.basis.scans import ArrayScan, design, evaluate, learn

X = np.random.default_rng(0).normal(size=(301, 2))
EACH_INPUT = [Sigmoid(5), Spline(6), Spline(4, natural=True), Fourier(3, 2.5), Standardized()]
CASES = [(basis, X[:, :k]) for basis in [Gaussian(7), *EACH_INPUT] for k in (1, 2)]
CASES += [(b, X) for b in (Smooth(6), Tensor(4), Sigmoid(4, placement="quantiles"))]
CASES.append((Orthogonal(4), X[:, :1]))
every_case = pytest.mark.parametrize(("basis", "x"), CASES)


def saved(functions):
    return json.loads(json.dumps(asdict(functions), default=np.ndarray.tolist))


@every_case
def test_a_row_has_the_same_bits_alone_as_in_a_block(basis, x):
    functions = learn(basis, x)
    block = evaluate(functions, 3 * x)
    assert block.flags.f_contiguous
    assert_array_equal(np.vstack([evaluate(functions, 3 * row[None]) for row in x]), block)
    assert evaluate(functions, x[:0]).shape == (0, block.shape[1])


@every_case
def test_each_column_has_its_own_plain_name(basis, x):
    names = learn(basis, x).names(ArrayScan(x).inputs)
    assert len(set(names)) == len(names) == design(basis, x).shape[1]
    assert all(map(str.isascii, names))


@every_case
def test_nan_gives_nan_and_no_value_gives_a_warning(basis, x):
    new = np.tile([[np.nan], [0.5], [np.inf], [-np.inf], [1e308], [-1e308]], x.shape[1])
    values = evaluate(learn(basis, x), new)
    assert np.isnan(values[0]).all()
    assert np.isfinite(values[1]).all()


@every_case
def test_functions_survive_json_and_pickle_to_the_bit(basis, x):
    assert pickle.loads(pickle.dumps(basis)) == basis
    functions = learn(basis, x)
    values = evaluate(functions, x)
    assert_array_equal(evaluate(type(functions)(**saved(functions)), x), values)
    assert_array_equal(evaluate(pickle.loads(pickle.dumps(functions)), x), values)


@every_case
@pytest.mark.parametrize("damage", [None, "text", [], [[]], [np.nan], [[1], [1, 2]], {}, np.inf])
def test_a_damaged_field_is_refused(basis, x, damage):
    functions = learn(basis, x)
    for field in saved(functions):
        with pytest.raises(HatfitError):
            type(functions)(**saved(functions) | {field: damage})


@every_case
def test_the_wrong_number_of_inputs_is_refused(basis, x):
    with pytest.raises(DataError, match="was given 3"):
        evaluate(learn(basis, x), np.ones((4, 3)))


@pytest.mark.parametrize("basis", EACH_INPUT)
def test_several_inputs_are_taken_in_turn(basis):
    assert_array_equal(design(basis, X), np.hstack([design(basis, x) for x in X.T]))


@pytest.mark.parametrize(
    "basis", [Gaussian(5), Sigmoid(5), Spline(5), Spline(3, natural=True), Orthogonal(4)], ids=repr
)
def test_nanosecond_timestamps_keep_every_digit(basis):
    start, ticks = 2**60, 3072 * np.arange(25)
    new = np.arange(-5000, 80_000, 997)
    expected = evaluate(learn(basis, ticks), new)
    assert_allclose(evaluate(learn(basis, start + ticks), start + new), expected, atol=1e-14)


@pytest.mark.parametrize(("basis", "x"), [c for c in CASES if not isinstance(c[0], Fourier)])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_defaults_do_not_depend_on_the_unit(basis, x, unit):
    assert_allclose(design(basis, unit * x, 70), design(basis, x), atol=1e-13)


@pytest.mark.parametrize(
    "basis",
    [
        Gaussian([0, 1], 2),
        Gaussian([0, 1]),
        Sigmoid([0, 1]),
        Fourier(2, 7),
        Spline(knots=[0], boundary=[-5, 5]),
        Standardized(1.5, 2),
    ],
    ids=repr,
)
def test_given_constants_need_no_pass(basis):
    scan = ArrayScan(X[:, 0])
    basis.learn(scan)
    assert scan.passes == 0


@pytest.mark.parametrize("basis", [Gaussian(3), Sigmoid(3), Spline(3), Spline(5), Standardized()])
def test_a_constant_input_is_named(basis):
    with pytest.raises(DataError, match="'x' has the same value in every row"):
        learn(basis, np.full(50, 0.1), 7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gaussian(0), "from 1 to 10,000"),
        (lambda: Gaussian(10**12), "from 1 to 10,000"),
        (lambda: Gaussian(2.5), "whole number"),
        (lambda: Gaussian(True), "whole number"),
        (lambda: Gaussian([]), "length"),
        (lambda: Gaussian([0, np.nan]), "finite"),
        (lambda: Gaussian(3, 0), "positive"),
        (lambda: Sigmoid([[1, 2]]), "a list"),
        (lambda: Sigmoid(3, "wide"), "finite number"),
        (lambda: Fourier(0, 1), "order"),
        (lambda: Fourier(1, -1), "positive"),
        (lambda: Fourier(1, np.timedelta64(1, "M")), "span of time"),
        (lambda: Gaussian(3, np.timedelta64(1, "D")), "count seconds"),
        (lambda: Spline(2), "from 3 to"),
        (lambda: Spline(5, knots=[1]), "only one"),
        (lambda: Spline(5, degree=2, natural=True), "cubic"),
        (lambda: Spline(5, boundary=[1, 1]), "two different"),
        (lambda: Spline(5, natural="yes"), "True or False"),
        (lambda: Orthogonal(0), "degree"),
        (lambda: Standardized(scale=0), "positive"),
    ],
)
def test_a_bad_option_is_refused_at_once(make, message):
    with pytest.raises(OptionError, match=message):
        make()
