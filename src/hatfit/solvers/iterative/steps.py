"""The kernels of stochastic steps, each of which costs only its batch's entries."""

from typing import NamedTuple

from hatfit.numerics.compile import inline, kernel, routine
from hatfit.numerics.types import Indices, Matrix, Vector
from hatfit.solvers.iterative.sweeps import Panel, add_rows_gradient


class EpochState(NamedTuple):
    """The state of an epoch of stochastic steps, each z ← z − step · (G + K z + offset).

    G is the batch's gradient at the combination `base` + `move`, where `move` is z in the
    panel's columns. Steps use either the matrices or, if those are empty, the diagonals.

    Attributes
    ----------
    matrix, transposed, scales
        What carries z to `move`.
    penalty_hessian, penalty_diagonal
        K, the curvature of the penalty.
    total, stamps, steps
        The sum of z over the steps so far, the step up to which each entry of z and of that sum
        is current, and the number of steps.
    """

    z: Vector
    base: Vector
    move: Vector
    offset: Vector
    matrix: Matrix
    transposed: Matrix
    penalty_hessian: Matrix
    scales: Vector
    penalty_diagonal: Vector
    total: Vector
    stamps: Indices
    steps: Indices


@routine
def _catch_up(state: EpochState, j: int, step: float) -> None:
    """Take at once the steps in which column j had no entry: each is z ← (1 − c) z − b."""
    k = float(state.steps[0] - state.stamps[j])
    c, b, z = step * state.penalty_diagonal[j], step * state.offset[j], state.z[j]
    if c * k < 1e-4:  # The closed forms would cancel, so take their series.
        series = k * (1.0 - c * (k - 1.0) / 2.0 * (1.0 - c * (k - 2.0) / 3.0))
        summed = k * (k + 1.0) / 2.0 * (1.0 - c * (k - 1.0) / 3.0)
    else:
        series = (1.0 - (1.0 - c) ** k) / c
        summed = (k - (1.0 - c) * series) / c
    state.total[j] += z * (1.0 - c) * series - b * summed
    state.z[j], state.stamps[j] = z - (c * z + b) * series, state.steps[0]
    state.move[j] = state.base[j] + state.scales[j] * state.z[j]


@inline
def _step_one(state: EpochState, j: int, step: float, share: float, sums: Vector) -> None:
    if state.stamps[j] < state.steps[0]:
        slope = state.scales[j] * sums[j] * share + state.penalty_diagonal[j] * state.z[j]
        state.z[j] -= step * (slope + state.offset[j])
        state.total[j] += state.z[j]
        state.move[j] = state.base[j] + state.scales[j] * state.z[j]
        state.stamps[j], sums[j] = state.steps[0], 0.0


@routine
def _add_rows(matrix: Matrix, factors: Vector, scale: float, out: Vector) -> None:
    for k in range(len(matrix)):
        factor = scale * factors[k]
        for j in range(matrix.shape[1]):
            out[j] += factor * matrix[k, j]


@routine
def _step_all(state: EpochState, step: float, share: float, sums: Vector) -> None:
    z, move = state.z, state.move
    for k in range(len(z)):  # `move` is made anew below, so it can hold the slope until then.
        move[k] = state.offset[k]
    _add_rows(state.transposed, sums, share, move)
    _add_rows(state.penalty_hessian, z, 1.0, move)
    for k in range(len(z)):
        z[k] -= step * move[k]
        state.total[k] += z[k]
    for j in range(len(move)):
        move[j], sums[j] = state.base[j], 0.0
    _add_rows(state.matrix, z, 1.0, move)


@kernel
def descend(
    panel: Panel, first: int, last: int, shifts: Vector, shifted: bool, state: EpochState,
    step: float, batch: int, even: bool, scratch: Vector, sums: Vector,
) -> None:  # fmt: skip
    """Take a step for each batch of some rows. If `even`, a short batch takes a shorter step.

    With diagonals, a step touches the dense columns and the batch's own entries, and no others.
    """
    lazy, columns = not len(state.matrix), panel.columns
    for start in range(first, last, batch):
        stop, entries = min(start + batch, last), range(0)
        if lazy and len(panel.starts):
            entries = range(panel.starts[start], panel.starts[stop])
        for a in entries:
            _catch_up(state, panel.dense + columns[a], step)
        add_rows_gradient(panel, start, stop, shifts, shifted, state.move, scratch, sums)
        state.steps[0] += 1
        share = 1.0 / (batch if even else stop - start)
        if not lazy:
            _step_all(state, step, share, sums)
        for j in range(panel.dense * lazy):
            _step_one(state, j, step, share, sums)
        for a in entries:
            _step_one(state, panel.dense + columns[a], step, share, sums)


@kernel
def finish_epoch(state: EpochState, step: float) -> None:
    """Bring every column up to date."""
    for j in range(len(state.scales)):
        _catch_up(state, j, step)
