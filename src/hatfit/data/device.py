"""Arrays of other libraries, such as PyTorch and CuPy, which may lie on another device."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hatfit.data.containers import library_of
from hatfit.errors import DataError, HatfitError
from hatfit.numerics.types import Array

Tensor: TypeAlias = Any  # An array of any library that follows the array API standard.


def on_host(array: Tensor) -> bool:
    """Tell whether NumPy can read an array where it lies."""
    if library_of(array) == "torch":
        return bool(array.device.type == "cpu")
    try:
        np.asarray(array)
    except (TypeError, ValueError, RuntimeError):
        return False
    return True


def to_host(array: Tensor) -> Array:
    """Return an array's values, without a copy if they are on the host already."""
    if library_of(array) == "torch":
        wider = array.float() if str(array.dtype) == "torch.bfloat16" else array  # NumPy lacks it.
        return np.asarray(wider.numpy(force=True))
    if library_of(array) == "cupy":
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
    """Return rows of real numbers where they lie on a device, and anything else on the host."""
    if array.ndim in (1, 2) and array.shape[0] and not on_host(array):
        array = array.detach() if library_of(array) == "torch" else array
        if (dtype := readable(array[:1, ...], name).dtype).kind != "c":
            return DeviceColumn(array, Device.of(array), dtype)
    return readable(array, name)


def like(array: Tensor, values: Array) -> Tensor:
    """Return values from the host as the same kind of array as another, on its device."""
    if library_of(array) == "torch" and on_host(array):  # This needs no further package.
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
