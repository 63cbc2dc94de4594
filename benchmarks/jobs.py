"""The jobs of the benchmark matrix, and how hatfit does each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import hatfit as hf
from benchmarks import job_peers as peers

TABLES = ("pandas", "Polars", "CSV", "Parquet")


@dataclass(frozen=True)
class Job:
    name: str
    interfaces: tuple[str, ...]
    rivals: Callable[[peers.Inputs], dict]
    columns: tuple[int, ...] = (7,)
    reads: tuple[str, ...] = ("y",)
    template: str = "y ~ {}"
    function: Callable = hf.fit
    options: dict = field(default_factory=dict)
    then: Callable = lambda fit, new: fit.se
    fit_first: bool = False  # Whether only what follows the fit is timed.
    most_rows: int = 3_000_000
    responses: tuple[str, ...] = ()  # If there are several.
    term: str = "{}"
    command: str = "fit"
    flags: tuple[str, ...] = ()  # The options, on the command line.
    scripts: dict = field(default_factory=lambda: peers.SCRIPTS)

    def formula(self, names):
        return self.template.format(" + ".join(map(self.term.format, names)))

    def ours(self, inputs):
        new, options = inputs.data, dict(self.options)
        if inputs.interface in TABLES:
            options.pop("basis", None)
            fit = partial(self.function, self.formula(inputs.names), new, **options)
        else:
            new, y = inputs.arrays(inputs.data)
            if "weights" in options:
                options["weights"] = inputs.data["w"].to_numpy()
            fit = partial(self.function, new, y, **options)
        if inputs.interface == "estimator":
            fit = partial(estimator(options).fit, new, y, sample_weight=options.get("weights"))
            return partial(fit().predict, new) if self.fit_first else fit
        return partial(self.then, fit(), new) if self.fit_first else lambda: self.then(fit(), new)


def estimator(options):
    from hatfit.sklearn import LinearRegression, Ridge, SmoothRegressor

    if "ridge" in options:
        return Ridge(options["ridge"])
    if "basis" in options:
        return SmoothRegressor()
    return LinearRegression(positive="constraints" in options)


RESPONSES = tuple(f"y{k}" for k in range(100))
EVERY_WIDTH = (1, 7, 33, 130, 400)
JOBS = [
    Job("fit", ("arrays", "estimator", *TABLES, "command"), peers.fitters, EVERY_WIDTH),
    Job("weights", ("arrays", "estimator", "pandas", "Parquet"),
        partial(peers.fitters, weighted=True), (7, 33), ("y", "w"), options={"weights": "w"}),
    Job("missing", TABLES, peers.with_gaps, (7, 33), ("gappy",), "gappy ~ {}"),
    Job("factors", (*TABLES, "command"), peers.with_factors, (7,), ("y", "g", "h"),
        "y ~ {} + g * h + g:x0", most_rows=1_000_000),
    Job("polynomial", ("arrays", "Polars", "Parquet"),
        partial(peers.fitters, expand=peers.chebyshev), (1,),
        template="y ~ poly({}, 6, raw = TRUE)", options={"basis": hf.Polynomial(6)}),
    Job("HC3", ("arrays", "pandas", "CSV"), peers.robust, options={"cov": "HC3"}),
    Job("clusters", ("pandas", "Polars", "Parquet"),
        lambda _: {"pyfixest": peers.by_formula("pyfixest", "y ~ {}", vcov={"CRV1": "k"})},
        reads=("y", "k"), options={"cov": hf.Cluster("k")}),
    Job("ridge", ("arrays", "estimator", "Polars"), peers.ridges, (7, 130),
        options={"ridge": 1.0}, then=lambda fit, _: fit.coef),
    Job("groups", TABLES, lambda _: {"polars-ds": partial(peers.polars_ds, by="k")},
        reads=("y", "k"), function=hf.fit_groups, options={"by": "k"}),
    Job("predict", ("arrays", "estimator", *TABLES), peers.predictors, (1, 7, 33), fit_first=True,
        then=lambda fit, new: fit.predict(new)),
    Job("interval", ("arrays", "pandas"), peers.intervals, fit_first=True,
        then=lambda fit, new: fit.interval(new, "prediction")),
    Job("spline", ("arrays", "pandas", "Parquet"), partial(peers.fitters, expand=peers.splines),
        (1,), template="y ~ bs({}, 8)", options={"basis": hf.Spline(8)}),
    Job("Gaussian", ("arrays",), partial(peers.fitters, expand=peers.bumps), (1,),
        options={"basis": hf.Gaussian(peers.CENTERS, peers.WIDTH)}),
    Job("influence", ("arrays", "pandas", "Parquet"), peers.influences, (7, 33),
        then=lambda fit, _: fit.influence(), most_rows=1_000_000),
    Job("tuning", ("arrays", "Polars", "CSV"), peers.tuned_ridges, (7, 33),
        options={"ridge": "auto"}, then=lambda fit, _: fit.coef, most_rows=500_000),
    Job("evidence", ("arrays", "pandas", "Polars", "Parquet"), peers.evidence, (7, 33),
        options={"ridge": "evidence"}, then=lambda fit, _: fit.cov, most_rows=1_000_000),
    # Under this prior the posterior mean is a ridge's. The peers give no covariance.
    Job("prior", ("arrays", "pandas", "Polars", "Parquet"), peers.ridges, (7, 130),
        options={"prior": hf.Prior(sd=1), "sigma": 1.0}, then=lambda fit, _: fit.cov),
    Job("responses", ("arrays", "estimator", *TABLES), peers.many_responses, (7, 33), (),
        f"cbind({', '.join(RESPONSES)}) ~ {{}}", most_rows=200_000, responses=RESPONSES),
    Job("smooths", ("arrays", "estimator", "pandas", "Parquet"), peers.additive, (1, 7),
        term="s({})", options={"basis": hf.Smooth()}, most_rows=300_000),
    Job("AR1", ("arrays", "pandas", "Parquet", "command"), peers.autoregressive, (1, 7, 33),
        options={"noise": hf.AR1()}, most_rows=1_000_000, flags=("--ar1",),
        scripts=peers.script("glsar", "iterative_fit")),
    Job("Huber", ("arrays", "Polars", "CSV", "command"), peers.m_estimates, (1, 7, 33),
        options={"noise": hf.Huber()}, most_rows=500_000, flags=("--robust", "huber"),
        scripts=peers.script("rlm")),
    Job("Variance", ("pandas", "Polars", "Parquet"), peers.variance_functions, (1, 7, 33),
        options={"noise": hf.Variance("~ x0")}, most_rows=1_000_000),
    Job("nonnegative", ("arrays", "estimator", "pandas", "CSV"), peers.nonnegative, (7, 33, 130),
        options={"constraints": "nonnegative"}, most_rows=1_000_000),
    Job("absorbed", (*TABLES, "command"), peers.absorbing, (1, 7, 33), ("y", "unit", "k"),
        peers.ABSORBED, options={"cov": hf.Cluster("unit")}, most_rows=1_300_000,
        flags=("--cluster", "unit"), scripts=peers.pyfixest_script("unit")),
    Job("two-way", (*TABLES, "command"),
        lambda _: {"pyfixest": peers.by_formula("pyfixest", "y ~ {}", vcov={"CRV1": "unit + k"})},
        (1, 7, 33), ("y", "unit", "k"), options={"cov": hf.Cluster("unit", "k")},
        most_rows=1_300_000, flags=("--cluster", "unit", "--cluster", "k"),
        scripts=peers.pyfixest_script("unit + k")),
    Job("rolling", (*TABLES, "command"), peers.rolling, (1, 7), function=hf.fit_rolling,
        options={"window": peers.WINDOW}, most_rows=700_000, command="rolling",
        flags=("--window", str(peers.WINDOW)), scripts=peers.ROLLING_SCRIPTS),
    Job("slopes", (*TABLES, "command"), peers.average_slopes, (7,), ("y", "h"), peers.CURVED,
        then=lambda fit, _: fit.slopes("x0"), most_rows=1_300_000, flags=("--slopes", "x0")),
    Job("select", ("arrays",), peers.selectors, (1,), function=hf.select,
        options={"candidates": list(map(hf.Polynomial, peers.DEGREES))},
        then=lambda choice, _: choice.best, most_rows=1_000_000),
    Job("GD", ("arrays", "pandas", "Parquet"), partial(peers.descents, "lsqr"), (7, 130),
        options={"solver": "gd"}, then=lambda fit, _: fit.coef),
    Job("SGD", ("arrays", "Polars", "Parquet"), partial(peers.descents, "sag"), (7, 33),
        options={"solver": "sgd"}, then=lambda fit, _: fit.coef, most_rows=500_000),
]  # fmt: skip
