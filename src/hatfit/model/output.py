"""Pictures and pages of a fit. Matplotlib and Jinja2 are imported only when one is asked for."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from hatfit.model.diagnosis import Diagnosis
from hatfit.model.predicting import Predicting

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Output(Predicting, Diagnosis):
    """Plots, and the report."""

    def plot(
        self, kind: str = "fit", ax: Any = None, *, x: Any = None, level: float = 0.95
    ) -> "Figure":
        """Draw the fit, and return the Matplotlib figure.

        Parameters
        ----------
        kind
            ``"fit"`` shows the data with the curve and its bands, or for several inputs the
            partial ``"effects"``. ``"diagnostics"`` shows ``"residuals"``, ``"qq"``, ``"scale"``
            and ``"leverage"`` together. The others are ``"coefficients"``, ``"basis"``,
            ``"projection"``, ``"convergence"``, ``"contours"`` and ``"ridge"``.
        ax
            The axes to draw in. Several panels share one, or take a sequence with one for each.
        x
            The input, or a list of inputs, to show the effect or the basis of.
        level
            The coverage of the bands and intervals.

        Examples
        --------
        >>> import hatfit as hf
        >>> figure = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8]).plot()
        >>> figure.axes[0].get_ylabel()
        'y'
        """
        from hatfit.model.pictures.plots import plot

        return plot(self, kind, ax, x, level)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page with the summary, the checks and the plots."""
        from hatfit.model.pictures.reporting import write_report

        write_report(self, path)
