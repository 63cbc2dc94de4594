"""A design as JSON values. Expressions are stored as text, and read by the formula grammar."""

from dataclasses import fields
from typing import Any, get_args

import numpy as np

from hatfit.basis.base import Functions
from hatfit.basis.fourier import Harmonics
from hatfit.basis.gaussian import Gaussians
from hatfit.basis.orthogonal import OrthogonalPolynomials
from hatfit.basis.polynomial import Monomials
from hatfit.basis.sigmoid import Sigmoids
from hatfit.basis.smooths import Smooths
from hatfit.basis.spline import Splines
from hatfit.basis.standard import Standardization
from hatfit.design.contrasts import Contrasts
from hatfit.design.counts import Counts
from hatfit.design.design import X_KEY, Absorbing, Design, Kind
from hatfit.design.indicators import Indicators
from hatfit.design.subset import Subset
from hatfit.design.terms import Term
from hatfit.design.variables import Expansion, Factor, Numeric, Variable
from hatfit.design.weights import Weights
from hatfit.errors import HatfitError
from hatfit.formula.parser import parse_expression
from hatfit.formula.syntax import Expression, Name, explicit
from hatfit.model.storage.first_grammar import as_float, upgraded

_GRAMMAR = 2  # A file that names none has the first.

# These names, and the fields of these classes, are part of the format.
_FUNCTIONS: dict[str, Any] = {
    "fourier": Harmonics,
    "gaussian": Gaussians,
    "orthogonal": OrthogonalPolynomials,
    "polynomial": Monomials,
    "scale": Standardization,
    "sigmoid": Sigmoids,
    "smooth": Smooths,
    "spline": Splines,
}


def design_to_json(design: Design) -> dict[str, Any]:
    """Describe a design. A variable is written once, however many terms hold it."""
    variables = {id(v): v for term in design.terms for v in term.variables}
    numbers = {key: number for number, key in enumerate(variables)}
    weights = design.weights
    return {
        "grammar": _GRAMMAR,
        "title": design.title,
        "inputs": [[name, kind] for name, kind in design.inputs.items()],
        "intercept": design.intercept,
        "variables": list(map(_variable_to_json, variables.values())),
        "terms": [
            {"variables": [numbers[id(v)] for v in term.variables], "full": list(term.full)}
            for term in design.terms
        ],
        "responses": list(map(_variable_to_json, design.responses)),
        "response_kinds": dict(design.response_kinds),
        "offsets": list(map(_written, design.offsets)),
        "absorbed": design.absorbed and [list(map(_written, f)) for f in design.absorbed.factors],
        "weights": weights and _weights_to_json(weights),
        "counts": design.counts and design.counts.source,
        "subset": design.subset and design.subset.source,
        "array_names": list(design.array_names),
        "positional": design.positional,
        "inner": [[_written(call), _variable_to_json(variable)] for call, variable in design.inner],
    }


def design_from_json(saved: dict[str, Any]) -> Design:
    """Rebuild a design, or raise an error if its parts do not fit together."""
    inputs, names = dict(saved["inputs"]), _texts(saved["array_names"])
    response_kinds = dict(saved.get("response_kinds", {}))
    if not {*inputs.values(), *response_kinds.values()} <= set(get_args(Kind)):
        raise ValueError("an input is of an unknown kind")
    if saved.get("grammar", _GRAMMAR) != _GRAMMAR:
        raise ValueError("its formula is of an unknown grammar")
    if "grammar" not in saved:
        saved = _in_this_grammar(saved, inputs)
    variables = [_variable_from_json(each, names) for each in saved["variables"]]
    terms = (
        Term(tuple(variables[k] for k in term["variables"]), tuple(map(bool, term["full"])))
        for term in saved["terms"]
    )
    weights = saved["weights"]
    absorbed = tuple(tuple(map(_read, factor)) for factor in saved.get("absorbed") or ())
    return Design(
        str(saved["title"]),
        inputs,
        tuple(terms),
        bool(saved["intercept"]),
        tuple(Numeric(_read(r["numeric"]), _texts(r["names"])) for r in saved["responses"]),
        tuple(map(_read, saved["offsets"])),
        weights and _weights_from_json(weights, names),
        names,
        bool(saved["positional"]),
        tuple((_read(call), _expansion(each, names)) for call, each in saved["inner"]),
        response_kinds=response_kinds,
        absorbed=Absorbing(absorbed) if absorbed else None,
        counts=Counts(saved["counts"]) if saved.get("counts") else None,
        subset=Subset(str(saved["subset"])) if saved.get("subset") else None,
    )


def _in_this_grammar(saved: dict[str, Any], kinds: dict[str, str]) -> dict[str, Any]:
    """Rewrite all the expressions of a design in the first grammar."""

    def text(old: Any, *, rounded: bool = False) -> Any:
        if isinstance(old, dict):
            return old
        new = upgraded(_read(old), kinds)
        return _written(as_float(new) if rounded else new)

    def variable(old: dict[str, Any]) -> dict[str, Any]:
        if "basis" in old:
            return old | {"inputs": list(map(text, old["inputs"]))}
        key = "factor" if "factor" in old else "numeric"
        return old | {key: text(old[key], rounded=key == "factor")}

    return saved | {
        "variables": list(map(variable, saved["variables"])),
        "offsets": list(map(text, saved["offsets"])),
        "responses": list(map(variable, saved["responses"])),
        "inner": [[text(call), variable(each)] for call, each in saved["inner"]],
    }


def _written(expression: Expression) -> Any:
    """Write a bare column by its name, so that plain models load without the parser."""
    return (
        {"column": expression.name} if isinstance(expression, Name) else str(explicit(expression))
    )


def _read(saved: Any) -> Expression:
    return Name(str(saved["column"])) if isinstance(saved, dict) else parse_expression(saved)


def _texts(saved: list[Any]) -> tuple[str, ...]:
    return tuple(map(str, saved))


def _variable_to_json(variable: Variable) -> dict[str, Any]:
    if isinstance(variable, Contrasts):
        return _variable_to_json(variable.factor) | {"contrasts": variable.coding}
    if isinstance(variable, Numeric):
        return {"numeric": _written(variable.expression), "names": list(variable.names)}
    if isinstance(variable, Indicators):
        return {
            "indicators": _written(variable.expression),
            "label": variable.label,
            "levels": list(variable.order),
            "references": list(variable.levels[: variable.references]),
        }
    if isinstance(variable, Factor):
        levels = list(variable.levels)
        return {"factor": _written(variable.expression), "label": variable.label, "levels": levels}
    family, constants = _functions_to_json(variable.functions)
    return {
        "basis": family,
        "label": variable.label,
        "inputs": list(map(_written, variable.inputs)),
        "names": list(variable.names),
        "constants": constants,
    }


def _functions_to_json(functions: Functions) -> tuple[str, dict[str, Any]]:
    for family, kind in _FUNCTIONS.items():
        if type(functions) is kind:
            return family, {
                f.name: _plain(getattr(functions, f.name)) for f in fields(_FUNCTIONS[family])
            }
    raise HatfitError(
        "a basis that is a Python function cannot be saved, because a model file holds no code.\n"
        "  Write it as a formula, such as y ~ sin(x) + I(x^2), or fit the columns that it returns."
    )


def _plain(value: Any) -> Any:
    return list(map(_plain, value)) if isinstance(value, tuple) else np.asarray(value).tolist()


def _variable_from_json(saved: dict[str, Any], array_names: tuple[str, ...]) -> Variable:
    if "indicators" in saved:
        expression, order = _read(saved["indicators"]), _texts(saved["levels"])
        return Indicators.of(str(saved["label"]), expression, order, _texts(saved["references"]))
    if "factor" in saved:
        if len(set(saved["levels"])) != len(saved["levels"]) or len(saved["levels"]) < 2:
            raise ValueError("a factor needs two or more distinct levels")
        factor = Factor(str(saved["label"]), _read(saved["factor"]), _texts(saved["levels"]))
        return Contrasts.of(factor, saved["contrasts"]) if "contrasts" in saved else factor
    if "basis" in saved:
        return _expansion(saved, array_names)
    variable = Numeric(_read(saved["numeric"]), _texts(saved["names"]))
    _require_names(variable, _width(variable, array_names))
    return variable


def _expansion(saved: dict[str, Any], array_names: tuple[str, ...]) -> Expansion:
    functions = _FUNCTIONS[saved["basis"]](**saved["constants"])
    inputs = tuple(map(_read, saved["inputs"]))
    variable = Expansion(str(saved["label"]), inputs, functions, _texts(saved["names"]))
    _require_names(variable, len(functions.names(["x"] * _width(variable, array_names))))
    return variable


def _width(variable: Variable, array_names: tuple[str, ...]) -> int:
    return sum(len(array_names) if x == Name(X_KEY) else 1 for x in variable.inputs)


def _require_names(variable: Variable, columns: int) -> None:
    # Kernels trust that a block is as wide as its design says.
    if len(variable.names) != columns:
        raise ValueError(f"{variable.label} has {columns} columns, but {len(variable.names)} names")


def _weights_to_json(weights: Weights) -> dict[str, Any]:
    computed = {"computed": True} if weights.expression else {}
    return {"source": weights.source, "known": weights.known, **computed}


def _weights_from_json(saved: dict[str, Any], array_names: tuple[str, ...]) -> Weights:
    if saved.get("computed"):
        return Weights.of_text(saved["source"], bool(saved["known"])).in_array(array_names)
    return Weights(saved["source"], bool(saved["known"]))
