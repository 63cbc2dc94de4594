"""Fitting rows that arrive in chunks, and are seen only once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hatfit.api.fit import fit_or_fits
from hatfit.api.formulas import TableModel
from hatfit.api.options import RowOptions, engine_of
from hatfit.api.problems import array_model
from hatfit.basis.base import Basis, Functions, Scan
from hatfit.basis.polynomial import Monomials, Polynomial
from hatfit.data.tables import is_table
from hatfit.design.design import Design
from hatfit.engines.rows import no_rows
from hatfit.engines.tally import Tally
from hatfit.errors import DataError, OptionError
from hatfit.inference.estimate import Estimate
from hatfit.solvers import direct
from hatfit.solvers.penalty import penalty_of
from hatfit.solvers.solution import Solution

_LEAST_DIGITS = 6


class Accumulator:
    """A fit that is built up from chunks, in memory that does not grow with the rows.

    Any split of the rows, in any order or merged from parts, gives the same fit.

    Parameters
    ----------
    basis
        As in `fit`. Nothing can be learned from the data, so centres, widths and knots are given.
    intercept, missing, threads
        As in `fit`.

    Examples
    --------
    >>> import hatfit as hf
    >>> total, part = hf.Accumulator(), hf.Accumulator()
    >>> total.update([0, 1], [1, 3])
    >>> part.update([2, 3], [5, 7])
    >>> total.merge(part)
    >>> total.fit().coef
    array([1., 2.])
    """

    def __init__(
        self,
        *,
        basis: Any = None,
        intercept: bool = True,
        missing: str | None = None,
        threads: int | None = None,
    ) -> None:
        listed = basis if isinstance(basis, list | tuple) else [basis]
        fixed = [_Fixed(each) if isinstance(each, Basis) else each for each in listed]
        self._basis = None if basis is None else fixed
        self._intercept, self._missing, self._engine = intercept, missing, engine_of(threads, None)
        self._state: _State | None = None

    @property
    def nobs(self) -> int:
        """The number of rows so far."""
        return 0 if self._state is None else self._state.tally.sample.rows

    def update(self, X: Any, y: Any, weights: Any = None) -> None:
        """Add a chunk of rows. If it is refused, the accumulator stays as it was."""
        options = RowOptions.of(self._engine, weights, None, self._missing)
        if isinstance(X, str) and "~" in X:
            raise OptionError("an Accumulator takes no formula. Give it X and y, as numbers.")
        if _is_empty(X) and _is_empty(y):
            return
        model = array_model(X, y, self._basis, self._intercept, options)
        problem = model.problem() if isinstance(model, TableModel) else model
        design = problem.design
        if text := [name for name, kind in design.inputs.items() if kind == "text"]:
            raise DataError(
                f"column {text[0]!r} holds categories, whose levels one chunk cannot tell.\n"
                "  Turn it into numbers, or give hf.fit a formula and the files, which it streams."
            )
        direct.require_memory(design.size)
        found = problem.tally()
        pandas = problem.from_pandas
        self._add(_State(design, Tally(found.gram, found.full_sample(design)), is_table(y), pandas))

    def merge(self, other: "Accumulator") -> None:
        """Add all the rows of another accumulator, which stays as it is."""
        if not isinstance(other, Accumulator):
            raise OptionError(f"only an Accumulator can be merged, not a {type(other).__name__}.")
        if (other._basis, other._intercept) != (self._basis, self._intercept):
            raise OptionError("the two accumulators differ in their basis or their intercept.")
        if other._state is not None:
            self._add(other._state)

    def _add(self, new: "_State") -> None:
        self._state = new if self._state is None else self._state.merged(new)

    def fit(self, *, ridge: Any = 0.0) -> Any:
        """Return the `Fit` of the rows so far, or `Fits` for several responses.

        `ridge` is as in `fit`, but ``"auto"`` means generalised cross-validation.
        """
        penalty = penalty_of(ridge)
        if self._state is None:
            raise DataError("the accumulator has no rows. Call update(X, y) first.")
        design, tally = self._state.design, self._state.tally
        if tally.gram is None:
            raise no_rows()
        if penalty is None:
            solutions = direct.solve_gram(design, tally.gram)
        else:
            from hatfit.solvers.penalized.ridge import solve_gram

            solutions = solve_gram(design, tally.gram, penalty)
        require_digits(solutions)
        estimates = [Estimate(design, tally.sample, each, k) for k, each in enumerate(solutions)]
        return fit_or_fits(estimates, numbered=not self._state.named, pandas=self._state.pandas)


def _is_empty(rows: Any) -> bool:
    return not rows if isinstance(rows, list | tuple) else np.shape(rows)[:1] == (0,)


def require_digits(solutions: Sequence[Solution]) -> None:
    """Refuse solutions from one pass over the rows that needed another."""
    if (digits := min(solution.digits for solution in solutions)) < _LEAST_DIGITS:
        raise DataError(
            f"the columns are so nearly dependent that one pass gives only {digits:.0f} digits."
            "\n  Give all the rows to hf.fit, as arrays or as a file, which it can read again."
        )


@dataclass(frozen=True, slots=True)
class _State:
    """All that is kept of the rows."""

    design: Design
    tally: Tally
    named: bool
    pandas: bool

    def merged(self, other: "_State") -> "_State":
        ours, theirs = self.design, other.design
        if _columns(ours) != _columns(theirs):
            raise DataError(
                f"the new rows are for {theirs.title}, but the earlier ones for {ours.title}.\n"
                "  Every chunk needs the same columns, of the same kinds and in the same order."
            )
        if (theirs.precision > ours.precision).any():  # The coarser rounding decides the rank.
            ours = replace(ours, inputs=theirs.inputs)
        if ours.weights is None and theirs.weights is not None:
            ours = replace(ours, weights=theirs.weights)
        return replace(self, design=ours, tally=self.tally.merged(other.tally))


def _columns(design: Design) -> object:
    """Return what must agree between chunks. A flat X is the same as a single column."""
    times = [(name, kind) for name, kind in design.inputs.items() if kind in ("date", "time")]
    return list(design.inputs), design.predictors, design.size, times


@dataclass(frozen=True)
class _Fixed(Basis):
    """A basis that may not look at the rows, since each chunk would tell it something else."""

    basis: Basis

    @property
    def family(self) -> str:
        return self.basis.family

    def learn(self, scan: Scan) -> Functions:
        if isinstance(self.basis, Polynomial):
            origin = np.zeros(len(scan.inputs))
            return Monomials(self.basis.degree, self.basis.interactions, origin, origin)
        return self.basis.learn(_NoScan(scan.inputs, self.basis))


@dataclass(frozen=True, slots=True)
class _NoScan:
    inputs: Any
    basis: Basis

    def __call__(self, function: Any, merge: Any) -> Any:
        raise OptionError(
            f"{self.basis!r} would take its constants from all the rows, which an Accumulator "
            "never has.\n  Give the centres and the width or scale, or the knots and the boundary."
        )
