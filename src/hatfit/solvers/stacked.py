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
        Each response's solution, or just one that has the other fields of them all.
    negated
        High parts above low parts.
    """

    records: Sequence[Solution]
    coef: Matrix
    negated: Floats
    residual_norm: Vector
    explained_norm: Vector
    digits: Vector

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
        if len(self.records) < len(self):
            return [(self.records[0].factorization, np.arange(len(self)))]
        sharing: dict[Factorization | None, list[int]] = {}
        for k, each in enumerate(self.records):
            sharing.setdefault(each.factorization, []).append(k)
        return [(factorization, np.array(places)) for factorization, places in sharing.items()]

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
        if len(self.records) == len(self):
            return self.records[k]
        coef, negated = self.coef[k].copy(), stack(1, self.coef.shape[1])
        negated[:, 0, : len(coef)] = self.negated[:, k]
        return self.records[0]._replace(
            coef=coef,
            negated=negated,
            residual_norm=float(self.residual_norm[k]),
            explained_norm=float(self.explained_norm[k]),
            digits=float(self.digits[k]),
        )
