"""The fitted rows as points in a plane: each one if they are few, or else counts in a grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hatfit.basis.sample import scrambled
from hatfit.data.source import Batch
from hatfit.inference.estimate import Estimate
from hatfit.inference.residuals import Visit, each_row, over_rows
from hatfit.numerics.types import Array, Vector

MOST_POINTS = 5000

_ACROSS, _UP = 200, 140
_SAMPLE_ROWS = 2000


@dataclass(frozen=True, slots=True)
class Points:
    """A point for each row, and how many `copies` it stands for."""

    x: Vector
    y: Vector
    copies: Vector | None = None

    @property
    def counts(self) -> Vector:
        """The observations at each point."""
        return np.ones(len(self.x)) if self.copies is None else self.copies


@dataclass(frozen=True, slots=True)
class Density:
    """How many rows lie in each cell. `counts[i, j]` is centred on `x[j]` and `y[i]`."""

    x: Vector
    y: Vector
    counts: Array


Cloud: TypeAlias = Points | Density
Coordinates: TypeAlias = Callable[[Visit], Sequence[tuple[Vector, Vector]]]


def clouds(estimate: Estimate, coordinates: Coordinates, *, width: int = 1) -> list[Cloud]:
    """Return a cloud for each pair of coordinates that a function gives the rows.

    Many rows take two passes, for the extents and for the counts, and no memory of their own.
    """
    if estimate.sample.rows <= MOST_POINTS:
        rows = each_row(
            estimate, lambda v: np.array(coordinates(v)).transpose(2, 0, 1), width=width
        )
        copies = (
            each_row(estimate, lambda v: np.asarray(v.counts)) if estimate.design.counts else None
        )
        return [Points(x, y, copies) for x, y in np.moveaxis(rows, 0, 2)]

    def extents_of(visit: Visit) -> Array:
        return np.array([[_extent(x), _extent(y)] for x, y in coordinates(visit)])

    extents = over_rows(
        estimate, extents_of, lambda a, b: np.fmax(a, b), width=width, ordered=False
    )
    edges = [[_edges(-x[0], x[1], _ACROSS), _edges(-y[0], y[1], _UP)] for x, y in extents]

    def counts_of(visit: Visit) -> Array:
        return np.array(
            [
                _counts(*xy, *own, copies=visit.counts)
                for xy, own in zip(coordinates(visit), edges, strict=True)
            ]
        )

    counts = over_rows(estimate, counts_of, lambda a, b: a + b, width=width, ordered=False)
    return [Density(_centres(x), _centres(y), n) for (x, y), n in zip(edges, counts, strict=True)]


def _extent(values: Vector) -> tuple[float, float]:
    """Return minus the least value and the greatest, so that extents merge by their maximum."""
    return -np.fmin.reduce(values), np.fmax.reduce(values)


def _edges(least: float, greatest: float, cells: int) -> Vector:
    if not np.isfinite([least, greatest]).all():
        least = greatest = 0.0
    if greatest - least <= 1e-12 * abs(least):
        least, greatest = least - (abs(least) or 1.0) / 2, greatest + (abs(least) or 1.0) / 2
    return np.linspace(least, greatest, cells + 1)


def _centres(edges: Vector) -> Vector:
    return edges[:-1] / 2 + edges[1:] / 2


def _counts(
    x: Vector, y: Vector, x_edges: Vector, y_edges: Vector, *, copies: Vector | None
) -> Array:
    cells = _cell(y, y_edges) * _ACROSS + _cell(x, x_edges)
    copies = None if copies is None else copies[cells >= 0]
    counts = np.bincount(cells[cells >= 0].astype(np.intp), copies, _ACROSS * _UP)
    return counts.reshape(_UP, _ACROSS)


def _cell(values: Vector, edges: Vector) -> Vector:
    count = len(edges) - 1
    places: Vector = (values - edges[0]) / (edges[-1] - edges[0]) * count
    return np.floor(np.clip(places, 0, count - 1))


def scattered(batch: Batch) -> Vector:
    """Return a number from 0 to 1 for each row, which looks random and is always the same."""
    return np.asarray(scrambled(batch.position_array()) * 2.0**-64)


def sample_of(estimate: Estimate) -> list[Batch]:
    """Return a few thousand of the fitted rows, from all over the data and among all copies."""
    share = min(1.0, _SAMPLE_ROWS / estimate.nobs)

    def chosen(visit: Visit) -> list[Batch]:
        expected = share * (1.0 if visit.counts is None else visit.counts)
        times = np.ceil(expected - scattered(visit.batch)).astype(np.intp)
        rows = np.repeat(np.arange(len(times)), times)
        return [visit.batch[rows]] if len(rows) else []

    return over_rows(estimate, chosen, list.__add__)


def trend(cloud: Cloud) -> Points:
    """Return a smooth curve through a cloud: local lines, each fitted to the rows nearby."""
    if isinstance(cloud, Points):
        x, y, counts = cloud.x, cloud.y, cloud.counts
    else:
        x, counts = cloud.x, cloud.counts.sum(axis=0)
        y = np.divide(cloud.y @ cloud.counts, counts, out=np.full(len(x), np.nan), where=counts > 0)
    order = np.argsort(x)
    order = order[np.isfinite(x + y)[order]]
    x, y, counts = x[order], y[order], counts[order]
    if counts.sum() < 8 or x[0] == x[-1]:
        return Points(x[:0], y[:0])
    # Working in ranks gives every neighbourhood the same share of the rows, and ties one place.
    below = np.append(0, np.cumsum(counts)) / counts.sum()
    ranks = (below[np.searchsorted(x, x)] + below[np.searchsorted(x, x, side="right")]) / 2
    at = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], 60)))
    reach = min(0.55, 1.2 * counts.sum() ** -0.2)
    weights = counts * np.clip(1 - np.abs((ranks - ranks[at, None]) / reach) ** 3, 0, 1) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    offsets = (x - x[at, None]) / (x[-1] - x[0])
    centre = (weights * offsets).sum(axis=1)
    offsets -= centre[:, None]
    slopes = (weights * offsets) @ y / ((weights * offsets**2).sum(axis=1) + 1e-12)
    return Points(x[at], weights @ y - slopes * centre)


def normal_quantiles(cloud: Cloud) -> Points:
    """Return a cloud's heights in order, against where a normal sample would have them."""
    from scipy.special import ndtri

    if isinstance(cloud, Points):
        order = np.argsort(cloud.y)
        order = order[np.isfinite(cloud.y[order])]
        heights, counts = cloud.y[order], cloud.counts[order]
    else:
        counts = cloud.counts.sum(axis=1)
        heights, counts = cloud.y[counts > 0], counts[counts > 0]
    return Points(ndtri((np.cumsum(counts) - counts / 2) / max(1, counts.sum())), heights)
