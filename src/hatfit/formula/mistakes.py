"""The message for a syntax error: the place, and what the writer probably meant."""

import re

from hatfit import terminal
from hatfit.errors import FormulaError

_CONTEXT = 50
_QUOTED = re.compile(r"""([`"'])(?:\\.|(?!\1)[^\\])*\1""")
_OPERAND_END = re.compile(r"""[\w.`"')\]]\s*\Z""")
_TOKEN = re.compile(r"[\w.]+|[=!<>]=|//|.", re.DOTALL)
_SHAPE = "A formula is response ~ predictors, as in y ~ x."
_ODD_NAME = "A name with spaces or symbols goes in back-quotes, as in `body mass`."
_ONE_COMPARISON = "Join two comparisons with &, as in 0 < x & x < 1."
_HINTS = {
    **dict.fromkeys(")]", "It closes no bracket of its kind, or an operand is missing before it."),
    **dict.fromkeys("`\"'", "This quotation is empty or never closed."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),
    **dict.fromkeys("−–—", "Use the hyphen - as a minus sign."),
    **dict.fromkeys("{}", "Arithmetic goes inside I(), as in I(a * b)."),
    "=": "Write == to compare.",
    "~": "Write one ~, between the response and the predictors. Negation is !.",
    ",": "Join terms with +, and responses with cbind(a, b). Decimals take a point.",
    "$": "Name the column alone, without its table.",
    "[": "Rows cannot be chosen here: give subset=. " + _ODD_NAME,
    "%": "The remainder is %%, the quotient %/% and membership %in%. " + _ODD_NAME,
}


def syntax_error(text: str, position: int, *, needs_tilde: bool) -> FormulaError:
    """Return the error for text that the grammar cannot follow at `position`."""
    found = _TOKEN.match(text, position) if text[position:].strip() else None
    token = found[0][:_CONTEXT] if found else ""
    before = _QUOTED.sub("x", text[:position])
    lacks_tilde = needs_tilde and "~" not in before
    problem = f"unexpected {token!r} in the formula" if token else "the formula ends too soon"
    hint = _hint(token, before, text[position:], lacks_tilde)
    return FormulaError(f"{problem}:\n{_pointed(text, position)}\n  {hint}")


def _hint(token: str, before: str, after: str, lacks_tilde: bool) -> str:
    if lacks_tilde and token in ("", "=", "~") and _open_brackets(before) == 0:
        return _SHAPE
    if not token:
        return "A bracket is still open." if _open_brackets(before) else "An operand is missing."
    if token[0] in "`\"'" and _QUOTED.match(after) and not after.startswith("``"):
        return "An operator such as + is missing before it."
    if token == ":" and before.endswith(":"):
        return "Only functions of base::, stats:: and splines:: take a prefix."
    if token in ("and", "or", "not", "in") or before.split()[-1:] == ["not"]:
        return "Write & for and, | for or, ! for not, and g %in% c('a', 'b') for membership."
    if token in _HINTS:
        return _HINTS[token]
    follows_operand = _OPERAND_END.search(before.rstrip()[-1:])
    if token[0] in "<>=!" and token != "!" and follows_operand:
        return _ONE_COMPARISON
    if token[0] in "+-*/:^&|<>=!" and not follows_operand:
        return "An operand is missing before it."
    return f"An operator such as + may be missing. {_ODD_NAME}"


def _open_brackets(text: str) -> int:
    return sum(map(text.count, "([")) - sum(map(text.count, ")]"))


def _pointed(text: str, position: int) -> str:
    """Show the text near `position` on one line, with a caret under that place."""
    start, stop = max(position - _CONTEXT, 0), position + _CONTEXT
    before = ("..." if start else "") + _printable(text[start:position])
    after = _printable(text[position:stop]) + ("..." if stop < len(text) else "")
    return f"  {before}{after}".rstrip() + f"\n  {' ' * terminal.width(before)}^"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
