"""Each example runs as a user would run it. The scripts assert their own conclusions."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda script: script.stem)
def test_example_reaches_its_conclusion_and_writes_its_files(script, tmp_path):
    done = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", script],
        cwd=tmp_path,
        env={**os.environ, "MPLBACKEND": "agg"},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    docstring = script.read_text(encoding="utf-8").split('"""')[1]
    promised = re.findall(r"\w+\.(?:png|json|html)", docstring)
    assert {path.name for path in tmp_path.iterdir() if path.stat().st_size} == set(promised)
