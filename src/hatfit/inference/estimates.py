"""The estimates of several responses or groups, whose statistics have a row for each."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hatfit.design.design import Design
from hatfit.inference import residuals as per_row
from hatfit.inference.estimate import Estimate
from hatfit.inference.statistics import Statistics
from hatfit.numerics.types import Array, Floats, Matrix


class Estimates(Statistics):
    """A stack of fits with the same columns. One `Estimate` may be built only when asked for."""

    @abstractmethod
    def __getitem__(self, k: int) -> Estimate: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def without_data(self) -> "Estimates":
        """Return the estimates as they are saved or pickled."""

    @property
    def shares_covariance(self) -> bool:
        """Whether they share rows and factorization, and their covariances differ in scale."""
        return False

    @cached_property
    def negated(self) -> Floats:
        """The `Solution.negated` of each fit, one to a row."""
        m = self.design.predictors
        return np.concatenate([self[k].solution.negated[:, :, :m] for k in range(len(self))], 1)

    def row_values(self, *, residuals: bool) -> Matrix:
        """Return the residuals or the fitted values, with a column for each fit."""
        values = per_row.residuals if residuals else per_row.fitted
        return np.column_stack([values(self[k]) for k in range(len(self))])


def _gathered(name: str) -> Any:
    def gather(self: "Listed") -> Array:
        return np.array([getattr(each, name) for each in self.each])

    return cached_property(gather)


@dataclass(frozen=True, eq=False)
class Listed(Estimates):
    """Estimates that are already built. `design` has all their responses."""

    design: Design
    each: Sequence[Estimate]

    coef, se = _gathered("coef"), _gathered("se")
    residual_norm, explained_norm = _gathered("residual_norm"), _gathered("explained_norm")
    nobs, log_weights = _gathered("nobs"), _gathered("log_weights")
    model_df = _gathered("model_df")

    @cached_property
    def robust_df(self) -> Array | None:
        """The degrees of freedom of each robust covariance's tests."""
        is_robust = any(each.sandwich for each in self.each)
        return np.array([each.test_df for each in self.each], float) if is_robust else None

    @property
    def penalized(self) -> bool:
        """Whether any has a penalty."""
        return any(each.penalized for each in self.each)

    @cached_property
    def shares_covariance(self) -> bool:
        """See `Estimates`."""
        factorization = self.each[0].solution.factorization
        alike = (
            each.solution.factorization is factorization and not each.sandwich and not each.absorbed
            for each in self.each
        )
        return factorization is not None and all(alike)

    def without_data(self) -> "Listed":
        """See `Estimates`."""
        return replace(self, each=[each.without_data() for each in self.each])

    def __getitem__(self, k: int) -> Estimate:
        return self.each[k]

    def __len__(self) -> int:
        return len(self.each)
