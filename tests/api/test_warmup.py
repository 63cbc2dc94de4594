"""Compiling every kernel in advance."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import hatfit as hf
from hatfit.api import warmup
from hatfit.numerics import cache

ROOT = Path(__file__).parents[2]

# In this process, other tests would have called the kernels.
SCRIPT = """
import gc, json, sys
from importlib import import_module
from pathlib import Path

from hatfit.api import warmup
from hatfit.numerics.cache import KernelCache

table = warmup._table()
for column in table.values():  # The columns of pandas and Polars must need no other signature.
    column.setflags(write=False)
warmup._table = table.copy
for job in warmup.JOBS:
    job()
imported = list(sys.modules)

package = Path(warmup.__file__).parents[1]
for path in package.rglob("*.py"):
    if "@kernel" in path.read_text(encoding="utf-8"):
        import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
from numba.core.dispatcher import Dispatcher
kernels = {
    f"{each.__module__}.{each.__name__}": [len(each.signatures), len(each.stats.cache_misses)]
    for each in gc.get_objects()
    if issubclass(type(each), Dispatcher) and isinstance(each._cache, KernelCache)
}
print(json.dumps([kernels, imported]))
"""


def output(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_after_the_command_no_kernel_is_left_to_compile():
    listed = [Path(line.strip()) for line in output("-m", "hatfit", "compile").splitlines()[1:]]
    assert any(any(folder.glob("accumulate-*.kernel")) for folder in listed)

    kernels, imported = json.loads(output("-c", SCRIPT))
    assert "hatfit.numerics.accumulate.accumulate" in kernels
    assert [name for name, (called, _) in kernels.items() if not called] == [], "add to warmup.py"
    assert [name for name, (_, compiled) in kernels.items() if compiled] == []

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    absent = project["tool"]["hatch"]["build"]["targets"]["wheel"]["hooks"]["custom"]["without"]
    assert not {*absent} & {*imported}, "the wheel's build does not install these"


def test_it_says_so_if_no_folder_is_writable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "file"])
    with pytest.raises(
        hf.HatfitError, match=r"cannot be written to .*file.\n  Set NUMBA_CACHE_DIR"
    ):
        warmup.compile_kernels()
