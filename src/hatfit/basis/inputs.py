"""How basis functions take their inputs, and are named after them."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from hatfit.basis.base import Functions
from hatfit.basis.checks import require_inputs
from hatfit.numerics.double import Double
from hatfit.numerics.types import Matrix, Vector

# exp(-700) is 1e-304. Nearer to underflow, the exponential and all later arithmetic turn slow.
EXPONENT_LIMIT = 700.0


def by_input(x: Double, inputs: int) -> tuple[Matrix, Matrix]:
    """Return the high and low parts as new arrays, inputs by rows: one layout for the kernels."""
    require_inputs(inputs, x.high.shape[1])
    high = np.array(x.high.T, order="C")
    return high, np.zeros(high.shape) if x.low is None else np.array(x.low.T, order="C")


def numbered(function: str, inputs: Sequence[str], count: int) -> list[str]:
    """Name `count` functions of the same inputs as R does: ``bs(x)1``, ``bs(x)2``."""
    shown = inputs if len(inputs) <= 3 else (inputs[0], "...", inputs[-1])
    call = f"{function}({', '.join(shown)})"
    return [call] if count == 1 else [f"{call}{j}" for j in range(1, count + 1)]


class EachInput(Functions):
    """Functions of one variable, applied to each input in turn."""

    @abstractmethod
    def _input_count(self) -> int:
        """Return the number of inputs."""

    @abstractmethod
    def _names(self, k: int, name: str) -> list[str]:
        """Name the functions of input `k`."""

    @abstractmethod
    def _values(self, k: int, high: Vector, low: Vector) -> Matrix:
        """Evaluate the functions of input `k`, as functions by rows."""

    def names(self, inputs: Sequence[str]) -> list[str]:
        """Return the names of the first input's functions, then the second's, and so on."""
        require_inputs(self._input_count(), len(inputs))
        return [label for k, name in enumerate(inputs) for label in self._names(k, name)]

    def __call__(self, x: Double) -> Double:
        """Evaluate rows by inputs into rows by functions."""
        high, low = by_input(x, self._input_count())
        with np.errstate(all="ignore"):
            parts = [self._values(k, high[k], low[k]) for k in range(len(high))]
        return Double((parts[0] if len(parts) == 1 else np.concatenate(parts)).T)
