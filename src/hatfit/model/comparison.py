"""Several fits side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from hatfit.data.frames import make_table
from hatfit.inference.hypothesis.nesting import Step
from hatfit.model.fit import Fit
from hatfit.model.smooths import smooth_names
from hatfit.model.summary import Sheet, Summarised, Summary, number, p_value

_FIGURES = (
    "nobs",
    "rank",
    "df_resid",
    "rss",
    "residual_sd",
    "r2",
    "adj_r2",
    "loglik",
    "aic",
    "bic",
)
_SHOWN = {
    "Residual sd": "residual_sd",
    "R²": "r2",
    "Adjusted R²": "adj_r2",
    "AIC": "aic",
    "BIC": "bic",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """Fits of the same rows. A step is the F test of one with the one before, if nested."""

    fits: tuple[Fit, ...]
    steps: tuple[Step | None, ...]

    def table(self) -> Any:
        """Return a row for each `model`: its measures of quality, and `df`, `f` and `p`."""
        figures = {name: np.array([getattr(fit, name) for fit in self.fits]) for name in _FIGURES}
        tests = {
            name: np.array([getattr(step, name, nan) for step in self.steps], float)
            for name in ("df", "f", "p")
        }
        titles = [fit._estimate.design.title for fit in self.fits]
        return make_table({"model": titles, **figures, **tests}, pandas=self.fits[0]._pandas)

    def summary(self) -> Summary:
        """Return the coefficients, the measures of quality and the tests, as text."""
        labels = [f"Model {k + 1}" for k in range(len(self.fits))]
        cells = [_coefficients(fit) for fit in self.fits]
        names = dict.fromkeys(name for each in cells for name in each)
        rows = [[name, *(each.get(name, "") for each in cells)] for name in names]
        rows.append([""] * (len(labels) + 1))
        for label, name in _SHOWN.items():
            rows.append([label, *(number(getattr(fit, name)) for fit in self.fits)])
        rows += _chi2_rows(self.fits) + _test_rows(self.steps)
        key = [(label, _described(fit)) for label, fit in zip(labels, self.fits, strict=True)]
        subtitle = f"{self.fits[0].nobs:,} rows, standard errors in brackets"
        note = "Each F test is with the model before. Only nested, unpenalised models have one."
        return Summary.of(Sheet("Comparison", subtitle, ["", *labels], rows, key, [note]))


def _coefficients(fit: Fit) -> dict[str, str]:
    design = fit._estimate.design
    hidden = smooth_names(design)
    ordinary = {
        name: "aliased" if np.isnan(coef) else f"{number(coef)} ({number(se, 3)})"
        for name, coef, se in zip(fit.names, fit.coef, fit.se, strict=True)
        if name not in hidden
    }
    return ordinary | {each.name: f"edf {fit.edf[each.name]:.2f}" for each in design.smooths}


def _chi2_rows(fits: Sequence[Fit]) -> list[list[str]]:
    """With known errors, each fit has a test of its own: whether it is good enough."""
    if not all(fit._estimate.known_noise for fit in fits):
        return []
    return [
        ["Chi-square", *(number(fit.chi2) for fit in fits)],
        ["Chi-square p", *(p_value(fit.chi2_p) for fit in fits)],
    ]


def _test_rows(steps: Sequence[Step | None]) -> list[list[str]]:
    if not any(steps):
        return []
    cells = [(f"{s.df:,}", number(s.f), p_value(s.p)) if s else ("", "", "") for s in steps]
    return [list(row) for row in zip(("Tested df", "F", "p"), *cells, strict=True)]


def _described(fit: Fit) -> str:
    estimate = fit._estimate
    parts = [f"ridge {estimate.solution.ridge:g}"] * bool(estimate.solution.ridge)
    parts += ["prior"] * (estimate.penalized and not parts)
    parts += [] if estimate.sandwich is None else [estimate.sandwich.name]
    return estimate.design.title + (f" ({'; '.join(parts)})" if parts else "")
