"""The time from starting Python to a first small fit: with nothing compiled yet, and afterwards."""

import argparse
import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

from benchmarks import timing

IMPORT = "import hatfit as hf"
FIT = f"{IMPORT}; hf.fit([1.0, 2.0, 3.0, 5.0], [2.1, 3.9, 6.2, 9.8]).se"
REPEATS = 5


def process_seconds(code, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return timing.seconds(
        partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
    )


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    timing.header("Whole process", "Time", "Target", "Result")
    with TemporaryDirectory() as cache:
        for work, code, repeats, limit in [
            ("first fit ever, compiling", FIT, 1, 10),
            ("first fit of a later process", FIT, REPEATS, 1),
            ("import alone", IMPORT, REPEATS, None),
        ]:
            best = min(process_seconds(code, cache) for _ in range(repeats))
            target = (f"{limit} s", timing.verdict(best <= limit)) if limit else ("", "")
            timing.row(work, f"{best:.2f} s", *target)
    print(f"\nThe compilation runs once; the others are the best of {REPEATS}. {timing.machine()}")


if __name__ == "__main__":
    main()
