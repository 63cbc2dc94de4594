"""Basis functions as a transformer."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from hatfit.data.source import Batch
from hatfit.design.builder import distinct
from hatfit.design.design import Design
from hatfit.design.screen import is_clean
from hatfit.design.variables import Expansion
from hatfit.errors import DataError, OptionError, suggestion
from hatfit.model.predicting import for_new_rows
from hatfit.numerics.block import Block
from hatfit.numerics.types import Array, Matrix
from hatfit.sklearn import inputs


class BasisFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The columns that ``hf.fit(X, y, basis=basis)`` fits, without the ones.

    Parameters
    ----------
    basis
        As for `hatfit.fit`. Centres, widths and knots are learned in `fit`. A search can set a
        basis's own parameters, as ``basis__degree``, or as ``basis__0__degree`` in a list.

    Examples
    --------
    >>> import hatfit as hf
    >>> features = BasisFeatures(hf.Polynomial(2)).set_params(basis__degree=3)
    >>> features.fit_transform([[2], [3]])
    array([[ 2.,  4.,  8.],
           [ 3.,  9., 27.]])
    >>> features.get_feature_names_out(["t"]).tolist()
    ['t', 't^2', 't^3']
    """

    def __init__(self, basis: Any = None) -> None:
        self.basis = basis

    def __sklearn_is_fitted__(self) -> bool:
        return "_design" in vars(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return `basis`, and with `deep` its own parameters."""
        return dict(_parameters("basis", self.basis)) if deep else {"basis": self.basis}

    def set_params(self, **params: Any) -> Self:
        """Set `basis` or its parameters. A basis is immutable, so it is replaced."""
        for key in sorted(params, key=len):
            if key not in (known := self.get_params()):
                raise OptionError(
                    f"Invalid parameter {key!r} for {self!r}.{suggestion(key, known)}\n"
                    f"  Its parameters are {', '.join(known)}."
                )
            self.basis = _changed(self.basis, key.split("__")[1:], params[key])
        return self

    @inputs.estimator_remedies()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the basis's constants from X."""
        self.__dict__.pop("_design", None)
        X = inputs.features(self, X, reset=True, matrix=True)
        try:
            problem = inputs.problem_of(X, basis=self.basis)
        except DataError as error:
            if len(X) > 1:
                raise
            raise DataError(f"X has only 1 sample: {error}") from None
        inputs.require_finite(X)  # Some bases never look at the rows.
        self._design: Design = problem.design.plain
        return self

    @inputs.estimator_remedies()
    def transform(self, X: Any) -> Matrix:
        """Return the basis functions of each row, as float64."""
        check_is_fitted(self)
        design = self._design
        X = inputs.features(self, X, reset=False, matrix=True)

        def on_block(block: Block, batch: Batch) -> Matrix:
            if not all(map(is_clean, batch.columns.values())):
                inputs.require_finite(X)
            return block.in_full()[:, 1 : design.predictors]

        shape = (design.predictors - 1,)
        return for_new_rows(design, inputs.new_rows(X)[1], on_block, shape, width=design.size)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the name of each column of `transform`."""
        check_is_fitted(self)
        given = [str(name) for name in _check_feature_names_in(self, input_features)]
        names: list[str] = []
        for number, term in enumerate(self._design.terms, start=1):
            variable = term.variables[0]
            own = variable.functions.names(given) if isinstance(variable, Expansion) else given
            names += distinct(own, names, number)
        return np.array(names, object)


def _parameters(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    yield name, value
    if isinstance(value, list | tuple):
        for number, each in enumerate(value):
            yield from _parameters(f"{name}__{number}", each)
    elif is_dataclass(value) and not isinstance(value, type):
        yield from ((f"{name}__{f.name}", getattr(value, f.name)) for f in fields(value))


def _changed(whole: Any, path: list[str], value: Any) -> Any:
    """Return a basis, or a list of them, with one part replaced."""
    if not path:
        return value
    if not isinstance(whole, list | tuple):
        return whole if getattr(whole, path[0]) is value else replace(whole, **{path[0]: value})
    at = int(path[0])
    part = _changed(whole[at], path[1:], value)
    return whole if part is whole[at] else [*whole[:at], part, *whole[at + 1 :]]
