"""Run one with `python -m benchmarks.NAME [filter words]`, from the root of the checkout."""

import os

# These pin OpenBLAS to a slower kernel than the processor's own, which would handicap the peers.
# It reads them when NumPy loads, and this file runs before any other import.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
