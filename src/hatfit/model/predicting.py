"""What a fit says about new rows."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hatfit.arguments import invalid
from hatfit.data.containers import is_dask, is_foreign
from hatfit.data.frames import make_table
from hatfit.data.source import Batch, Source
from hatfit.design.design import X_KEY, Design
from hatfit.design.levels import LevelError
from hatfit.design.weights import Weights
from hatfit.engines.progress import tracked
from hatfit.engines.threads import Threads
from hatfit.errors import DataError, OptionError
from hatfit.inference.distributions import critical_t
from hatfit.inference.grid import without_effects
from hatfit.inference.intervals import Uncertainty, extrapolated
from hatfit.inference.prediction import Predictor
from hatfit.machine import thread_limit, usable_cores
from hatfit.model.new_rows import conformed, input_names, source_of
from hatfit.model.observations import interval_rows, noise_labels, observation_sd
from hatfit.model.results import Results
from hatfit.numerics.block import Block
from hatfit.numerics.types import Array, Mask, Matrix, Vector

if TYPE_CHECKING:
    from hatfit.inference.estimands.smearing import Smearing
    from hatfit.model.forecasting import Forecast

_LEAST_TASK, _LARGEST_TASK = 3 << 17, 1 << 22  # In products.
_ALL_CORES = Threads()
_BASIS_REMEDIES = (
    ' If basis functions lie where there are no rows, give them placement="quantiles", make them '
    "wider with stretch=, use fewer, or add a ridge. A smooth, s(x) or hf.Smooth(), needs none."
)


def for_new_rows(
    design: Design,
    source: Source | Batch,
    function: Callable[[Block, Batch], Array],
    shape: tuple[int, ...] = (),
    *,
    width: int = 1,
    threads: Threads = _ALL_CORES,
) -> Array:
    """Return a function's values, of this shape for each row, for all of a source or a batch."""
    return flag_new_rows(
        design, source, lambda *rows: (function(*rows), None), shape, width=width, threads=threads
    )[0]


def flag_new_rows(
    design: Design,
    source: Source | Batch,
    function: Callable[[Block, Batch], tuple[Array, Mask | None]],
    shape: tuple[int, ...] = (),
    *,
    width: int = 1,
    order: Literal["C", "F"] = "C",
    threads: Threads = _ALL_CORES,
) -> tuple[Array, str | None]:
    """Do the same for a function that also flags some rows, and say where the first of them is."""
    count = len(source) if isinstance(source, Batch) else source.rows
    out = np.empty((count or 0, *shape), order=order)
    rows = design.slice_rows(copied=False, width=width)

    def fill(task: tuple[Batch, Array]) -> tuple[Array, str | None]:
        (batch, into), first = task, None
        for number, raw in enumerate(batch.slices(rows)):
            part = conformed(design, raw)
            try:
                values, flagged = function(design.block(part, responses=False), part)
            except LevelError as error:  # Only a fit can go back and learn more levels.
                raise DataError(*error.args) from None
            into[number * rows : (number + 1) * rows] = values
            if first is None and flagged is not None and flagged.any():
                first = part.place(int(flagged.argmax()))
        return into, first

    def with_output(batch: Batch) -> tuple[Batch, Array]:
        # Each task owns its rows of the result, which spares copying them there afterwards.
        if count is None:
            return batch, np.empty((len(batch), *shape), order=order)
        return batch, out[batch.positions[0] : batch.positions[-1] + 1]

    if isinstance(source, Batch):
        return fill((source, out))
    products = design.dense_size * width
    if count and source.in_memory and count * products < 2 * _LEAST_TASK:  # One task.
        filled = [fill(with_output(batch)) for batch in source.batches(count)]
    else:
        with thread_limit(threads.count):
            size = _task_rows(count, products)
            batches = tracked(source, size, None if threads.progress is not False else False)
            tasks = map(with_output, batches)
            filled = list(threads.map(fill, tasks, streamed=not source.in_memory))
    if count is None and filled:
        out = np.concatenate([values for values, _ in filled])
    return out, next((first for _, first in filled if first is not None), None)


def _task_rows(count: int | None, products: int) -> int:
    """Share out the rows evenly. Each row's result is its own, so the cores may have a say."""
    work = (count or 0) * products
    if work < 2 * _LEAST_TASK:
        return max(2048, _LARGEST_TASK // products)
    tasks = min(work // _LEAST_TASK, usable_cores())
    tasks *= 1 + work // (tasks * _LARGEST_TASK)
    return max(2048, -(-work // (tasks * products)))


def _smeared(predict: Callable[[Any], Vector], smearing: "Smearing", new: Any) -> Vector:
    return smearing.mean(predict(new))


def _refuse_smeared_forecast(smearing: "Smearing | None") -> None:
    if smearing:
        raise OptionError(
            "a conditional forecast has less noise than the residuals, so they cannot smear it.\n"
            '  Leave out scale="original", and undo the transform of its limits yourself.'
        )


class Predicting(Results):
    """Predictions with their intervals, and the design matrix of new rows."""

    @property
    def _threads(self) -> Threads:
        return self._estimate.threads

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor.of(self._estimate)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return Uncertainty.of(self._estimate)

    @cached_property
    def _smearing(self) -> "Smearing | None":
        from hatfit.inference.estimands.averages import smearing_of

        return smearing_of(self._estimate)

    def _smearing_to(self, scale: object) -> "Smearing | None":
        """Return the way to a user's scale, or None if results are on it already."""
        if scale not in ("fitted", "original"):
            raise invalid("scale", '"fitted" or "original"', scale)
        return self._smearing if scale == "original" else None

    def predict(self, new: Any, *, scale: str = "fitted", conditional: bool = False) -> Vector:
        """Return the fitted mean for each new row.

        Parameters
        ----------
        new
            Inputs in the form that was fitted. A table's columns are matched by name.
        scale
            ``"original"`` undoes a transform of the response, such as ``log(y)``. The result is
            Duan's smearing estimate of the mean of y, which ``exp`` alone would put too low.
        conditional
            With AR(1) noise, whether rows at later times start from their series' last residual.

        Returns
        -------
        numpy.ndarray
            One value for each row. It is NaN where an input is missing, and with a warning where
            aliased columns leave it undetermined. A tensor or a CuPy array gives one of its kind,
            on its device, and a Dask collection gives a lazy one.

        Examples
        --------
        >>> import hatfit as hf
        >>> hf.fit([0, 1, 2], [1, 3, 5]).predict([10, 20])
        array([21., 41.])
        """
        smearing = None if scale == "fitted" else self._smearing_to(scale)
        if conditional:
            _refuse_smeared_forecast(smearing)
            return self._forecast(new).values()
        if type(new) is not np.ndarray and is_foreign(new):
            return self._predict_in_kind(new, smearing)  # type: ignore[no-any-return]
        if type(new) is not np.ndarray and is_dask(new):
            from hatfit.engines.dask import lazily

            predict = partial(_smeared, self.predict, smearing) if smearing else self.predict
            return lazily(predict, new, input_names(self._estimate.design))  # type: ignore[no-any-return]
        return self._predict(source_of(self._estimate.design, new), smearing)

    def _predict_in_kind(self, new: Any, smearing: "Smearing | None") -> Any:
        from hatfit.data.device import like
        from hatfit.engines.gpu import device, device_prediction

        estimate, rows = self._estimate, self._predictor.rows
        design, factorization = estimate.design, estimate.solution.factorization
        if device.is_plain(design) and factorization and rows.shape[1] == 1 and not smearing:
            extent, explained = estimate.sample.ranges.get(X_KEY), estimate.solution.explained_norm
            if extent is not None and not device_prediction.cancels(
                rows, factorization.root, explained
            ):
                values = device_prediction.combined(new, rows, extent)
                if values is not None:
                    return values
        return like(new, self._predict(source_of(design, new), smearing))

    def _predict(self, source: Source | Batch, smearing: "Smearing | None" = None) -> Vector:
        predictor = self._predictor

        def on_block(block: Block, batch: Batch) -> tuple[Vector, Mask | None]:
            means, undetermined = predictor(block, batch)
            return smearing.mean(means.high) if smearing else means.high, undetermined

        values, undetermined = flag_new_rows(
            predictor.design, source, on_block, width=predictor.rows.shape[1], threads=self._threads
        )
        self._warn_of(undetermined)
        return values

    def _warn_of(self, undetermined: str | None) -> None:
        if undetermined is None:
            return
        message = f"some predictions are NaN, the first in {undetermined}."
        if self.aliased:
            message += (
                f" In the fitted rows, {', '.join(self.aliased[:5])} followed from the other "
                "columns. In these rows it does not, so the data cannot determine them."
            ) + _BASIS_REMEDIES * self._estimate.design.has_basis
        if self._estimate.absorbed is not None:
            message += (
                " There is no prediction for an absorbed level that was dropped as a singleton, "
                "nor for levels that no fitted rows connect."
            )
        warnings.warn(message, stacklevel=4)

    def interval(
        self,
        new: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        scale: str = "fitted",
        conditional: bool = False,
    ) -> Any:
        """Return an interval for the mean, or for a new observation, in each new row.

        Parameters
        ----------
        new
            Inputs, as for `predict`.
        kind
            ``"confidence"`` for the mean, or ``"prediction"`` for a new observation.
        level
            The chance that such an interval covers its target.
        weights, sigma
            The new observations' own: one number, one for each row, or a column's name. If the
            fit took them from a column, that is the default. The mean does not need them.
        scale
            As for `predict`. The limits are carried back, and `se` follows by the delta method.
        conditional
            With AR(1) noise, whether rows at later times start from their series' last residual.

        Returns
        -------
        table
            `fit`, `se`, `lower`, `upper` and `extrapolated`. For a new observation, `se` includes
            its noise. A row is extrapolated if a numeric input is outside its range in the fit.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8])
        >>> table = fit.interval([2.5, 6], kind="prediction")
        >>> table["lower"].to_numpy().round(2), table["extrapolated"].to_list()
        (array([ 4.03, 10.11]), [False, True])
        """
        if conditional:
            _refuse_smeared_forecast(self._smearing_to(scale))
            forecast = self._forecast(new, weights, sigma)
            columns, index = forecast.intervals(kind, level), forecast.source.index(None)
        else:
            select = partial(
                source_of, self._estimate.design, new, text=noise_labels(self._estimate)
            )
            noise, source = interval_rows(self._estimate, select, kind, weights, sigma)
            columns, index = self._intervals(source, level, noise), source.index(None)
        columns = self._on_scale(columns, scale, kind)
        return make_table(
            columns, pandas=self._pandas or index is not None, index=index, copy=False
        )

    def _on_scale(self, intervals: dict[str, Array], scale: str, kind: str) -> dict[str, Array]:
        if smearing := self._smearing_to(scale):
            return smearing.carried(intervals, "fit", of_mean=kind == "confidence")
        return intervals

    def _forecast(self, new: Any, weights: Any = None, sigma: Any = None) -> "Forecast":
        from hatfit.model.forecasting import Forecast

        select = partial(source_of, self._estimate.design, new, text=noise_labels(self._estimate))
        return Forecast(self._estimate, self._predict, select, weights, sigma)

    def _intervals(
        self, source: Source | Batch, level: float, noise: Weights | None, *, warn: bool = True
    ) -> dict[str, Array]:
        estimate, predictor, uncertainty = self._estimate, self._predictor, self._uncertainty
        critical, ranges = critical_t(level, estimate.test_df), estimate.sample.ranges

        def on_block(block: Block, batch: Batch) -> tuple[Matrix, Mask | None]:
            means, undetermined = predictor(block, batch)
            fit = means.high
            own = observation_sd(estimate, noise, batch, fit) if noise else 0.0
            se = uncertainty.of_rows(block, batch, own)
            se[np.isnan(fit)] = np.nan
            with np.errstate(all="ignore"):
                limits = fit - (reach := critical * se), fit + reach
            return np.array([fit, se, *limits, extrapolated(ranges, batch)]).T, undetermined

        width = uncertainty.rows.shape[1] + 1
        values, undetermined = flag_new_rows(
            estimate.design, source, on_block, (5,), width=width, order="F", threads=self._threads
        )
        self._warn_of(undetermined if warn else None)
        fit, se, lower, upper, beyond = values.T
        return {"fit": fit, "se": se, "lower": lower, "upper": upper, "extrapolated": beyond > 0}

    def design(self, new: Any) -> Matrix:
        """Return the design matrix Φ of new rows: a column for each coefficient.

        Examples
        --------
        >>> import hatfit as hf
        >>> hf.fit([0, 1, 2, 3], [1, 2, 5, 9], basis=hf.Polynomial(2)).design([10])
        array([[  1.,  10., 100.]])
        """
        design = without_effects(self._estimate.design.plain)

        def on_block(block: Block, _: Batch) -> Matrix:
            return block.in_full()[:, design.shown]

        source, shape = source_of(design, new), (len(design.names),)
        return for_new_rows(
            design, source, on_block, shape, width=design.size, threads=self._threads
        )
