"""How the peers do each job of the benchmark matrix.

A contender takes `Inputs`, does its untimed preparation, and returns the call to time. A peer gets
data in memory in the form that suits it, and reads a file with Polars as part of its time.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks import rolling as windows
from benchmarks.inference import influence_table
from benchmarks.selection import grid_search

CENTERS, WIDTH = np.linspace(-3, 3, 13), 0.5
DEGREES = range(1, 7)


def script(model, method="fit"):
    text = "import sys, pandas, statsmodels.formula.api as smf\n"
    text += f"print(smf.{model}(sys.argv[2], pandas.read_csv(sys.argv[1])).{method}().summary())"
    return {"pandas + statsmodels": text}


def pyfixest_script(clusters):
    text = "import sys, polars, pyfixest\n"
    text += f"pyfixest.feols(sys.argv[2], polars.read_csv(sys.argv[1]), {{'CRV1': {clusters!r}}})"
    return {"Polars + pyfixest": text + ".summary()"}


SCRIPTS = script("ols")
ABSORBED, CURVED, WINDOW = "y ~ {} | unit + k", "y ~ {} + x0:h + x0:x1", 60
ROLLING_SCRIPTS = {
    "polars-ds": "import sys, polars, polars_ds\nrows = polars.read_csv(sys.argv[1])\n"
    "print(rows.select(polars_ds.rolling_lin_reg(*rows.columns[:-1], target='y', "
    f"window_size={WINDOW}, add_bias=True)))"
}


@dataclass(frozen=True)
class Inputs:
    interface: str
    data: object  # A frame, or the path of a file.
    names: list[str]
    responses: tuple[str, ...] = ()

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
        X = frame.select(self.names).to_numpy(order=order)
        if self.responses:
            return X, frame.select(self.responses).to_numpy(order=order)
        return X, frame["y"].to_numpy()

    def timed(self, prepare):
        """Return the call that `prepare` makes of the frame, reading a file within its time."""
        return (lambda: prepare(self.polars())()) if self.is_file else prepare(self.polars())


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


def splines(X):
    from scipy.interpolate import BSpline

    x = X[:, 0]
    knots = np.pad(np.quantile(x, np.linspace(0, 1, 7)), 3, mode="edge")
    return BSpline.design_matrix(x, knots, 3).toarray()[:, 1:]


def bumps(X):
    return np.exp(-0.5 / WIDTH**2 * (X - CENTERS) ** 2)


def influences(inputs):
    def statsmodels(X, y, _):
        import statsmodels.api as sm

        X = sm.add_constant(X)
        return lambda: influence_table(sm.OLS(y, X).fit())

    return {"statsmodels": on_arrays(statsmodels)}


def tuned_ridges(inputs):
    def scikit_learn(X, y, _):
        from sklearn.linear_model import RidgeCV

        return lambda: RidgeCV(np.logspace(-3, 5, 50)).fit(X, y)

    return {"RidgeCV": on_arrays(scikit_learn)}


def evidence(inputs):
    def scikit_learn(X, y, _):
        from sklearn.linear_model import BayesianRidge

        return lambda: BayesianRidge().fit(X, y)

    return {"BayesianRidge": on_arrays(scikit_learn)}


def many_responses(inputs):
    found = {"Ridge": on_arrays(peers.ridge), "scikit-learn": on_arrays(peers.scikit_learn)}
    return found if inputs.is_small else found | {"intelex": on_arrays(peers.intelex)}


def additive(_):
    def pygam(X, y, _):
        from pygam import LinearGAM

        return lambda: LinearGAM().fit(X, y)

    return {"pyGAM, for a single λ": on_arrays(pygam)}


def by_statsmodels(fit):
    def statsmodels(X, y, _):
        import statsmodels.api as sm

        return lambda: fit(sm, y, np.column_stack([np.ones(len(X)), X])).bse

    return on_arrays(statsmodels)


def autoregressive(_):
    return {"GLSAR": by_statsmodels(lambda sm, y, X: sm.GLSAR(y, X, rho=1).iterative_fit())}


def m_estimates(_):
    def scikit_learn(X, y, _):
        from sklearn.linear_model import HuberRegressor
        from sklearn.preprocessing import scale

        return lambda: HuberRegressor().fit(scale(X), y)  # It does not converge unscaled.

    found = {"RLM": by_statsmodels(lambda sm, y, X: sm.RLM(y, X).fit())}
    return found | {"HuberRegressor": on_arrays(scikit_learn)}


def variance_functions(_):
    """No Python library maximises this likelihood, so the peer takes a single step of Harvey's."""

    def two_step(sm, y, X):
        logs = np.log(sm.OLS(y, X).fit().resid ** 2)
        return sm.WLS(y, X, np.exp(-sm.OLS(logs, X[:, :2]).fit().fittedvalues)).fit()

    return {"statsmodels, two steps": by_statsmodels(two_step)}


def nonnegative(_):
    def scikit_learn(X, y, _):
        from sklearn.linear_model import LinearRegression

        return lambda: LinearRegression(positive=True).fit(X, y)

    return {"scikit-learn": on_arrays(scikit_learn)}


def absorbing(inputs):
    return {"pyfixest": by_formula("pyfixest", ABSORBED, vcov={"CRV1": "unit"}, lean=True)}


def rolling(inputs):
    def contender(peer):
        return lambda inputs: inputs.timed(lambda frame: peer(frame, WINDOW, inputs.names))

    return {"polars-ols": contender(windows.polars_ols), "polars-ds": contender(windows.polars_ds)}


def average_slopes(inputs):
    def statsmodels(frame):
        """The derivative is written out by hand, which spares it a second design matrix."""
        from statsmodels.formula.api import ols

        fit = ols(CURVED.format(" + ".join(inputs.names)), frame).fit()
        row = {"x0": 1.0, "x0:x1": frame["x1"].mean()}
        row |= {f"x0:h[T.{level}]": (frame["h"] == level).mean() for level in ("low", "mid")}
        return fit.t_test([row.get(name, 0.0) for name in fit.params.index])

    def contender(inputs):
        if inputs.interface == "pandas":
            return partial(statsmodels, inputs.data)
        return inputs.timed(lambda frame: lambda: statsmodels(frame.to_pandas()))

    return {"statsmodels": contender}


def selectors(inputs):
    return {"GridSearchCV": on_arrays(lambda X, y, _: grid_search(X[:, 0], y, DEGREES))}


def descents(solver, inputs):
    """Both of these converge to the minimiser, as hatfit's do, if the columns are standardised."""

    def scikit_learn(X, y, _):
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import scale

        return lambda: Ridge(0, solver=solver, tol=1e-6, random_state=0).fit(scale(X), y)

    return {f'Ridge("{solver}")': on_arrays(scikit_learn)}
