"""Several fits side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from os import PathLike
from typing import Any

import numpy as np

from hatfit.arguments import require_path
from hatfit.data.atomic import replacing
from hatfit.data.frames import make_table
from hatfit.inference.hypothesis.nesting import NestedTest
from hatfit.model.description import whole_model
from hatfit.model.fit import Fit
from hatfit.model.summary import Sheet, Summarised, Summary
from hatfit.model.tables.cells import Row, TableCells
from hatfit.model.tables.latex import latex
from hatfit.model.tables.layout import TableOptions
from hatfit.model.tables.markup import html, markdown
from hatfit.model.tables.side_by_side import measured, side_by_side

_FIGURES = "nobs rank df_resid rss residual_sd r2 adj_r2 loglik aic bic"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """Fits side by side.

    Attributes
    ----------
    steps
        The F test of each fit with the one before, where one is nested in the other.
    differences
        What each fit does not share with the one before, such as its rows.
    """

    fits: tuple[Fit, ...]
    steps: tuple[NestedTest | None, ...]
    differences: tuple[str | None, ...]
    layout: TableOptions

    def table(self) -> Any:
        """Return a row for each `model`: its measures of quality, and `df`, `f` and `p`."""
        figures = {n: np.array([measured(fit, n) for fit in self.fits]) for n in _FIGURES.split()}
        tests = {
            name: np.array([getattr(step, name, nan) for step in self.steps], float)
            for name in ("df", "f", "p")
        }
        titles = [fit._estimate.design.title for fit in self.fits]
        return make_table({"model": titles, **figures, **tests}, pandas=self.fits[0]._pandas)

    def cells(self) -> TableCells:
        """Return the table as plain text in cells, which every other form is written from."""
        return side_by_side(self.fits, self.steps, self.layout)

    def summary(self) -> Summary:
        """Return the whole table as text, with each model's formula and why a test is left out."""
        cells, headings = self.cells(), self.layout.headings
        rows = list(cells.header)
        for block in cells.blocks:
            rows += [[""] * len(cells.sides), *block]
        header, *rows = _hung(rows)
        key = [(h, whole_model(fit._estimate)) for h, fit in zip(headings, self.fits, strict=True)]
        notes = [*cells.notes, *self._reasons()]
        return Summary.of(Sheet("Comparison", "", header, rows, key, notes, whole=True))

    def _reasons(self) -> list[str]:
        headings = self.layout.headings
        return [
            f"{headings[k - 1]} and {headings[k]} have different {what}, so there is no F test."
            + " Their AIC and BIC do not compare." * (what not in ("weights", "noise models"))
            for k, what in enumerate(self.differences)
            if what
        ]

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """Return a LaTeX `tabular` for the booktabs package, and write it to any `path`."""
        return _written(latex(self.cells()), path)

    def to_markdown(self, path: str | PathLike[str] | None = None) -> str:
        """Return a Markdown table, and write it to any `path`."""
        return _written(markdown(self.cells()), path)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Return an HTML `table` element, and write it to any `path`."""
        return _written(html(self.cells()), path)


def _hung(rows: Sequence[Row]) -> list[Row]:
    """Pad figures so that their last digits line up, with stars and brackets to the right."""
    tails = [[len(cell) - len(cell.rstrip("*)")) for cell in row[1:]] for row in rows]
    longest = max(map(max, tails))
    return [
        [row[0], *(cell + " " * (longest - tail) for cell, tail in zip(row[1:], own, strict=True))]
        for row, own in zip(rows, tails, strict=True)
    ]


def _written(text: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        require_path(path)
        with replacing(path) as file:
            file.write(text.encode())
    return text
