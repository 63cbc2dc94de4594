"""R's precedence: from a flat run of operands and operators to a tree of bounded depth."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from hatfit.errors import FormulaError
from hatfit.formula.syntax import Binary, Expression, Unary, children

MAX_DEPTH = 100

_LOOSEST_FIRST = ("|", "&", "< > <= >= == !=", "+ -", "* /", "%% %/% %in%", ":", "^")
_LEVELS = {symbol: level for level, row in enumerate(_LOOSEST_FIRST) for symbol in row.split()}
# The loosest operator that a prefix reaches over: -x^2 is -(x^2), and !a == b is !(a == b).
_REACH = {"-": _LEVELS["^"], "+": _LEVELS["^"], "!": _LEVELS["=="]}


class Operator(NamedTuple):
    """An operator, and where it stands in the text."""

    symbol: str
    position: int


class MisplacedError(Exception):
    """The operator at `position` cannot follow the one before it, as in ``a < b < c``."""

    def __init__(self, position: int) -> None:
        self.position = position


def arrange(run: Iterable[Expression | Operator]) -> Expression:
    """Return the tree for operands that have an operator between each two, and any prefixes."""
    return _climb(deque(run), loosest=0, depth=0)


def _climb(run: deque[Expression | Operator], loosest: int, depth: int) -> Expression:
    """Take from `run` one operand, and every operation on it that is not looser than given."""
    if depth > MAX_DEPTH:
        raise too_deep()
    left = run.popleft()
    if isinstance(left, Operator):
        left = Unary(left.symbol, _climb(run, _REACH[left.symbol], depth + 1))
    while (ahead := _ahead(run)) and (level := _LEVELS[ahead.symbol]) >= loosest:
        steps: list[tuple[str, Expression]] = []
        while (ahead := _ahead(run)) and _LEVELS[ahead.symbol] == level:
            if steps and level == _LEVELS["=="]:
                raise MisplacedError(ahead.position)
            run.popleft()
            # Only powers group from the right.
            inner = level if ahead.symbol == "^" else level + 1
            steps.append((ahead.symbol, _climb(run, inner, depth + 1)))
        left = Binary(left, tuple(steps))
    return left


def _ahead(run: deque[Expression | Operator]) -> Operator | None:
    return run[0] if run and isinstance(run[0], Operator) else None


def check_depth(*level: Expression) -> None:
    """Refuse trees so deep that recursion over them could exhaust Python's stack."""
    for _ in range(MAX_DEPTH + 1):
        level = tuple(child for expression in level for child in children(expression))
    if level:
        raise too_deep()


def too_deep() -> FormulaError:
    """Return the error for nesting past the limit."""
    return FormulaError(
        f"the formula nests brackets and operators more than {MAX_DEPTH} deep. "
        "Compute part of it as a column of the data."
    )
