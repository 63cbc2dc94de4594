"""Text to syntax trees, with R's grammar and a few of Python's spellings."""

import itertools
import math
import re
import sys
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from hatfit.errors import FormulaError
from hatfit.formula.mistakes import syntax_error
from hatfit.formula.precedence import (
    MAX_DEPTH,
    MisplacedError,
    Operator,
    arrange,
    check_depth,
    too_deep,
)
from hatfit.formula.syntax import (
    LAGS,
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
    Vector,
    ungrouped,
)

if TYPE_CHECKING:
    from lark import Lark, Token

MAX_LENGTH = 250_000

# Operators are read as a flat run and arranged afterwards. A rule for each precedence would
# double the time that every process spends building the parser.
_GRAMMAR = rf"""
formula: run "~" run
expression: run
equations: equation ("," equation)*
equation: run ("=" run)*

run: _operand ((SIGN | INFIX) _operand)*
_operand: atom | (SIGN | NOT) _operand
atom: NAME -> name
    | NUMBER -> number
    | TEXT -> text
    | "(" run ")" -> group
    | "[" _arguments "]" -> vector
    | PACKAGE? NAME "(" _arguments? ")" -> call
_arguments: argument | _arguments "," argument
?argument: run | NAME "=" run

NAME: /{NAME_PATTERN}|`(?:[^`\\]|\\.)+`/
PACKAGE.3: /(?:base|stats|splines):::?/
NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?/
TEXT: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/
INFIX.2: /\*\*|[*\/^:]|[=!<>]=|[<>]|%(?:in|\/)?%|&&?|\|\|?/
SIGN: /[-+]/
NOT: "!"
%ignore /\s+/
"""

_SAME_OPERATOR = {"**": "^", "&&": "&", "||": "|"}
_MODULE = re.compile(r"^(?:(?:np|numpy|math)\.(?=[^\W\d_]))+")
_ESCAPE = re.compile(r"""\\(?:u\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|([ntr\\"'`]))""")
# NumPy's pi and e keep their prefix, to stay apart from columns of those names.
_MODULE_WORDS: dict[str, Expression] = {
    "pi": Name("np.pi"),
    "e": Name("np.e"),
    "nan": Missing(),
    "inf": Number(math.inf),
}
_WORDS: dict[str, Expression] = {
    **dict.fromkeys(("TRUE", "True"), Boolean(True)),
    **dict.fromkeys(("FALSE", "False"), Boolean(False)),
    **dict.fromkeys(("NA", "NaN"), Missing()),
    "Inf": Number(math.inf),
    **{
        f"{module}.{word}": node
        for module in ("np", "numpy", "math")
        for word, node in _MODULE_WORDS.items()
    },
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
    check_depth(sides.response, sides.predictors)
    return sides


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    """Parse one expression, such as the ``str`` of another."""
    expression: Expression = _parse(text, "expression")[0]
    check_depth(expression)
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
    check_depth(*itertools.chain.from_iterable(equations))
    return equations


def _parse(text: str, start: str) -> Any:
    from lark import UnexpectedInput, UnexpectedToken

    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write . for all other columns."
        )
    parser: Any = _parser().parse_interactive(text, start)
    try:
        for _ in parser.iter_parse():
            # A level of the tree takes at most eight places on the stack, so this stops early
            # only what `check_depth` would refuse in the end.
            if len(parser.parser_state.state_stack) > 9 * MAX_DEPTH:
                raise too_deep()
        return parser.feed_eof()
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        position = len(text.rstrip()) if ended else error.pos_in_stream or 0
    except MisplacedError as error:
        position = error.position
    raise syntax_error(text, position, needs_tilde=start == "formula")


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

    def run(self, parts: list[Any]) -> Expression:
        return arrange(_operator(part) if isinstance(part, str) else part for part in parts)

    def group(self, parts: list[Expression]) -> Group:
        return Group(parts[0])

    def number(self, parts: list["Token"]) -> Number:
        text = parts[0].removesuffix("L")
        value = float(text)
        is_long = 2**53 <= value < 2**106 and (text.isdigit() or Decimal(text) == value < 2**64)
        return Number(int(Decimal(text)) if is_long else value)

    def text(self, parts: list["Token"]) -> Text:
        return Text(_unquoted(parts[0].value))

    def name(self, parts: list["Token"]) -> Expression:
        return _WORDS.get(parts[0].value) or Name(_unquoted(parts[0].value))

    def vector(self, parts: list[Any]) -> Vector:
        return Vector(tuple(part[1] if isinstance(part, tuple) else part for part in parts))

    def call(self, parts: list[Any]) -> Expression:
        package = parts.pop(0).value if parts[0].type == "PACKAGE" else ""
        function, parts = _MODULE.sub("", _unquoted(parts[0].value)), parts[1:]
        if function in ("c", "array"):
            return self.vector(parts)
        arguments = tuple(part for part in parts if not isinstance(part, tuple))
        keywords = tuple((_unquoted(p[0].value), p[1]) for p in parts if isinstance(p, tuple))
        if len(dict(keywords)) < len(keywords):
            raise FormulaError(f"{function}() is given the same argument twice. Remove one.")
        match function, [ungrouped(argument) for argument in arguments], keywords:
            case "Q", [Text(name)], () if name:
                return Name(name)
        call = Call(function, arguments, keywords, package)
        return Name(str(call), call) if function in LAGS and not package else call


def _operator(token: Any) -> Operator:
    return Operator(_SAME_OPERATOR.get(token.value, token.value), token.start_pos)
