"""Comparing fits."""

from collections.abc import Sequence
from itertools import pairwise

from hatfit.errors import DataError, OptionError
from hatfit.inference.hypothesis.nesting import Candidate, Step, difference, is_within, step
from hatfit.model.comparison import Comparison
from hatfit.model.fit import Fit

_REMEDIES = {
    "rows": "Fit each to the same rows: first drop those that lack a value for any of the models.",
    "responses": "Fit each to the same response, in the same rows.",
    "rows or responses": "The response's values differ. Fit each to the same ones, in one order.",
    "weights": "Give each the same weights or sigma.",
}


def compare(*fits: Fit) -> Comparison:
    """Set fits side by side, each with an F test against the one before if they are nested.

    Parameters
    ----------
    *fits
        Two or more fits to the same rows, response and weights.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"x": [0, 1, 2, 3, 4], "y": [0.1, 0.9, 4.2, 8.8, 16.1]}
    >>> line, curve = hf.fit("y ~ x", data), hf.fit("y ~ poly(x, 2)", data)
    >>> hf.compare(line, curve).table()["p"].round(4).to_list()
    [nan, 0.0034]
    """
    for fit in fits:
        if not isinstance(fit, Fit):
            raise OptionError(
                f"compare takes single fits, not a {type(fit).__name__}. "
                "Write hf.compare(a, b), or hf.compare(*fits) for a list."
            )
    if len(fits) < 2:
        raise OptionError("compare needs at least two fits: hf.compare(a, b).")
    candidates = [Candidate(fit._estimate) for fit in fits]
    for k, other in enumerate(candidates[1:], 1):
        if what := difference(candidates[0], other):
            counts = fits[0].nobs, fits[k].nobs
            sizes = f" ({counts[0]:,} and {counts[1]:,})" if counts[0] != counts[1] else ""
            raise DataError(
                f"fits 1 and {k + 1} were made on different {what}{sizes}, so they cannot be "
                f"compared.\n  {_REMEDIES[what]}"
            )
    return Comparison(fits, (None, *(_step(pair, candidates) for pair in pairwise(candidates))))


def _step(pair: Sequence[Candidate], every: Sequence[Candidate]) -> Step | None:
    """Test two fits if they are nested. As in R, the widest fit around them gives the noise."""
    small, big = sorted(pair, key=_rank)
    if _rank(small) == _rank(big) or not is_within(small, big):
        return None
    wider = sorted((each for each in every if _rank(each) > _rank(big)), key=_rank, reverse=True)
    widest = next((each for each in wider if is_within(big, each)), big)
    return step(small, big, widest.estimate)


def _rank(candidate: Candidate) -> int:
    return candidate.estimate.rank
