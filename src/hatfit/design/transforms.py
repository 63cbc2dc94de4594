"""Reading the calls in a formula that learn from the data: factors and bases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hatfit.basis.base import Basis
from hatfit.basis.fourier import Fourier
from hatfit.basis.gaussian import Gaussian
from hatfit.basis.orthogonal import Orthogonal
from hatfit.basis.polynomial import RawPolynomial
from hatfit.basis.sigmoid import Sigmoid
from hatfit.basis.smooth import Smooth, Tensor
from hatfit.basis.spline import Spline
from hatfit.basis.standard import Standardized
from hatfit.data.objects import label_of
from hatfit.design.contrasts import coding_of
from hatfit.design.indicators import arguments_of, is_indicators
from hatfit.errors import FormulaError, OptionError, suggestion
from hatfit.formula.constants import constant
from hatfit.formula.syntax import FACTORS, SMOOTHS, Call, Expression, Name, columns_of


@dataclass(frozen=True, slots=True)
class BasisRequest:
    """A basis of some inputs, before it has seen the data."""

    inputs: tuple[Expression, ...]
    basis: Basis


@dataclass(frozen=True, slots=True)
class FactorRequest:
    """A factor, with the order of levels and the baseline that the user chose, if any.

    A baseline that is an `int` is a position among the levels, from one.
    """

    expression: Expression
    levels: tuple[str, ...] | None = None
    baseline: str | int | None = None


def _poly(degree: Any = 1, raw: Any = False) -> Basis:
    return RawPolynomial(degree) if raw else Orthogonal(degree)


def _spline(natural: bool) -> Callable[..., Basis]:
    def make(**settings: Any) -> Basis:
        return Spline(natural=natural, boundary=settings.pop("Boundary.knots", None), **settings)

    return make


def _smooth(kind: type[Smooth]) -> Callable[..., Basis]:
    def make(bs: Any = "cr", **settings: Any) -> Basis:
        if bs != ("cc" if "period" in settings and bs != "cr" else "cr"):
            raise OptionError('smooths are cubic splines, bs = "cr". For a cycle, give its period.')
        return kind(**settings)

    return make


# Each basis with its parameters in R's order, and how many of them are required.
_BASES: Mapping[str, tuple[Callable[..., Basis], tuple[str, ...], int]] = {
    "scale": (Standardized, ("center", "scale"), 0),
    "poly": (_poly, ("degree", "raw"), 0),
    "bs": (_spline(natural=False), ("df", "knots", "degree", "intercept", "Boundary.knots"), 0),
    "ns": (_spline(natural=True), ("df", "knots", "intercept", "Boundary.knots"), 0),
    "gaussian": (Gaussian, ("centers", "width", "placement", "stretch"), 1),
    "sigmoid": (Sigmoid, ("centers", "scale", "placement"), 1),
    "fourier": (Fourier, ("order", "period"), 2),
    "s": (_smooth(Smooth), ("k", "by", "knots", "period", "bs"), 0),
    "te": (_smooth(Tensor), ("k", "by", "knots", "period", "bs"), 0),
}
_SECOND_ARGUMENT = {"factor": "levels", "as.factor": "levels", "relevel": "ref", "C": "contrast"}


def request_of(call: Call) -> BasisRequest | FactorRequest:
    """Read a transform's inputs and settings."""
    if is_indicators(call):
        factor = arguments_of(call)[0]
        nested = _nested(factor) if isinstance(factor, Call) else None
        return nested if isinstance(nested, FactorRequest) else FactorRequest(factor)
    keywords = dict(call.keywords)
    arguments = [keywords.pop("x"), *call.arguments] if "x" in keywords else list(call.arguments)
    if call.function not in FACTORS and call.function not in _BASES:
        raise FormulaError(f"{call} cannot stand here: offset() is a term, and cbind() a response.")
    if not arguments:
        raise FormulaError(f"{call} needs a column, as in {call.function}(x).")
    if call.function in FACTORS:
        return _factor(call, arguments, keywords)
    make, parameters, required = _BASES[call.function]
    count = 1
    while count < len(arguments) and _reads_data(arguments[count]):
        count += 1
    given = _bind(call, parameters, arguments[count:], keywords)
    if absent := [name for name in parameters[:required] if name not in given]:
        raise FormulaError(f"{call} needs its {absent[0]}: {_usage(call, parameters)}.")
    if call.function == "s" and count > 1:
        raise FormulaError(f"{call} takes one input. For a surface, write te(x, z).")
    if call.function in SMOOTHS and "by" in keywords:
        del given["by"]  # The formula has made it a variable of the same term.
    elif "by" in given:
        raise FormulaError(f"{call} has too many arguments. Name them, as in k = 10 or by = g.")
    try:
        basis = make(**{name: constant(value) for name, value in given.items()})
    except OptionError as error:
        raise FormulaError(f"in {call}: {error}") from error
    return BasisRequest(tuple(arguments[:count]), basis)


def _reads_data(argument: Expression) -> bool:
    return bool(set(columns_of(argument)) - {"pi", "T", "F"})


def _factor(
    call: Call, arguments: list[Expression], keywords: dict[str, Expression]
) -> FactorRequest:
    parameters = tuple(dict.fromkeys((_SECOND_ARGUMENT[call.function], "levels", "ref")))
    given = _bind(call, parameters, arguments[1:], keywords)
    inner = arguments[0]
    request = FactorRequest(inner)
    if isinstance(inner, Call) and isinstance(nested := _nested(inner), FactorRequest):
        request = nested
    levels, baseline = request.levels, request.baseline
    if "levels" in given:
        values = constant(given["levels"])
        listed = values if isinstance(values, tuple) else (values,)
        levels = tuple(dict.fromkeys(map(label_of, listed)))
    reference = _treatment(call, given["contrast"]) if "contrast" in given else given.get("ref")
    if reference is not None:
        chosen = constant(reference)
        by_position = _counts_levels(call, given)
        label = label_of(chosen)
        baseline = (
            int(label) if by_position and not isinstance(chosen, str) and label.isdigit() else label
        )
    return FactorRequest(request.expression, levels, baseline)


def _counts_levels(call: Call, given: Mapping[str, Expression]) -> bool:
    """Tell whether a number names the baseline by its position, as in R's own functions."""
    contrast = given.get("contrast")
    is_rs = isinstance(contrast, Call) and contrast.function == "contr.treatment"
    return is_rs or call.function == "relevel"


def _nested(call: Call) -> BasisRequest | FactorRequest | None:
    return request_of(call) if call.function in FACTORS else None


def _treatment(call: Call, contrast: Expression) -> Expression | None:
    """Return the baseline that a contrast names, if it names one."""
    if coding_of(contrast):
        return None
    match contrast:
        case Name("Treatment" | "contr.treatment") | Call("Treatment" | "contr.treatment", (), ()):
            return None
        case Call("Treatment" | "contr.treatment", (level,), ()):
            return level
        case Call("Treatment" | "contr.treatment", (), (("reference" | "base", level),)):
            return level
    raise FormulaError(
        f"{call} has unknown contrasts. Write Sum, Helmert or Poly, or choose a baseline with "
        'Treatment("level").'
    )


def _bind(
    call: Call,
    parameters: tuple[str, ...],
    arguments: list[Expression],
    keywords: dict[str, Expression],
) -> dict[str, Expression]:
    for name in keywords:
        if name not in parameters:
            raise FormulaError(
                f"{call} has no setting {name!r}.{suggestion(name, parameters)} "
                f"It takes {_usage(call, parameters)}."
            )
    unnamed = [name for name in parameters if name not in keywords]
    if len(arguments) > len(unnamed):
        raise FormulaError(f"{call} has too many arguments. It takes {_usage(call, parameters)}.")
    return keywords | dict(zip(unnamed, arguments, strict=False))


def _usage(call: Call, parameters: tuple[str, ...]) -> str:
    return f"{call.function}(x, {', '.join(parameters)})"
