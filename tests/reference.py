"""The folder of outside reference cases, which lies beside the checkout and is not part of it."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("HATFIT_REFERENCE", Path(__file__).parents[2] / "shared" / "reference"))


def folder(name):
    """Return the `nist` or `r` folder. Without it a test is skipped, or fails under `.ci/run`."""
    path = ROOT / name
    if not path.is_dir():
        reason = f"the reference cases are not in {ROOT}; set HATFIT_REFERENCE to their folder"
        (pytest.fail if os.environ.get("HATFIT_REQUIRE_REFERENCE") else pytest.skip)(reason)
    return path
