"""What travels between the caller and the workers, packed as bytes."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle

from hatfit.errors import HatfitError


@dataclass(frozen=True, slots=True)
class Parcel:
    """A packed value. Dask neither looks inside, nor leaves its arrays unaligned in a message."""

    content: bytes

    @staticmethod
    def of(value: Any, *, without: tuple[type, ...] = ()) -> "Parcel":
        """Pack a value. Any object of a type in `without` that it reaches arrives as None."""
        if not without:
            return Parcel(cloudpickle.dumps(value))

        class Packer(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, part: Any) -> Any:
                return (
                    (_nothing, ()) if isinstance(part, without) else super().reducer_override(part)
                )

        Packer(packed := io.BytesIO()).dump(value)
        return Parcel(packed.getvalue())

    @staticmethod
    def outcome(function: Callable[..., Any], *arguments: Any) -> "Parcel":
        """Pack a call's result, or its complaint about the data.

        Raised in a task, that would be logged as a crash, and would race with earlier rows' own.
        """
        try:
            return Parcel.of(function(*arguments))
        except HatfitError as error:
            return Parcel.of(error)

    def open(self) -> Any:
        """Return the value, or raise it if it is an error."""
        value = pickle.loads(self.content)
        if isinstance(value, HatfitError):
            raise value
        return value

    def __sizeof__(self) -> int:
        return len(self.content)


def _nothing() -> None:
    return None
