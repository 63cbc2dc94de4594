from datetime import timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from hatfit.errors import OptionError
from hatfit.spans import seconds_in


@pytest.mark.parametrize(
    ("span", "seconds"),
    [
        ("365.25d", 31_557_600),
        ("1w", 604_800),
        ("1h30m", 5400),
        (" 2 days 1 min ", 172_860),
        (".1s", Fraction(1, 10)),
        (timedelta(days=1, microseconds=5), 86_400 + Fraction(5, 10**6)),
        (pd.Timedelta(7, "ns"), Fraction(7, 10**9)),
        (np.timedelta64(3, "15m"), 2700),
    ],
)
def test_lengths_are_exact(span, seconds):
    assert seconds_in("window", span) == seconds


@pytest.mark.parametrize(
    "span",
    [
        "",
        "12",
        "d",
        "1y",
        "1mo",
        "1M",
        "-1d",
        "0s",
        "1,5h",
        "1e3s",
        timedelta(-1),
        np.timedelta64("NaT", "s"),
    ],
)
def test_what_is_no_positive_span_is_refused(span):
    with pytest.raises(OptionError, match="window must be a positive span"):
        seconds_in("window", span)
