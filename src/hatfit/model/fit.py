"""The result of a fit."""

from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from hatfit.model.diagnosis import Diagnosis
from hatfit.model.inverting import Inverting
from hatfit.model.likelihood import Likelihood
from hatfit.model.summary import Summarised, Summary
from hatfit.model.wording import sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Inverting, Diagnosis, Likelihood, Summarised):
    """A fitted linear model. It is immutable, and computes each result when first asked.

    It keeps no copy of the data. Results for each row read the data again.

    Examples
    --------
    >>> import hatfit as hf
    >>> fit = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8])
    >>> fit.names, fit.coef.round(2)
    (['(Intercept)', 'x'], array([0.15, 1.94]))
    """

    def summary(self) -> Summary:
        """Return the coefficients and the quality of the fit, as text."""
        return Summary.of(sheet(self))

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
            ``"likelihood"``, ``"basis"``, ``"projection"``, ``"convergence"``, ``"contours"``
            and ``"ridge"``.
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

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page with the summary, the checks and the plots."""
        from hatfit.plots.page import write_report

        write_report(self, path)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its data. `hatfit.load` reads it."""
        from hatfit.model.storage.saved import save

        save([self._estimate.without_data()], None, path, pandas=self._pandas)

    def __reduce__(self) -> Any:
        return partial(Fit, pandas=self._pandas), (self._estimate.without_data(),)
