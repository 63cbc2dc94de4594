"""Reading a hypothesis as linear equations in the coefficients, in exact fractions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isfinite

from hatfit.design.functions import FUNCTIONS
from hatfit.errors import FormulaError, suggestion
from hatfit.formula.parser import parse_equations, parse_expression
from hatfit.formula.syntax import (
    NAMED_NUMBERS,
    Binary,
    Call,
    Expression,
    Group,
    Name,
    Number,
    Unary,
    children,
)

# A sum of multiples of the coefficients, by their numbers, and of the constant one. None is zero.
Linear = dict[int, Fraction]
CONSTANT = -1

_QUOTED = r"`(?:[^`\\]|\\.)+`"
_SIGNS = _QUOTED + r"|([<>=!]=|[<>=])"
_NUMBER = re.compile(r"[0-9.]+(?:[eE][-+]?[0-9]+)?")
_LARGEST = Fraction(10) ** 300
_MOST_BITS = 10_000  # Of an exact power, which could otherwise fill the memory.


@dataclass(frozen=True, slots=True)
class Equation:
    """An equation as it is shown, and its left side less its right side."""

    text: str
    difference: Linear
    relation: str = "="


def equations(text: str, names: Sequence[str], *, inequalities: bool = False) -> list[Equation]:
    """Read equations among coefficients whose names are spelled as they are printed."""
    numbers, found = _numbering(names), []
    for left, relation, right in _relations(_with_names_quoted(text, numbers), inequalities):
        shown = f"{left} {relation} {right}".replace("\\`", "").replace("`", "")
        difference = _plus(_linear(left, numbers), _linear(right, numbers), Fraction(-1))
        if any(not 1 / _LARGEST < abs(value) < _LARGEST for value in difference.values()):
            raise FormulaError(f"the numbers in {shown} are out of range. Rescale the equation.")
        found.append(Equation(shown, difference, relation))
    return found


def expression_of(text: str, names: Sequence[str]) -> tuple[Expression, Mapping[str, int]]:
    """Read one expression in the coefficients, linear or not. Return their numbers too."""
    numbers = _numbering(names)
    expression = parse_expression(_with_names_quoted(text, numbers))

    def check(part: Expression) -> None:
        if isinstance(part, Name) and (part.name in numbers or part.name in NAMED_NUMBERS):
            return
        if _is_like_a_name(part, numbers) and getattr(part, "function", "") not in FUNCTIONS:
            raise _unknown(str(part).replace("`", ""), numbers)
        for child in children(part):
            check(child)

    check(expression)
    return expression, numbers


def _numbering(names: Sequence[str]) -> dict[str, int]:
    plain = {name.replace("`", ""): j for j, name in enumerate(names)}
    return plain | {name: j for j, name in enumerate(names)}


def _relations(text: str, inequalities: bool) -> Iterator[tuple[Expression, str, Expression]]:
    """Parse a text as equations, and then give each its own sign: ``0 <= a <= 1`` is two."""
    if not inequalities:
        yield from ((left, "=", right) for left, right in parse_equations(text))
        return
    for part in re.findall(f"(?:{_QUOTED}|[^,])+", text):
        signs = [sign for sign in re.findall(_SIGNS, part) if sign]
        if not signs or not {"=", "==", "<=", ">="}.issuperset(signs):
            shown = part.strip().replace("`", "")
            raise FormulaError(f"the constraint {shown!r} needs one of =, <= and >=.")
        sides = parse_equations(re.sub(_SIGNS, lambda found: "=" if found[1] else found[0], part))
        for (left, right), sign in zip(sides, signs, strict=True):
            yield left, sign.replace("==", "="), right


def independent(given: Sequence[Equation]) -> list[Linear]:
    """Return the equations that do not follow from earlier ones, and refuse a contradiction."""
    pivots: dict[int, Linear] = {}
    kept = []
    for equation in given:
        rest = equation.difference
        while (last := max(rest, default=CONSTANT)) in pivots:
            rest = _plus(rest, pivots[last], -rest[last] / pivots[last][last])
        if last != CONSTANT:
            pivots[last] = rest
            kept.append(equation.difference)
        elif rest:
            raise FormulaError(
                f"the hypothesis contradicts itself at {equation.text}. Correct or remove that."
            )
    if not kept:
        raise FormulaError('the hypothesis holds whatever the coefficients are. Write "a = b".')
    return kept


def _with_names_quoted(text: str, numbers: Mapping[str, int]) -> str:
    """Put back-quotes around names such as ``factor(cyl)6``, which the grammar would take apart."""
    squeezed = text.replace(" ", "")
    names = [n for n in numbers if n.replace(" ", "") in squeezed and not _NUMBER.fullmatch(n)]
    names = sorted(filter(None, names), key=len, reverse=True)
    spellings = (" *".join(map(re.escape, name.split(" "))) for name in names)
    # Inside a longer word, or as the exponent of a number, a name is not one.
    pattern = "|".join([*(rf"(?<![\w.])({each})(?![\w.])" for each in spellings), _QUOTED])

    def quoted(match: re.Match[str]) -> str:
        if match.lastindex is None:
            return match[0]
        return str(Name(names[match.lastindex - 1]))

    return re.sub(pattern, quoted, text)


def _linear(expression: Expression, numbers: Mapping[str, int]) -> Linear:
    match expression:
        case Name(name) if name in numbers:
            return {numbers[name]: Fraction(1)}
        case Number(value) if isfinite(value):
            return {CONSTANT: Fraction(repr(value))} if value else {}
        case Group(inner) | Unary("+", inner):
            return _linear(inner, numbers)
        case Unary("-", inner):
            return _plus({}, _linear(inner, numbers), Fraction(-1))
        case _ if _is_like_a_name(expression, numbers):
            raise _unknown(str(expression).replace("`", ""), numbers)
        case Binary(first, steps):
            total = _linear(first, numbers)
            for symbol, operand in steps:
                total = _applied(symbol, total, _linear(operand, numbers), expression)
            return total
    raise _not_linear(expression)


def _is_like_a_name(expression: Expression, numbers: Mapping[str, int]) -> bool:
    """Tell a misspelt name, such as ``b:a`` or ``factor(g)``, from a function of coefficients."""
    match expression:
        case Name() | Binary(_, ((":", _), *_)):
            return True
        case Call(function):
            return any(name.startswith(f"{function}(") for name in numbers)
    return False


def _applied(symbol: str, left: Linear, right: Linear, whole: Expression) -> Linear:
    match symbol, _constant(left), _constant(right):
        case "+", _, _:
            return _plus(left, right, Fraction(1))
        case "-", _, _:
            return _plus(left, right, Fraction(-1))
        case "*", Fraction() as factor, _:
            return _plus({}, right, factor)
        case "*", _, Fraction() as factor:
            return _plus({}, left, factor)
        case "/", _, Fraction() as divisor if divisor:
            return _plus({}, left, 1 / divisor)
        case "^", Fraction() as base, Fraction() as power if base and power.denominator == 1:
            bits = abs(power) * (base.numerator * base.denominator).bit_length()
            if bits < _MOST_BITS:
                return {CONSTANT: base ** int(power)}
    raise _not_linear(whole)


def _constant(side: Linear) -> Fraction | None:
    """Return the value of a side that holds no coefficient."""
    return side.get(CONSTANT, Fraction(0)) if side.keys() <= {CONSTANT} else None


def _plus(left: Linear, right: Linear, factor: Fraction) -> Linear:
    """Return left + factor × right."""
    total = dict(left)
    for j, value in right.items():
        total[j] = total.get(j, 0) + factor * value
        if not total[j]:
            del total[j]
    return total


def _unknown(name: str, numbers: Mapping[str, int]) -> FormulaError:
    reordered = (known for known in numbers if set(known.split(":")) == set(name.split(":")))
    return FormulaError(
        f"the model has no coefficient {name!r}.{suggestion(next(reordered, name), numbers)}\n"
        "  Spell it as in fit.names. To test a whole term, use fit.anova(type=2)."
    )


def _not_linear(expression: Expression) -> FormulaError:
    return FormulaError(
        f"{expression} is not linear in the coefficients.\n  A hypothesis adds them up, each times "
        'a finite number, with the names in fit.names. For "a / b = 2", write "a = 2*b".'
    )
