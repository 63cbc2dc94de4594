"""Robust covariances, influence and the checks, each including the fit."""

from functools import partial

import numpy as np
import pandas as pd

import hatfit as hf
from benchmarks import timing
from benchmarks.timing import Race

ROWS, COLUMNS, CLUSTERS = 2_000_000, 10, 1_000
NAMES = [f"x{j}" for j in range(COLUMNS)]
FORMULA = "y ~ " + " + ".join(NAMES)


def frame() -> pd.DataFrame:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, COLUMNS))
    y = X.sum(axis=1) + random.normal(size=ROWS) * np.exp(X[:, 0] / 3)
    few, many = (random.integers(0, count, ROWS) for count in (CLUSTERS, ROWS // 4))
    return pd.DataFrame(X, columns=NAMES).assign(y=y, few=few, many=many)


def ours(data, ask, cov="classical"):
    return lambda: ask(hf.fit(FORMULA, data, cov=cov))


def statsmodels(data, ask, **options):
    import statsmodels.api as sm

    X, y = sm.add_constant(data[NAMES].to_numpy()), data["y"].to_numpy()
    return lambda: ask(sm.OLS(y, X).fit(**options))


def pyfixest(data, vcov):
    import pyfixest

    return lambda: pyfixest.feols(FORMULA, data, vcov=vcov, copy_data=False, lean=True).se()


def influence_table(results):
    """Use closed forms: the library's own studentised residuals refit once for each row."""
    influence, df = results.get_influence(), results.df_resid
    h, standard = influence.hat_matrix_diag, influence.resid_studentized_internal
    student = standard * np.sqrt((df - 1) / (df - standard**2))
    cooks = standard**2 * h / (1 - h) / len(results.params)
    return h, cooks, standard, student, student * np.sqrt(h / (1 - h))


def races(data):
    def errors(cov, vcov, **options):
        peers = {"statsmodels": partial(statsmodels, data, lambda fit: fit.bse, **options)}
        if vcov:
            peers["pyfixest"] = partial(pyfixest, data, vcov)
        return Race(partial(ours, data, lambda fit: fit.se, cov), peers, 3)

    yield "HC3", errors("HC3", "HC3", cov_type="HC3")
    for name in ("few", "many"):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": data[name].to_numpy()}}
        work = f"clustered, {data[name].nunique():,} clusters"
        yield work, errors(hf.Cluster(name), {"CRV1": name}, **options)
    yield "Newey-West", errors(hf.NeweyWest(8), None, cov_type="HAC", cov_kwds={"maxlags": 8})
    peers = {"statsmodels": partial(statsmodels, data, influence_table)}
    yield "influence", Race(partial(ours, data, hf.Fit.influence), peers, 3)


def main() -> None:
    words, data = timing.parser(__doc__).parse_args().words, frame()
    print(f"{ROWS:,} rows, {COLUMNS} columns")
    timing.compare(((work, race) for work, race in races(data) if timing.chosen(work, words)), 3)
    if timing.chosen("check", words):
        call = ours(data[: ROWS // 2], hf.Fit.check)
        best = min(timing.seconds(call) for _ in range(4))
        timing.header("Work", timing.OURS, "Target", "Result")
        timing.row(
            f"check, {ROWS // 2:,} rows", f"{best * 1e3:.0f} ms", "1 s", timing.verdict(best < 1)
        )


if __name__ == "__main__":
    main()
