"""The decorators that make kernels, and the steps that kernels call."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

from hatfit.numerics.cache import KernelCache
from hatfit.numerics.compiler import KernelCompiler, StepCompiler
from hatfit.numerics.types import Array

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so they need no reference counts. Fast math would delete the error
# terms that double-double arithmetic consists of.
_OPTIONS = {"_nrt": False, "fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_STEP_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": StepCompiler}

# Numba compiles a step anew for each integer constant that it is given, unless that is wrapped so.
variable = cast(Callable[[int], int], np.intp)


def kernel(function: F) -> F:
    """Compile a function on its first call, and cache it on disk. It runs without the GIL."""
    compiled = njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)  # Numba has no public way to change its cache.
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a step that only kernels call."""
    return cast(F, njit(forceinline=True, **_STEP_OPTIONS)(function))


def routine(function: F) -> F:
    """Compile a step that only kernels call, and that is too large to copy into each caller."""
    return cast(F, njit(**_STEP_OPTIONS)(function))


def read_only(values: Array) -> Array:
    """Prepare an input that may be the user's own. Numba would compile anew for a writable one."""
    view = np.ascontiguousarray(values).view()
    view.setflags(write=False)
    return view
