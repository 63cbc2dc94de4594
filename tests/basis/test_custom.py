import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hatfit.basis.custom import Custom
from hatfit.errors import OptionError
from tests.basis.scans import design, evaluate, learn

X = np.random.default_rng(7).uniform(1, 2, (2000, 3))
x = np.sort(X[:, 0])


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (np.log, x),
        (np.log, X),
        (lambda x: np.column_stack([x, np.sin(x)]), x),
        (lambda x: np.array([x, x**2]).T.squeeze(), x),
        (lambda x: x > 1.5, x),
        (lambda x: [[t, t * t] for t in x], x),
        (lambda X: X[:, :2] ** 2, X),
        (lambda X: X @ np.arange(12.0).reshape(3, 4), X),
    ],
)
def test_columns_are_what_the_function_returns(function, data):
    values = design(Custom(function, flat=data.ndim == 1), data)
    assert_array_equal(values, np.reshape(function(data), (len(data), -1)))
    assert values.dtype == np.float64
    assert values.flags.f_contiguous


def test_a_column_stays_two_dimensional_unless_it_is_flat():
    assert_array_equal(design(Custom(lambda X: X[:, 0]), x).ravel(), x)


def test_names_come_from_the_function():
    assert learn(Custom(np.log), x).names(["t"]) == ["log(t)"]
    assert learn(Custom(lambda X: X[:, :2]), X).names(list("abc")) == ["f(a, b, c)1", "f(a, b, c)2"]


def test_nan_gives_nan_and_a_domain_error_gives_no_warning():
    functions = learn(Custom(lambda x: np.column_stack([x > 0, np.log(x)])), x)
    values = evaluate(functions, [np.nan, 1.0, -1.0])
    assert_array_equal(values, [[np.nan, np.nan], [1, 0], [0, np.nan]])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(),
        lambda x: x / x.max(),
        lambda x: x - x.min(),
        lambda x: (x - x.mean()) / x.std(),
        lambda x: x > np.median(x),
        lambda x: np.arange(len(x)),
        lambda x: np.roll(x, 1),
        np.cumsum,
        np.sort,
    ],
)
@pytest.mark.parametrize("data", [x, 1.7e9 + 100 * x, x[:3], np.repeat([1.0, 2.0], [1500, 500])])
def test_a_function_of_the_whole_sample_is_refused(function, data):
    with pytest.raises(OptionError, match="depending on the other rows"):
        learn(Custom(function, flat=True), data)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: [x, x**2], "column_stack"),
        (lambda x: 1.0, r"shape \(\)"),
        (lambda x: x[:, None, None], "shape"),
        (lambda x: np.empty((len(x), 0)), "shape"),
        (lambda x: x + 1j, "not of complex128"),
        (lambda x: None, "real numbers"),
        (lambda x: x.astype(str), "real numbers"),
        (lambda x: x[:, None] == np.unique(x.round(1)), "for some rows"),
        (lambda x: np.negative(x, out=x), "read-only"),
        (lambda x: x[:, 1], "IndexError"),
        ("log", "callable"),
    ],
)
def test_a_faulty_function_is_explained(function, message):
    with pytest.raises(OptionError, match=message):
        learn(Custom(function, flat=True), x)
