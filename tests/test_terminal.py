import io
import sys

import numpy as np
import pytest

import hatfit as hf
from hatfit.terminal import aligned, encodable


@pytest.fixture
def console(monkeypatch):
    def use(encoding):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))

    return use


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [
        ("utf-8", "R² λ é 身"),
        ("cp1252", r"R² lambda é \u8eab"),
        ("cp932", r"R^2 λ \xe9 身"),
        ("ascii", r"R^2 lambda \xe9 \u8eab"),
    ],
)
def test_only_what_a_console_lacks_is_spelt_out(console, encoding, shown):
    console(encoding)
    assert encodable("R² λ é 身") == shown


def test_a_table_stays_aligned(console):
    console("ascii")
    assert aligned([["R²", "1"], ["AIC", "2"]], "<>") == ["R^2  1", "AIC  2"]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp932"])
def test_every_result_prints_on_a_narrow_console(console, encoding):
    x = np.arange(30.0)
    data = {"身é": x, "g": list("aλü") * 10, "y": np.sin(x), "z": np.cos(x)}
    fit = hf.fit("y ~ `身é` + g", data)
    results = [
        fit,
        fit.check(),
        fit.test("`身é` = 0"),
        hf.compare(hf.fit("y ~ g", data), fit),
        hf.select(["y ~ g", "y ~ `身é`"], data),
        hf.fit("cbind(y, z) ~ `身é`", data),
        hf.fit_groups("y ~ `身é`", data, by="g"),
    ]
    console(encoding)
    print(fit.summary(), *results, results, flush=True)
    assert "(Intercept)" in sys.stdout.buffer.getvalue().decode(encoding)
