import pytest

import hatfit as hf


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ ."])
def test_when_no_row_is_complete_the_emptiest_column_is_named(formula):
    data = {"y": [1, 2, 3], "a": [None, 1, 2], "b": [1, None, None], "g": ["u", "v", "u"]}
    with pytest.raises(hf.DataError, match=r"no rows are left.*\n.*column 'b' has the most gaps"):
        hf.fit(formula, data)
