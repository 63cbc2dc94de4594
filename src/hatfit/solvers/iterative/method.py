"""What the iterative solvers have in common: their options, and the form of their iterations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from hatfit.arguments import invalid, is_count, is_number, unknown_option
from hatfit.errors import OptionError
from hatfit.solvers.iterative.history import Progress
from hatfit.solvers.iterative.objective import Objective, Point


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The options of every iterative solver. `GD` explains them."""

    name: ClassVar[str]
    budget: ClassVar[int] = 10_000
    # Progress is too slow if so many iterations do not shrink the gradient tenfold.
    window: ClassVar[int] = 50
    # Whether the solver needs coordinates in which a sparse row touches only its own columns.
    local_steps: ClassVar[bool] = False

    tol: float = 1e-7
    max_iter: int | None = None
    precondition: bool | Literal["diagonal", "full"] | None = None
    start: Any = field(default=None, compare=False)
    callback: Callable[[Progress], object] | None = None
    path: bool | Literal["updates"] | None = None

    def __new__(cls, *_: Any, **options: Any) -> Self:  # noqa: D102
        known = [name for name in cls.__dataclass_fields__ if name not in _CONSTANTS]
        for name in sorted(options.keys() - known):
            raise unknown_option(cls.__name__, name, known)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        self.require("tol", is_number(self.tol, 0, 1), "a number from 0 up to but not 1")
        valid = self.max_iter is None or is_count(self.max_iter, 0)
        self.require("max_iter", valid, "a count from 0")
        valid = isinstance(self.precondition, bool | None) or str(self.precondition) in _STRENGTHS
        self.require("precondition", valid, "True, False, 'diagonal' or 'full'")
        self.require("callback", self.callback is None or callable(self.callback), "a function")
        valid = isinstance(self.path, bool | None) or (self.name, str(self.path)) == (
            "sgd",
            "updates",
        )
        self.require("path", valid, "None, True or False, or for SGD 'updates'")
        if not self.tol and self.max_iter is None and self.callback is None:
            raise OptionError("tol=0 never stops by itself. Give max_iter too.")

    def require(self, option: str, valid: bool, wanted: str) -> None:
        """Refuse an option's value unless it is valid."""
        if not valid:
            raise invalid(option, wanted, getattr(self, option))

    @property
    def preconditioning(self) -> bool | str:
        """What `precondition` comes to: a given step is in the user's units, and keeps its own."""
        if getattr(self, "step", None) is None:
            return True if self.precondition is None else self.precondition
        return "diagonal" if self.precondition is True else self.precondition or False

    @property
    def adapts(self) -> bool:
        """Whether slow progress moves it to a stronger preconditioner."""
        return self.preconditioning is True

    @property
    def planned(self) -> int | None:
        """The iterations after which a fit is returned, converged or not."""
        return self.max_iter

    @abstractmethod
    def iterates(self, objective: Objective, start: Point) -> Iterator[Point]:
        """Yield the point after each iteration, without end."""

    def remedy(self) -> str:
        """Say what would help if the budget runs out."""
        if self.preconditioning in (False, "diagonal"):
            return "Leave precondition at its default"
        return "Add a ridge penalty if columns are nearly dependent"


_CONSTANTS = ("name", "budget", "window", "local_steps")
_STRENGTHS = ("diagonal", "full")


def is_step(value: object) -> bool:
    """Tell whether a value is a step length, or None to have one chosen."""
    return value is None or (is_number(value, 0) and value != 0)
