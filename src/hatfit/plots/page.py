"""The report: one HTML page that needs no other file, no network and no script."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from io import BytesIO
from math import isnan
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hatfit.arguments import require_path
from hatfit.data.atomic import replacing
from hatfit.errors import HatfitError
from hatfit.inference.clouds import MOST_POINTS
from hatfit.inference.grid import has_grid
from hatfit.inference.likelihood import is_off_peak
from hatfit.model.description import whole_model
from hatfit.model.fit import Fit
from hatfit.model.summary import number, p_value
from hatfit.model.wording import sheet
from hatfit.plots import (
    autocorrelation,
    basis,
    coefficients,
    convergence,
    diagnostics,
    projection,
    ridge,
    surface,
)
from hatfit.plots.page_tables import sections
from hatfit.plots.panels import Picture
from hatfit.plots.style import detached_figure
from hatfit.plots.view import View
from hatfit.terminal import printable

_DOTS_PER_INCH, _CSS_PIXELS_PER_INCH = 130, 90
_MOST_ROWS = 1000
_NO_DATA = "This model holds no data, so the page has no checks and no residuals."

_TEMPLATES = Environment(
    loader=PackageLoader("hatfit.plots", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda v: printable(v) if isinstance(v, str) and not v.isprintable() else v,
)
_TEMPLATES.filters["statistic"] = lambda value: "" if isnan(value) else number(value, 4)
_TEMPLATES.filters["p_value"] = lambda p: "" if isnan(p) else p_value(p)


def write_report(fit: Fit, path: str | PathLike[str], level: float) -> None:
    """Write the page. A file already at that path is replaced only once it is complete."""
    require_path(path)
    has_rows = fit._estimate.problem is not None
    summary = sheet(fit, whole_model(fit._estimate), level)
    with replacing(path) as file:
        checks = fit.check() if has_rows else ()
        plates, omissions = [], [] if has_rows else [_NO_DATA]
        for heading, caption, picture in _contents(fit, has_rows, level):
            try:
                plates.append({"heading": heading, "caption": caption, **_image(picture())})
            except HatfitError as error:
                omissions.append(f"{heading}: {str(error).splitlines()[0]}")
        tables = {"sheet": summary, "sections": list(sections(fit)), "checks": checks}
        page = _TEMPLATES.get_template("page.html")
        text = page.render(tables, most_rows=_MOST_ROWS, plates=plates, omissions=omissions)
        file.write(text.encode())


def _image(picture: Picture) -> dict[str, Any]:
    """Render a PNG. Its size does not grow with the rows, as a vector image's would."""
    figure, image = picture.fill(detached_figure), BytesIO()
    figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
    return {"png": b64encode(image.getvalue()).decode(), "width": width}


def _contents(
    fit: Fit, has_rows: bool, level: float
) -> Iterator[tuple[str, str, Callable[[], Picture]]]:
    """Yield the heading, the caption and the maker of each picture that suits the fit."""
    estimate = fit._estimate
    if has_grid(estimate.design):
        caption = f"The fitted mean along each input, with its {100 * level:g}% confidence band."
        is_dense = estimate.sample.rows > MOST_POINTS
        mark = "Darker cells hold more rows" if is_dense else "Each point is a row"
        caption += f" {mark}, placed off the curve by the residual." * has_rows
        yield "Fit", caption, lambda: surface.whole(fit, View(level=level))
    if has_rows:
        caption = "Sound residuals show no trend and an even spread, and follow the normal line."
        yield "Residuals", caption, lambda: diagnostics.picture(estimate)
    if has_rows and estimate.noise is not None and estimate.noise.mixes_rows:
        caption = "A sound model of the noise leaves the whitened residuals uncorrelated."
        yield "Autocorrelation", caption, lambda: autocorrelation.picture(estimate, level)
    caption = "Each is in the units of its own column."
    yield "Coefficients", caption, lambda: coefficients.picture(fit, level)
    if estimate.design.has_basis:
        caption = "The curve is a weighted sum of these functions."
        yield "Basis", caption, lambda: basis.picture(estimate, View())
    if fit.ridge:
        yield "Ridge", "How the penalty shrinks the coefficients.", lambda: ridge.picture(estimate)
    elif not (estimate.penalized or estimate.absorbed or estimate.noise or is_off_peak(estimate)):
        caption = "The fit is the nearest point to the response that the columns can reach."
        yield "Projection", caption, lambda: projection.picture(estimate)
    if fit.solver != "direct" and estimate.solution.history is not None:
        caption = "How the solver approached the minimiser."
        yield "Convergence", caption, lambda: convergence.picture(estimate)
