"""Each example runs as a user would run it. The scripts assert their own conclusions."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
TEXTBOOK = EXAMPLES / "textbook.py"  # It runs as the samples of its page in the manual.
SCRIPTS = sorted(set(EXAMPLES.glob("*.py")) - {TEXTBOOK})


def test_the_textbook_script_is_the_code_of_its_page():
    page = (EXAMPLES.parent / "docs" / "textbook.md").read_text(encoding="utf-8")
    samples = "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    script = ast.parse(TEXTBOOK.read_text(encoding="utf-8"))
    assert ast.unparse(ast.parse(samples)) == ast.unparse(ast.Module(script.body[1:], []))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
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
    promised = re.findall(r"\w+\.(?:png|json|html|tex)", docstring)
    assert {path.name for path in tmp_path.iterdir() if path.stat().st_size} == set(promised)
