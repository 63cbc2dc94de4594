"""The former home of `is_dask`."""

from hatfit.data.containers import is_dask

__all__ = ["is_dask"]
