"""Where to put the centres of local basis functions, and how far apart they then are."""

import numpy as np

from hatfit.arguments import one_of
from hatfit.basis.base import Scan
from hatfit.basis.checks import require_spread
from hatfit.basis.sample import survey
from hatfit.errors import DataError, OptionError
from hatfit.numerics.compile import kernel, read_only
from hatfit.numerics.types import Indices, Mask, Matrix, Vector

SAMPLE_ROWS = 1 << 15  # Longer data has its quantiles taken from a sample.
_ROUNDS = 5
_ROUNDING = 2.0**-50
# Across a gap in the data of over two spacings of even centres, their fit goes wild. The margin
# keeps rounding from deciding for data on a grid.
_WIDEST_GAP = 2.001


def extent(scan: Scan) -> tuple[Vector, Vector]:
    """Return the least and the greatest value of each input, which must differ."""
    least, greatest = scan(
        lambda rows, _: (rows.min(axis=0), rows.max(axis=0)),
        lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1])),
    )
    _require_range(scan, least, greatest)
    return least, greatest


def _require_range(scan: Scan, least: Vector, greatest: Vector) -> None:
    need = (
        "a basis cannot be spread over its range.\n  Give the positions and the width of its "
        "functions, as in hf.Gaussian(np.linspace(0, 1, 9), 0.1), or a spline's boundary. "
        "Or leave it out"
    )
    require_spread(scan.inputs, greatest - least, need)


def distinct(x: Vector, size: float | None = None) -> Vector:
    """Sort values, and merge those that differ by the rounding of numbers of this `size`."""
    x = np.sort(x)
    blur = _ROUNDING * (np.abs(x[1:]) if size is None else size)
    return np.asarray(x[np.append(True, np.diff(x) > np.minimum(blur, 1e-7 * (x[-1] - x[0])))])


def even_quantiles(values: Vector, count: int) -> Vector:
    """Return so many quantiles of sorted values, from the least to the greatest."""
    places = np.linspace(0, len(values) - 1, count) if count > 1 else [(len(values) - 1) / 2]
    return np.asarray(np.interp(places, np.arange(len(values)), values))


def check_placement(name: str, placement: object, centers: object) -> None:
    """Check the option that says where a number of centres go."""
    placement = one_of(f"{name}'s placement", placement, ("auto", "even", "quantiles"))
    if placement == "quantiles" and not isinstance(centers, int):
        raise OptionError(f"{name}'s placement is for a number of centres, not for positions.")


def along_each_input(scan: Scan, centers: object, placement: str) -> tuple[Matrix, Vector | float]:
    """Return centres, inputs by functions, and each one's gap to its neighbours over the mean gap.

    They are those given, or so many along each input.
    """
    inputs = len(scan.inputs)
    if not isinstance(centers, int):
        return np.tile(np.ravel(np.asarray(centers, dtype=np.float64)), (inputs, 1)), 1.0
    line, uneven = np.empty((inputs, centers)), np.full(inputs, placement == "quantiles")
    if placement != "quantiles":
        least, greatest, uneven = _range_and_gaps(scan, centers if placement == "auto" else 1)
        line[:] = np.linspace(least, greatest, centers, axis=1)
        if centers == 1:
            line[:, 0] = least / 2 + greatest / 2
    if not uneven.any():
        return line, 1.0
    found, gaps = survey(scan, SAMPLE_ROWS), np.ones(line.shape)
    _require_range(scan, *found.extent)
    for k in np.flatnonzero(uneven).tolist():
        values = distinct(found.values(k))  # So that no two centres coincide.
        # Among few values, gaps are no sign of skew.
        if placement == "quantiles" or len(values) >= 2 * centers:
            line[k] = even_quantiles(values, centers)
            gaps[k] = np.gradient(line[k]) / np.ptp(line[k]) * (centers - 1) if centers > 1 else 1.0
    return line, gaps.ravel() if (gaps != 1).any() else 1.0


def _range_and_gaps(scan: Scan, centers: int) -> tuple[Vector, Vector, Mask]:
    """Return each input's extent, and whether it has a gap too wide for so many even centres."""
    if centers - 1 <= _WIDEST_GAP:
        return *extent(scan), np.zeros(len(scan.inputs), bool)

    def thinned(values: Matrix) -> Matrix:
        ends = np.empty((len(values), 2 * centers))
        _ends_of_cells(read_only(values), ends)
        return ends

    ends = np.sort(scan(lambda rows, _: thinned(rows.T), lambda a, b: thinned(np.hstack([a, b]))))
    least, greatest = ends[:, 0], ends[:, -1]
    _require_range(scan, least, greatest)
    widest = np.diff(ends).max(axis=1)
    return least, greatest, widest / (greatest - least) * (centers - 1) > _WIDEST_GAP


@kernel
def _ends_of_cells(values: Matrix, ends: Matrix) -> None:
    """Cut each input's range into cells, and keep the least and the greatest value in each.

    That leaves every gap that is wider than a cell as it was, however the rows are batched.
    """
    cells = ends.shape[1] // 2
    for k in range(len(values)):
        least = greatest = values[k, 0]
        for x in values[k]:
            least, greatest = min(least, x), max(greatest, x)
        for j in range(cells):  # What an empty cell keeps is a value of the data too.
            ends[k, j], ends[k, cells + j] = greatest, least
        scale = cells / (greatest - least)
        for x in values[k]:
            place = (x - least) * scale
            j = int(place) if place < cells else cells - 1
            ends[k, j], ends[k, cells + j] = min(ends[k, j], x), max(ends[k, cells + j], x)


def spacing(scan: Scan, centers: Matrix) -> Vector:
    """Return each input's mean gap between centres, or half its range if there is only one."""
    gaps = np.array([len(np.unique(along)) - 1 for along in centers])
    if gaps.all():
        return np.asarray(np.ptp(centers, axis=1) / gaps)
    least, greatest = extent(scan)
    return (greatest - least) / 2


def among(points: Matrix, count: int) -> Matrix:
    """Spread `count` centres among points, by a few rounds of k-means."""
    centers = _far_apart(points, count)
    for _ in range(_ROUNDS):
        owner, _ = _nearest(points, centers)
        members = np.bincount(owner, minlength=count)
        sums = np.column_stack([np.bincount(owner, column, count) for column in points.T])
        np.divide(sums, members[:, None], out=centers, where=members[:, None] > 0)
    return centers


def reach(points: Matrix, centers: Matrix) -> float:
    """Return a distance at which centres overlap their neighbours and cover the points."""
    distinct = np.unique(centers, axis=0)
    # In many dimensions, centres lie nearer to each other than to the points that they serve.
    to_points = np.sqrt(_nearest(points, distinct)[1]).mean()
    if len(distinct) == 1:
        return float(to_points)
    to_neighbor = [np.partition(_squared_distances(distinct, c), 1)[1] for c in distinct]
    return float(max(np.sqrt(to_neighbor).mean(), to_points))


def _far_apart(points: Matrix, count: int) -> Matrix:
    """Choose points one by one, each the farthest from those before it."""
    chosen = [0]
    gaps = _squared_distances(points, points[0])
    while len(chosen) < count:
        if not gaps.any():
            raise DataError(
                f"{count} centres cannot be placed among {len(chosen)} distinct rows. "
                "Ask for fewer centres, or give their positions."
            )
        chosen.append(int(gaps.argmax()))
        np.minimum(gaps, _squared_distances(points, points[chosen[-1]]), out=gaps)
    return points[chosen]


def _nearest(points: Matrix, centers: Matrix) -> tuple[Indices, Vector]:
    """Return each point's nearest centre, and the squared distance to it."""
    owner, least = np.zeros(len(points), dtype=np.int64), np.full(len(points), np.inf)
    for j, center in enumerate(centers):
        distances = _squared_distances(points, center)
        owner[distances < least] = j
        np.minimum(least, distances, out=least)
    return owner, least


def _squared_distances(points: Matrix, center: Vector) -> Vector:
    differences = np.subtract(points, center, order="F")
    return np.asarray(np.square(differences, out=differences).sum(axis=1))
