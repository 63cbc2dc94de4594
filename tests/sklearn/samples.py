"""Well-scaled data, on which scikit-learn's estimators are an oracle."""

import numpy as np
from numpy.testing import assert_allclose


def sample(rows=60, columns=4, targets=(), seed=0):
    """Return X, y and weights, of which a few are zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    y = 2 + X @ rng.normal(size=(columns, *targets)) + rng.normal(size=(rows, *targets))
    return X, y, rng.uniform(0.5, 2, rows) * (np.arange(rows) % 10 != 3)


def assert_alike(ours, theirs, X, *others, tolerance=1e-9):
    """Compare the predictions, the coefficients and any other attributes, shapes included."""
    pairs = [(getattr(ours, n), getattr(theirs, n)) for n in ("coef_", "intercept_", *others)]
    for a, b in [*pairs, (ours.predict(X), theirs.predict(X))]:
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, rtol=tolerance, atol=tolerance)
