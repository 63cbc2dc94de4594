"""The memory that a fit may count on."""

import numpy as np
import pytest

import hatfit as hf
from hatfit.engines import machine


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(groups, limits):
        (tmp_path / "own").write_text(groups)
        for name, limit in limits.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{limit}\n")

    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_ALL_GROUPS", tmp_path)
    return enter


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/\n", {"memory.max": 1000}),
        ("0::/job/step\n", {"job/step/memory.max": "max", "job/memory.max": 1000}),
        ("0::/job/step\n", {"job/step/memory.max": 1000, "job/memory.max": 2000}),
        ("5:cpu:/\n4:memory:/docker/hidden\n0::/\n", {"memory/memory.limit_in_bytes": 1000}),
    ],
)
def test_the_tightest_limit_around_the_process_counts(container, groups, limits):
    container(groups, limits)
    assert machine.usable_memory() == 1000


def test_without_a_limit_the_whole_machine_counts(container):
    whole = machine.usable_memory()
    container("4:memory:/\n0::/\n", {"memory.max": "max", "memory/memory.limit_in_bytes": 2**63})
    assert 1e8 < machine.usable_memory() == whole < 2**63


def test_a_fit_too_wide_for_the_container_is_refused(container):
    container("0::/\n", {"memory.max": 10**9})
    with pytest.raises(hf.HatfitError, match="has 1 GB"):
        hf.fit(np.ones((3, 4000)), np.ones(3), solver="direct")
