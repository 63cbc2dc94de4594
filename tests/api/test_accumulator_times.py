import numpy as np
import pandas as pd
import pytest

import hatfit as hf


@pytest.mark.parametrize("step", ["7h", "D"])
@pytest.mark.parametrize("basis", [None, hf.Fourier(1, "7d")])
@pytest.mark.parametrize("order", [1, -1])
def test_all_the_chunks_decide_the_unit_of_time(step, basis, order):
    X = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=30, freq=step)})
    y, total = np.sin(np.arange(30.0)), hf.Accumulator(basis=basis)
    for rows in [slice(0, 1), slice(1, 24), slice(24, 25), slice(25, 30)][::order]:
        total.update(X[rows], y[rows])
    np.testing.assert_allclose(total.fit().coef, hf.fit(X, y, basis=basis).coef, rtol=1e-12)
