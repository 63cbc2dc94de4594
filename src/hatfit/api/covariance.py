"""The `cov` option."""

from collections.abc import Callable

from hatfit.api.options import RowOptions, one_of
from hatfit.stats.estimate import Estimate, Sandwich


def covariance_of(cov: object, options: RowOptions) -> Callable[[Estimate], Sandwich] | None:
    """Check the option, and note any column that it needs. The classical covariance gives None."""
    one_of("cov", cov, ("classical",))
    return None
