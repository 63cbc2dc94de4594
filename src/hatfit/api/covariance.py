"""The `cov` option."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any

from hatfit.api.combinations import require_compatible
from hatfit.api.options import RowOptions
from hatfit.arguments import invalid, is_count, one_of
from hatfit.data.containers import is_scalar
from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.inference.estimate import Estimate

if TYPE_CHECKING:  # A classical fit does not wait for these imports.
    from hatfit.inference.covariance.meat import CovarianceEstimator

_WORDS = ("classical", "HC0", "HC1", "HC2", "HC3")
_MOST_WAYS = 6  # Each further way doubles the passes.


@dataclass(frozen=True, eq=False, init=False)
class Cluster:
    """A covariance that lets rows in the same group be correlated.

    With G groups, tests and intervals have G − 1 degrees of freedom. With several ways of
    clustering, G is the least of their counts.

    Parameters
    ----------
    groups
        The name of a column, or a label for each row: text, numbers or dates.
    *others
        Further ways of clustering. Rows that share any group may be correlated.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"y": [1, 2, 4, 6, 5, 8], "x": range(6), "lab": ["a", "a", "b", "b", "c", "c"]}
    >>> hf.fit("y ~ x", data, cov=hf.Cluster("lab")).se.round(3)
    array([0.326, 0.098])
    """

    groups: Any
    others: tuple[Any, ...]

    def __init__(self, groups: Any, *others: Any) -> None:
        for way in (groups, *others):
            if not isinstance(way, str) and is_scalar(way):
                raise OptionError(
                    f"Cluster needs a column's name or a label for each row, not {brief(way)}."
                )
            if isinstance(way, list | tuple) and 0 < len(way) <= 2 and isinstance(way[0], str):
                raise OptionError(
                    f"Cluster takes a name, or a label for each row, not {brief(way)}.\n"
                    '  For two-way clustering, give each on its own: hf.Cluster("firm", "year").'
                )
        if len(others) >= _MOST_WAYS:
            raise OptionError(f"Cluster takes up to {_MOST_WAYS} ways of clustering.")
        vars(self).update(groups=groups, others=others)


@dataclass(frozen=True, eq=False)
class NeweyWest:
    """A covariance for rows in time order, which lets neighbours be correlated.

    Parameters
    ----------
    lag
        How many rows the correlation reaches. By default it is 4 (N / 100)^(2/9), rounded down.
    time
        A column's name, or a time for each row, that orders the rows. They are then held in
        memory. Without it they must be in order already.

    Examples
    --------
    >>> import hatfit as hf
    >>> hf.fit(range(6), [1, 2, 4, 6, 5, 8], cov=hf.NeweyWest(1)).se.round(3)
    array([0.214, 0.088])
    """

    lag: int | None = None
    time: Any = None

    def __post_init__(self) -> None:
        if self.lag is not None and not is_count(self.lag, 0):
            raise invalid("lag", "a whole number from 0 up", self.lag)


def covariance_of(cov: object, options: RowOptions) -> "CovarianceEstimator | None":
    """Check the option, and note any column that it needs. The classical covariance gives None."""
    if isinstance(cov, Cluster):
        from hatfit.inference.covariance.clusters import Clustered

        ways = enumerate((cov.groups, *cov.others), start=1)
        keys = (options.add_labels("clusters" + f" {k}" * (k > 1), way) for k, way in ways)
        return Clustered(tuple(dict.fromkeys(keys)))
    if isinstance(cov, NeweyWest):
        from hatfit.inference.covariance.newey_west import Autocorrelated

        require_compatible(["hf.NeweyWest", *["counts="] * bool(options.counts)])
        time = None if cov.time is None else options.add_labels("time", cov.time)
        return Autocorrelated(None if cov.lag is None else int(cov.lag), time)
    kind = one_of("cov", cov, _WORDS, "hf.Cluster(groups)", "hf.NeweyWest(lag)")
    if kind == "classical":
        return None
    from hatfit.inference.covariance.heteroskedastic import Heteroskedastic

    return Heteroskedastic(kind)


def with_covariance(
    covariance: "CovarianceEstimator | None", estimates: Sequence[Estimate], problem: Problem
) -> list[Estimate]:
    """Give the estimates of all a problem's responses, in order, any robust covariance."""
    if covariance is None:
        return list(estimates)
    from hatfit.inference.covariance.meat import sandwiches

    pairs = zip(estimates, sandwiches(covariance, estimates, problem), strict=True)
    return [replace(estimate, sandwich=sandwich) for estimate, sandwich in pairs]
