"""The harness that the benchmarks share: time or weigh calls, and print Markdown tables."""

import argparse
import multiprocessing
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

Call = Callable[[], object]
# Does the untimed work, imports included, and returns the call to measure.
Setup = Callable[[], Call]

OURS = "hatfit"
NOT_INSTALLED = "not installed"
PAUSE = 0.15  # seconds; idle BLAS threads spin for about 0.1, at the next contender's expense
VERY_SLOW = 1.0  # seconds; a peer this slow, and far behind the best, is run only once
PACKAGES = "hatfit numpy numba scikit-learn scikit-learn-intelex polars polars-ds statsmodels"


@dataclass(frozen=True)
class Race:
    """One piece of work. `target` is the speed-up required over the fastest peer.

    `limits` are timed and shown too, but do not count as peers.
    """

    ours: Setup
    peers: Mapping[str, Setup]
    target: float
    limits: Mapping[str, Setup] = field(default_factory=dict)
    loops: int = 1


def parser(description: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("words", nargs="*", help="run only the cases named with all these words")
    return result


def chosen(name: str, words: Iterable[str]) -> bool:
    return {word.lower() for word in words} <= set(re.split(r"[,\s]+", name.lower()))


def seconds(call: Call, loops: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(loops):
        call()
    return (time.perf_counter() - start) / loops


def _turn(call: Call, loops: int = 1) -> float:
    """Pause, then take the better of two runs, unless the first is very slow.

    An idle allocator gives its memory back, and a peer that must fault it in again can take four
    times as long.
    """
    time.sleep(PAUSE)
    first = seconds(call, loops)
    return first if first > VERY_SLOW else min(first, seconds(call, loops))


def measure(race: Race, repeats: int) -> dict[str, list[float]]:
    """Return each contender's times; none if it is not installed.

    They take turns, so that a busy spell on the machine falls on all of them.
    """
    calls = {OURS: race.ours()}
    others = {**race.peers, **race.limits}
    for name, setup in others.items():
        with suppress(ModuleNotFoundError):
            calls[name] = setup()
    warm_up = {name: _turn(call) for name, call in calls.items()}
    peers = {name: warm_up[name] for name in race.peers if name in calls}
    cutoff = max(VERY_SLOW, 2 * min(peers.values(), default=0))
    once = {name: [first] for name, first in peers.items() if first > cutoff}
    times = {name: [] for name in [OURS, *others]}
    for _ in range(repeats):
        for name, call in calls.items():
            if name not in once:
                times[name].append(_turn(call, race.loops))
    return times | once


def compare(races: Iterable[tuple[str, Race]], repeats: int = 5) -> None:
    """Print a row as each race ends, and then every contender's times."""
    details = {}
    header("Work", OURS, "Fastest peer", "Its time", "Speed-up", "Target", "Result")
    for work, race in races:
        details[work] = times = measure(race, repeats)
        row(work, _spread(times[OURS]), *_standing(race, times))
    names = list(dict.fromkeys(name for times in details.values() for name in times))
    header("Work", *names)
    for work, times in details.items():
        row(work, *(_spread(times[name]) if name in times else "" for name in names))
    print(f"\nBest (median) of {repeats} turns; a lone time is a single run. {machine()}")


def _standing(race: Race, times: Mapping[str, list[float]]) -> list[str]:
    best = {name: min(times[name]) for name in race.peers if times[name]}
    if not best:
        return [NOT_INSTALLED, "", "", f"{race.target:g}×", ""]
    peer = min(best, key=best.get)
    ratio = best[peer] / min(times[OURS])
    result = verdict(ratio >= race.target)
    return [peer, _spread(times[peer]), f"{ratio:.2f}×", f"{race.target:g}×", result]


def _spread(times: list[float]) -> str:
    if not times:
        return NOT_INSTALLED
    scale, unit = (1e6, "µs") if min(times) < 1e-3 else (1e3, "ms")
    median = f" ({statistics.median(times) * scale:,.1f})" if len(times) > 1 else ""
    return f"{min(times) * scale:,.1f}{median} {unit}"


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def extra_megabytes(setup: Setup) -> float:
    """Return the peak resident memory that a call adds, in a process of its own. Needs Linux."""
    return in_a_new_process(_weighed, setup)


def in_a_new_process(function: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def _weighed(setup: Setup) -> float:
    return megabytes(setup())


def megabytes(call: Call) -> float:
    Path("/proc/self/clear_refs").write_text("5")  # forget this process's peak during the setup
    before = _peak_megabytes()
    call()
    return _peak_megabytes() - before


def _peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def machine() -> str:
    """Describe the hardware and the versions."""
    processor, cores = platform.processor(), os.cpu_count()
    if platform.system() == "Linux":
        cores = len(os.sched_getaffinity(0))
        processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return f"{processor or platform.machine()}, {cores} cores; {', '.join(versions)}."
