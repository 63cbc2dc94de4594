"""The report: one HTML page that needs no other file, no network and no script."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from math import isnan

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from hatfit.inference.diagnostics.checks import Check
from hatfit.report.summary import Sheet, number, p_value
from hatfit.terminal import printable

_DOTS_PER_INCH, _CSS_PIXELS_PER_INCH = 130, 90
_MOST_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Plate:
    """A picture, as a PNG in base 64, with its heading and how to read it."""

    heading: str
    caption: str
    png: str
    width: int

    @staticmethod
    def of(heading: str, caption: str, figure: Figure) -> "Plate":
        """Render a figure. Its size does not grow with the rows, as a vector image's would."""
        image = BytesIO()
        figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
        width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
        return Plate(heading, caption, b64encode(image.getvalue()).decode(), width)


def page(
    sheet: Sheet,
    terms: Sheet | None,
    checks: Sequence[Check],
    plates: Sequence[Plate],
    omissions: Sequence[str],
) -> str:
    """Return the page. Every text in it is escaped."""
    environment = Environment(
        loader=PackageLoader("hatfit.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters["statistic"] = lambda value: "" if isnan(value) else number(value, 4)
    environment.filters["p_value"] = lambda p: "" if isnan(p) else p_value(p)
    return environment.get_template("page.html").render(
        sheet=sheet,
        terms=terms,
        most_rows=_MOST_ROWS,
        checks=checks,
        plates=plates,
        omissions=omissions,
    )


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not value.isprintable() else value
