"""`hatfit predict` says which scale it writes."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import hatfit as hf
from hatfit.cli.app import app


@pytest.mark.parametrize("interval", [[], ["--interval", "prediction"]])
def test_the_scale_is_named_and_can_be_undone(tmp_path, interval):
    data = pl.DataFrame({"area": [1, 2, 3, 4, 5], "price": [10, 31, 42, 150, 260]})
    fit, paths = hf.fit("log(price) ~ area", data), [tmp_path / "m.json", tmp_path / "d.csv"]
    fit.save(paths[0])
    data.write_csv(paths[1])
    command = ["predict", *map(str, paths), *interval]
    assert "of log(price). For price, add --scale" in CliRunner().invoke(app, command).stderr
    result = CliRunner().invoke(app, [*command, "--scale", "original"])
    expected = np.exp(fit.fitted) * np.exp(fit.residuals).mean()
    np.testing.assert_allclose(pl.read_csv(result.stdout_bytes)["fit"], expected, 1e-13)
    assert "of price, by smearing" in result.stderr
