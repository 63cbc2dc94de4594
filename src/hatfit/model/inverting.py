"""From a measured response back to the input."""

from collections.abc import Callable
from contextlib import suppress
from reprlib import repr as brief
from typing import Any

import numpy as np

from hatfit.data.alignment import require_aligned
from hatfit.data.arrays import as_numbers
from hatfit.data.columns import column_of
from hatfit.data.containers import index_of
from hatfit.data.frames import make_table
from hatfit.data.per_row import require_rows
from hatfit.data.source import Batch
from hatfit.errors import DataError, HatfitError, OptionError
from hatfit.inference.distributions import critical_t
from hatfit.inference.grid import Input, inputs_of
from hatfit.inference.intervals import noise_sd
from hatfit.inference.resolution import resolving_points
from hatfit.model.new_rows import conformed
from hatfit.model.observations import noise_of, unit_sd, unknown_noise
from hatfit.model.predicting import Predicting, for_new_rows
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Vector

_MOST_POINTS = 1 << 20


class Inverting(Predicting):
    """Calibration."""

    def invert(
        self,
        y: Any,
        level: float = 0.95,
        *,
        repeats: Any = 1,
        weights: Any = None,
        sigma: Any = None,
        within: Any = None,
    ) -> Any:
        """Return the x at which a model of one input gives each measured y, with its interval.

        The interval holds every x near the root whose prediction interval holds y. It need not be
        symmetric, and a limit is infinite if the data cannot bound x on that side.

        Parameters
        ----------
        y
            One measurement or many, on the scale that `predict` gives.
        level
            The chance that such an interval covers the true x.
        repeats
            How many readings each y is the mean of. ``math.inf`` stands for a y without noise.
        weights, sigma
            Those of a single reading: one number, or one for each y. They are needed if each
            fitted row had its own.
        within
            The least and greatest x to consider. By default that is the range of the fitted rows,
            and a y with no root there gets the nearest one on each side.

        Returns
        -------
        table
            A row for each root: `row` (which y it is for), `y`, `roots` (how many that y has),
            `x`, `se`, `lower`, `upper` and `extrapolated`. A y with no root has one row, of NaN.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8])
        >>> fit.invert(5.0).select("roots", "x", "lower", "upper").to_numpy().round(2)
        array([[1.  , 2.5 , 1.99, 3.01]])
        """
        from hatfit.inference.calibration import Calibration

        estimate, x = self._estimate, self._only_input()
        assert x.extent is not None
        values = as_numbers(y, "y", allow_masked=True)
        if values.shape[1:] not in ((), (1,)):
            raise DataError(f"y has shape {values.shape}, but must be one number or a list.")
        measured = Double.of(values.reshape(-1)).high
        require_aligned({"y": y, "repeats": repeats, "weights": weights, "sigma": sigma})
        sd, spread = self._reading_sd(x, len(measured), weights, sigma)
        noise = sd / _root_of(repeats, len(measured))
        least, greatest = x.extent if within is None else self._bounds(x, within)
        mean, points = self._curve(x), self._points(x, least, greatest)
        curve = Calibration(mean, self._error(x), least, greatest, within is None, points, spread)
        columns = curve.invert(measured, noise, critical_t(level, estimate.test_df))
        columns["extrapolated"] = (columns["x"] < x.extent[0]) | (columns["x"] > x.extent[1])
        columns |= {name: x.shown(columns[name]) for name in ("x", "lower", "upper")}
        index = None if (labels := index_of(y)) is None else labels[columns["row"]]
        return make_table(columns, pandas=self._pandas or index is not None, index=index)

    def _only_input(self) -> Input:
        inputs = inputs_of(self._estimate, absorbed=True)
        if len(inputs) != 1:
            names = ", ".join(repr(each.name) for each in inputs[:6])
            raise HatfitError(
                f"invert needs a model of one input, and this has {len(inputs)}: {names or 'none'}."
                "\n  Fit the response to the one input that you want to find."
            )
        if inputs[0].extent is None:
            raise HatfitError(
                f"invert needs a dense, numeric input, and {inputs[0].name!r} is not."
            )
        return inputs[0]

    def _reading_sd(
        self, x: Input, count: int, weights: Any, sigma: Any
    ) -> tuple[Vector, Callable[[Array], Array]]:
        """Return the two factors of a reading's noise: its own, and one that depends on x."""
        if isinstance(weights, str) or isinstance(sigma, str):
            raise OptionError("invert takes weights or sigma as numbers, not as a column's name.")
        estimate = self._estimate
        noise, arrays = noise_of(estimate, weights, sigma)
        along_x = noise.expression is not None and set(noise.columns) <= set(estimate.design.inputs)
        if isinstance(noise.source, str) and not (arrays or along_x):
            raise unknown_noise(noise)
        require_rows(count, "y", arrays)
        if estimate.noise is None and not along_x:
            sd = noise_sd(noise, estimate.scale, Batch(arrays, range(count)))
            return np.broadcast_to(sd, count), np.ones_like
        modelled = estimate.noise.columns if estimate.noise and sigma is None else ()
        if others := set(modelled) - {x.name}:
            raise OptionError(
                f"the variance depends on {min(others)!r}, which invert does not know.\n"
                "  Pass sigma= with the readings' standard deviation."
            )

        def spread(block: Block, batch: Batch) -> Vector:
            sd = unit_sd(estimate, noise, batch, self._predictor(block, batch)[0].high)
            if along_x:  # The search goes where the expression may be no valid weight.
                sd = sd * noise.values(batch) ** (1.0 if noise.known else -0.5)
            return np.broadcast_to(sd, block.rows)

        own = 1.0 if along_x else noise_sd(noise, 1.0, Batch(arrays, range(count)))
        return np.broadcast_to(own, count), lambda points: self._along(x, points, spread, ())

    def _bounds(self, x: Input, within: Any) -> tuple[float, float]:
        ends = np.zeros(0)
        if isinstance(within, tuple | list | np.ndarray) and len(within) == 2:
            given = Batch({x.name: column_of(within, "within")}, range(2))
            with suppress(DataError):
                ends = x.positions(conformed(self._estimate.design, given))
        if not (len(ends) and np.isfinite(ends).all() and ends[0] < ends[1]):
            raise OptionError(f"within must be a finite least and greatest x, not {brief(within)}.")
        return float(ends[0]), float(ends[1])

    def _points(self, x: Input, least: float, greatest: float) -> int:
        curve, fewest = self._curve(x), 1025 + 16 * self._estimate.design.predictors
        points = resolving_points(lambda at: curve(at).high, least, greatest, fewest, _MOST_POINTS)
        if points is None:
            raise HatfitError(
                f"the curve turns too often along {x.name!r} for all its roots to be found.\n"
                "  Give a narrower range as within=(least, greatest)."
            )
        return points

    def _curve(self, x: Input) -> Callable[[Array], Double]:
        def parts(block: Block, batch: Batch) -> Array:
            mean = self._predictor(block, batch)[0]
            return np.array([mean.high, mean.low]).T

        def curve(points: Array) -> Double:
            values = self._along(x, points, parts, (2,))
            return Double(values[..., 0], values[..., 1])

        return curve

    def _error(self, x: Input) -> Callable[[Array], Array]:
        return lambda points: self._along(x, points, lambda block, _: self._uncertainty(block), ())

    def _along(
        self,
        x: Input,
        points: Array,
        function: Callable[[Block, Batch], Array],
        shape: tuple[int, ...],
    ) -> Array:
        design, batch = self._estimate.design, Batch({x.name: points.ravel()}, range(points.size))
        with np.errstate(all="ignore"):
            values = for_new_rows(design, batch, function, shape, width=design.predictors)
        return values.reshape(*points.shape, *shape)


def _root_of(repeats: Any, count: int) -> Vector:
    values = as_numbers(repeats, "repeats")
    if values.shape not in ((), (count,)) or not (values >= 1).all():
        raise OptionError(
            f"repeats must be at least 1, for all of y or for each, not {brief(repeats)}."
        )
    return np.sqrt(values, dtype=np.float64)
