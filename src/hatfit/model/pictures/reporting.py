"""What goes into the report of a fit."""

from collections.abc import Callable, Iterator
from os import PathLike

from hatfit.arguments import require_path
from hatfit.data.atomic import replacing
from hatfit.errors import HatfitError
from hatfit.inference.clouds import MOST_POINTS
from hatfit.inference.diagnostics.checks import check
from hatfit.model.diagnosis import Diagnosis
from hatfit.model.output import Output
from hatfit.model.pictures.convergence_plots import convergence
from hatfit.model.pictures.plots import Pictures
from hatfit.model.pictures.ridge_plots import ridge_path
from hatfit.model.predicting import Predicting
from hatfit.model.wording import sheet
from hatfit.report.page import Plate, page
from hatfit.report.panels import Picture
from hatfit.report.style import detached_figure
from hatfit.report.summary import Sheet, number, p_value

_NO_DATA = "This model holds no data, so the page has no checks and no residuals."


def write_report(fit: Output, path: str | PathLike[str]) -> None:
    """Write the page. A file already at that path is replaced only once it is complete."""
    require_path(path)
    has_rows = fit._estimate.problem is not None
    with replacing(path) as file:
        checks = check(fit._estimate) if has_rows else []
        plates, omissions = [], [] if has_rows else [_NO_DATA]
        for heading, caption, picture in _contents(fit):
            try:
                plates.append(Plate.of(heading, caption, picture().fill(detached_figure)))
            except HatfitError as error:
                omissions.append(f"{heading}: {str(error).splitlines()[0]}")
        file.write(page(sheet(fit), _terms(fit), checks, plates, omissions).encode())


def _terms(fit: Diagnosis) -> Sheet | None:
    """Return the tests of whole terms, if they say more than those of the coefficients do."""
    spans = fit._estimate.design.spans
    if len(spans) < 2 or all(len(span.columns) == 1 for span in spans) or len(fit.coef) > 200:
        return None
    try:
        table = fit.anova(2)
    except HatfitError:
        return None
    columns = zip(*(list(table[name]) for name in ("term", "df", "f", "p")), strict=True)
    rows = [[term, f"{df:g}", number(f, 4), p_value(p)] for term, df, f, p in columns][:-1]
    subtitle = "Each term is tested after all those that do not contain it."
    return Sheet("Terms", subtitle, ["", "df", "F", "p"], rows)


def _contents(fit: Predicting) -> Iterator[tuple[str, str, Callable[[], Picture]]]:
    """Yield the heading, the caption and the maker of each picture that suits the fit."""
    estimate, pictures = fit._estimate, Pictures(fit)
    has_rows = estimate.problem is not None
    if pictures.has_inputs:
        caption = "The fitted mean along each input, with its 95% confidence band."
        if has_rows:
            mark = (
                "Darker cells hold more rows" if fit.nobs > MOST_POINTS else "Each point is a row"
            )
            caption += f" {mark}, placed off the curve by the residual."
        yield "Fit", caption, pictures.whole
    if has_rows:
        caption = "Sound residuals show no trend and an even spread, and follow the normal line."
        yield "Residuals", caption, pictures.diagnostics
    yield "Coefficients", "Each is in the units of its own column.", pictures.coefficients
    if estimate.design.has_basis:
        yield "Basis", "The curve is a weighted sum of these functions.", pictures.basis
    if estimate.solution.ridge:
        caption = "How the penalty shrinks the coefficients."
        yield "Ridge", caption, lambda: Picture(lambda axes: ridge_path(estimate, axes[0]))
    else:
        caption = "The fit is the nearest point to the response that the columns can reach."
        yield "Projection", caption, pictures.projection
    if fit.solver != "direct" and estimate.solution.history is not None:
        caption = "How the solver approached the minimiser."
        yield "Convergence", caption, lambda: Picture(lambda axes: convergence(estimate, axes[0]))
