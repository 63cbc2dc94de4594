"""The result of a fit."""

from functools import partial
from os import PathLike
from typing import Any

from hatfit.model.diagnosis import Diagnosis
from hatfit.model.inverting import Inverting
from hatfit.model.output import Output
from hatfit.model.wording import sheet
from hatfit.report.summary import Summarised, Summary


class Fit(Output, Inverting, Diagnosis, Summarised):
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

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its data. `hatfit.load` reads it."""
        from hatfit.model.storage.saved import save

        save([self._estimate.without_data()], None, path, pandas=self._pandas)

    def __reduce__(self) -> Any:
        return partial(Fit, pandas=self._pandas), (self._estimate.without_data(),)
