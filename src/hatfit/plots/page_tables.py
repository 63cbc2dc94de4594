"""The tables that a report has beside the coefficients."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np

from hatfit.errors import HatfitError
from hatfit.model.fit import Fit
from hatfit.model.smooths import smooth_table
from hatfit.model.summary import number
from hatfit.model.tables.cells import TableCells
from hatfit.model.tables.columns import cells_of, columns_of

_MOST_COLUMNS = 200


class Section(NamedTuple):
    """A table, or with none, a caption that says why."""

    heading: str
    caption: str
    table: TableCells | None = None


def sections(fit: Fit) -> Iterator[Section]:
    """Yield those that suit the fit."""
    estimate = fit._estimate
    if smooths := smooth_table(estimate):
        caption = "An edf of 1 is a straight line. The tests are approximate."
        sides = "<" + ">" * (len(smooths[0]) - 1)
        yield Section("Smooths", caption, TableCells(smooths[:1], [smooths[1:]], sides))
    if estimate.absorbed:
        yield _absorbed(fit)
    if estimate.known_noise and fit.df_resid > 0:
        yield _chi_square(fit)
    if estimate.design.spans:
        yield _anova(fit)


def _absorbed(fit: Fit) -> Section:
    effects = {name: np.asarray(table["effect"]) for name, table in fit.fixed_effects.items()}
    rows = [
        [name, f"{len(values):,}", *(number(q, 4) for q in np.quantile(values, [0, 0.5, 1]))]
        for name, values in effects.items()
    ]
    caption = "The first factor's effects include the constant."
    return Section(
        "Absorbed effects",
        caption,
        TableCells([["", "Levels", "Least", "Median", "Greatest"]], [rows], "<>>>>"),
    )


def _chi_square(fit: Fit) -> Section:
    figures = {
        "χ²": fit.chi2,
        "df": float(fit.df_resid),
        "χ² / df": fit.chi2 / fit.df_resid,
        "p": fit.chi2_p,
    }
    columns = {name: [value] for name, value in {"term": "Residuals", **figures}.items()}
    caption = "If the model and the stated errors are right, χ² / df is near 1."
    return Section("Goodness of fit", caption, cells_of(columns))


def _anova(fit: Fit) -> Section:
    heading = "Analysis of variance"
    if len(fit.coef) > _MOST_COLUMNS:
        return Section(heading, f"Left out above {_MOST_COLUMNS} columns: call fit.anova().")
    try:
        columns = columns_of(fit.anova(2))
    except HatfitError as error:
        return Section(heading, f"Left out: {str(error).splitlines()[0]}")
    if fit._estimate.known_noise:  # Nothing is estimated in the denominator of F.
        chi2 = [f * df if df else nan for f, df in zip(columns["f"], columns["df"], strict=True)]
        columns = {"term": columns["term"], "df": columns["df"], "χ²": chi2, "p": columns["p"]}
        columns = {name: values[:-1] for name, values in columns.items()}
    caption = "Each term is tested after all those that do not contain it."
    return Section(heading, caption, cells_of(columns))
