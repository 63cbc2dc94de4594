"""What estimands need from the fitted rows, and so what a saved model keeps of them."""

from contextlib import suppress

import numpy as np

from hatfit.basis.moments import Moments
from hatfit.data.source import Batch
from hatfit.errors import HatfitError
from hatfit.inference.estimands.smearing import Inverse, Smearing
from hatfit.inference.estimate import Averages, Estimate
from hatfit.inference.grid import Input, inputs_of
from hatfit.inference.residuals import Visit, over_rows
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import Block
from hatfit.numerics.types import Matrix, Vector

_NODES = 20  # They give the residuals' moments up to the 39th.


def averages_of(estimate: Estimate) -> Averages:
    """Return what to keep. If the rows can no longer be read, a model is saved without it."""
    means, residuals = dict(estimate.averages.means), estimate.averages.residuals
    if len(inputs_of(estimate)) > 1:
        with suppress(HatfitError, OSError, RuntimeError):
            means = input_means(estimate)
    with suppress(HatfitError, OSError, RuntimeError):
        residuals = found.residuals if (found := smearing_of(estimate)) else None
    if estimate.absorbed is not None and estimate.sandwich is not None:
        from hatfit.inference.covariance.absorbed import mean_meat

        with suppress(HatfitError, OSError, RuntimeError):
            return Averages(means, residuals, mean_meat(estimate))
    return Averages(means, residuals)


def smearing_of(estimate: Estimate) -> Smearing | None:
    """Return the way back to the response's original scale, or None if it is on that already."""
    inverse, kept = Inverse.of(estimate.design, estimate.response), estimate.averages.residuals
    if inverse.is_identity:
        return None
    if estimate.noise is not None and estimate.noise.varies:
        raise HatfitError(
            "smearing takes the residuals to be alike in all rows, and with hf.Variance they are "
            "not.\n  Undo the transform of the prediction and its limits, which gives the median."
        )
    if kept is None and estimate.problem is None:
        raise HatfitError(
            'scale="original" needs the residuals, and this model holds neither them nor its data.'
            "\n  Fit it to the data again, and save it on its own."
        )
    return Smearing(inverse, _residual_rule(estimate) if kept is None else kept)


def _residual_rule(estimate: Estimate) -> Matrix:
    """Return the Gaussian quadrature of the residuals' distribution, by Golub and Welsch."""

    def on_rows(visit: Visit) -> Moments:
        return Moments.of(visit.original.residuals.high, _NODES - 1, visit.counts)

    found = over_rows(estimate, on_rows, Moments.merge, ordered=False)
    nodes, vectors = np.linalg.eigh(np.diag(found.diagonal) + np.diag(found.beside, -1))
    nodes = np.clip(nodes + found.origin, found.least, found.greatest)
    return np.array([nodes, np.square(vectors[0])])


def input_means(estimate: Estimate) -> dict[str, float]:
    """Return the mean of each numeric input over the fitted rows. Weights play no part."""
    design = estimate.design
    inputs = [x for x in inputs_of(estimate) if x.extent is not None]
    if (known := _from_the_factor(estimate, inputs)) is not None:
        return known
    if estimate.problem is None:
        return dict(estimate.averages.means)
    origins = [x.extent[0] if x.extent else 0.0 for x in inputs]  # Sums about them keep digits.

    def on_block(_: Block, batch: Batch) -> Vector:
        counts = design.copies(batch)
        values = (x.positions(batch) - origin for x, origin in zip(inputs, origins, strict=True))
        sums = [np.nansum(own if counts is None else own * counts) for own in values]
        return np.array([*sums, len(batch) if counts is None else counts.sum()])

    *sums, count = estimate.problem.reduce(on_block, lambda a, b: a + b, ordered=False).tolist()
    return {x.name: o + own / count for x, o, own in zip(inputs, origins, sums, strict=True)}


def _from_the_factor(estimate: Estimate, inputs: list[Input]) -> dict[str, float] | None:
    """Read the means off the factor's first row, if the inputs are plain, unweighted columns."""
    design, solution, factorization = (
        estimate.design,
        estimate.solution,
        estimate.solution.factorization,
    )
    if not inputs:
        return {}
    places = [x.place or (x.name, 0) for x in inputs]
    if (
        factorization is None
        or not design.intercept
        or design.weights
        or solution.penalty
        or solution.binding
        or estimate.noise
        or any(key not in design.direct for key, _ in places)
    ):
        return None
    first = factorization.root[HIGH, 0]
    means = (float(first[design.direct[key].start + j] / first[0]) for key, j in places)
    return dict(zip((x.name for x in inputs), means, strict=True))
