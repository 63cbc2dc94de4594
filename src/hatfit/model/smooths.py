"""Smooths as a summary shows them: a line for each, in place of its coefficients."""

from math import nan

from hatfit.design.design import Design
from hatfit.inference import distributions, posterior
from hatfit.inference.estimate import Estimate
from hatfit.inference.hypothesis.smooths import tested_components
from hatfit.inference.hypothesis.subspace import f_statistic
from hatfit.model.summary import number, p_value


def smooth_names(design: Design) -> set[str]:
    """Return the names of the coefficients that belong to smooths."""
    start = design.shown.start
    return {design.names[j - start] for smooth in design.smooths for j in smooth.columns}


def smooth_table(estimate: Estimate) -> list[list[str]]:
    """Return a header and a row for each smooth, or nothing if there is none."""
    if not estimate.design.smooths:
        return []
    edf, rows = posterior.edf(estimate), [["", "edf", "Columns", "Test df", "F", "p"]]
    for smooth in estimate.design.smooths:
        rows.append([smooth.name, f"{edf[smooth.name]:.2f}", f"{len(smooth.columns):,}"])
        if estimate.constrained:
            rows[-1] += [""] * 3
            continue
        components, directions = tested_components(estimate, smooth)
        df, f = len(components.high), f_statistic(estimate, components, directions)
        p = float(distributions.f_p(f, df, estimate.test_df)) if df else nan
        rows[-1] += [f"{df:,}", number(f, 4), p_value(p)]
    return rows
