"""From scikit-learn's X, y and sample_weight to a problem, without a look at the values.

The core notices a NaN or an infinity in its own pass.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from hatfit.api.formulas import TableModel
from hatfit.api.options import RowOptions, engine_of
from hatfit.api.problems import array_model
from hatfit.data.arrays import Checked, as_numbers, holds_plain_numbers, may_be_rounded
from hatfit.data.containers import is_sparse, is_tabular
from hatfit.data.integers import is_pairs
from hatfit.data.memory import MemorySource
from hatfit.data.source import Source
from hatfit.data.sparse import checked_rows
from hatfit.design.builder import design_of_numbers
from hatfit.design.design import X_KEY, Design, kind_of
from hatfit.design.outline import Inputs, RowRule, model_plan
from hatfit.design.responses import Numbered
from hatfit.engines.problem import Problem
from hatfit.errors import DataError
from hatfit.numerics.types import Array

# A frame with fewer rows is copied sooner than its columns are opened one by one.
_LONG_FRAME = 20_000
_NO_OPTIONS = RowRule()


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
    elif holds_plain_numbers(X) and len(X):
        X = _checked(X, "X") if matrix or len(X) < _LONG_FRAME or not _is_named(X) else X
    else:
        sparse = "csr" if estimator.__sklearn_tags__().input_tags.sparse else False
        X = checked_rows(X, "X") if sparse and is_sparse(X) and X.ndim == 2 else X
        X = check_array(X, sparse, ensure_all_finite=False, estimator=estimator, input_name="X")
        X = _unrounded(given, X, "X")
    validate_data(estimator, given if is_tabular(given) else X, reset=reset, skip_check_array=True)
    return X


def _checked(given: Any, name: str) -> Array:
    values = as_numbers(given, name)
    return values.view(Checked) if is_pairs(values) else values


def _unrounded(given: Any, values: Any, name: str) -> Any:
    """Read large integers again, if scikit-learn has made floats of them."""
    lost = type(values) is np.ndarray and values is not given and may_be_rounded(values)
    return _checked(given, name) if lost else values


def _is_named(frame: Any) -> bool:
    return all(isinstance(name, str) for name in frame.columns)


def targets(estimator: Any, y: Any) -> Array:
    """Return y as an array. Its rows are matched with X's by position, whatever their index."""
    if y is None:
        name = type(estimator).__name__
        raise DataError(f"{name} requires y to be passed, but the target y is None.")
    values = np.asarray(y) if is_tabular(y) else y
    if type(values) is not np.ndarray or values.dtype.kind not in "fiub":
        checked = check_array(values, ensure_2d=False, ensure_all_finite=False, input_name="y")
        values = as_numbers(checked, "y")
    return _unrounded(y, values, "y")  # type: ignore[no-any-return]


def row_weights(sample_weight: Any) -> Array | None:
    """Return the weights as an array: of no dimensions if all rows share one."""
    return None if sample_weight is None else _checked(sample_weight, "sample_weight")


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
    return model.problem() if isinstance(model, TableModel) else model


def new_rows(X: Any) -> tuple[Design, Source]:
    """Return the design of X's own columns, and its rows."""
    if type(X) is np.ndarray:
        (outline,) = model_plan(Inputs(X.shape[1], ("y",), True), None, _NO_OPTIONS).outlines
        return design_of_numbers(outline, (kind_of(X),)), MemorySource({X_KEY: X}, len(X))
    problem = problem_of(X)
    return problem.design, problem.rows.source


def require_finite(X: Any) -> None:
    """Refuse a NaN or an infinity, and say where it is."""
    problem = problem_of(X)
    for batch in problem.rows.source.batches(problem.design.slice_rows(copied=True)):
        problem.screen.apply(batch)


def renamed(design: Design, names: tuple[str, ...]) -> Design:
    """Return the design of a matrix's own columns, with the names that they had in a frame."""
    ys = design.response_names
    model = Inputs(names, len(ys) if isinstance(ys, Numbered) else ys, design.intercept)
    (outline,) = model_plan(model, None, RowRule(design.weights)).outlines
    return design_of_numbers(outline, tuple(design.inputs.values()))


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
