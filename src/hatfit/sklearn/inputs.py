"""From scikit-learn's X, y and sample_weight to a problem, without a look at the values.

The core notices a NaN or an infinity in its own pass.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from hatfit.api.formulas import TableModel
from hatfit.api.options import RowOptions, engine_of
from hatfit.api.problems import array_model
from hatfit.data.arrays import ArraySource, as_numbers
from hatfit.data.columns import library_of
from hatfit.data.source import Source
from hatfit.design.design import X_KEY, Design
from hatfit.design.of_bases import title_of
from hatfit.design.variables import Numeric
from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.formula.syntax import Name
from hatfit.numerics.types import Array

# A frame with fewer rows is copied sooner than its columns are opened one by one.
_LONG_FRAME = 20_000


def features(estimator: Any, X: Any, *, reset: bool, matrix: bool = False) -> Any:
    """Check X's shape and names, or with `reset` record them. A long frame stays one."""
    given = X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        known = vars(estimator)
        if "feature_names_in_" not in known and (
            reset or known.get("n_features_in_") == X.shape[1]
        ):
            estimator.n_features_in_ = X.shape[1]
            return X
    elif _is_frame_of_numbers(X):
        X = X.to_numpy() if matrix or len(X) < _LONG_FRAME or not _is_named(X) else X
    else:
        sparse = "csr" if estimator.__sklearn_tags__().input_tags.sparse else False
        X = check_array(X, sparse, ensure_all_finite=False, estimator=estimator, input_name="X")
    validate_data(estimator, given if library_of(given) else X, reset=reset, skip_check_array=True)
    return X


def _is_frame_of_numbers(X: Any) -> bool:
    library, shape = library_of(X), getattr(X, "shape", (0,))
    if len(shape) != 2 or not all(shape):
        return False
    if library == "polars":
        return all(dtype.is_float() or dtype.is_integer() for dtype in set(X.dtypes))
    return library == "pandas" and all(
        isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(X.dtypes)
    )


def _is_named(frame: Any) -> bool:
    return all(isinstance(name, str) for name in frame.columns)


def targets(estimator: Any, y: Any) -> Array:
    """Return y as an array. Its rows are matched with X's by position, whatever their index."""
    if y is None:
        name = type(estimator).__name__
        raise DataError(f"{name} requires y to be passed, but the target y is None.")
    y = np.asarray(y) if library_of(y) else y
    if type(y) is np.ndarray and y.dtype.kind in "fiub":
        return y
    return as_numbers(check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y"), "y")


def row_weights(sample_weight: Any) -> Array | None:
    """Return the weights as an array: of no dimensions if all rows share one."""
    return None if sample_weight is None else as_numbers(sample_weight, "sample_weight")


def problem_of(
    X: Any,
    y: Array | None = None,
    weights: Array | None = None,
    *,
    intercept: bool = True,
    basis: Any = None,
    threads: int | None = None,
) -> Problem:
    """Return the problem of checked inputs. Without a y, it serves only to read X."""
    options = RowOptions.of(engine_of(threads, None), weights, None, "error")
    y = np.broadcast_to(0.0, X.shape[0]) if y is None else y
    model = array_model(X, y, basis, intercept, options)
    problem = model.problem() if isinstance(model, TableModel) else model
    return Problem(problem.design, problem.rows, problem.screen, keeps_gram=True)


def new_rows(X: Any) -> tuple[Design, Source]:
    """Return the design of X's own columns, and its rows."""
    if type(X) is np.ndarray:
        return _matrix_design(X.shape[1], X.dtype), ArraySource({X_KEY: X}, len(X))
    problem = problem_of(X)
    return problem.design, problem.rows.source


@lru_cache(maxsize=16)
def _matrix_design(width: int, dtype: np.dtype[Any]) -> Design:
    return problem_of(np.zeros((1, width), dtype)).design


def require_finite(X: Any) -> None:
    """Refuse a NaN or an infinity, and say where it is."""
    problem = problem_of(X)
    for batch in problem.rows.source.batches(problem.design.slice_rows(copied=True)):
        problem.screen.apply(batch)


@lru_cache(maxsize=16)
def renamed(design: Design, names: tuple[str, ...]) -> Design:
    """Return the design of a matrix's own columns, with the names that they had in a frame."""
    (term,) = design.terms
    term = replace(term, variables=(Numeric(Name(X_KEY), names),))
    title = title_of(design.response_names, names, design.intercept)
    return replace(design, title=title, terms=(term,), array_names=names)


@contextmanager
def estimator_remedies() -> Iterator[None]:
    """Reword the one remedy of the core's that names an option which estimators lack."""
    try:
        yield
    except DataError as error:
        cause, _, remedy = str(error).partition("\n")
        if 'missing="drop"' in remedy:
            error.args = (f"{cause}\n  Impute it, or remove the row.",)
        raise


def require_width(X: Any, coefficients: int) -> None:
    """Refuse an X that does not suit the coefficients, which the user may have set."""
    if X.shape[1] != coefficients:
        raise DataError(f"X has {X.shape[1]} features, but coef_ has {coefficients}.")
