"""What every noise model is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.engines.problem import Problem, RowMap
from hatfit.errors import DataError
from hatfit.numerics.gram import Gram
from hatfit.numerics.types import Vector
from hatfit.solvers import direct
from hatfit.solvers.solution import Factorization, Solution, Solved

Solver: TypeAlias = Callable[[Problem], Solved]
P = TypeVar("P", bound="Part")

_WHITENED_PRECISION = 1e-9


class Parameter(NamedTuple):
    """A parameter of the noise and its confidence limits, which are NaN at an end of its range."""

    name: str
    estimate: float
    lower: float
    upper: float


class Part:
    """What was learned about one aspect of the noise. It holds no data.

    Wherever a method takes `unit`, that is the standard deviation of a whitened row.
    """

    mixes_rows: ClassVar[bool] = False
    is_given: ClassVar[bool] = False
    varies: ClassVar[bool] = False

    @property
    def designs(self) -> tuple[Design, ...]:
        """Any designs by which `sd` reads the data."""
        return ()

    @property
    def description(self) -> str:
        """A few words for the summary."""
        raise NotImplementedError

    @property
    def count(self) -> int:
        """How many parameters it adds to the likelihood."""
        return 0

    def parameters(self, unit: float, critical: float) -> list[Parameter]:
        """Return its parameters, with limits that lie so many standard errors away."""
        return []

    def sd(self, unit: Vector | float, batch: Batch, fitted: Vector) -> Vector | float:
        """Return the standard deviation of an observation of weight one, in each of some rows."""
        return unit

    def weights(self, batch: Batch, fitted: Vector, residuals: Vector) -> Vector | float:
        """Return what it multiplies each fitted row's weight by. The residuals are √w r."""
        return 1.0


@dataclass(frozen=True, slots=True)
class FittedNoise:
    """The parts of a noise model, as they were learned.

    Attributes
    ----------
    method, likelihood
        The likelihood that was maximised, and the one that the fit reports: ``"REML"``, ``"ML"``,
        or None for none.
    """

    parts: tuple[Part, ...]
    method: str | None = None
    likelihood: str | None = "ML"

    @property
    def varies(self) -> bool:
        """Whether the size of the noise was found to differ between rows."""
        return any(part.varies for part in self.parts)

    @property
    def is_given(self) -> bool:
        """Whether the user gave the fitted rows' noise, so that it says little of new rows."""
        return any(part.is_given for part in self.parts)

    @property
    def designs(self) -> tuple[Design, ...]:
        """Any designs by which `sd` reads the data."""
        return tuple(design for part in self.parts for design in part.designs)

    @property
    def mixes_rows(self) -> bool:
        """Whether a whitened row is made of several rows of the data."""
        return any(part.mixes_rows for part in self.parts)

    @property
    def count(self) -> int:
        """The number of estimated parameters, other than the scale."""
        return sum(part.count for part in self.parts)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the data that `sd` reads."""
        return tuple(name for design in self.designs for name in design.inputs)

    @property
    def description(self) -> str:
        """A few words for the summary."""
        return ", ".join(part.description for part in self.parts)

    def part(self, kind: type[P]) -> P | None:
        """Return the part of some kind, if there is one."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def sd(self, unit: float, batch: Batch, fitted: Vector) -> Vector | float:
        """Return the standard deviation of an observation of weight one, in each of some rows."""
        sd: Vector | float = unit
        for part in self.parts:
            sd = part.sd(sd, batch, fitted)
        return sd


@dataclass(frozen=True, slots=True, eq=False)
class Pilot:
    """A problem that knows its sample, and the ordinary fit from which the noise is learned."""

    problem: Problem
    solution: Solution

    @staticmethod
    def of(problem: Problem) -> "Pilot":
        """Make the first pass, and fit with no penalty or constraint."""
        problem, _, equations = direct.summed(problem)
        return Pilot(problem, direct.solve(equations)[0])

    @property
    def factorization(self) -> Factorization:
        """The orthonormal basis of the columns, before any whitening."""
        assert self.solution.factorization is not None
        return self.solution.factorization

    @property
    def nobs(self) -> int:
        """The number of rows."""
        assert self.problem.sample is not None
        return self.problem.sample.nobs

    def require_residuals(self, parameters: int) -> None:
        """Refuse a fit that leaves too little noise to learn a scale and so many parameters."""
        n, rank = self.nobs, self.factorization.rank
        if n - rank <= parameters:
            raise DataError(
                f"{n:,} rows are too few for {rank:,} coefficient(s) and {parameters + 1} "
                "parameter(s) of the noise.\n  Use fewer terms, or leave out noise=."
            )
        if self.solution.residual_norm <= 2.0**-50 * self.solution.explained_norm:
            raise DataError(
                "the variance collapses to zero: the model fits every row exactly, so there is no "
                "noise to model.\n  Leave out noise=."
            )

    def solve_whitened(
        self, solve: Solver, row_map: RowMap, log_determinant: float, gram: Gram | None = None
    ) -> Solved:
        """Solve on the rows that a map whitens. It adds so much to log |V|."""
        design, sample = self.problem.design, self.problem.sample
        assert sample is not None
        sample = sample._replace(log_weights=sample.log_weights - log_determinant)
        whitened = replace(self.problem.mapped(row_map), sample=sample)
        if (aliased := np.flatnonzero(~self.factorization.kept[1:]) + 1).size:
            # Differences of rows magnify rounding, which must not make these columns independent.
            precision, design = design.precision.copy(), replace(design)
            precision[aliased] = np.maximum(precision[aliased], _WHITENED_PRECISION)
            vars(design)["precision"] = precision
        return solve(replace(whitened, design=design, gram=gram))._replace(problem=whitened)


class NoiseModel(Protocol):
    """A kind of noise, with the user's settings."""

    @property
    def features(self) -> list[str]:
        """What the user calls it, for the table of combinations."""

    def fit(self, pilot: Pilot, solve: Solver) -> tuple[Solved, FittedNoise]:
        """Learn the noise, and return what `solve` makes of the rows that it maps."""
