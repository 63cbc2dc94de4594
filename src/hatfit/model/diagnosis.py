"""What a fit says about its own rows and terms."""

from functools import cached_property

from hatfit.model.results import Results, frozen
from hatfit.numerics.types import Vector
from hatfit.stats import residuals


class Diagnosis(Results):
    """The projection, influence, and tests."""

    @cached_property
    def fitted(self) -> Vector:
        """The fitted value of each row that was used."""
        return frozen(residuals.fitted(self._estimate))

    @cached_property
    def residuals(self) -> Vector:
        """The response less its fitted value, unweighted, in each row that was used."""
        return frozen(residuals.residuals(self._estimate))
