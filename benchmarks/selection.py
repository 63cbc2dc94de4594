"""Time model choice against scikit-learn, and weigh a ridge fit with far more columns than rows."""

from functools import partial

import numpy as np

import hatfit as hf
from benchmarks import timing

DEGREES = range(1, 13)
PENALTIES = np.logspace(-3, 5, 50)


def curve(rows=200_000):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    return x, np.sin(4 * x) + rng.normal(0, 0.3, rows)


def table(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def grid_search(x, y, degrees=DEGREES):
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    model = make_pipeline(PolynomialFeatures(include_bias=False), LinearRegression())
    grid = {"polynomialfeatures__degree": degrees}
    return partial(GridSearchCV(model, grid, scoring="neg_mean_squared_error").fit, x[:, None], y)


def linear_model(name, X, y, *arguments):
    from sklearn import linear_model

    return partial(getattr(linear_model, name)(*arguments).fit, X, y)


def degrees():
    x, y = curve()
    ours = partial(hf.select, x, y, [hf.Polynomial(degree) for degree in DEGREES])
    return timing.Race(lambda: ours, {"GridSearchCV": partial(grid_search, x, y)}, target=20)


def penalties(function, **options):
    X, y = table(200_000, 100)
    peers = {"RidgeCV": partial(linear_model, "RidgeCV", X, y, PENALTIES)}
    return timing.Race(lambda: partial(function, X, y, **options), peers, target=10)


def wide_fit():
    return partial(hf.fit, *table(500, 50_000), ridge=1.0)


def wide_fit_after_a_small_one():
    hf.fit(*table(20, 300), ridge=1.0)
    return wide_fit()


CASES = {
    "degrees 1 to 12, 5 folds, 200k points": degrees,
    "50 penalties, leave-one-out, 200k x 100": partial(
        penalties, hf.select, ridge=PENALTIES, criterion="loo"
    ),
    "auto penalty, 200k x 100": partial(penalties, hf.fit, ridge="auto"),
}


def main():
    words = timing.parser(__doc__).parse_args().words
    races = ((work, race()) for work, race in CASES.items() if timing.chosen(work, words))
    timing.compare(races, repeats=3)
    if timing.chosen("wide", words):
        seconds = timing.seconds(wide_fit_after_a_small_one())
        extra = timing.extra_megabytes(wide_fit_after_a_small_one)
        print(f"\nRidge on 500 x 50,000 (200 MB): {seconds:.2f} s, {extra:.0f} MB beside the data.")


if __name__ == "__main__":
    main()
