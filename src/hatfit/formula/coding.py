"""Which factors are coded by contrasts and which by all their levels, by R's rule."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from hatfit.formula.syntax import Expression
from hatfit.formula.terms import Formula


def full_rank_coding(
    formula: Formula, is_factor: Callable[[Expression], bool]
) -> tuple[tuple[bool, ...], ...]:
    """Return, for each variable of each term, whether it is a factor that keeps all its levels.

    A factor's indicators sum to one, so they would repeat the rest of its term. It drops its
    baseline where an earlier term holds that rest, or where there is no rest.

    Examples
    --------
    >>> from hatfit.formula.terms import expand
    >>> full_rank_coding(expand("y ~ a + a:b", []), is_factor=lambda variable: True)
    ((False,), (True, False))
    """
    coding = list(_coding_beside_intercept(formula, is_factor))
    if not (formula.intercept or formula.absorbed):
        # The first factor takes the intercept's place.
        factors = (
            (flags, place)
            for term, flags in zip(formula.terms, coding, strict=True)
            for place, variable in enumerate(term)
            if is_factor(variable)
        )
        for flags, place in factors:
            flags[place] = True
            break
    return tuple(map(tuple, coding))


def _coding_beside_intercept(
    formula: Formula, is_factor: Callable[[Expression], bool]
) -> Iterator[list[bool]]:
    earlier: set[frozenset[Expression]] = {frozenset()}
    holding: defaultdict[Expression, set[int]] = defaultdict(set)

    def is_held(rest: frozenset[Expression]) -> bool:
        if rest in earlier:
            return True
        *others, commonest = sorted((holding[variable] for variable in rest), key=len)
        candidates = set.intersection(*others) if others else commonest
        return not candidates.isdisjoint(commonest)

    for number, term in enumerate(formula.terms):
        whole = frozenset(term)
        yield [is_factor(variable) and not is_held(whole - {variable}) for variable in term]
        earlier.add(whole)
        for variable in term:
            holding[variable].add(number)
