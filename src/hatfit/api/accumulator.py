"""Fitting rows that arrive in chunks, and are seen only once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any, NoReturn

import numpy as np

from hatfit.api.combinations import require_compatible
from hatfit.api.constraints import ConstraintList
from hatfit.api.formulas import TableModel
from hatfit.api.options import RowOptions, engine_of, refuse_unknown
from hatfit.api.pipeline import fit_or_fits
from hatfit.api.priors import prior_of
from hatfit.api.problems import array_model
from hatfit.arguments import invalid, is_number
from hatfit.basis.base import Basis, Functions, Scan
from hatfit.basis.polynomial import Monomials, Polynomial
from hatfit.basis.smooth import Smooth
from hatfit.data.containers import is_table
from hatfit.design.counts import Fading
from hatfit.design.design import Design
from hatfit.engines.cross_products import Sample
from hatfit.engines.threads import Threads
from hatfit.errors import DataError, OptionError
from hatfit.inference.estimate import Estimate
from hatfit.inference.responses import Responses
from hatfit.solvers.penalty import PriorRows, Ridge, penalty_of
from hatfit.solvers.restrictions import Constrain
from hatfit.solvers.running import RunningSums
from hatfit.solvers.stacked import StackedSolutions

_BATCH_ROWS = 1 << 16
_NEED_ROWS = ("cov", "noise", "solver")


class Accumulator:
    """A fit that is built up from chunks, in memory that does not grow with the rows.

    Any split of the rows, in any order or merged from parts, gives the same fit. Threads may
    share one. With a half-life the order matters, but the split still does not.

    Parameters
    ----------
    basis
        As in `fit`. Nothing can be learned from the data, so centres, widths and knots are given.
    halflife
        The number of rows after which a row counts half as much, as in `fit_rolling`. An old row
        is a fraction of an observation, also in the fit's `nobs` and degrees of freedom.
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
        halflife: float | None = None,
        intercept: bool = True,
        missing: str | None = None,
        threads: int | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            _refuse(Accumulator, unknown)
        if halflife is not None and not (is_number(halflife, 0) and halflife > 0):
            raise invalid("halflife", "a positive number of rows, or None", halflife)
        self._halflife = None if halflife is None else float(halflife)
        listed = basis if isinstance(basis, list | tuple) else [basis]
        if not intercept and any(isinstance(each, Smooth) for each in listed):
            raise OptionError(
                "a smooth needs an intercept in an Accumulator, which cannot centre it on the rows."
            )
        fixed = [_Fixed(each) if isinstance(each, Basis) else each for each in listed]
        self._basis = None if basis is None else fixed
        self._intercept, self._missing, self._engine = intercept, missing, engine_of(threads, None)
        self._state: _State | None = None
        self._lock = Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_halflife": None} | state, _lock=Lock())

    @property
    def nobs(self) -> int:
        """The number of rows so far, with their copies. It takes no account of a half-life."""
        sample = Sample() if self._state is None else self._state.sums.panels[0].sample
        return sample.rows if self._halflife else int(sample.nobs)

    def update(
        self,
        X: Any,
        y: Any,
        weights: Any = None,
        *,
        sigma: Any = None,
        counts: Any = None,
        **unknown: Any,
    ) -> None:
        """Add a chunk of rows. If it is refused, the accumulator stays as it was.

        `weights`, `sigma` and `counts` are as in `fit`. Give `sigma` for every chunk, or for none.
        """
        if unknown:
            _refuse(self.update, unknown)
        if counts is not None and self._halflife:
            require_compatible(["counts=", "halflife="])
        options = RowOptions.of(self._engine, weights, sigma, self._missing, counts=counts)
        if isinstance(X, str) and "~" in X:
            raise OptionError("an Accumulator takes no formula. Give it X and y, as numbers.")
        if _is_empty(X) and _is_empty(y):
            return
        state = self._read(X, y, options)
        if any(kind == "date" for _, kind in _times(state.sums.design)):
            options.dates = False
            state = replace(state, in_seconds=self._read(X, y, options))
        self._add(state)

    def _read(self, X: Any, y: Any, options: RowOptions) -> "_State":
        model = array_model(X, y, self._basis, self._intercept, options)
        problem = model.problem() if isinstance(model, TableModel) else model
        design = problem.design
        if text := [name for name, kind in design.inputs.items() if kind == "text"]:
            raise DataError(
                f"column {text[0]!r} holds categories, whose levels one chunk cannot tell.\n"
                "  Turn it into numbers, or give hf.fit a formula and the files, which it streams."
            )
        if halflife := self._halflife:
            source = problem.rows.source
            rows = source.rows or sum(map(len, source.batches(_BATCH_ROWS)))
            fading = Fading(f"halved every {halflife:g} rows", halflife=halflife, last=rows - 1)
            problem = replace(problem, design=replace(design, counts=fading), device=None)
        sums = RunningSums.read(problem, self._state.sums if self._state else None)
        return _State(sums, is_table(y), problem.from_pandas)

    def merge(self, other: "Accumulator") -> None:
        """Add all the rows of another accumulator, which stays as it is.

        With a half-life, they follow this one's rows, which age by their number.
        """
        if not isinstance(other, Accumulator):
            raise OptionError(f"only an Accumulator can be merged, not a {type(other).__name__}.")
        if (other._basis, other._intercept) != (self._basis, self._intercept):
            raise OptionError("the two accumulators differ in their basis or their intercept.")
        if other._halflife != self._halflife:
            raise OptionError("the two accumulators differ in their half-life.")
        if other._state is not None:
            self._add(other._state)

    def _add(self, new: "_State") -> None:
        with self._lock:
            if (state := self._state) is not None and self._halflife:
                sample = new.sums.panels[0].sample
                state = state.aged(sample.rows + sample.left_out, self._halflife)
            self._state = new if state is None else state.merged(new)

    def fit(
        self, *, ridge: Any = 0.0, prior: Any = None, constraints: Any = None, **unknown: Any
    ) -> Any:
        """Return the `Fit` of the rows so far, or `Fits` for several responses.

        The options are as in `fit`, but ``ridge="auto"`` means generalised cross-validation.
        """
        if unknown:
            _refuse(self.fit, unknown)
        penalty, state = penalty_of(ridge), self._state
        if state is None:
            raise DataError("the accumulator has no rows. Call update(X, y) first.")
        used = {"smooths": state.sums.design.smooths, "ridge=": penalty, "prior=": prior}
        require_compatible([name for name, option in used.items() if option])
        rows = None if prior is None else prior_of(prior)
        bounds = None if constraints is None else ConstraintList.of(constraints)
        estimates = running_estimates(state.sums, penalty, self._engine, rows, bounds)
        return fit_or_fits(estimates, numbered=not state.named, pandas=state.pandas)


def running_estimates(
    sums: RunningSums,
    ridge: Ridge | Sequence[float] | None,
    threads: Threads,
    prior: PriorRows | None = None,
    constraints: Constrain | None = None,
) -> Sequence[Estimate]:
    """Return each response's estimate from the rows so far."""
    solutions, sample = sums.solve(ridge, prior, constraints), sums.sample
    if len(solutions) == 1:
        return [Estimate(sums.design, sample, solutions[0], threads=threads)]
    return Responses(sums.design, sample, StackedSolutions.of(solutions), None, None, threads)


def _refuse(function: Callable[..., Any], unknown: Collection[str]) -> NoReturn:
    if wanting := [name for name in unknown if name in _NEED_ROWS]:
        raise OptionError(
            f"{wanting[0]}= needs the rows again, and an Accumulator sees them only once.\n"
            "  Keep the rows in files, and give those to hf.fit, which streams them."
        )
    refuse_unknown(function, unknown)


def _is_empty(rows: Any) -> bool:
    return not rows if isinstance(rows, list | tuple) else np.shape(rows)[:1] == (0,)


@dataclass(frozen=True, slots=True)
class _State:
    """The sums, and whether the responses had names and the rows came from pandas.

    Date-times that are all at midnight count in days, unless a later chunk has a time of day. So
    such rows are also summed `in_seconds`.
    """

    sums: RunningSums
    named: bool
    pandas: bool
    in_seconds: "_State | None" = None

    def aged(self, rows: int, halflife: float) -> "_State":
        twin = self.in_seconds and self.in_seconds.aged(rows, halflife)
        return replace(self, sums=self.sums.aged(rows, halflife), in_seconds=twin)

    def merged(self, other: "_State") -> "_State":
        ours, theirs = self.sums.design, other.sums.design
        if len({bool(each.weights and each.weights.known) for each in (ours, theirs)}) > 1:
            raise OptionError(
                "sigma= was given for some rows and not for others, but the noise is either known "
                "or estimated.\n  Give sigma for every chunk, or weights = 1 / sigma² in its place."
            )
        if _times(ours) != _times(theirs) and (self.in_seconds or other.in_seconds):
            return (self.in_seconds or self).merged(other.in_seconds or other)
        if _columns(ours) != _columns(theirs):
            raise _unlike(theirs.title, ours.title)
        if self.named and other.named and list(ours.response_names) != list(theirs.response_names):
            raise _unlike(*(", ".join(each.response_names[:20]) for each in (theirs, ours)))
        first, second = (other, self) if other.named and not self.named else (self, other)
        twins = self.in_seconds and other.in_seconds and self.in_seconds.merged(other.in_seconds)
        return _State(first.sums.merged(second.sums), first.named, self.pandas, twins)


def _unlike(new: str, earlier: str) -> DataError:
    return DataError(
        f"the new rows are for {new}, but the earlier ones for {earlier}.\n"
        "  Every chunk needs the same columns, of the same kinds and in the same order."
    )


def _columns(design: Design) -> object:
    """Return what must agree between chunks. A flat X is the same as a single column."""
    return list(design.inputs), design.predictors, design.size, _times(design)


def _times(design: Design) -> list[tuple[str, str]]:
    kinds = *design.inputs.items(), *design.response_kinds.items()
    return [(name, kind) for name, kind in kinds if kind in ("date", "time")]


@dataclass(frozen=True)
class _Fixed(Basis):
    """A basis that may not look at the rows, since each chunk would tell it something else."""

    basis: Basis

    @property
    def family(self) -> str:
        return self.basis.family

    def in_units(self, seconds: Any) -> Basis:
        return _Fixed(self.basis.in_units(seconds))

    def learn(self, scan: Scan) -> Functions:
        if isinstance(self.basis, Polynomial):
            origin = np.zeros(len(scan.inputs))
            return Monomials(self.basis.degree, self.basis.interactions, origin, origin)
        if isinstance(self.basis, Smooth) and self.basis.knots is not None:
            return self.basis.learn(_KnotScan(scan.inputs, self.basis.knots))
        return self.basis.learn(_NoScan(scan.inputs, self.basis))


@dataclass(frozen=True, slots=True)
class _KnotScan:
    """Shows a smooth its own knots in place of the rows, so that it is centred on those."""

    inputs: Any
    knots: Any

    def __call__(self, function: Any, merge: Any) -> Any:
        rows = np.column_stack([self.knots] * len(self.inputs))
        return function(rows, np.arange(len(rows)))


@dataclass(frozen=True, slots=True)
class _NoScan:
    inputs: Any
    basis: Basis

    def __call__(self, function: Any, merge: Any) -> Any:
        raise OptionError(
            f"{self.basis!r} would take its constants from all the rows, which an Accumulator "
            "never has.\n  Give the centres and the width or scale, or the knots and the boundary."
        )
