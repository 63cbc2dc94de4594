"""The solutions of several responses, as arrays with a row for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hatfit.numerics.arithmetic import stack
from hatfit.numerics.types import Floats, Indices, Matrix, Vector
from hatfit.solvers.solution import Factorization, Solution


@dataclass(frozen=True, eq=False)
class StackedSolutions(Sequence[Solution]):
    """The fields of each response's `Solution`, which is built only when asked for.

    Attributes
    ----------
    records
        Each response's solution, or else a few that have the other fields of them all.
    negated
        High parts above low parts.
    which
        The record of each response, if they are shared.
    free
        Under constraints, the solutions without them.
    """

    records: Sequence[Solution]
    coef: Matrix
    negated: Floats
    residual_norm: Vector
    explained_norm: Vector
    digits: Vector
    which: Indices | None = None
    free: "StackedSolutions | None" = None

    @staticmethod
    def of(solutions: Sequence[Solution]) -> "StackedSolutions":
        """Stack some solutions, unless they are stacked already."""
        if isinstance(solutions, StackedSolutions):
            return solutions
        coef = np.array([each.coef for each in solutions])
        negated = np.concatenate([each.negated[:, :, : coef.shape[1]] for each in solutions], 1)
        norms = [(each.residual_norm, each.explained_norm, each.digits) for each in solutions]
        return StackedSolutions(solutions, coef, negated, *np.array(norms).T)

    def by_factorization(self) -> list[tuple[Factorization | None, Indices]]:
        """Return each factorization, with the responses that have it."""
        numbers: dict[Factorization | None, int] = {}
        own = np.array([numbers.setdefault(r.factorization, len(numbers)) for r in self.records])
        own = own if self.which is None else own[self.which]
        return [(self.record(places[0]).factorization, places) for places in places_of(own)]

    def record(self, k: int) -> Solution:
        """Return a solution that has response k's fields, apart from those in the arrays."""
        return self.records[k if self.which is None else self.which[k]]

    def put(self, places: Indices, others: "StackedSolutions") -> None:
        """Overwrite some rows. Only the solver that makes the stack may do that."""
        self.coef[places], self.negated[:, places] = others.coef, others.negated
        self.residual_norm[places], self.digits[places] = others.residual_norm, others.digits
        self.explained_norm[places] = others.explained_norm

    def __len__(self) -> int:
        return len(self.coef)

    def __getitem__(self, k: Any) -> Any:
        if isinstance(k, slice):
            return [self[each] for each in range(len(self))[k]]
        record = self.record(k)
        if self.which is None:
            return record
        if record.binding is not None and self.free is not None:
            record = record._replace(binding=record.binding._replace(free=self.free[k]))
        coef, negated = self.coef[k].copy(), stack(1, self.coef.shape[1])
        negated[:, 0, : len(coef)] = self.negated[:, k]
        return record._replace(
            coef=coef,
            negated=negated,
            residual_norm=float(self.residual_norm[k]),
            explained_norm=float(self.explained_norm[k]),
            digits=float(self.digits[k]),
        )


def places_of(numbers: Indices) -> list[Indices]:
    """Return the places that hold each distinct number, from the least to the greatest."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
