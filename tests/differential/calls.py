"""Giving a draw to hatfit: in its container, through a function or through the command."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

import hatfit as hf
from hatfit.cli.app import app
from tests.differential.draws import LAGS


def rows_of(draw, rows, *, lags=True):
    """Return some rows as a dict. Empty text is a missing value."""
    own = {name: x[rows] for name, x in draw.table.items() if lags or name not in LAGS}
    return {
        name: [label or None for label in x.tolist()] if x.dtype.kind == "U" else x
        for name, x in own.items()
    }


def is_array(draw):
    return draw.container in ("arrays", "sparse")


def inputs(draw, rows):
    """Return some rows as `predict` takes them."""
    if not is_array(draw):
        return rows_of(draw, rows)
    x = np.column_stack([draw.table[name][rows] for name in draw.terms])
    return scipy.sparse.csr_array(x) if draw.container == "sparse" else x


def fitted(draw, folder):
    options, rows = _options(draw), slice(draw.rows)
    if is_array(draw):
        y = np.column_stack([draw.table[name][rows] for name in draw.responses])
        options.setdefault("missing", "drop")
        return hf.fit(inputs(draw, rows), y, intercept=draw.intercept, **options)
    if "fit_groups" in draw.features:
        return hf.fit_groups(draw.formula, _contained(draw, folder), by="site", **options)
    return hf.fit(draw.formula, _contained(draw, folder), **options)


def _contained(draw, folder):
    columns = rows_of(draw, slice(draw.rows), lags=False)
    match draw.container:
        case "dict":
            return columns
        case "pandas":
            return pd.DataFrame(columns)
        case "dask":
            import dask.dataframe

            return dask.dataframe.from_pandas(pd.DataFrame(columns), npartitions=3)
    frame, path = pl.DataFrame(columns, nan_to_null=True), folder / f"data.{draw.container}"
    if draw.container in ("csv", "parquet"):
        getattr(frame, f"write_{draw.container}")(path)
        return path
    return frame.lazy() if draw.container == "lazy" else frame


def through_the_command(draw, folder):
    """Return the model that the command saves."""
    options, path = _options(draw), folder / "command.json"
    (time, series), (lag, order) = draw.series or (None, None), draw.newey_west or (None, None)
    flags = {key: options.get(key) for key in ("weights", "sigma", "counts", "subset", "missing")}
    flags |= {"ridge": draw.ridge or None, "constraint": _relations(draw), "save": path}
    flags |= {"time": time, "series": series, "variance": draw.variance, "ar1": bool(draw.series)}
    flags |= {"method": draw.method if draw.series or draw.variance else None}
    flags |= {"robust": draw.robust and draw.robust.lower(), "cluster": list(draw.clusters)}
    flags |= {"cov": draw.cov.startswith("HC") and draw.cov, "newey-west": lag, "order-by": order}
    flags |= {"by": "fit_groups" in draw.features and "site"}
    flags |= {"standardize": "a standardised ridge" in draw.features}
    if "solver" in options:
        flags |= {"solver": "cg", "tol": options["solver"].tol}
    if draw.prior:
        mean, spread = draw.prior
        if np.ndim(spread):
            mean, spread = ([f"x1={a}", f"x2={b}"] for a, b in (mean, spread.diagonal() ** 0.5))
        flags |= {"prior-mean": mean, "prior-sd": spread}
    if draw.covariance is not None:
        np.save(folder / "C.npy", draw.covariance)
        flags |= {"noise-covariance": folder / "C.npy", "up-to-scale": not draw.known}
    words = [
        f"--{name}" if each is True else f"--{name}={each}"
        for name, value in flags.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None and each is not False
    ]
    app(["fit", str(_contained(draw, folder)), draw.formula, *words], standalone_mode=False)
    return hf.load(path)


def _relations(draw):
    return [f"{a}*x1 + {b}*x2 {sign} {value}" for a, b, sign, value in draw.constraints]


def _options(draw):
    def column(name):
        return rows_of(draw, slice(draw.rows))[name] if name and is_array(draw) else name

    has, options = draw.features.__contains__, {"cov": draw.cov, "ridge": draw.ridge}
    if own := list(map(column, dict.fromkeys(draw.weights))):
        each = np.column_stack(own) if is_array(draw) else own
        options["sigma" if has("sigma=") else "weights"] = own[0] if len(own) == 1 else each
    if has("counts="):
        options["counts"] = column("n")
    if has("subset="):
        options["subset"] = column("chosen") == 1 if is_array(draw) else "chosen == 1"
    if has('missing="each"') and not has("fit_groups"):
        options["missing"] = "each"
    if has("an iterative solver"):
        options["solver"] = hf.CG(tol=1e-12)
    if has("a standardised ridge"):
        options["ridge"] = hf.Ridge(draw.ridge, standardize=True)
    if draw.prior:
        options["prior"] = _prior(*draw.prior)
    if draw.constraints:
        options["constraints"] = _relations(draw)
    if draw.clusters:
        options["cov"] = hf.Cluster(*map(column, draw.clusters))
    if draw.newey_west:
        options["cov"] = hf.NeweyWest(draw.newey_west[0], column(draw.newey_west[1]))
    noise = [getattr(hf, draw.robust)()] if draw.robust else []
    if draw.series:
        noise.append(hf.AR1(*map(column, draw.series), method=draw.method))
    if draw.variance:
        noise.append(hf.Variance(draw.variance, method=draw.method))
    if (c := draw.covariance) is not None:
        c = scipy.sparse.csr_array(c) if draw.sparse_covariance else c
        noise.append(hf.Covariance(c, known=draw.known))
    return options | ({"noise": noise} if noise else {})


def _prior(mean, spread):
    if np.ndim(spread) == 0:
        return hf.Prior(mean, sd=spread)
    names = ["x1", "x2"]
    return hf.Prior(dict(zip(names, mean, strict=True)), cov=pd.DataFrame(spread, names, names))
