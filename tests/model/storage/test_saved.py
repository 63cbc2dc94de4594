import json
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hatfit as hf

FORMAT_1 = Path(__file__).with_name("format_1.json")
EVERYTHING = (
    "log(y) ~ g * x + poly(t, 2, raw = TRUE) + poly(z, 2) + bs(u, 4) + ns(v, 2) + I(scale(v)^3)"
    " + gaussian(x, 2) + sigmoid(z, 2) + fourier(t, 1, 7) + I(2 * x) + offset(`a b`)"
)


def table(rows=200):
    k = np.arange(rows)
    columns = {name: 2 + np.sin(k * (j + 1.1) ** 2) for j, name in enumerate("xzuvwy")}
    return pd.DataFrame(
        {**columns, "t": 1990.0 + k, "a b": k / 500, "g": np.resize(list("pqé"), rows)}
    )


def everything():
    return hf.fit(EVERYTHING, table(), weights="w", cov="HC3")


def array_fit(**options):
    return lambda: hf.fit(table()[["x", "t"]].to_numpy(), table().y.to_numpy(), **options)


MODELS = {
    "formula": everything,
    "arrays": array_fit(sigma=0.3, intercept=False),
    "bases": array_fit(basis=[hf.Polynomial(3), hf.Gaussian(4)]),
    "ridge": array_fit(ridge=hf.Ridge(2, standardize=True)),
    "iterative": array_fit(solver="cg"),
    "exact": lambda: hf.fit([[0, 1], [1, 0], [1, 1]], [3, 2, 4]),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_has_the_same_bits(name, tmp_path):
    fit = MODELS[name]()
    fit.save(tmp_path / "m.json")
    json.loads((tmp_path / "m.json").read_text(), parse_constant=pytest.fail)
    loaded, new = hf.load(tmp_path / "m.json"), table(300)
    new = new if name == "formula" else new[["x", "t"]].to_numpy()
    assert str(loaded) == str(fit)
    assert type(loaded.table()) is type(fit.table())
    for result in ("coef", "se", "cov", "p", "f", "loglik", "digits", "condition", "n_iter"):
        assert_array_equal(getattr(loaded, result), getattr(fit, result))
    assert_array_equal(*(each.interval(new, "prediction").to_numpy() for each in (loaded, fit)))
    assert_array_equal(loaded.design(new), fit.design(new))
    with pytest.raises(hf.HatfitError, match="holds no data"):
        _ = loaded.residuals


def test_a_new_process_predicts_the_same_bits(tmp_path):
    fit, new = everything(), table(7).to_dict("list")
    fit.save(tmp_path / "m.json")
    script = f"import hatfit; print(hatfit.load('m.json').predict({new!a}).tolist())"
    out = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert json.loads(out.stdout) == fit.predict(new).tolist()


def test_several_responses_share_one_file(tmp_path):
    fits = hf.fit("cbind(y, w) ~ x + g", table())
    fits.save(tmp_path / "m.json")
    loaded = hf.load(tmp_path / "m.json")
    assert list(loaded) == ["y", "w"]
    assert_array_equal(loaded.predict(table()), fits.predict(table()))


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    hf.fit("y ~ x + g", table(50_000)).save(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 3000


def test_a_model_of_format_1_opens_whole():
    loaded, fit, new = hf.load(FORMAT_1), everything(), table(230)
    assert (loaded.names, loaded.aliased, loaded.nobs) == (fit.names, ["I(2 * x)"], 200)
    assert_allclose(loaded.se, fit.se, rtol=1e-9)
    intervals = (each.interval(new, "prediction").to_numpy(float) for each in (loaded, fit))
    assert_allclose(*intervals, rtol=1e-9)


def test_a_callable_basis_is_refused_and_the_old_file_kept(tmp_path):
    (path := tmp_path / "m.json").write_text("precious")
    with pytest.raises(hf.HatfitError, match="holds no code"):
        hf.fit([1, 2, 3], [1, 2, 4], basis=np.sqrt).save(path)
    assert path.read_text() == "precious"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"rows":200', '"rows":201'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "Upgrade hatfit"),
        (lambda text: "[" * 100_000, "not a saved model"),
        (lambda text: "{}", "not a saved model"),
    ],
)
def test_a_bad_file_says_what_is_wrong(tmp_path, damage, message):
    (path := tmp_path / "m.json").write_text(damage(FORMAT_1.read_text()))
    with pytest.raises(hf.DataError, match=message):
        hf.load(path)


def lists_in(value):
    if isinstance(value, list) and value:
        yield value
    for each in value.values() if isinstance(value, dict) else value:
        if isinstance(each, dict | list):
            yield from lists_in(each)


@pytest.mark.filterwarnings("ignore")
def test_parts_that_do_not_fit_together_never_reach_a_kernel(tmp_path):
    refused, path = 0, tmp_path / "m.json"
    for k in range(len(list(lists_in(json.loads(FORMAT_1.read_text()))))):
        content = json.loads(FORMAT_1.read_text())
        list(lists_in(content))[k].pop()
        model = {key: content[key] for key in list(content)[4:]}
        content["sha256"] = sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()
        path.write_text(json.dumps(content))
        try:
            assert hf.load(path).predict(table(5)).shape == (5,)
        except hf.HatfitError:
            refused += 1
    assert refused > 100


def test_what_is_not_a_path_is_refused():
    fit = hf.fit([0, 1, 2], [1, 3, 4])
    for function in (fit.save, fit.report, hf.load):
        with pytest.raises(hf.OptionError, match="path of a file"):
            function(None)
