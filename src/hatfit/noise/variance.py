"""Noise whose size varies: log σ is linear in some terms, or in log |ŷ|."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import log, sqrt
from typing import Any, TypeVar

import numpy as np

from hatfit.arguments import invalid, one_of
from hatfit.data.source import Batch
from hatfit.design.builder import design_of
from hatfit.design.counts import all_copies, one_copy
from hatfit.design.design import X_KEY, Design
from hatfit.design.named import array_places, with_named
from hatfit.design.outline import RowRule, model_plan
from hatfit.design.screen import Screen
from hatfit.design.units import time_kinds
from hatfit.engines.problem import Problem, RowMap
from hatfit.engines.rows import Rows
from hatfit.errors import DataError, FormulaError
from hatfit.formula.syntax import columns_of
from hatfit.formula.terms import expand, formula_columns, uses_dot
from hatfit.noise.likelihood import Maximum
from hatfit.noise.model import Parameter, Part, Pilot
from hatfit.numerics.arithmetic import HIGH, Stack
from hatfit.numerics.block import ROOTS, Block
from hatfit.numerics.double import Double
from hatfit.numerics.products import combinations, combine, matmul, times_transposed
from hatfit.numerics.types import Mask, Matrix, Vector
from hatfit.solvers.passes import Blocks, Columns

T = TypeVar("T")

FITTED = "fitted"
METHODS = ("REML", "ML")


@dataclass(frozen=True)
class Variance:
    """Noise whose standard deviation differs between rows, in a way that is estimated.

    Parameters
    ----------
    formula
        Terms in which log σ is linear, such as ``"~ log(x) + lab"``. With ``"fitted"``, σ is a
        power of the fitted value's size.
    method
        ``"REML"`` or ``"ML"``: the likelihood to maximise.

    Examples
    --------
    >>> import hatfit as hf
    >>> data = {"y": [1, 2, 3, 10, 20, 30], "lab": ["a", "a", "a", "b", "b", "b"]}
    >>> hf.fit("y ~ lab", data, noise=hf.Variance("~ lab")).noise.sigma.round(6)
    array([ 1.,  1.,  1., 10., 10., 10.])
    """

    formula: str
    method: str = "REML"

    def __post_init__(self) -> None:
        one_of("method", self.method, METHODS)
        if self.formula == FITTED:
            return
        if not isinstance(self.formula, str) or not self.formula.lstrip().startswith("~"):
            raise invalid("Variance's formula", 'such as "~ log(x)", or "fitted"', self.formula)
        terms = None if uses_dot(self.text) else expand(self.text, ())
        if terms is None or not terms.intercept or terms.offsets:
            raise FormulaError(
                f"Variance takes named terms and an intercept, not {self.formula!r}.\n"
                "  List the terms. For a known factor in the variance, give weights= as well."
            )

    @property
    def text(self) -> str:
        """The formula with a left side."""
        return f"`log sd` {self.formula.strip()}"

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the data that the formula names."""
        return () if self.formula == FITTED else formula_columns(self.text)[1:]


@dataclass(frozen=True, eq=False)
class Terms:
    """The columns [1 G] in which log σ is linear.

    Attributes
    ----------
    design
        None if the one column is log |ŷ|.
    places
        Where the columns that it names lie in X, if the model was fitted to an array.
    """

    design: Design | None
    places: Mapping[str, int]

    @staticmethod
    def of(variance: Variance, problem: Problem) -> "Terms":
        """Learn any levels and knots from a problem's rows."""
        if variance.formula == FITTED:
            return Terms(None, {})
        places = array_places(problem.design.array_names, variance.columns)
        reader = _Named(problem.rows, places)
        header = tuple(name for name in reader.head.columns if name in (*variance.columns, "pi"))
        times, rule = time_kinds(reader.head.columns), RowRule(missing="drop")
        (outline,) = model_plan((variance.text,), header, rule, times).outlines
        design = design_of(replace(outline, screen=problem.screen), reader).plain
        _require_predictors(design, problem.design)
        return Terms(replace(design, title=" ".join(variance.formula.split())), places)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column."""
        return ("(Intercept)", "log|fitted|") if self.design is None else self.design.names

    def block(self, batch: Batch, fitted: Vector | None) -> Block:
        """Return some rows. The fitted values are needed only if there is no design."""
        with np.errstate(all="ignore"):
            if self.design is not None:
                return self.design.block(with_named(batch, self.places), responses=False)
            assert fitted is not None
            return Block(len(batch), [Double(np.log(np.abs(fitted)))])


@dataclass(frozen=True, slots=True)
class _Named:
    """Reads rows in which some columns of X have names."""

    rows: Rows
    places: Mapping[str, int]

    @property
    def head(self) -> Batch:
        return with_named(self.rows.head, self.places)

    def scan(
        self,
        screen: Screen,
        function: Callable[[Batch], T],
        merge: Callable[[T, T], T],
        *,
        placeless: bool = False,
    ) -> T:
        places = self.places
        if places and not places.keys().isdisjoint(screen.columns):
            screen = replace(screen, columns=(X_KEY,), expressions=())
        return self.rows.scan(
            screen, lambda batch: function(with_named(batch, places)), merge, placeless=placeless
        )


@dataclass(frozen=True, eq=False)
class VarianceFunction(Part):
    """The fitted σ of each row, relative to their geometric mean.

    Attributes
    ----------
    row
        The combination of [1 G] that gives its logarithm.
    errors
        The standard error of each coefficient of log σ itself, or NaN where aliased.
    """

    terms: Terms
    row: Stack
    errors: Vector
    varies = True

    @property
    def description(self) -> str:  # noqa: D102
        design = self.terms.design
        return "sd a power of |fitted|" if design is None else f"log sd {design.title}"

    @property
    def count(self) -> int:  # noqa: D102
        return int(np.count_nonzero(~np.isnan(self.errors))) - 1

    @property
    def designs(self) -> tuple[Design, ...]:  # noqa: D102
        return () if self.terms.design is None or self.terms.places else (self.terms.design,)

    def coef(self, unit: float) -> Vector:
        """Return the coefficients of log σ."""
        coef = np.where(np.isnan(self.errors), np.nan, self.row[HIGH, 0, : len(self.errors)])
        coef[0] += log(unit)
        return coef

    def parameters(self, unit: float, critical: float) -> list[Parameter]:  # noqa: D102
        rows = zip(self.terms.names, self.coef(unit).tolist(), self.errors.tolist(), strict=True)
        return [
            Parameter(f"log sd: {n}", b, b - critical * e, b + critical * e) for n, b, e in rows
        ]

    def sd(self, unit: Vector | float, batch: Batch, fitted: Vector) -> Vector:  # noqa: D102
        with np.errstate(all="ignore"):
            return unit * np.exp(combine(self.terms.block(batch, fitted), self.row).high[:, 0])

    def weights(self, batch: Batch, fitted: Vector, residuals: Vector) -> Vector:  # noqa: D102
        return self.sd(1.0, batch, fitted) ** -2.0


@dataclass(frozen=True, eq=False)
class Covariates:
    """The terms of log σ in the fitted rows, made orthogonal, with mean zero and variance one.

    Attributes
    ----------
    model, mean
        The model's design, and the combination of its columns that gives ŷ if that is needed.
    basis
        Each covariate as a combination of [1 G].
    start
        A first guess at their coefficients: Harvey's regression of log |r| on them.
    """

    terms: Terms
    model: Design
    mean: Stack | None
    basis: Stack
    kept: Mask
    start: Vector

    @staticmethod
    def of(terms: Terms, pilot: Pilot, mean: Stack | None) -> "Covariates":
        """Make one pass."""
        problem, m, root = pilot.problem, len(terms.names), sqrt(pilot.nobs)
        design, unit = problem.design, pilot.solution.residual_norm / root
        residual = pilot.solution.residual_row(design.size, 0)

        def with_logs(block: Block, batch: Batch) -> Block:
            own = terms.block(batch, _fitted(design, mean, block, batch))
            _require_finite(terms, own, batch)
            roots = one_copy(block, counts := design.copies(batch)).roots()
            own = own if counts is None else all_copies(own, counts)
            sizes = np.abs(combine(block, residual).high[:, 0] * roots) / unit
            logs = Double(np.log(np.maximum(sizes, 0.2 / root)))  # Less is the fit's own error.
            places = (
                own.places if own.places is None else np.insert(own.places, m - own.sparse.width, m)
            )
            return replace(own, dense=[*own.dense, logs], places=places)

        def blocks(function: Callable[[Block], Any], merge: Callable[[Any, Any], Any]) -> Any:
            return problem.reduce(lambda *rows: function(with_logs(*rows)), merge, ordered=False)

        rounding = np.full(m + 1, 2.0**-46) if terms.design is None else terms.design.precision
        (found,) = Blocks(blocks).solve(Columns(m + 1, m, True, rounding))
        assert found.factorization is not None
        kept, inverse = np.flatnonzero(found.factorization.kept)[1:], found.factorization.inverse
        effects = times_transposed(found.fitted_row(m), found.factorization.root, m)[HIGH, 0, kept]
        basis = (
            (Double.rows_of(inverse[:, kept], m) * root).stacked() if len(kept) else inverse[:, :0]
        )
        return Covariates(terms, design, mean, basis, found.factorization.kept, effects / root)

    def __call__(self, block: Block, batch: Batch) -> Matrix:
        """Return each covariate's values in some of the model's rows."""
        if not len(self.start):
            return np.zeros((0, block.rows))
        own = self.terms.block(batch, _fitted(self.model, self.mean, block, batch))
        return combinations(own, self.basis)[HIGH, :, : block.rows]

    def reweighting(self, gamma: Vector) -> RowMap:
        """Return the map that divides each row by its relative σ."""

        def reweighted(block: Block, batch: Batch) -> Block:
            roots = np.exp(-np.einsum("k,ki->i", gamma, self(block, batch)))
            return replace(block, weights=roots * block.roots(), weighting=ROOTS)

        return reweighted

    def fitted(self, maximum: Maximum) -> VarianceFunction:
        """Return the function at the maximum, whose first parameters are these covariates'."""
        count, m = len(self.start), len(self.kept)
        gamma = Double(maximum.parameters[:count]).stacked()
        row = matmul(gamma, self.basis) if count else Double(np.zeros(m)).stacked()
        loadings = np.zeros((m, len(maximum.covariance)))
        loadings[:, :count], loadings[0, -1] = self.basis[HIGH, :, :m].T, 1.0
        errors = np.sqrt(np.einsum("ik,kl,il->i", loadings, maximum.covariance, loadings))
        return VarianceFunction(self.terms, row, np.where(self.kept, errors, np.nan))


def _fitted(design: Design, mean: Stack | None, block: Block, batch: Batch) -> Vector | None:
    return None if mean is None else design.with_offset(combine(block, mean)[:, 0], batch)


def _require_predictors(own: Design, model: Design) -> None:
    """Refuse terms of log σ whose likelihood would be none, or would lack its penalty."""
    if own.smooths:
        raise FormulaError(
            f"Variance cannot choose the smoothness of {own.smooths[0].name}.\n"
            "  Give it a curve with few columns, such as ns(x, 3)."
        )
    response = set(columns_of(model.responses[0].expression)) - set(model.inputs)
    if response and response <= set(own.inputs):
        raise FormulaError(
            f"Variance cannot depend on the response {min(response)!r}, whose own noise would bias "
            'the fit.\n  For noise that grows with the signal, use hf.Variance("fitted").'
        )


def _require_finite(terms: Terms, block: Block, batch: Batch) -> None:
    if all(
        np.isfinite(each).all() for each in (block.sparse.values, *(x.high for x in block.dense))
    ):
        return
    row, column = np.argwhere(~np.isfinite(block.in_full()))[0]
    if terms.design is None:
        raise DataError(
            f"the variance collapses to zero in {batch.place(row)}, where the fitted value is "
            'zero.\n  Leave that row out, or give Variance a formula such as "~ x".'
        )
    raise DataError(
        f"the variance's term {terms.names[column]} is not finite in {batch.place(row)}.\n"
        "  Change the term, or leave that row out."
    )
