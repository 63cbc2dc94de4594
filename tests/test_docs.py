"""The manual's samples run, page by page, and say what the product says.

A `python` block runs after the earlier ones of its page, and so does each `hatfit` line of an `sh`
block. A `text` block straight after either is what it prints, with `...` for anything.
Not run are commands that name a remote scheduler, and a sample after `<!-- not run: REASON -->`.
"""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import hatfit as hf

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(DOCS.glob("*.md"))]
SAMPLE = re.compile(
    r"^(?P<excuse><!-- not run: [^\n]+ -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


def run_commands(script):
    for line in script.replace("\\\n", "").splitlines():
        if line.startswith("hatfit ") and "--scheduler" not in line:
            command = [sys.executable, "-m", *shlex.split(line, comments=True)]
            done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
            assert done.returncode == 0, f"{line}\n{done.stderr}"
            print(done.stdout, end="")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_samples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "sample"}
    for sample in SAMPLE.finditer(text):
        line = text.count("\n", 0, sample.start("code"))
        assert sample["language"] in ("python", "sh", "text"), f"line {line} would go untested"
        if sample["excuse"] or sample["language"] == "text":
            continue
        if sample["language"] == "python":
            exec(compile("\n" * line + sample["code"], page, "exec"), names)
        else:
            run_commands(sample["code"])
        printed, flags = capsys.readouterr().out, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if shown := sample["output"]:
            same = doctest.OutputChecker().check_output(shown, printed, flags)
            assert same, f"the sample at line {line} prints:\n{printed}"


def test_every_formula_names_code_that_exists():
    names = re.findall(r"`(hatfit\.[\w.]+)`", (DOCS / "mathematics.md").read_text(encoding="utf-8"))
    assert len(names) > 20
    assert all(map(resolve_name, names))


def test_the_reference_has_every_public_name():
    text = (DOCS / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^::: hatfit\.(?:\w+\.)*(\w+)$", text, re.MULTILINE)) >= set(hf.__all__)


@pytest.mark.parametrize(
    ("what", "constant"),
    [
        ("Columns of a formula", "design.builder.MAX_COLUMNS"),
        ("Levels of a factor", "design.levels.MAX_LEVELS"),
        ("Characters", "formula.parser.MAX_LENGTH"),
        ("Brackets", "formula.precedence.MAX_DEPTH"),
        ("Terms after", "formula.terms.MAX_TERMS"),
        ("Variables in all", "formula.terms.MAX_WORK"),
        ("Values in a vector", "formula.constants.MAX_RANGE"),
        ("Gaussian or sigmoid", "basis.checks.MAX_FUNCTIONS"),
        ("Columns of a polynomial", "basis.checks.MAX_FUNCTIONS"),
        ("Degree of raw powers", "basis.polynomial.MAX_DEGREE"),
        ("Degree of an orthogonal", "basis.orthogonal.MAX_DEGREE"),
        ("Spline `df`", "basis.spline.MAX_DF"),
        ("Spline `degree`", "basis.spline.MAX_DEGREE"),
        ("Fourier `order`", "basis.fourier.MAX_ORDER"),
        ("Columns of a text file", "data.text.layout.COLUMN_LIMIT"),
        ("Bytes in a line", "data.text.chunks.LINE_LIMIT"),
        ("Bytes in a quoted", "data.text.chunks._QUOTE_LIMIT"),
        ("Columns for standard errors", "solvers.choose.MOST_COLUMNS"),
        ("Rows or columns", "solvers.choose.MOST_COLUMNS"),
        ("Threads", "api.options._MOST_THREADS"),
        ("Candidates", "api.candidates.MOST_CANDIDATES"),
        ("Folds", "selection.folds.MOST_FOLDS"),
        ("A size in", "cli.select._MOST_SIZES"),
    ],
)
def test_a_stated_limit_is_the_one_in_the_code(what, constant):
    rows = (DOCS / "limits.md").read_text(encoding="utf-8").splitlines()
    (row,) = (row for row in rows if row.startswith(f"| {what}"))
    assert row.split("|")[2].split()[0] == f"{resolve_name(f'hatfit.{constant}'):,}"
