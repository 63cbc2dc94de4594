"""The cache of compiled kernels."""

import errno
import gc
import importlib.util
import sys
from pathlib import Path

import pytest

from hatfit.numerics import cache, compile

# The factor is no part of the bytecode, as with a step that a kernel takes from another file.
SOURCE = """
from hatfit.numerics.compile import kernel
FACTOR = {}
@kernel
def scaled(x):
    return FACTOR * x
"""
STEP = None


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Return the kernel as a new process would find it, in a release with this factor."""
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "cache", tmp_path / "home"])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def kernel(factor):
        path = tmp_path / "release.py"
        path.write_text(SOURCE.format(factor) + "#" * factor)
        spec = importlib.util.spec_from_file_location("release", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "release", module)
        spec.loader.exec_module(module)
        return module.scaled

    return kernel


def outcome(kernel, x=1.0):
    return kernel(x), "loaded" if kernel.stats.cache_hits else "compiled"


def files(folder):
    return sorted((folder / "cache").iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
    ],
    ids=["emptied", "truncated", "zeroed", "one bit"],
)
def test_a_damaged_file_is_replaced(imported, tmp_path, damage):
    assert outcome(imported(2)) == (2, "compiled")
    (path,) = files(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    assert outcome(imported(2)) == (2, "compiled")
    assert outcome(imported(2)) == (2, "loaded")


def test_a_failed_write_does_not_bring_back_the_older_kernel(imported, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    imported(2)(1.0)
    newer = imported(3)
    with monkeypatch.context() as disk:
        disk.setattr(Path, "unlink", full)
        assert newer(1.0) == 3
    assert outcome(imported(3)) == (3, "compiled")


def test_two_versions_that_share_a_folder_keep_to_their_own_kernels(imported):
    older, newer = imported(2), imported(3)
    assert (newer(1.0), older(1.0), imported(3)(1.0), imported(2)(1.0)) == (3, 2, 3, 2)


def test_two_releases_do_not_displace_each_other(imported, monkeypatch):
    for expected in ("compiled", "loaded"):
        for version in ("1.0", "2.0"):
            monkeypatch.setattr(cache, "__version__", version)
            assert outcome(imported(2)) == (2, expected)


def test_a_file_under_another_signatures_name_is_not_loaded(imported, tmp_path):
    kernel = imported(2)
    kernel(1.0), kernel(1)
    first, second = files(tmp_path)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0]), first.write_bytes(contents[1])
    assert outcome(imported(2), 1.5) == (3, "compiled")


def test_an_edit_to_a_shared_step_is_noticed(imported, monkeypatch):
    imported(2)(1.0)
    monkeypatch.setattr(cache, "_SHARED_SOURCES", b"as imported before an upgrade")
    assert outcome(imported(2)) == (2, "compiled")
    assert outcome(imported(2)) == (2, "compiled")  # What it compiled matches no files on disk.


def test_an_edit_to_a_number_or_step_in_any_other_file_is_noticed(imported, monkeypatch):
    def with_factor(factor):
        kernel = imported(2)
        kernel.py_func.__globals__["FACTOR"] = factor
        return kernel

    assert outcome(with_factor(5)) == (5, "compiled")
    assert outcome(with_factor(7)) == (7, "compiled")

    def calling(step):
        @compile.kernel
        def caller(x):
            return STEP(x)

        monkeypatch.setitem(globals(), "STEP", compile.inline(step))
        return caller

    assert outcome(calling(lambda x: x + 1)) == (2, "compiled")
    assert outcome(calling(lambda x: x + 2)) == (3, "compiled")
    assert outcome(calling(lambda x: x + 2)) == (3, "loaded")


def test_a_folder_that_can_only_be_read_still_serves(imported, tmp_path, monkeypatch):
    def refuse(dir):
        raise PermissionError(dir)

    imported(2)(1.0)  # As root, while an image is built.
    monkeypatch.setattr(cache, "TemporaryFile", refuse)
    assert outcome(imported(2)) == (2, "loaded")
    assert outcome(imported(3)) == outcome(imported(3)) == (3, "compiled")


def test_the_next_folder_is_written_if_the_first_cannot_be(imported, tmp_path):
    (tmp_path / "cache").touch()
    assert [outcome(imported(2))[1] for _ in range(2)] == ["compiled", "loaded"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("numba.config.CPU_NAME", "another"),
        ("numba.__version__", "another"),
        ("llvmlite.__version__", "another"),
        ("sys.implementation.cache_tag", "another"),
    ],
)
def test_shipped_kernels_serve_only_what_they_were_made_for(
    imported, tmp_path, monkeypatch, name, value
):
    imported(2)(1.0)
    monkeypatch.setattr(cache, "SHIPPED", (tmp_path / "cache").rename(tmp_path / "shipped"))
    assert outcome(imported(2)) == (2, "loaded")
    monkeypatch.setattr(name, value)
    assert outcome(imported(2)) == (2, "compiled")


def test_compiling_leaves_the_collector_as_it_was(imported):
    imported(2)(1.0)
    assert gc.isenabled()
