"""The result of choosing among models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.data.frames import make_table
from hatfit.errors import HatfitError
from hatfit.model.fit import Fit
from hatfit.model.standings import Standings, sheet
from hatfit.model.summary import Summarised, Summary
from hatfit.numerics.types import Indices, Matrix, Vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Summarised):
    """The candidates of `select`, their scores, and the best of them.

    Attributes
    ----------
    best
        The chosen candidate, fitted to all the rows on which the candidates were scored.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [1.1, 3.8, 9.2, 15.9, 25.1, 35.8]}
    >>> choice = hf.select(["y ~ x", "y ~ I(x^2)"], data, criterion="loo")
    >>> choice.label, choice.scores.round(2)
    ('y ~ I(x^2)', array([19.74,  0.05]))
    """

    best: Fit
    _standings: Standings
    _pandas: bool
    _folds: Callable[[], Indices] | None

    @property
    def index(self) -> int:
        """The place of the best among the candidates."""
        return self._standings.chosen

    @property
    def label(self) -> str:
        """The label of the best candidate."""
        return self._standings.entries[self.index].label

    @property
    def scores(self) -> Vector:
        """The mean of w·e² over held-out rows, AIC, BIC or −2 log evidence, of each candidate."""
        return np.array([entry.score for entry in self._standings.entries])

    @property
    def fold_scores(self) -> Matrix:
        """Each candidate's score on each fold, as candidates by folds."""
        return np.array([entry.folds for entry in self._standings.entries])

    @property
    def folds(self) -> Indices:
        """The fold of each row that was used. In time order, rows that only train have −1."""
        if self._folds is None:
            raise HatfitError(
                'only a selection by criterion="cv" has folds, and only while it holds its data.'
            )
        return self._folds()

    @property
    def at_edge(self) -> bool:
        """Whether the lowest score is at an end of the range tried, so that more may be better."""
        return any(self._standings.edges())

    def table(self) -> Any:
        """Return `candidate`, `df`, `train`, `score`, `se` and `best`, in the candidates' order."""
        entries = self._standings.entries
        columns: dict[str, Any] = {
            "candidate": [entry.label for entry in entries],
            "df": [entry.df for entry in entries],
            "train": [entry.training for entry in entries],
            "score": self.scores,
            "se": [entry.se for entry in entries],
            "best": np.arange(len(entries)) == self.index,
        }
        return make_table(columns, pandas=self._pandas)

    def summary(self) -> Summary:
        """Return the scores, and any warning about them, as text."""
        return Summary.of(sheet(self._standings, self.best.nobs))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the training error against the validation error."""
        from hatfit.plots.selection import plot

        return plot(self._standings, ax)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, _folds=None))
