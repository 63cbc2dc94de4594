"""The memory and the cores that a fit may count on."""

import os

import numpy as np
import pytest

import hatfit as hf
from hatfit import machine


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(groups, limits):
        (tmp_path / "own").write_text(groups)
        for name, limit in limits.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{limit}\n")

    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_ALL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    machine._quotas.cache_clear()
    yield enter
    machine._quotas.cache_clear()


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


@pytest.mark.parametrize(
    ("groups", "limits", "cores"),
    [
        ("0::/\n", {"cpu.max": "200000 100000"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000"}, 1),
        ("0::/\n", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/box\n", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, 3),
        ("3:cpu,cpuacct:/a\n", {"cpu/cpu.cfs_quota_us": 4000, "cpu/cpu.cfs_period_us": 1000}, 4),
        ("3:cpu:/\n", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1000}, 64),
    ],
)
def test_a_quota_of_processor_time_limits_the_cores(container, groups, limits, cores):
    container(groups, limits)
    assert machine.usable_cores() == cores


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
@pytest.mark.parametrize(
    ("value", "cores"), [("3", 3), ("4,2", 4), ("999", 64), ("0", 64), ("", 64), ("many", 64)]
)
def test_the_environment_limits_the_default_alone(container, monkeypatch, name, value, cores):
    monkeypatch.setenv(name, value)
    assert (machine.usable_cores(), machine.usable_cores(8)) == (cores, 8)


def test_an_inner_limit_cannot_raise_an_outer_one(container):
    with machine.thread_limit(2), machine.thread_limit(None), machine.thread_limit(5):
        assert [machine.usable_cores(wanted) for wanted in (None, 1, 8)] == [2, 1, 2]
    assert machine.usable_cores() == 64


def test_a_worker_of_joblib_keeps_to_its_share():
    joblib = pytest.importorskip("joblib")
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(machine.usable_cores)()]) == [1]
