"""The result of a fit."""

from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

from hatfit.model.predicting import Predicting
from hatfit.model.results import frozen
from hatfit.model.wording import sheet
from hatfit.numerics.types import Vector
from hatfit.report.summary import Summary
from hatfit.stats import residuals


class Fit(Predicting):
    """A fitted linear model. It is immutable, and computes each result when first asked.

    It keeps no copy of the data. Results for each row read the data again.

    Examples
    --------
    >>> import hatfit as hf
    >>> fit = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8])
    >>> fit.names, fit.coef.round(2)
    (['(Intercept)', 'x'], array([0.15, 1.94]))
    """

    @cached_property
    def fitted(self) -> Vector:
        """The fitted value of each row that was used."""
        return frozen(residuals.fitted(self._estimate))

    @cached_property
    def residuals(self) -> Vector:
        """The response less its fitted value, unweighted, in each row that was used."""
        return frozen(residuals.residuals(self._estimate))

    def summary(self) -> Summary:
        """Return the coefficients and the quality of the fit, as text."""
        return Summary.of(sheet(self))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its data. `hatfit.load` reads it."""
        from hatfit.model.saved import save

        save([self._estimate], None, path)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    def __reduce__(self) -> Any:
        return partial(Fit, pandas=self._pandas), (replace(self._estimate, problem=None),)
