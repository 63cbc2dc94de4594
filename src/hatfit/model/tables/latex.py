"""Writing a table as LaTeX that needs only the booktabs package."""

import re
import unicodedata

from hatfit.model.tables.cells import Row, TableCells
from hatfit.terminal import printable

_GREEK = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho
varsigma sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi
Omega"""
_LETTERS = zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True)
_SIGNS = {"−": "-", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "≈": r"\approx", "∞": r"\infty"}
_SIGNS |= {"×": r"\times", "√": r"\surd", "′": "'", "²": "^2", "³": "^3", "<": "<", ">": ">"}
_SIGNS |= {"|": "|", "~": r"\sim", "ο": "o"} | {c: f"_{k}" for k, c in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_ESCAPES = str.maketrans(
    {c: f"$\\{name}$" for c, name in _LETTERS}
    | {c: f"${sign}$" for c, sign in _SIGNS.items()}
    | {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    # After the end of a row, a bracket or a star would be read as its argument.
    | {"[": "{[}", "*": "{*}", '"': r"\texttt{\char34}"}
)
_FIGURE = re.compile(r"([(<]?)(-?\d[\d,]*(?:\.\d+)?)(?:e([-+]\d+))?(\)?)(\**)", re.ASCII)
_COLUMNS = str.maketrans({"<": "l", ">": "r", "^": r"c@{\qquad}"})  # With room for the stars.


def latex(table: TableCells) -> str:
    """Return a `tabular`, to be put in a `table` with the author's own caption."""

    def line(row: Row, sides: str) -> str:
        cells = (_text(c) if s == "<" else _figure(c) for c, s in zip(row, sides, strict=True))
        return " & ".join(cells) + r" \\"

    count = len(table.sides)
    lines = [rf"\begin{{tabular}}{{{table.sides.translate(_COLUMNS)}}}", r"\toprule"]
    lines += (line(row, "<" * count) for row in table.header)
    for block in table.blocks:
        lines += [r"\midrule", *(line(row, table.sides) for row in block)]
    lines.append(r"\bottomrule")
    lines += (rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {_text(n)}}} \\" for n in table.notes)
    return "\n".join([*lines, r"\end{tabular}", ""])


def _text(text: str) -> str:
    escaped = unicodedata.normalize("NFC", printable(text)).translate(_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


def _figure(cell: str) -> str:
    """Set a number in mathematics, for its minus sign and its power of ten."""
    if not (found := _FIGURE.fullmatch(cell)):
        return _text(cell)
    opening, digits, power, closing, stars = found.groups()
    times = rf"\times 10^{{{int(power)}}}" if power else ""
    marks = rf"\rlap{{$^{{{stars}}}$}}" if stars else ""  # They must not move the number.
    return f"${opening}{digits.replace(',', '{,}')}{times}{closing}${marks}"
