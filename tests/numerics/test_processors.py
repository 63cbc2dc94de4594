"""The kernels under other conditions than this process's. Each child compiles for itself."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

SCRIPT = """
import sys
from hatfit.numerics import cache

cache.folders = list  # As in an install where nothing is writable.
cache.SHIPPED /= "nothing"

import numba
from unittest.mock import patch

# The kernels take another processor's register shape, and LLVM maps it to this one's.
with patch("platform.machine", lambda: sys.argv[1]):
    with patch("numba.config.CPU_FEATURES", "+avx512f" * (sys.argv[2] == "8")):
        import hatfit.numerics.simd

from hatfit.numerics import accumulate, simd
from tests import exact, hard_problems

assert simd.LANES == int(sys.argv[2])
for family, rows, columns in [("ordinary", 21_001, 43), ("two_heavy_rows", 1501, 6)]:
    problem = hard_problems.make(family, rows, columns, 0)
    assert min(exact.scores(problem.fit(), problem.truth).values()) > 14, family
print(*accumulate.accumulate.inspect_asm().values())
"""


def assembly(machine, lanes, **environment):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, machine, str(lanes)],
        env={**os.environ, **environment},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
def test_avx2_is_right_and_vectorised_with_no_cache_folder():
    code = assembly("x86_64", 4, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")
    assert len(re.findall(r"vfmadd\d+pd.*ymm", code)) > 50
    assert "zmm" not in code


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "lanes"), [("arm64", 2), ("x86_64", 8)], ids=["NEON", "AVX-512"]
)
def test_the_other_register_shapes_are_right(machine, lanes):
    assert "fma" in assembly(machine, lanes)
