"""Fit arrays that lie on a GPU, beside the libraries' own least squares.

python -m benchmarks.gpu                 # needs PyTorch with CUDA; CuPy joins if installed
python -m benchmarks.gpu --device cpu    # only shows that the script runs: its times mean nothing
"""

from contextlib import nullcontext
from importlib import import_module
from unittest.mock import patch

import numpy as np
import torch

import hatfit as hf
from benchmarks import timing

SHAPES = {"20M × 20": (20_000_000, 20), "5M × 100": (5_000_000, 100)}
TARGET = 5
SMOKE_SHRINKAGE = 200


def problem(rows, columns, device):
    generator = torch.Generator(device).manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, dtype=torch.float64, device=device, generator=generator)

    X = normal(rows, columns)
    return X, 3 + X @ normal(columns) + normal(rows)


def waited(call, device):
    """A GPU works on after a call returns, so a timed call waits for all its streams."""

    def run():
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    return run


def race(X, y):
    """The peers are given their column of ones in advance, and compute no standard errors."""
    design = torch.column_stack([torch.ones_like(y), X])

    def cupy(*tensors):
        library = import_module("cupy")
        return library, *map(library.from_dlpack, tensors)

    def cupy_lstsq():
        library, a, b = cupy(design, y)
        return waited(lambda: library.linalg.lstsq(a, b, rcond=None), X.device)

    def ours_on_cupy():
        _, a, b = cupy(X, y)
        return waited(lambda: hf.fit(a, b).se, X.device)

    def torch_lstsq():
        return waited(lambda: torch.linalg.lstsq(design, y[:, None], driver="gels"), X.device)

    peers = {"torch.linalg.lstsq": torch_lstsq}
    limits = {"read once": lambda: waited(lambda: (X.sum(), y.sum()), X.device)}
    if X.is_cuda:
        peers["cupy.linalg.lstsq"], limits["hatfit on CuPy"] = cupy_lstsq, ours_on_cupy
    return timing.Race(lambda: waited(lambda: hf.fit(X, y).se, X.device), peers, TARGET, limits)


def accuracy(name, X, y):
    """Compare with the host's kernel, and weigh what the fit allocates."""
    extra = ""
    if X.is_cuda:
        torch.cuda.reset_peak_memory_stats(X.device)
        before = torch.cuda.memory_allocated(X.device)
    fit = hf.fit(X, y)
    if X.is_cuda:
        extra = f"{(torch.cuda.max_memory_allocated(X.device) - before) / 1e6:,.0f} MB"
    on_host = hf.fit(X.numpy(force=True), y.numpy(force=True))
    gap = np.abs(np.r_[fit.coef / on_host.coef, fit.se / on_host.se] - 1).max()
    timing.row(name, f"{fit.digits:.1f}", f"{gap:.1e}", extra)


def main():
    parser = timing.parser(__doc__)
    parser.add_argument("--device", default="cuda", type=torch.device)
    arguments = parser.parse_args()
    device, smoke = arguments.device, arguments.device.type == "cpu"
    if not smoke and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. To try the script without one, pass --device cpu.")

    def problems():
        for name, (rows, columns) in SHAPES.items():
            if timing.chosen(name, arguments.words):
                rows //= SMOKE_SHRINKAGE if smoke else 1
                yield f"{rows:,} × {columns}", *problem(rows, columns, device)

    # Tensors on the CPU would go to the host's kernel, and leave the device's code untried.
    with patch("hatfit.data.device.on_host", return_value=False) if smoke else nullcontext():
        timing.compare(((name, race(X, y)) for name, X, y in problems()), 1 if smoke else 5)
        timing.header("Work", "Digits claimed", "Largest gap to the host's fit", "Extra memory")
        for each in problems():
            accuracy(*each)
    place = "no GPU: a trial of the script" if smoke else torch.cuda.get_device_name(device)
    print(f"\nPyTorch {torch.__version__}, {place}.")


if __name__ == "__main__":
    main()
