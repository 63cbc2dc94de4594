import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

import hatfit as hf
from hatfit.model.tables.cells import to_its_error
from tests.inference.textbook import table

DATA = table(90)
FIT = hf.fit("y ~ a * b + g + log(w)", DATA)
AWKWARD = [
    r"R&D 5% $x$ #1 a_b_ {c} \emph{d}",
    "[a](b) *c* `d` ~~e~~ | f^2",
    '<b class="x">bold</b> &amp;',
    "*σ² ≤ Δμ -- é € °C CO₂",
]


def rows(comparison):
    return {row[0]: list(row[1:]) for block in comparison.cells().blocks for row in block}


def names(**options):
    return [row[0] for row in hf.compare(FIT, **options).cells().blocks[0] if row[0]]


def awkward():
    labels = dict(zip(["a", "b", "log(w)", "y"], AWKWARD, strict=True))
    return hf.compare({AWKWARD[1]: FIT}, hf.fit("y ~ a | g", DATA), labels=labels, stars=True)


def test_keep_and_drop_take_names_terms_and_patterns():
    levels = [name for name in FIT.names if name.startswith("g")]
    assert names(keep=["log(w)", "a"]) == ["log(w)", "a"]
    assert names(keep="g") == levels
    assert names(keep=re.compile("^a")) == ["a", "a:b"]
    assert names(drop=["Intercept", "g", ":"]) == ["a", "b", "log(w)"]


def test_labels_reach_interactions_responses_factors_and_headings():
    labels = {"a": "Age", "y": "Wage", "g": "Firm", "(2)": "Within", "unused": "?"}
    both = hf.compare(FIT, hf.fit("y ~ a | g", DATA), labels=labels)
    assert both.cells().header == [["", "(1)", "Within"], ["", "Wage", "Wage"]]
    assert "Age × b" in rows(both)
    assert rows(both)["Firm effects"] == ["no", "yes"]
    assert hf.compare(FIT, FIT, labels=["A", "B"]).cells().header[0] == ["", "A", "B"]


def test_stars_count_the_thresholds_above_p():
    p = FIT.p[FIT.names.index("a:b")]
    found = rows(hf.compare(FIT, stars=[p / 2, p * 1.001, p * 1.002]))["a:b"][0]
    assert found.count("*") == 2
    assert "*" not in repr(hf.compare(hf.fit("y ~ a", DATA)))


def test_each_column_says_how_its_errors_were_found():
    options = [{}, {"cov": "HC3", "weights": "w"}, {"sigma": 0.5}, {"ridge": 2.0}]
    found = rows(hf.compare(*(hf.fit("y ~ a", DATA, **each) for each in options)))
    assert found["Standard errors"] == ["classical", "HC3", "known sigma", "posterior"]
    assert (found["Weights"], found["Ridge"]) == (["", "w", "", ""], ["", "", "", "2"])
    assert list(map(bool, found["Chi-square"])) == [False, False, True, False]


def test_groups_and_responses_get_a_column_each():
    groups = hf.fit_groups("y ~ a", DATA, by="g")
    assert hf.compare(groups).cells().header[0] == ["", *map(str, groups)]
    assert hf.compare(hf.fit("cbind(y, b) ~ a", DATA)).cells().header[1] == ["", "y", "b"]


def test_no_row_is_cut():
    rng = np.random.default_rng(0)
    fit = hf.fit(rng.normal(size=(200, 150)), rng.normal(size=200))
    text = repr(hf.compare(fit))
    assert all(f"\n{name} " in text for name in fit.names)


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (1.23456, 0.0123, "1.2346"),
        (1.23456, 0.09996, "1.235"),
        (1e6 + 0.00123, 0.00123, "1000000.00123"),
        (-1.23456e-15, 1.2e-17, "-1.2346e-15"),
        (-0.00004, 12.0, "-4e-05"),
        (2.5, 0.0, "2.500"),
    ],
)
def test_an_estimate_is_rounded_where_its_error_is(value, error, shown):
    assert to_its_error(value, error, 3) == shown


@pytest.mark.parametrize("markup", ["markdown", "html"])
def test_a_reader_of_the_markup_gets_the_cells_back(markup, tmp_path):
    comparison = awkward()
    text = getattr(comparison, f"to_{markup}")(tmp_path / "table")
    assert (tmp_path / "table").read_text(encoding="utf-8") == text
    if markup == "markdown":
        text = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    page, cells = ElementTree.fromstring(f"<div>{text}</div>"), comparison.cells()
    found = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr") if len(row) > 1]
    assert found == [*cells.header, *(list(row) for block in cells.blocks for row in block)]


def test_latex_escapes_text_and_sets_numbers():
    text = awkward().to_latex()
    assert r"R\&D 5\% \$x\$ \#1 a\_b\_ \{c\} \textbackslash{}emph\{d\} &" in text
    assert "\n{[}a](b)" in text
    tiny = hf.compare(hf.fit([0, 1, 2, 3], [0, -1.1e-12, -1.9e-12, -3e-12]), stars=True)
    assert r"x & $-9.800\times 10^{-13}$\rlap{$^{**}$} \\" in tiny.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(tmp_path):
    awkward().to_latex(tmp_path / "table.tex")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}"
    (tmp_path / "paper.tex").write_text(document + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "log(v)"}, r"matches no coefficient.*Did you mean 'log\(w\)'"),
        ({"drop": "(("}, "matches no coefficient"),
        ({"keep": 1}, "keep must be"),
        ({"labels": ["a", "b"]}, "list of 1 headings"),
        ({"stars": [5, 1]}, "list of p-values"),
        ({"digits": 0}, "digits must be"),
        ({"star": True}, "Did you mean 'stars'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(hf.OptionError, match=message):
        hf.compare(FIT, **options)
