"""The jobs of the benchmark matrix: how hatfit does each, and how its peers do.

A contender takes `Inputs`, does its untimed preparation, and returns the call to time. A peer gets
data in memory in the form that suits it, and reads a file with Polars as part of its time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

import hatfit as hf
from benchmarks import peers

TABLES = ("pandas", "Polars", "CSV", "Parquet")
SCRIPTS = {
    "pandas + statsmodels": "import sys, pandas, statsmodels.formula.api as smf\n"
    "print(smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit().summary())",
}


@dataclass(frozen=True)
class Inputs:
    interface: str
    data: object  # A frame, or the path of a file.
    names: list[str]

    @property
    def is_file(self):
        return self.interface in ("CSV", "Parquet")

    @property
    def is_small(self):
        return len(self.polars()) <= 100

    def polars(self):
        if self.is_file:
            return (pl.read_csv if self.interface == "CSV" else pl.read_parquet)(self.data)
        return pl.from_pandas(self.data) if self.interface == "pandas" else self.data

    def arrays(self, frame):
        order = "c" if self.interface in ("arrays", "estimator") else "fortran"
        return frame.select(self.names).to_numpy(order=order), frame["y"].to_numpy()

    def timed(self, prepare):
        """Return the call that `prepare` makes of the frame, reading a file within its time."""
        return (lambda: prepare(self.polars())()) if self.is_file else prepare(self.polars())


@dataclass(frozen=True)
class Job:
    name: str
    interfaces: tuple[str, ...]
    peers: Callable[[Inputs], dict]
    columns: tuple[int, ...] = (7,)
    reads: tuple[str, ...] = ("y",)
    template: str = "y ~ {}"
    options: dict = field(default_factory=dict)
    then: Callable = lambda fit, new: fit.se
    fit_first: bool = False  # Whether only what follows the fit is timed.
    most_rows: int = 3_000_000

    def formula(self, names):
        return self.template.format(" + ".join(names))

    def ours(self, inputs):
        new, options = inputs.data, dict(self.options)
        if inputs.interface in TABLES:
            function = hf.fit_groups if "by" in options else hf.fit
            options.pop("basis", None)
            fit = partial(function, self.formula(inputs.names), new, **options)
        else:
            new, y = inputs.arrays(inputs.data)
            if "weights" in options:
                options["weights"] = inputs.data["w"].to_numpy()
            fit = partial(hf.fit, new, y, **options)
        if inputs.interface == "estimator":
            from hatfit.sklearn import LinearRegression, Ridge

            model = Ridge(options["ridge"]) if "ridge" in options else LinearRegression()
            fit = partial(model.fit, new, y, sample_weight=options.get("weights"))
            return partial(fit().predict, new) if self.fit_first else fit
        return partial(self.then, fit(), new) if self.fit_first else lambda: self.then(fit(), new)


def on_arrays(peer, weighted=False, expand=None):
    def contender(inputs):
        def prepare(frame):
            X, y = inputs.arrays(frame)
            weights = frame["w"].to_numpy() if weighted else None
            return (lambda: peer(expand(X), y)()) if expand else peer(X, y, weights)

        return inputs.timed(prepare)

    return contender


def polars_ds(inputs, target="y", by=None, **options):
    import polars_ds as pds

    peers.mend_polars_ds()
    solve = pds.lin_reg(*inputs.names, target=target, add_bias=True, solver="choleskey", **options)
    if by is not None:
        return inputs.timed(lambda frame: lambda: frame.group_by(by).agg(solve))
    if "weights" in options:  # Its weighted fit needs each column in one chunk.
        return inputs.timed(lambda frame: lambda: frame.rechunk().select(solve))
    return inputs.timed(lambda frame: lambda: frame.select(solve))


def by_formula(library, template, **options):
    def contender(inputs):
        formula = template.format(" + ".join(inputs.names))
        if library == "pyfixest":
            from pyfixest import feols

            return inputs.timed(lambda frame: lambda: feols(formula, frame, **options).se())
        from statsmodels.formula.api import ols

        if inputs.interface == "pandas":
            return lambda: ols(formula, inputs.data).fit(**options).bse
        return inputs.timed(
            lambda frame: lambda: ols(formula, frame.to_pandas()).fit(**options).bse
        )

    return contender


def fitters(inputs, weighted=False, expand=None):
    """With few rows, overhead decides, so the peers are those that do all that the call does."""
    array_peer = partial(on_arrays, weighted=weighted, expand=expand)
    if not inputs.is_small:
        found = {"intelex": array_peer(peers.intelex), "Ridge": array_peer(peers.ridge)}
        direct = partial(polars_ds, weights="w") if weighted else polars_ds
        return found if expand else found | {"polars-ds": direct}
    if inputs.interface == "estimator":
        return {"scikit-learn": array_peer(peers.scikit_learn)}
    if inputs.interface == "arrays" or weighted or expand:
        return {"statsmodels": array_peer(peers.statsmodels)}
    return {"statsmodels": by_formula("statsmodels", "y ~ {}"), "polars-ds": polars_ds_report}


def polars_ds_report(inputs, **options):
    import polars_ds as pds

    report = pds.lin_reg_report(*inputs.names, target="y", add_bias=True, **options)
    return inputs.timed(lambda frame: lambda: frame.select(report))


def with_gaps(inputs):
    found = {"pyfixest": by_formula("pyfixest", "gappy ~ {}")}
    return found | {"polars-ds": partial(polars_ds, target="gappy", null_policy="skip")}


def with_factors(inputs):
    found = {"pyfixest": by_formula("pyfixest", "y ~ {} + g * h + g:x0")}
    small = {"statsmodels": by_formula("statsmodels", "y ~ {} + g * h + g:x0")}
    return found | small if inputs.is_small else found


def robust(inputs):
    def statsmodels(X, y, _):
        import statsmodels.api as sm

        return lambda: sm.OLS(y, np.column_stack([np.ones(len(X)), X])).fit(cov_type="HC3").bse

    found = {"statsmodels": on_arrays(statsmodels)}
    return found | {"pyfixest": by_formula("pyfixest", "y ~ {}", vcov="HC3")}


def ridges(inputs):
    def scikit_learn(X, y, _):
        from sklearn.linear_model import Ridge

        return lambda: Ridge(1.0).fit(X, y)

    found = {"Ridge": on_arrays(scikit_learn)}
    return found if inputs.is_small else found | {"polars-ds": partial(polars_ds, l2_reg=1.0)}


def predictors(inputs):
    def scikit_learn(inputs):
        from sklearn.linear_model import LinearRegression

        if inputs.interface in ("pandas", "Polars"):
            model = LinearRegression().fit(inputs.data[inputs.names], inputs.data["y"])
            return lambda: model.predict(inputs.data[inputs.names])
        model = LinearRegression().fit(*inputs.arrays(inputs.polars()))
        return inputs.timed(lambda frame: partial(model.predict, inputs.arrays(frame)[0]))

    return {"scikit-learn": scikit_learn}


def intervals(inputs):
    def statsmodels(inputs):
        import statsmodels.api as sm

        X, y = inputs.arrays(inputs.polars())
        model = sm.OLS(y, X := sm.add_constant(X)).fit()
        return lambda: model.get_prediction(X).conf_int(obs=True)

    return {"statsmodels": statsmodels}


def chebyshev(X):
    return np.polynomial.chebyshev.chebvander(X[:, 0] / 5, 6)[:, 1:]


EVERY_WIDTH = (1, 7, 33, 130, 400)
JOBS = [
    Job("fit", ("arrays", "estimator", *TABLES, "command"), fitters, EVERY_WIDTH),
    Job("weights", ("arrays", "estimator", "pandas", "Parquet"), partial(fitters, weighted=True),
        (7, 33), ("y", "w"), options={"weights": "w"}),
    Job("missing", TABLES, with_gaps, (7, 33), ("gappy",), "gappy ~ {}"),
    Job("factors", (*TABLES, "command"), with_factors, (7,), ("y", "g", "h"),
        "y ~ {} + g * h + g:x0", most_rows=1_000_000),
    Job("polynomial", ("arrays", "Polars", "Parquet"), partial(fitters, expand=chebyshev), (1,),
        template="y ~ poly({}, 6, raw = TRUE)", options={"basis": hf.Polynomial(6)}),
    Job("HC3", ("arrays", "pandas", "CSV"), robust, options={"cov": "HC3"}),
    Job("clusters", ("pandas", "Polars", "Parquet"),
        lambda _: {"pyfixest": by_formula("pyfixest", "y ~ {}", vcov={"CRV1": "k"})},
        reads=("y", "k"), options={"cov": hf.Cluster("k")}),
    Job("ridge", ("arrays", "estimator", "Polars"), ridges, (7, 130), options={"ridge": 1.0},
        then=lambda fit, _: fit.coef),
    Job("groups", TABLES, lambda _: {"polars-ds": partial(polars_ds, by="k")}, reads=("y", "k"),
        options={"by": "k"}),
    Job("predict", ("arrays", "estimator", *TABLES), predictors, (1, 7, 33), fit_first=True,
        then=lambda fit, new: fit.predict(new)),
    Job("interval", ("arrays", "pandas"), intervals, fit_first=True,
        then=lambda fit, new: fit.interval(new, "prediction")),
]  # fmt: skip
