"""Text to syntax trees, with R's grammar and a few of Python's spellings."""

import itertools
import math
import re
import sys
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from hatfit.errors import FormulaError
from hatfit.formula.mistakes import syntax_error
from hatfit.formula.syntax import (
    NAME_PATTERN,
    Binary,
    Boolean,
    Call,
    Expression,
    Group,
    Missing,
    Name,
    Number,
    Sides,
    Text,
    Unary,
    Vector,
    children,
    ungrouped,
)

if TYPE_CHECKING:
    from lark import Lark, Token

MAX_LENGTH = 250_000
MAX_DEPTH = 100

# From the loosest operator to the tightest. As in R, "!" may begin any operand and then reaches
# over a whole comparison: the conflicts that this causes are resolved by shifting.
_GRAMMAR = rf"""
formula: either "~" either
expression: either
equations: equation ("," equation)*
equation: either ("=" either)*

?either: both (OR both)*
?both: comparison (AND comparison)*
?comparison: sum (COMPARE sum)?
?sum: product (SIGN product)*
?product: special (TIMES special)*
?special: interaction (SPECIAL interaction)*
?interaction: signed (COLON signed)*
?signed: power | SIGN signed -> unary | NOT comparison -> unary
?power: atom (POWER signed)?
?atom: NAME -> name
    | NUMBER -> number
    | TEXT -> text
    | "(" either ")" -> group
    | "[" _arguments "]" -> vector
    | NAME "(" _arguments? ")" -> call
_arguments: argument | _arguments "," argument
?argument: either | NAME "=" either

NAME: /{NAME_PATTERN}|`(?:[^`\\]|\\.)+`/
NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?/
TEXT: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/
POWER.2: /\^|\*\*/
COMPARE.2: /[=!<>]=|[<>]/
SPECIAL: /%(?:in|\/)?%/
TIMES: /[*\/]/
SIGN: /[-+]/
COLON: ":"
NOT: "!"
AND: /&&?/
OR: /\|\|?/
%ignore /\s+/
"""

_SAME_OPERATOR = {"**": "^", "&&": "&", "||": "|"}
_MODULE = re.compile(r"^(?:np|numpy|math)\.(?=[^\W\d_])")
_ESCAPE = re.compile(r"""\\(?:u\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|([ntr\\"'`]))""")
_WORDS: dict[str, Expression] = {
    **dict.fromkeys(("TRUE", "True"), Boolean(True)),
    **dict.fromkeys(("FALSE", "False"), Boolean(False)),
    **dict.fromkeys(("NA", "NaN"), Missing()),
    "Inf": Number(math.inf),
}
# These stay apart from a column named pi or e.
_MODULE_WORDS: dict[str, Expression] = {
    "pi": Name("np.pi"),
    "e": Name("np.e"),
    "nan": Missing(),
    "inf": Number(math.inf),
}


@lru_cache(maxsize=64)
def parse_formula(text: str) -> Sides:
    """Parse ``response ~ predictors``.

    Examples
    --------
    >>> print(parse_formula("np.log(y)~I(x**2)+bs(z,knots=[1,2])"))
    log(y) ~ I(x^2) + bs(z, knots = c(1, 2))
    """
    sides = Sides(*_parse(text, "formula"))
    _check_depth(sides.response, sides.predictors)
    return sides


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    """Parse one expression, such as the ``str`` of another."""
    expression: Expression = _parse(text, "expression")[0]
    _check_depth(expression)
    return expression


@lru_cache(maxsize=64)
def parse_equations(text: str) -> tuple[tuple[Expression, Expression], ...]:
    """Parse equations with commas between them. A bare expression equals zero.

    Examples
    --------
    >>> [f"{left} = {right}" for left, right in parse_equations("a = b = 2*c, d")]
    ['a = b', 'b = 2 * c', 'd = 0']
    """
    equations = tuple(itertools.chain.from_iterable(_parse(text, "equations")))
    _check_depth(*itertools.chain.from_iterable(equations))
    return equations


def _parse(text: str, start: str) -> Any:
    from lark import UnexpectedInput, UnexpectedToken

    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write . for all other columns."
        )
    parser = _parser().parse_interactive(text, start)
    try:
        for _ in parser.iter_parse():
            # A level of the tree takes at most five places on the stack, so this stops early
            # only what `_check_depth` would refuse in the end.
            if len(parser.parser_state.state_stack) > 6 * MAX_DEPTH:
                raise _too_deep()
        return parser.feed_eof()
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        position = len(text.rstrip()) if ended else error.pos_in_stream or 0
        raise syntax_error(text, position, needs_tilde=start == "formula") from None


def _check_depth(*level: Expression) -> None:
    """Refuse a tree so deep that recursion over it could exhaust Python's stack."""
    for _ in range(MAX_DEPTH + 1):
        level = tuple(child for expression in level for child in children(expression))
    if level:
        raise _too_deep()


def _too_deep() -> FormulaError:
    return FormulaError(
        f"the formula nests brackets and operators more than {MAX_DEPTH} deep. "
        "Compute part of it as a column of the data."
    )


@cache
def _parser() -> "Lark":
    from lark import Lark

    starts = ["formula", "expression", "equations"]
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start=starts, transformer=_Builder())


def _unquoted(token: str) -> str:
    """Return what a name or a string stands for."""
    return _ESCAPE.sub(_unescaped, token[1:-1]) if token[0] in "`'\"" else str(token)


def _unescaped(escape: re.Match[str]) -> str:
    if escape[3]:
        return {"n": "\n", "t": "\t", "r": "\r"}.get(escape[3], escape[3])
    code = int(escape[1] or escape[2], 16)
    return chr(code) if code <= sys.maxunicode else escape[0]


class _Builder:
    """Makes the node for each rule of the grammar, as the parser reduces it."""

    formula = expression = equations = argument = staticmethod(tuple)

    def equation(self, sides: list[Expression]) -> list[tuple[Expression, Expression]]:
        match sides:
            case [Binary(left, (("==", right),))]:
                return [(left, right)]
            case [alone]:
                return [(alone, Number(0.0))]
        return list(itertools.pairwise(sides))

    def binary(self, parts: list[Any]) -> Binary:
        symbols = (_SAME_OPERATOR.get(token.value, token.value) for token in parts[1::2])
        return Binary(parts[0], tuple(zip(symbols, parts[2::2], strict=True)))

    either = both = comparison = sum = product = special = interaction = power = binary

    def unary(self, parts: list[Any]) -> Unary:
        return Unary(parts[0].value, parts[1])

    def group(self, parts: list[Expression]) -> Group:
        return Group(parts[0])

    def number(self, parts: list["Token"]) -> Number:
        return Number(float(parts[0].removesuffix("L")))

    def text(self, parts: list["Token"]) -> Text:
        return Text(_unquoted(parts[0].value))

    def name(self, parts: list["Token"]) -> Expression:
        if parts[0].value in _WORDS:
            return _WORDS[parts[0].value]
        return _named(_unquoted(parts[0].value))

    def vector(self, parts: list[Any]) -> Vector:
        return Vector(tuple(part[1] if isinstance(part, tuple) else part for part in parts))

    def call(self, parts: list[Any]) -> Expression:
        function, parts = _MODULE.sub("", _unquoted(parts[0].value)), parts[1:]
        if function in ("c", "array"):
            return self.vector(parts)
        arguments = tuple(part for part in parts if not isinstance(part, tuple))
        keywords = tuple((_unquoted(p[0].value), p[1]) for p in parts if isinstance(p, tuple))
        if len(dict(keywords)) < len(keywords):
            raise FormulaError(f"{function}() is given the same argument twice. Remove one.")
        match function, [ungrouped(argument) for argument in arguments], keywords:
            case "Q", [Text(name)], () if name:
                return _named(name)
        return Call(function, arguments, keywords)


def _named(name: str) -> Expression:
    return _MODULE_WORDS.get(_MODULE.sub("", name), Name(name)) if "." in name else Name(name)
