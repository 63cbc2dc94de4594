"""The rows of a table that has a column for each fit."""

from collections.abc import Callable, Iterator, Sequence
from math import isfinite, isnan, log10, nan
from typing import Any

import numpy as np

from hatfit.errors import HatfitError
from hatfit.inference.hypothesis.nesting import NestedTest
from hatfit.model.description import absorbed_names, error_kind, response_name, settings
from hatfit.model.results import Results
from hatfit.model.smooths import smooth_names
from hatfit.model.summary import number, p_value
from hatfit.model.tables.cells import Row, TableCells, to_its_error
from hatfit.model.tables.layout import TableOptions


def terms_of(fits: Sequence[Results]) -> dict[str, str]:
    """Map each row that the fits have to its term. A smooth has one row for all its columns."""
    terms: dict[str, str] = {}
    for design in (fit._estimate.design for fit in fits):
        start, hidden = design.shown.start, smooth_names(design)
        spans = {design.names[j - start]: span.name for span in design.spans for j in span.columns}
        terms |= {name: spans.get(name, name) for name in design.names if name not in hidden}
        terms |= {smooth.name: smooth.name for smooth in design.smooths}
    return terms


def side_by_side(
    fits: Sequence[Results], steps: Sequence[NestedTest | None], layout: TableOptions
) -> TableCells:
    """Return the coefficients, how each fit was made, how good it is, and the tests."""
    responses = [layout.label(response_name(fit._estimate)) for fit in fits]
    parts = _coefficients(fits, layout), _methods(fits, layout), _figures(fits), _tests(steps)
    blocks = [block for part in parts if (block := list(part))]
    notes = [f"Standard errors in brackets. {layout.legend()}".strip()]
    notes += ["Each F test is against the model to its left."] * any(steps)
    if any(fit._estimate.restricted for fit in fits):
        notes.append("AIC and BIC by REML compare only fits with the same terms.")
    return TableCells(
        [["", *layout.headings], ["", *responses]], blocks, "<" + "^" * len(fits), notes
    )


def measured(fit: Results, name: str) -> Any:
    """Return a result, or NaN if the fit cannot give it."""
    try:
        return getattr(fit, name)
    except HatfitError:
        return nan


def _coefficients(fits: Sequence[Results], layout: TableOptions) -> Iterator[Row]:
    columns = [_estimates(fit, layout) for fit in fits]
    for name in layout.names:
        estimates, errors = zip(*(column.get(name, ("", "")) for column in columns), strict=True)
        yield [layout.label(name), *estimates]
        if any(errors):
            yield ["", *errors]


def _estimates(fit: Results, layout: TableOptions) -> dict[str, tuple[str, str]]:
    """Return the cells of each estimate and of its standard error."""
    errors, p_values = (np.broadcast_to(measured(fit, n), fit.coef.shape) for n in ("se", "p"))
    cells = {}
    for name, coef, se, p in zip(fit.names, fit.coef, errors, p_values, strict=True):
        shown = "aliased" if isnan(coef) else to_its_error(coef, se, layout.digits)
        error = "" if isnan(se) else f"({to_its_error(se, se, layout.digits)})"
        cells[name] = shown + layout.marks(p), error
    if smooths := fit._estimate.design.smooths:
        edf = fit.edf
        cells |= {smooth.name: (f"edf {edf[smooth.name]:.2f}", "") for smooth in smooths}
    return cells


def _methods(fits: Sequence[Results], layout: TableOptions) -> Iterator[Row]:
    absorbed = [absorbed_names(fit._estimate) for fit in fits]
    for name in dict.fromkeys(name for own in absorbed for name in own):
        yield [f"{layout.label(name)} effects", *("yes" if name in o else "no" for o in absorbed)]
    used = [settings(fit._estimate) for fit in fits]
    for option in dict.fromkeys(option for own in used for option in own):
        yield [option.capitalize(), *(layout.label(own.get(option, "")) for own in used)]
    kinds = (error_kind(fit._estimate, layout.label) for fit in fits)
    yield ["Standard errors", *map(layout.label, kinds)]


def _share(value: float) -> str:
    """Write R² to three places, or to two past its nines."""
    return f"{value:.{min(max(3, 2 + int(-log10(1 - value))), 15) if value < 1 else 3}f}"


_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "Observations": ("nobs", "{:,}".format),
    "Residual sd": ("residual_sd", lambda value: to_its_error(value, value, 4)),
    "R²": ("r2", _share),
    "Adjusted R²": ("adj_r2", _share),
    "Within R²": ("r2_within", _share),
    "Chi-square": ("chi2", "{:.2f}".format),
    "Chi-square p": ("chi2_p", p_value),
    "AIC": ("aic", "{:.1f}".format),
    "BIC": ("bic", "{:.1f}".format),
}


def _figures(fits: Sequence[Results]) -> Iterator[Row]:
    for label, (name, write) in _FIGURES.items():
        values = [measured(fit, name) for fit in fits]
        if any(map(isfinite, values)):
            yield [label, *(write(value) if isfinite(value) else "" for value in values)]


def _tests(steps: Sequence[NestedTest | None]) -> Iterator[Row]:
    if any(steps):
        cells = [(f"{s.df:,}", number(s.f, 4), p_value(s.p)) if s else ("", "", "") for s in steps]
        yield from zip(("Tested df", "F", "p"), *cells, strict=True)
