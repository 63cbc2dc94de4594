"""The estimates of several responses or groups, whose statistics have a row for each."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hatfit.design.design import Design
from hatfit.inference.estimate import Estimate
from hatfit.inference.statistics import Statistics
from hatfit.numerics.types import Array


class Estimates(Statistics):
    """A stack of fits with the same columns. One `Estimate` may be built only when asked for."""

    @abstractmethod
    def __getitem__(self, k: int) -> Estimate: ...

    @abstractmethod
    def __len__(self) -> int: ...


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
    model_df, _robust_df = _gathered("model_df"), _gathered("robust_df")

    @property
    def robust_df(self) -> Array | None:
        """The degrees of freedom of each robust covariance's tests."""
        return None if self.each[0].sandwich is None else np.asarray(self._robust_df, float)

    @property
    def penalized(self) -> bool:
        """Whether any has a penalty."""
        return any(each.penalized for each in self.each)

    def __getitem__(self, k: int) -> Estimate:
        return self.each[k]

    def __len__(self) -> int:
        return len(self.each)
