import gc
import os

import pytest
from hypothesis import settings

# After each call, OpenBLAS's idle threads would spin for 0.1 s on the other workers' cores.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from searching the modules and tests, which live to the end."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
