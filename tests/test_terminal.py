import io
import sys

import pytest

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
