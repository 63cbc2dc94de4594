"""The wheel's build, on a copy of the project whose kernels take no time to compile."""

import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[1]
WARMUP = """
import os, pathlib
def compile_kernels():
    pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "first.kernel").touch()
    assert "FAIL" not in os.environ
"""


@pytest.fixture
def backend(tmp_path, monkeypatch):
    """Return a function that calls the backend as pip does, and returns what it prints last."""
    monkeypatch.delenv("HATCH_BUILD_NO_HOOKS", raising=False)
    (tmp_path / "src/hatfit/api").mkdir(parents=True)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copy(ROOT / "src/hatfit/version.py", tmp_path / "src/hatfit")
    (tmp_path / "src/hatfit/__init__.py").touch()
    (tmp_path / "src/hatfit/api/warmup.py").write_text(WARMUP)

    def call(code):
        command = [sys.executable, "-c", f"import hatch_build; print(hatch_build.{code})"]
        return subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()[-1]

    return call


def kernels(wheel):
    with ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if name.endswith(".kernel")]


def test_a_wheel_with_kernels_is_tagged_for_this_python_and_platform(backend, tmp_path):
    wheel = backend("build_wheel('.')")
    assert f"-cp3{sys.version_info.minor}-" in wheel
    assert not wheel.endswith("any.whl")
    assert kernels(tmp_path / wheel) == ["hatfit/kernels/first.kernel"]
    assert "numba" in backend("get_requires_for_build_wheel()")


@pytest.mark.parametrize("variable", ["FAIL", "HATCH_BUILD_NO_HOOKS"])
def test_without_kernels_the_wheel_is_pure(backend, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    wheel = backend("build_wheel('.')")
    assert wheel.endswith("-py3-none-any.whl")
    assert kernels(tmp_path / wheel) == []


def test_an_editable_build_compiles_nothing_and_needs_no_compiler(backend, tmp_path):
    assert kernels(tmp_path / backend("build_editable('.')")) == []
    assert "numba" not in backend("get_requires_for_build_editable()")
