"""What a basis is: a request that learns from the data, and the functions that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices, Matrix, Vector

T = TypeVar("T")


class Scan(Protocol):
    """Passes over the inputs of a basis, which may be larger than memory."""

    @property
    def inputs(self) -> Sequence[str]:
        """The name of each input."""

    def __call__(self, function: Callable[[Matrix, Indices], T], merge: Callable[[T, T], T]) -> T:
        """Map `function` over the batches, on several threads, and merge the results in order.

        It is given finite values, rows by inputs and never empty, and each row's position in the
        source. Every call reads the data again.
        """


def with_counts(
    scan: Scan, function: Callable[[Matrix, Indices, Vector | None], T], merge: Callable[[T, T], T]
) -> T:
    """Make a pass in which a function is also told how many copies each row stands for.

    Only a scan with the method ``counted`` has such counts. Any other gives None.
    """
    if (counted := getattr(scan, "counted", None)) is not None:
        return counted(function, merge)  # type: ignore[no-any-return]
    return scan(lambda rows, positions: function(rows, positions, None), merge)


class Functions(ABC):
    """Basis functions with all their constants fixed.

    Each is a frozen dataclass of numbers, text, arrays and tuples, so that it can be saved.
    """

    @abstractmethod
    def names(self, inputs: Sequence[str]) -> list[str]:
        """Return a name for each function, given the names of the inputs."""

    @abstractmethod
    def __call__(self, x: Double) -> Double:
        """Evaluate rows by inputs into rows by functions, fastest in column-major order.

        Each row's values depend on that row alone, to the bit. NaN gives NaN, with no warning.
        """


class Basis(ABC):
    """A family of basis functions, whose centres, widths or knots may depend on the data."""

    @property
    def family(self) -> str:
        """What a term of these functions is called."""
        return type(self).__name__.lower()

    @property
    def is_shift_invariant(self) -> bool:
        """Whether adding a constant to an input leaves the columns as they are."""
        return False

    def in_units(self, seconds: Sequence[float | None]) -> "Basis":
        """Turn spans into numbers, given the seconds in the unit of each input that is a time."""
        return self

    @abstractmethod
    def learn(self, scan: Scan) -> Functions:
        """Fix the constants from the data."""
