"""The `prior` option: a `Prior`, or an earlier fit whose posterior is carried on."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from hatfit.api.formulas import TableModel
from hatfit.arguments import invalid
from hatfit.basis.base import Basis, Functions, Scan
from hatfit.basis.polynomial import Monomials
from hatfit.design.design import Absorbing, Design, kind_of
from hatfit.design.outline import Outline
from hatfit.design.variables import Expansion
from hatfit.engines.problem import Problem
from hatfit.errors import DataError, OptionError
from hatfit.inference.estimate import Estimate
from hatfit.model.fit import Fit
from hatfit.numerics.double import Double
from hatfit.numerics.products import matmul, times_transposed
from hatfit.solvers.penalized.augmented import users_columns
from hatfit.solvers.penalty import PenaltyBlock, PriorRows
from hatfit.solvers.prior import Prior, listed, prior_block

T = TypeVar("T")


def prior_of(given: Any) -> PriorRows:
    """Check the option."""
    if isinstance(given, Prior):
        return given
    if not isinstance(given, Fit):
        raise invalid("prior", "hf.Prior(...) or an earlier Fit of one response", given)
    estimate = given._estimate
    if estimate.constrained:
        raise OptionError("a fit with constraints cannot be a prior, as it is not Gaussian.")
    if not estimate.scale > 0:
        raise OptionError(
            "the earlier fit cannot be a prior, as its rows left nothing to measure the noise by.\n"
            "  Give it sigma=, or more rows."
        )
    return Earlier(estimate)


@dataclass(frozen=True, eq=False)
class Earlier:
    """An earlier fit as a prior. The new fit keeps its levels, centres and knots."""

    estimate: Estimate

    def block(self, design: Design) -> PenaltyBlock | None:
        """Return the rows of its factor, which also say which directions it leaves flat."""
        estimate, earlier = self.estimate, self.estimate.design
        _require_same_columns(earlier, design)
        if estimate.sandwich is not None:
            known = ~np.isnan(estimate.coef)
            cov = np.where(np.outer(known, known), estimate.covariance(), 0.0)
            cov[~known, ~known] = np.inf
            return Prior(np.nan_to_num(estimate.coef), cov=cov).block(design)
        m, factorization = earlier.predictors, estimate.factorization
        root, mean = factorization.root[:, factorization.kept], estimate.solution.fitted_row(m)
        if earlier.expansion is not None:
            root = times_transposed(root, users_columns(earlier)[:, :m], m)
            mean = matmul(mean, earlier.expansion[:, :m])
        rows = Double.rows_of(root, m)[:, earlier.shown] / estimate.scale
        return prior_block(design, rows, Double.rows_of(mean, m)[0, earlier.shown])

    def bases(self, basis: Any) -> Any:
        """Return the `basis` option, with what the earlier fit learned for it."""
        given = list(basis) if isinstance(basis, list | tuple) else [basis]
        learned = _functions(self.estimate.design)
        if basis is None or len(given) != len(learned):
            return basis
        pairs = zip(given, learned, strict=True)
        return [_Inherited(each, own) if isinstance(each, Basis) else each for each, own in pairs]

    def model(self, model: T) -> T | Problem:
        """Give a formula the earlier fit's terms, if it is the same formula."""
        earlier = self.estimate.design
        if not isinstance(model, TableModel) or not _has_terms_of(model.outline, earlier):
            return model
        columns = model.rows.head.columns
        for name, kind in earlier.inputs.items():
            now = kind_of(columns[name])
            if now != kind and {now, kind} & {"date", "time", "duration"}:
                raise DataError(
                    f"column {name!r} held {kind}s in the earlier fit, and now holds {now}s.\n"
                    "  Give it as numbers, in the same units both times."
                )
        outline, absorbed = model.outline, earlier.absorbed and Absorbing(earlier.absorbed.factors)
        design = replace(earlier, title=outline.title, weights=outline.weights, absorbed=absorbed)
        design = replace(design, counts=outline.screen.counts, subset=outline.screen.subset)
        return Problem(design, model.rows, outline.screen)


@dataclass(frozen=True)
class _Inherited(Basis):
    """A basis that takes from an earlier fit whatever it would learn from the rows."""

    basis: Basis
    learned: Functions

    @property
    def family(self) -> str:
        return self.basis.family

    def in_units(self, seconds: Any) -> Basis:
        return replace(self, basis=self.basis.in_units(seconds))

    def learn(self, scan: Scan) -> Functions:
        watched = _WatchedScan(scan)
        try:
            own = self.basis.learn(watched)
        except DataError:  # The new rows may be too few to learn from.
            return self.learned
        alike = own.names(scan.inputs) == self.learned.names(scan.inputs)
        return self.learned if watched.used and alike else own


class _WatchedScan:
    def __init__(self, scan: Scan) -> None:
        self.inputs, self.used, self._scan = scan.inputs, False, scan

    def __call__(self, function: Any, merge: Any) -> Any:
        self.used = True
        return self._scan(function, merge)


def _has_terms_of(outline: Outline, earlier: Design) -> bool:
    formula, absorbed = outline.formula, earlier.absorbed.factors if earlier.absorbed else ()
    terms = [[outline.variables[x] for x in term] for term in formula.terms]
    return (
        terms == [[variable.label for variable in term.variables] for term in earlier.terms]
        and formula.responses == tuple(y.expression for y in earlier.responses)
        and (formula.intercept, formula.offsets) == (earlier.intercept, earlier.offsets)
        and formula.absorbed == absorbed
    )


def _functions(design: Design) -> list[Functions]:
    variables = [v for term in design.terms for v in term.variables] + [v for _, v in design.inner]
    return [variable.functions for variable in variables if isinstance(variable, Expansion)]


def _require_same_columns(earlier: Design, design: Design) -> None:
    if earlier.names != design.names:
        raise OptionError(
            f"the prior is a fit of {listed(earlier.names)}, but this model has "
            f"{listed(design.names)}.\n  Fit the same model, or write the prior as hf.Prior(...)."
        )
    if not _same(_functions(earlier), _functions(design)):
        raise OptionError(
            "the prior is a fit with other centres, widths or knots, so its coefficients mean "
            "something else.\n  Give the same formula or basis both times."
        )


def _same(a: Any, b: Any) -> bool:
    """Compare learned functions. Powers are the user's own, wherever they are centred."""
    if a is b or (isinstance(a, Monomials) and isinstance(b, Monomials)):
        return True
    if is_dataclass(a) and type(a) is type(b):
        return all(_same(getattr(a, each.name), getattr(b, each.name)) for each in fields(a))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return callable(a) or np.array_equal(a, b)
