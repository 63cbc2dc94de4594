"""Arrays of other libraries, such as PyTorch and CuPy, which may lie on another device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hatfit.data.arrays import ArraySource, as_numbers
from hatfit.data.source import Batch
from hatfit.errors import DataError, HatfitError
from hatfit.numerics.types import Array

Tensor: TypeAlias = Any  # An array of any library that follows the array API standard.


def _is_from(library: str, array: Tensor) -> bool:
    return any(cls.__module__.partition(".")[0] == library for cls in type(array).__mro__)


def on_host(array: Tensor) -> bool:
    """Tell whether NumPy can read an array where it lies."""
    if _is_from("torch", array):
        return bool(array.device.type == "cpu")
    try:
        np.asarray(array)
    except (TypeError, ValueError, RuntimeError):
        return False
    return True


def to_host(array: Tensor) -> Array:
    """Return an array's values, without a copy if they are on the host already."""
    if _is_from("torch", array):
        wider = array.float() if str(array.dtype) == "torch.bfloat16" else array  # NumPy lacks it.
        return np.asarray(wider.numpy(force=True))
    if _is_from("cupy", array):
        return np.asarray(array.get())
    return np.asarray(array) if on_host(array) else np.from_dlpack(array, device="cpu")


def readable(array: Tensor, name: str) -> Array:
    """Return an argument's values on the host, or say why they cannot be read."""
    try:
        return to_host(array)
    except (TypeError, RuntimeError, BufferError) as error:
        raise DataError(
            f"{name} cannot be read: {error}\n  Give a dense array of real numbers."
        ) from error


@dataclass(frozen=True, slots=True)
class Device:
    """A device, and the array API namespace of a library that computes on it."""

    xp: Any
    place: Any

    @staticmethod
    def of(array: Tensor) -> "Device":
        """Return where an array lies."""
        try:
            from array_api_compat import array_namespace
        except ModuleNotFoundError as error:
            raise HatfitError(
                f"an array on {array.device} needs the package array-api-compat.\n"
                '  Run pip install "hatfit[gpu]", or move the array to the host.'
            ) from error
        return Device(array_namespace(array), array.device)

    @property
    def has_float64(self) -> bool:
        """Whether it computes in float64, as Apple's GPUs do not."""
        info = self.xp.__array_namespace_info__()
        return "float64" in info.dtypes(device=self.place, kind="real floating")

    def current(self) -> AbstractContextManager[Any]:
        """Return the context in which to compute. CuPy runs on its current device alone."""
        return self.place if self.xp.__name__.endswith("cupy") else nullcontext()

    def put(self, values: Array) -> Tensor:
        """Copy numbers from the host, in float64 if the device has it."""
        own = np.array(values, np.float64 if self.has_float64 else np.float32, order="C")
        return self.xp.asarray(own, device=self.place)

    def floats(self, column: "DeviceColumn | Array", rows: slice) -> Tensor:
        """Return some rows as a float64 matrix on this device. It may be the user's own memory."""
        if isinstance(column, DeviceColumn) and column.device == self:
            part = self.xp.astype(column.array[rows, ...], self.xp.float64, copy=False)
        else:
            part = self.put(column[rows])
        return part if part.ndim == 2 else part[:, None]


@dataclass(frozen=True, slots=True, eq=False)
class DeviceColumn:
    """A vector or a matrix that stays on its device. A slice of it is a copy on the host."""

    array: Tensor
    device: Device
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self.array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def reshape(self, *shape: int) -> "DeviceColumn":
        """Return the same values in another shape."""
        with self.device.current():
            return DeviceColumn(self.device.xp.reshape(self.array, shape), self.device, self.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))  # The standard does not clip a slice.
        return to_host(self.array[start:stop, ...])


def left_in_place(array: Tensor, name: str) -> DeviceColumn | Array:
    """Check an array as `as_numbers` does, but leave its rows on their device."""
    if array.ndim not in (1, 2) or not array.shape[0] or on_host(array):
        return as_numbers(array, name)
    array = array.detach() if _is_from("torch", array) else array
    return DeviceColumn(array, Device.of(array), as_numbers(array[:1, ...], name).dtype)


def like(array: Tensor, values: Array) -> Tensor:
    """Return values from the host as the same kind of array as another, on its device."""
    if _is_from("torch", array) and on_host(array):  # This needs no further package.
        import torch

        return torch.from_numpy(values)
    if on_host(array):
        namespace = getattr(array, "__array_namespace__", lambda: np)()
        return namespace.asarray(values, device=getattr(array, "device", None))
    return Device.of(array).put(values)


def side_by_side(vectors: list[Tensor]) -> Tensor:
    """Join vectors into a matrix of their kind, on their device."""
    if on_host(vectors[0]):
        return like(vectors[0], np.column_stack([to_host(vector) for vector in vectors]))
    device = Device.of(vectors[0])
    with device.current():
        return device.xp.stack(vectors, axis=1)


class DeviceSource(ArraySource):
    """Arrays of equal length, of which some are copied to the host a batch at a time."""

    __slots__ = ()

    def batches(self, rows: int) -> Iterator[Batch]:
        """Yield all rows in order, `rows` at a time."""
        whole = Batch(self.columns, range(self.rows))
        return (whole[start : start + rows] for start in range(0, self.rows, rows))
