import io
import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hatfit as hf
from tests.cli.test_commands import hatfit as hatfit

MODEL = "y ~ x * g"


def fitted(formula=MODEL, **options):
    return hf.fit(formula, "data.csv", **options)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--level 0.9", lambda fit: fit.table(0.9)),
        ("--anova 2", lambda fit: fit.anova(2)),
        ("--anova 3", lambda fit: fit.anova(3)),
        ("--estimate x/gb --level 0.8", lambda fit: fit.estimate("x/gb", level=0.8)),
        ("--means g --at x=1.5,2.5 --within x", lambda f: f.means("g", "x", {"x": [1.5, 2.5]})),
        ("--pairs g --adjust holm --control b", lambda f: f.pairs("g", None, "holm", control="b")),
        ("--slopes x --within g", lambda f: f.slopes("x", by="g")),
    ],
)
def test_a_csv_table_is_the_librarys_to_the_bit(hatfit, flags, expected):
    code, out, err = hatfit("fit", "data.csv", MODEL, "--format", "csv", *flags.split())
    assert (code, err) == (0, "")
    table = expected(fitted()).fill_nan(None)
    assert_frame_equal(pl.read_csv(io.StringIO(out)), table, check_exact=True, check_dtypes=False)


def test_tables_follow_the_summary_or_join_the_json(hatfit):
    flags = "--anova", "1", "--test", "x:gb = x:gc = 0", "--level", "0.9"
    fit, text = fitted(), hatfit("fit", "data.csv", MODEL, *flags)[1]
    assert text.startswith(fit.summary(0.9))
    assert text.count(f"{fit.anova()['f'][2]:#.4g}") == 2
    record = json.loads(hatfit("fit", "data.csv", MODEL, *flags, "--json")[1])
    assert record["conf_int"] == fit.conf_int(0.9).tolist()
    assert record["tests"]["f"] == pytest.approx([record["anova"]["f"][2]])


@pytest.mark.parametrize(
    ("suffix", "form"), [("tex", "latex"), ("md", "markdown"), ("html", "html")]
)
def test_several_formulas_make_one_table(hatfit, suffix, form):
    formulas, flags = ("y ~ x", MODEL, "w ~ x"), ("--stars", "--drop", "g", "--label", "x=Dose = 1")
    code, out, _ = hatfit("fit", "data.csv", *formulas, *flags, "-o", f"table.{suffix}")
    table = hf.compare(*map(fitted, formulas), stars=True, drop="g", labels={"x": "Dose = 1"})
    assert (code, out) == (0, f"{table}\n")
    expected = getattr(table, f"to_{form}")()
    assert Path(f"table.{suffix}").read_text(encoding="utf-8") == expected
    assert hatfit("fit", "data.csv", *formulas, *flags, "--format", form)[1] == expected


def test_saved_models_are_shown_together(hatfit):
    (plain := fitted("y ~ x")).save("a.json")
    (robust := fitted("y ~ x", cov="HC3")).save("b.json")
    out = hatfit("show", "a.json", "b.json", "--keep", "x", "--format", "csv")[1]
    expected = [("a.json", plain.se[1]), ("b.json", robust.se[1])]
    assert pl.read_csv(io.StringIO(out))["model", "se"].rows() == expected


def test_each_group_answers(hatfit):
    out = hatfit("fit", "data.csv", "y ~ x", "--by", "g", "--test", "x = 5", "--format", "csv")[1]
    groups = hf.fit_groups("y ~ x", "data.csv", by="g")
    expected = [(label, fit.test("x = 5").p) for label, fit in groups.items()]
    assert pl.read_csv(io.StringIO(out))["fit", "p"].rows() == expected


def test_select_writes_its_scores(hatfit):
    assert hatfit("select", "data.csv", "y ~ x", MODEL, "-o", "scores.csv")[0] == 0
    expected = hf.select(["y ~ x", MODEL], "data.csv").table().fill_nan(None)
    assert_frame_equal(pl.read_csv("scores.csv"), expected, check_dtypes=False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o data.csv", "already read"),
        ("-o table.doc", "ends in .csv"),
        ("--format word", "--format must be"),
        ("--format csv --json", "both print"),
        ("--format csv --anova 1 --test x=0", "holds one table"),
        ("--format csv --stars", "has the p-values"),
        ("--level 95", "between 0 and 1"),
        ("--digits 2", "rounds tables"),
        ("--stars --level 0.9", "--level has no effect"),
        ("+ w", "Put each one in quotes"),
        ("--adjust holm", "--adjust needs --pairs"),
        ("--means g --at x", "as in age=30,50"),
        ("--label x", "a name and its label"),
        ("y~x --save m.json", "need a single model"),
        ("--sigma-x 1", "takes the inputs as exact"),
        ("--learning-rate=1", "Did you mean --step?"),
        ("--wieghts w", "Did you mean --weights?"),
        ("--weights-x w", "no flag --weights-x.\n"),
    ],
)
def test_mistakes_are_named(hatfit, flags, message):
    code, out, err = hatfit("fit", "data.csv", MODEL, *flags.split())
    assert (code, out) == (2, "")
    assert message in err
