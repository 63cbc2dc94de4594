"""The result of a fit."""

from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from hatfit.model.coefficient import Coefficient, coefficient
from hatfit.model.diagnosis import Diagnosis
from hatfit.model.estimands import Estimating
from hatfit.model.inverting import Inverting
from hatfit.model.likelihood import Likelihood
from hatfit.model.summary import Summarised, Summary
from hatfit.model.tables.plug_in import MakeTables
from hatfit.model.wording import sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Inverting, Estimating, Diagnosis, Likelihood, MakeTables, Summarised):
    """A fitted linear model. It is immutable, and computes each result when first asked.

    It keeps no copy of the data. Results for each row read the data again.

    Examples
    --------
    >>> import hatfit as hf
    >>> fit = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8])
    >>> fit.names, fit.coef.round(2)
    (['(Intercept)', 'x'], array([0.15, 1.94]))
    """

    def __getitem__(self, name: str) -> Coefficient:
        """Return one coefficient's row of `table`, as in ``fit["x"].se``."""
        return coefficient(self, name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    __iter__ = None  # Python would otherwise iterate by asking for fit[0].

    def summary(self, level: float = 0.95) -> Summary:
        """Return the coefficients, with intervals at this `level`, and the quality, as text."""
        return Summary.of(sheet(self, level=level))

    def augment(self) -> Any:
        """Return a table of `fitted` and `residual`, with a row for each row of the data.

        Rows that the fit left out have NaN, so the columns can be assigned back to a frame.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit("y ~ x", {"x": [0, 1, None, 2], "y": [1, 4, 9, 4]})
        >>> fit.augment()["residual"].round(9).to_list()
        [-0.5, 1.0, nan, -0.5]
        """
        from hatfit.model.augmenting import augment

        return augment(self)

    def plot(
        self,
        kind: str = "fit",
        ax: Any = None,
        *,
        x: Any = None,
        level: float = 0.95,
        extent: Any = None,
        draws: int | None = None,
        keep: Any = None,
        label: str | None = None,
    ) -> "Figure":
        """Draw the fit, and return the Matplotlib figure.

        Parameters
        ----------
        kind
            ``"fit"`` shows the data with the curve and its bands, or for several inputs the
            partial ``"effects"``. ``"diagnostics"`` shows ``"residuals"``, ``"qq"``, ``"scale"``
            and ``"leverage"`` together. The others are ``"surface"``, ``"coefficients"``,
            ``"likelihood"``, ``"basis"``, ``"projection"``, ``"convergence"``, ``"contours"``,
            ``"autocorrelation"`` and ``"ridge"``, and for estimands ``"means"``,
            ``"interaction"`` and ``"slopes"``.
        ax
            The axes to draw in. Several panels share one, or take a sequence with one for each.
        x
            The input, or a list of inputs, to draw along. For ``"likelihood"``, coefficients.
        level
            The coverage of the bands and intervals.
        extent
            The least and the greatest value of the input to show, which may lie beyond the data.
            For several inputs, a dict of such pairs by name.
        draws
            How many curves to draw with coefficients from `sample`. By default there are six if
            the fit has a prior, and otherwise none.
        keep
            For ``"coefficients"``, a name, a part of some names, a regular expression, or a list
            of these. The coefficients of one ``i()`` are drawn as an event study.
        label
            What the legend calls a solver's run, where several are drawn in the same axes.

        Examples
        --------
        >>> import hatfit as hf
        >>> figure = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8]).plot()
        >>> figure.axes[0].get_ylabel()
        'y'
        """
        from hatfit.plots.kinds import plot
        from hatfit.plots.view import View

        return plot(self, kind, ax, View(x, level, extent, draws, label=label, keep=keep))

    def report(self, path: str | PathLike[str], *, level: float = 0.95) -> None:
        """Write one self-contained HTML page with the summary, the ANOVA, checks and plots."""
        from hatfit.plots.page import write_report

        write_report(self, path, level)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its data. `hatfit.load` reads it."""
        from hatfit.model.storage.saved import save

        save([self._without_data(from_files=True)], None, path, pandas=self._pandas)

    def __reduce__(self) -> Any:
        return partial(Fit, pandas=self._pandas), (self._without_data(from_files=False),)
