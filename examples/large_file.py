"""Fit a file that is larger than all the memory that the process ever holds.

    python large_file.py [MEGABYTES]

The file repeats some simulated meter readings, so its fit must equal theirs. It is written to the
current folder, 600 MB by default, and removed again. Memory is measured on Linux only.
"""

import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import hatfit as hf

ALLOWED_MEGABYTES = 500
FORMULA = "demand ~ temperature + humidity + tariff"

rng, rows = np.random.default_rng(4), 20_000
temperature, humidity = rng.normal(12, 8, rows), rng.uniform(20, 100, rows)
tariff = rng.choice(["day", "night"], rows)
demand = rng.normal(50 - 1.5 * temperature + 0.2 * humidity + 8 * (tariff == "night"), 5)
readings = pl.DataFrame(
    {"temperature": temperature, "humidity": humidity, "tariff": tariff, "demand": demand}
)

megabytes = float(sys.argv[1]) if len(sys.argv) > 1 else 600
header, lines = readings.write_csv().encode().split(b"\n", 1)
copies = int(megabytes * 1e6 / len(lines)) + 1
with TemporaryDirectory(dir=".") as folder:
    path = Path(folder, "readings.csv")
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[lines] * copies])
    # Each thread holds a few chunks, so the peak depends on the threads and not on the file.
    fit = hf.fit(FORMULA, path, threads=2)

print(fit)
assert fit.nobs == copies * rows
assert np.allclose(fit.coef, hf.fit(FORMULA, readings).coef, rtol=1e-14, atol=0)

if sys.platform == "linux":
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    print(f"\nFitted {megabytes:,.0f} MB. The whole process peaked at {peak:,.0f} MB.")
    assert peak < ALLOWED_MEGABYTES, "memory should not grow with the file"
