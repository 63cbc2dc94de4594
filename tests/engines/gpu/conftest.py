"""Fixtures that run the device engine's own code on every array library at hand.

Like a GPU library, array-api-strict refuses to mix devices or to hand their arrays to NumPy.
PyTorch's tensors on the CPU are made to count as a device. CUDA tensors and CuPy need a GPU.
"""

import pytest

from hatfit.data import device as data
from hatfit.engines.gpu import device_arithmetic
from tests.engines.gpu.arrays import on_strict


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(device_arithmetic, "CHUNK_VALUES", 1 << 16)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(
    params=[
        "strict",
        "torch",
        pytest.param("cuda", marks=pytest.mark.cuda),
        pytest.param("cupy", marks=pytest.mark.cuda),
    ]
)
def put(request, monkeypatch):
    if request.param == "strict":
        return on_strict
    if request.param == "cupy":
        cupy = pytest.importorskip("cupy")
        return cupy.asarray if cupy.is_available() else pytest.skip("no GPU")
    torch = pytest.importorskip("torch")
    if request.param == "torch":
        monkeypatch.setattr(data, "on_host", lambda array: False)
        return torch.tensor
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return lambda values: torch.tensor(values, device="cuda")


@pytest.fixture
def rows_copied(monkeypatch):
    """The length of each slice of the user's arrays that came to the host."""
    lengths, sliced, whole = [], data.DeviceColumn.__getitem__, data.readable

    def counted(function):
        def call(*arguments):
            values = function(*arguments)
            lengths.extend([len(values)] if values.ndim and len(values) > 1 else [])
            return values

        return call

    monkeypatch.setattr(data.DeviceColumn, "__getitem__", counted(sliced))
    monkeypatch.setattr(data, "readable", counted(whole))
    return lengths
