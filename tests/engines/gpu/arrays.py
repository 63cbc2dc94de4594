"""The arrays that the tests of the device engine share."""

import array_api_strict as strict

from tests import hard_problems

ROWS = 9000  # Two chunks of two blocks, and a remainder.


def on_strict(values, device="device1"):
    return strict.asarray(values, device=strict.Device(device))


def ordinary(rows=ROWS, columns=4):
    problem = hard_problems.make("ordinary", rows, columns)
    return problem.X, problem.y
