"""Files in forked workers, and in processes that are killed."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

FORK = """
import multiprocessing, sys
import polars as pl

def work(path):
    import hatfit as hf
    try:
        return sum(map(len, hf.read(path).select(["x"]).batches(9)))
    except hf.HatfitError as error:
        return error

def in_a_fork():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(work, sys.argv[1:]).get(60))

in_a_fork()
pl.read_csv(sys.argv[1])
in_a_fork()
"""
KILLED = """
import io, os, signal, sys
from hatfit.data.atomic import replacing
from hatfit.data.files import read

table = read(io.StringIO("x\\n1\\n"))
with replacing(sys.argv[1]) as file:
    file.write(b"new")
    os.kill(os.getpid(), signal.SIGTERM)
"""


def test_a_fork_works_until_polars_is_used_and_then_names_spawn(save):
    command = [sys.executable, "-c", FORK, save("x\n1\n2\n")]
    before, after = subprocess.check_output(command, text=True).split("\n", 1)
    assert before == "2"
    assert "spawn" in after


def test_a_killed_process_leaves_no_temporary_file(save, tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("the file system has no unnamed files")
    target = save("old")
    command = [sys.executable, "-c", KILLED, target]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"
