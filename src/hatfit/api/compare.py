"""Comparing fits."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from hatfit.api.options import refuse_unknown
from hatfit.errors import OptionError
from hatfit.inference.hypothesis import likelihoods
from hatfit.inference.hypothesis.nesting import ComparedFit, NestedTest, difference, is_within, step
from hatfit.model.comparison import Comparison
from hatfit.model.fit import Fit
from hatfit.model.tables.layout import TableOptions
from hatfit.model.tables.side_by_side import terms_of


def compare(
    *fits: Fit | Mapping[Any, Fit],
    keep: Any = None,
    drop: Any = None,
    labels: Any = None,
    stars: Any = False,
    digits: int = 3,
    **unknown: Any,
) -> Comparison:
    """Set any fits side by side, each with an F test against the one before where that applies.

    Parameters
    ----------
    *fits
        The fits. A dict of fits, or a `Fits`, gives a column for each, headed by its label.
    keep, drop
        The coefficients to show, in this order, and those to leave out. Each is a coefficient's
        name, a term, or failing that a regular expression; or a list of these.
    labels
        A dict of what to show for the names of coefficients, responses and absorbed factors. A
        list gives the columns' headings instead.
    stars
        True marks p below 0.05, 0.01 and 0.001. A list gives other thresholds.
    digits
        The significant digits of a standard error. Its estimate is rounded at the same place.

    Returns
    -------
    Comparison
        It prints as text, and has `to_latex`, `to_markdown`, `to_html` and `table`.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"x": [0, 1, 2, 3, 4], "y": [0.1, 0.9, 4.2, 8.8, 16.1]}
    >>> line, curve = hf.fit("y ~ x", data), hf.fit("y ~ x + I(x^2)", data)
    >>> hf.compare(line, curve).table()["p"].round(4).to_list()
    [nan, 0.0034]
    >>> print(hf.compare(line, curve, keep="x", labels={"x": "Dose"}, digits=2).to_markdown())
    |                 |    (1)    |    (2)    |
    | :-------------- | :-------: | :-------: |
    |                 |     y     |     y     |
    | Dose            |   3.99    |   -0.10   |
    |                 |  (0.70)   |  (0.25)   |
    ...
    """
    if unknown:
        refuse_unknown(compare, unknown)
    if not (named := list(_columns(fits))):
        raise OptionError("compare needs a fit: hf.compare(a, b).")
    every = tuple(fit for _, fit in named)
    headings = [heading or f"({k})" for k, (heading, _) in enumerate(named, 1)]
    layout = TableOptions.of(
        terms_of(every), headings, keep=keep, drop=drop, labels=labels, stars=stars, digits=digits
    )
    if any(fit._estimate.restricted for fit in every):
        estimates = likelihoods.on_one_scale([fit._estimate for fit in every])
        every = tuple(Fit(e, pandas=fit._pandas) for e, fit in zip(estimates, every, strict=True))
    candidates = [ComparedFit(fit._estimate) for fit in every]
    plain = [each for each in candidates if each.estimate.noise is None]
    found = [(None, None), *(_tested(pair, plain) for pair in pairwise(candidates))]
    return Comparison(every, tuple(s for s, _ in found), tuple(what for _, what in found), layout)


def _tested(
    pair: Sequence[ComparedFit], plain: Sequence[ComparedFit]
) -> tuple[NestedTest | None, str | None]:
    """Return any test of two fits, and what they do not share if that rules one out."""
    a, b = pair
    if a.estimate.noise or b.estimate.noise:
        return likelihoods.tested(a.estimate, b.estimate)
    what = difference(a, b)
    return None if what else _step(pair, plain), what


def _columns(given: Sequence[object]) -> Iterator[tuple[str, Fit]]:
    """Yield each fit, after its heading if it has one."""
    for each in given:
        for label, fit in each.items() if isinstance(each, Mapping) else [("", each)]:
            if not isinstance(fit, Fit):
                raise OptionError(
                    f"compare takes fits, not a {type(fit).__name__}. "
                    "Write hf.compare(a, b), or hf.compare(*fits) for a list."
                )
            yield ", ".join(map(str, label)) if isinstance(label, tuple) else str(label), fit


def _step(pair: Sequence[ComparedFit], every: Sequence[ComparedFit]) -> NestedTest | None:
    """Test two fits if they are nested. As in R, the widest fit around them gives the noise."""
    small, big = sorted(pair, key=_rank)
    if _rank(small) == _rank(big) or not big.estimate.df_resid > 0 or not is_within(small, big):
        return None
    wider = sorted((each for each in every if _rank(each) > _rank(big)), key=_rank, reverse=True)
    alike = (each for each in wider if each.estimate.df_resid > 0 and not difference(big, each))
    around = (each for each in alike if is_within(big, each))
    return step(small, big, next(around, big).estimate)


def _rank(candidate: ComparedFit) -> int:
    return candidate.rank
