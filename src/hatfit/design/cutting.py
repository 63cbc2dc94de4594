"""``cut(x, breaks)``: the interval that each number lies in, under R's labels."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeGuard, cast

import numpy as np

from hatfit.data.objects import label_of
from hatfit.data.source import Labels
from hatfit.errors import FormulaError
from hatfit.formula import syntax
from hatfit.formula.constants import constant
from hatfit.formula.syntax import Call, Expression, Implied, Number, Unary
from hatfit.numerics.types import Vector

_PARAMETERS = ("x", "breaks", "labels", "include.lowest", "right")
_MOST_INTERVALS = 1000


def _arguments(call: Call) -> dict[str, Expression]:
    given = dict(call.keywords)
    given.update(zip([p for p in _PARAMETERS if p not in given], call.arguments, strict=False))
    complete = len(given) == len(call.arguments) + len(call.keywords)
    if not complete or not {"x", "breaks"} <= set(given) <= set(_PARAMETERS):
        raise FormulaError(f"the arguments of {call} do not match cut({', '.join(_PARAMETERS)}).")
    return given


def is_even_cut(expression: Expression) -> TypeGuard[Call]:
    """Tell whether this is ``cut(x, n)``, whose breaks come from the range of the data."""
    is_cut = isinstance(expression, Call) and expression.function == "cut"
    return is_cut and isinstance(_arguments(cast(Call, expression))["breaks"], Number)


def with_breaks(call: Call, extent: Callable[[Expression], tuple[float, float]]) -> Expression:
    """Spell out the breaks of an even cut. As in R, the ends move out by a thousandth."""
    given = _arguments(call)
    count = cast(Number, given["breaks"]).value
    if not 2 <= count <= _MOST_INTERVALS or count % 1:
        raise FormulaError(f"{call} needs from 2 to {_MOST_INTERVALS:,} intervals, or its breaks.")
    x = given.pop("x")
    least, greatest = extent(x)
    edges = np.linspace(least, greatest, int(count) + 1)
    edges[[0, -1]] += np.array([-1, 1]) * (greatest - least) / 1000
    breaks = (Unary("-", Number(-b)) if b < 0 else Number(b) for b in edges.tolist())
    settings = given | {"breaks": syntax.Vector(tuple(breaks))}
    return Implied(call, Call("cut", (x,), tuple(settings.items())))


def cut(call: Call, floats: Callable[[Expression], Vector]) -> Labels:
    """Sort numbers into intervals. One that lies in none of them is missing."""
    given = _arguments(call)
    x, settings = floats(given.pop("x")), {name: constant(each) for name, each in given.items()}
    breaks, labels = settings["breaks"], settings.get("labels")
    lowest, right = settings.get("include.lowest", False), settings.get("right", True)
    if not isinstance(breaks, tuple) or not all(isinstance(b, int | float) for b in breaks):
        raise FormulaError("here cut() needs its breaks, as in cut(x, c(0, 18, 65, Inf)).")
    edges = np.sort(np.array(breaks, float))
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise FormulaError("cut() needs two or more breaks, which must all differ.")
    levels = _labels(edges, bool(lowest), bool(right))
    if labels is not None:
        own = tuple(map(label_of, labels if isinstance(labels, tuple) else (labels,)))
        if not len(own) == len(set(own)) == len(levels):
            raise FormulaError(f"cut() needs {len(levels)} distinct labels: one for each interval.")
        levels = own
    codes = np.searchsorted(edges, x, "left" if right else "right") - 1
    codes[codes == len(levels)] = -1
    if lowest:
        codes[x == edges[0 if right else -1]] = 0 if right else len(levels) - 1
    return Labels(codes, levels, declared=True)


def _labels(edges: Vector, lowest: bool, right: bool) -> tuple[str, ...]:
    """Write the breaks with three digits, or as many more as tell them apart."""
    spellings = (
        [f"{b + 0:.{digits}g}".replace("inf", "Inf") for b in edges] for digits in range(3, 18)
    )
    texts = next(each for each in spellings if len(set(each)) == len(edges))
    levels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(texts)]
    if lowest:
        end = 0 if right else -1
        levels[end] = f"[{levels[end][1:-1]}]"
    return tuple(levels)
