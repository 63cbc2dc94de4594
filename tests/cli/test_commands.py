import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import hatfit as hf
from hatfit.cli.app import run


@pytest.fixture
def hatfit(monkeypatch, capfd, tmp_path):
    """Run the command in a folder that holds data.csv. Return its exit code and what it printed."""
    rng = np.random.default_rng(0)
    x, g = rng.uniform(0, 5, 60), rng.choice(["a", "b", "c"], 60)
    columns = {"x": x, "g": g, "w": rng.uniform(1, 2, 60), "y": x**2 + rng.normal(size=60)}
    pl.DataFrame(columns).write_csv(tmp_path / "data.csv")
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["hatfit", *arguments])
        with pytest.raises(SystemExit) as stop:
            run()
        return (stop.value.code, *capfd.readouterr())

    return command


def test_fit_prints_the_summary(hatfit):
    assert hatfit("fit", "data.csv", "y ~ x * g") == (0, f"{hf.fit('y ~ x * g', 'data.csv')}\n", "")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", dict),
        ("--weights w --cov HC3", lambda: {"weights": "w", "cov": "HC3"}),
        ("--sigma 0.5 --threads 1", lambda: {"sigma": 0.5}),
        ("--cluster g", lambda: {"cov": hf.Cluster("g")}),
        ("--newey-west 2", lambda: {"cov": hf.NeweyWest(2)}),
        ("--ridge 3 --standardize", lambda: {"ridge": hf.Ridge(3, standardize=True)}),
        ("--ridge auto", lambda: {"ridge": "auto"}),
        ("--ridge evidence", lambda: {"ridge": "evidence"}),
        ("--prior-sd 0.1 --prior-mean 2", lambda: {"prior": hf.Prior(2, 0.1)}),
        ("--prior-sd 3,0.1", lambda: {"prior": hf.Prior(0, [3, 0.1])}),
        ("--prior-sd x=0.1 --prior-mean x=4", lambda: {"prior": hf.Prior({"x": 4}, {"x": 0.1})}),
        ("--solver cg", lambda: {"solver": "cg"}),
        (
            "--solver gd --step 0.01 --precondition no --max-iter 3",
            lambda: {"solver": hf.GD(step=0.01, precondition=False, max_iter=3)},
        ),
    ],
)
def test_flags_are_the_librarys_options_and_json_has_its_names(hatfit, flags, options):
    code, out, _ = hatfit("fit", "data.csv", "y ~ x", "--json", *flags.split())
    record, fit = (
        json.loads(out, parse_constant=pytest.fail),
        hf.fit("y ~ x", "data.csv", **options()),
    )
    assert (code, record["names"], record["solver"]) == (0, fit.names, fit.solver)
    for name in ("coef", "se", "p", "cov", "nobs", "r2", "chi2", "aic"):
        assert_array_equal(np.array(record[name], float), getattr(fit, name))


def test_a_saved_model_is_a_prior(hatfit):
    arguments = "fit", "data.csv", "y ~ x + g", "--sigma", "1"
    hatfit(*arguments, "--save", "first.json")
    record = json.loads(hatfit(*arguments, "--prior", "first.json", "--json")[1])
    np.testing.assert_allclose(record["se"], hf.load("first.json").se / np.sqrt(2), rtol=1e-14)
    assert "takes one number" in hatfit(*arguments, "--prior-sd", "wide")[2]


def test_each_response_has_its_own_gaps_and_sigma(hatfit):
    data = {"a": [1, None, 3, 5], "b": [1, 2, 4, None], "s": [1, 2, 1, 2], "t": [3, 1, 1, 1]}
    pl.DataFrame(data).write_csv("own.csv")
    flags = ["--missing", "each", "--sigma", "s", "--sigma", "t", "--json"]
    record = json.loads(hatfit("fit", "own.csv", "cbind(a, b) ~ 1", *flags)[1])
    alone = [hf.fit(f"{y} ~ 1", data, sigma=s).coef for y, s in ["as", "bt"]]
    assert_array_equal(record["coef"], alone)


@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        ("--by g --plot-x x", ["Coefficients of 3 groups"]),
        ("--plot-kind likelihood", ["Joint confidence region"]),
        ("--plot-kind residuals --plot-x x", ["residual"]),
        ("--plot-extent -1000 1000 --plot-draws 3", ["sampled curves", "1000"]),
    ],
)
def test_the_picture_follows_its_flags(hatfit, flags, labels):
    assert hatfit("fit", "data.csv", "y ~ x", "--plot", "p.svg", *flags.split())[0] == 0
    assert all(label in Path("p.svg").read_text(encoding="utf-8") for label in labels)


def test_groups_are_stacked_in_json_and_predict_by_their_key(hatfit):
    record = json.loads(hatfit("fit", "data.csv", "y ~ x", "--by", "g", "--json", "--save", "m")[1])
    fits = hf.fit_groups("y ~ x", "data.csv", by="g")
    assert (record["labels"], record["coef"]) == (["a", "b", "c"], fits.coef.tolist())
    out = pl.read_csv(io.StringIO(hatfit("predict", "m", "data.csv")[1]))
    assert_array_equal(out["fit"], fits.predict("data.csv"))
    out = pl.read_csv(
        io.StringIO(hatfit("predict", "m", "data.csv", "--interval", "prediction")[1])
    )
    assert_array_equal(out["upper"], fits.interval("data.csv", "prediction")["upper"])


def test_show_repeats_what_fit_printed(hatfit):
    assert hatfit("fit", "data.csv", "y ~ bs(x, 4)", "--save", "m.json") == hatfit("show", "m.json")


def test_a_picture_and_a_page_are_written(hatfit, tmp_path):
    assert hatfit("fit", "data.csv", "y ~ x", "--plot", "p.png", "--report", "r.html")[0] == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "(Intercept)" in (tmp_path / "r.html").read_text()


def test_predict_adds_intervals_to_the_rows_as_written(hatfit, tmp_path):
    hatfit("fit", "data.csv", "y ~ x + g", "--weights", "w", "--save", "m.json")
    (tmp_path / "new.csv").write_text("id,g,x,w\n007,a,1.50,2\n008,b,,1\n")
    assert hatfit("predict", "m.json", "new.csv", "--interval", "prediction", "-o", "o.csv")[0] == 0
    head, first, second = csv.reader((tmp_path / "o.csv").read_text().splitlines())
    expected = hf.fit("y ~ x + g", "data.csv", weights="w").interval("new.csv", "prediction")
    assert head == ["id", "g", "x", "w", "fit", "se", "lower", "upper", "extrapolated"]
    assert first[:4] == ["007", "a", "1.50", "2"]
    assert tuple(map(float, first[4:8])) == expected.row(0)[:4]
    assert second[4:8] == [""] * 4


def test_several_responses_get_a_column_each(hatfit):
    hatfit("fit", "data.csv", "cbind(y, w) ~ x", "--save", "m.json")
    assert hatfit("predict", "m.json", "data.csv")[1].startswith("x,g,w,y,fit_y,fit_w\n")


def test_an_array_model_predicts_from_columns_named_as_its_coefficients(hatfit, tmp_path):
    hf.fit([[0, 1], [1, 0], [1, 1]], [3, 2, 4]).save("m.json")
    (tmp_path / "new.csv").write_text("x2,x1\n10,100\n")
    assert hatfit("predict", "m.json", "new.csv")[1] == "x2,x1,fit\n10,100,121.0\n"


def test_text_stays_text_in_a_spreadsheet(hatfit, tmp_path):
    hf.fit("y ~ x", {"x": [0, 1], "y": [0, 1]}).save("m.json")
    (tmp_path / "new.csv").write_text("x,=note,fit\n-1,=1+1,@a\n+2,-2+3,-\n")
    expected = "x,'=note,fit,fit_new\n-1,'=1+1,'@a,-1.0\n+2,'-2+3,-,2.0\n"
    assert hatfit("predict", "m.json", "new.csv")[1] == expected


def test_decimal_commas_come_back_as_they_went_in(hatfit, tmp_path):
    hf.fit("y ~ x", {"x": [0, 1], "y": [0, 1]}).save("m.json")
    (tmp_path / "new.csv").write_text("id;x\na;-1,5\nb;2,25\n")
    assert hatfit("predict", "m.json", "new.csv")[1] == "id;x;fit\na;-1,5;-1,5\nb;2,25;2,25\n"


def test_a_failure_leaves_the_old_output_whole(hatfit, tmp_path):
    hatfit("fit", "data.csv", "y ~ g", "--save", "m.json")
    (tmp_path / "new.csv").write_text("g,k\n" + "a,1\n" * 200_000 + "zebra,1\n")
    (tmp_path / "o.csv").write_text("precious")
    code, _, error = hatfit("predict", "m.json", "new.csv", "-o", "o.csv")
    assert code == 1
    assert "'zebra' in line 200002 of new.csv" in error
    assert (tmp_path / "o.csv").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["fit", "none.csv", "y ~ x"], 1, "no file 'none.csv'"),
        (["fit", "data.csv", "y ~ xx"], 1, "Did you mean 'x'"),
        (["fit", "data.csv", "y ~ x +"], 2, "^"),
        (["fit", "y ~ x", "data.csv"], 2, "the file comes first"),
        (["fit", "data.csv", "y ~ x", "--cov", "HC9"], 2, "'HC3'"),
        (["fit", "data.csv", "y ~ x", "--momentum", "0.5"], 2, "no setting of --solver auto"),
        (["fit", "data.csv", "y ~ x", "--save", "./data.csv"], 2, "already read"),
        (["fit", "data.csv", "y ~ x", "--save", "no/m.json"], 1, "folder does not exist"),
        (["fit", "latin.csv", "y ~ x"], 1, "--encoding 'cp1252'"),
        (["fit", "data.csv", "y ~ x", "--nonsense"], 2, "--nonsense"),
        (["predict", "m.json", "data.csv", "-o", "link.csv"], 2, "already read"),
        (["predict", "m.json", "d*.csv", "-o", "data.csv"], 2, "already read"),
        (["predict", "m.json", "data.csv", "--interval", "both"], 2, "'prediction'"),
        (["predict", "m.json", "data.csv", "--level", "0.9"], 2, "--level needs --interval"),
        (["fit", "data.csv", "y ~ x", "--cov", "cluster"], 2, "--cluster COLUMN"),
        (["fit", "data.csv", "y ~ x", "--plot-x", "x"], 2, "--plot-x needs --plot"),
        (["fit", "data.csv", "y ~ x", "--by", "g", "--report", "r.html"], 2, "a single response"),
        (["select", "y ~ x", "data.csv"], 2, "the file comes first"),
        (["select", "data.csv", "y ~ x", "--standardize"], 2, "needs --ridge"),
        (["select", "data.csv", "y ~ x", "--degree", "5:1"], 2, "such as 1:10"),
        (["select", "data.csv", "y ~ x", "--criterion", "aic", "--folds", "3"], 2, "--folds is"),
        (["show", "data.csv"], 1, "not a saved model"),
    ],
)
def test_errors_have_a_code_and_no_traceback(hatfit, tmp_path, arguments, code, message):
    hf.fit("y ~ x", "data.csv").save("m.json")
    (tmp_path / "latin.csv").write_bytes("x,y,café\n1,2,3\n".encode("cp1252"))
    (tmp_path / "link.csv").symlink_to("data.csv")
    before = (tmp_path / "data.csv").read_bytes()
    found, out, error = hatfit(*arguments)
    assert (found, out) == (code, "")
    assert message in error
    assert (tmp_path / "data.csv").read_bytes() == before


def test_help_has_examples_and_loads_nothing_heavy():
    script = "import sys, atexit; atexit.register(lambda: print('numpy' in sys.modules))\n"
    script += "from hatfit.cli import main; main()"
    out = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert "  hatfit predict co2.json" in out.stdout
    assert out.stdout.endswith("False\n")


def test_version(hatfit):
    assert hatfit("--version") == (0, f"hatfit {hf.__version__}\n", "")


def test_standard_input_is_read_and_a_closed_pipe_is_quiet(tmp_path):
    hf.fit("y ~ x", {"x": [0, 1], "y": [1, 3]}).save(tmp_path / "m.json")
    command = [sys.executable, "-m", "hatfit", "predict", tmp_path / "m.json", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as child:
        child.stdin.write(b"x\n" + b"2\n" * 300_000)
        child.stdin.close()
        assert child.stdout.read(12) == b"x,fit\n2,5.0\n"
        child.stdout.close()
        assert child.stderr.read() == b""


def test_select_finds_the_degree_and_keeps_the_winner(hatfit, tmp_path):
    flags = "--degree 0:6 --criterion bic --json --save m.json --plot p.svg"
    record = json.loads(hatfit("select", "data.csv", "y ~ x", *flags.split())[1])
    data = pl.read_csv("data.csv")
    expected = [hf.fit(data["x"], data["y"], basis=hf.Polynomial(d)).bic for d in range(7)]
    assert record["best"] == "degree 2"
    assert record["table"]["score"] == pytest.approx(expected, rel=1e-12)
    assert hf.load("m.json").coef.tolist() == record["coef"]
    assert (tmp_path / "p.svg").stat().st_size


def test_select_takes_several_formulas_or_penalties(hatfit):
    out = hatfit("select", "data.csv", "y ~ w", "y ~ x + w", "--ridge", "0,1e4", "--folds", "3")[1]
    choice = hf.select(["y ~ w", "y ~ x + w"], "data.csv", ridge=[0, 1e4], folds=3)
    assert out == f"{choice.summary()}\n\n{choice.best}\n"


@pytest.mark.parametrize("sizes", ["3:1", "a", "1:2:0", "1:99999999", "-1", ""])
def test_select_refuses_a_bad_range(hatfit, sizes):
    code, _, error = hatfit("select", "data.csv", "y ~ x", f"--degree={sizes}")
    assert (code, "such as 1:10" in error) == (2, True)
