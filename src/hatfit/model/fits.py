"""The fits of several responses to one design."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from os import PathLike
from textwrap import shorten
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hatfit.data.containers import is_dask, is_foreign
from hatfit.data.frames import make_table
from hatfit.errors import HatfitError
from hatfit.inference.distributions import chi2_p
from hatfit.inference.estimate import Estimate
from hatfit.inference.estimates import Estimates
from hatfit.model import response_predicting
from hatfit.model.fit import Fit
from hatfit.model.new_rows import input_names, source_of
from hatfit.model.observations import interval_rows, noise_labels
from hatfit.model.results import frozen
from hatfit.model.summary import Summary
from hatfit.model.wording import sheet
from hatfit.numerics.types import Array, Indices, Matrix, Vector
from hatfit.terminal import aligned, encodable, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN, _WIDEST, _LONGEST_LEFT = 12, 6, 60
# A saved fit's averages may take a pass of its own. A short one costs as much as so many rows.
_MOST_ROWS_READ, _LEAST_PASS = 50_000_000, 100_000


class Fits(Mapping[Any, Fit]):
    """A mapping from each response's label to its `Fit`, which is built when first asked for.

    The columns of an array are labelled 0, 1 and so on.

    Examples
    --------
    >>> import hatfit as hf
    >>> fits = hf.fit("cbind(a, b) ~ x", {"x": [0, 1, 2], "a": [1, 2, 3], "b": [5, 3, 1]})
    >>> list(fits), fits.coef.tolist()
    (['a', 'b'], [[1.0, 1.0], [5.0, -2.0]])
    """

    _noun = "response"

    def __init__(
        self, labels: Sequence[Hashable], estimates: Estimates, *, pandas: bool = False
    ) -> None:
        self._labels, self._estimates, self._pandas = labels, estimates, pandas
        self._built: dict[int, Fit] = {}

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name in vars(self) if hasattr(type(self), name)}
        state = {name: value for name, value in vars(self).items() if name not in cached}
        return state | {"_estimates": self._estimates.without_data(), "_built": {}}

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {label: k for k, label in enumerate(self._labels)}

    def _find(self, label: Any) -> int | None:
        """Return the number of a label's fit."""
        if isinstance(self._labels, range) and isinstance(label, int | np.integer):
            return int(label) if int(label) in self._labels else None
        return self._numbers.get(label)

    def _fit(self, k: int) -> Fit:
        if k not in self._built:
            self._built[k] = Fit(self._estimates[k], pandas=self._pandas)
        return self._built[k]

    def __getitem__(self, label: Any) -> Fit:
        if (k := self._find(label)) is None:
            listed = ", ".join(map(repr, islice(self, _MOST_SHOWN)))
            more = ", …" * (len(self) > _MOST_SHOWN)
            raise KeyError(f"no fit has the label {label!r}. They are {listed}{more}.")
        return self._fit(k)

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            hint = f": each fit has its own, as in fits[label].{name}" * hasattr(Fit, name)
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    @property
    def _first(self) -> Fit:
        return self._fit(0)

    def _for_each(self, values: Any) -> Array:
        """Return a number for each fit, even if they all share one."""
        return np.broadcast_to(values, len(self))

    @property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self._estimates.design.names)

    @property
    def coef(self) -> Matrix:
        """The coefficients, with a row for each label."""
        return frozen(np.asarray(self._estimates.coef).view())

    @property
    def se(self) -> Matrix:
        """The standard errors, with a row for each label."""
        return frozen(np.asarray(self._estimates.se).view())

    @cached_property
    def t(self) -> Matrix:
        """Each coefficient over its standard error."""
        return frozen(self._estimates.t)

    @cached_property
    def p(self) -> Matrix:
        """The two-sided p-value for each coefficient being zero."""
        return frozen(self._estimates.p)

    @cached_property
    def rss(self) -> Vector:
        """Each fit's residual sum of squares, Σ w r²."""
        return self._for_each(self._estimates.rss)

    @property
    def chi2(self) -> Vector:
        """Each fit's Σ (r / σ)² if sigma is known, and otherwise NaN."""
        return self.rss if self._estimates.known_noise else self._for_each(np.nan)

    @cached_property
    def chi2_p(self) -> Vector:
        """The chance of each `chi2` being so large if the model and the sigmas are right."""
        return self._for_each(chi2_p(self.chi2, self.df_resid))

    @cached_property
    def df_resid(self) -> Vector:
        """The degrees of freedom that each fit leaves."""
        return self._for_each(self._estimates.df_resid)

    @cached_property
    def r2(self) -> Vector:
        """The share of the sum of squares that each fit explains."""
        return self._for_each(self._estimates.r2)

    @cached_property
    def adj_r2(self) -> Vector:
        """Each R², with its sums of squares divided by their degrees of freedom."""
        return self._for_each(self._estimates.adj_r2)

    @cached_property
    def residual_sd(self) -> Vector:
        """Each fit's estimate of the standard deviation of a row of weight one."""
        return self._for_each(self._estimates.residual_sd)

    @property
    def nobs(self) -> Indices:
        """The number of rows that each fit used."""
        return self._for_each(self._estimates.nobs)

    @cached_property
    def fitted(self) -> Matrix:
        """The fitted values, with a row for each row that was used and a column for each label."""
        return frozen(self._estimates.row_values(residuals=False))

    @cached_property
    def residuals(self) -> Matrix:
        """The responses less their `fitted` values, unweighted."""
        return frozen(self._estimates.row_values(residuals=True))

    def table(self, level: float = 0.95) -> Any:
        """Return the rows of every `Fit.table`, after a column that names the `response`."""
        numbers = {name: x.flatten() for name, x in self._estimates.table_columns(level).items()}
        return self._labelled({"term": self.names * len(self), **numbers})

    def _labelled(self, columns: Mapping[str, Any], index: Any = None) -> Any:
        """Make one table of a block of rows for each label. Each has the pandas `index`, if any."""
        rows, labels = len(next(iter(columns.values()))) // len(self), self._labels
        if isinstance(labels, range):
            repeated: Any = np.arange(len(self)).repeat(rows)
        else:
            repeated = np.fromiter(labels, object).repeat(rows).tolist()
        index = None if index is None else index[np.tile(np.arange(rows), len(self))]
        pandas = self._pandas or index is not None
        return make_table({"response": repeated, **columns}, pandas=pandas, index=index, copy=False)

    def predict(self, new: Any, *, scale: str = "fitted") -> Matrix:
        """Return the predictions, with a row for each new row and a column for each label."""
        design = self._first._estimate.design
        if is_foreign(new):
            from hatfit.data.device import side_by_side

            return side_by_side([fit.predict(new, scale=scale) for fit in self.values()])  # type: ignore[no-any-return]
        if is_dask(new):
            from hatfit.engines.dask import lazily

            return lazily(partial(self.predict, scale=scale), new, input_names(design), list(self))  # type: ignore[no-any-return]
        means = response_predicting.means(self._estimates, self._fit, source_of(design, new))
        for k in range(len(self) * (scale != "fitted")):
            if smearing := self._fit(k)._smearing_to(scale):
                means[:, k] = smearing.mean(means[:, k])
        return means

    def interval(
        self,
        new: Any,
        kind: str = "confidence",
        level: float = 0.95,
        *,
        weights: Any = None,
        sigma: Any = None,
        scale: str = "fitted",
    ) -> Any:
        """Return the rows of every `Fit.interval`, after a column that names the `response`."""
        first = self._first._estimate
        select = partial(source_of, first.design, new, text=noise_labels(first))
        noise, source = interval_rows(first, select, kind, weights, sigma)
        columns = response_predicting.intervals(self._estimates, self._fit, source, level, noise)
        if scale != "fitted":
            split = {name: np.split(own, len(self)) for name, own in columns.items()}
            parts = [
                self._fit(k)._on_scale({name: own[k] for name, own in split.items()}, scale, kind)
                for k in range(len(self))
            ]
            columns = {name: np.concatenate([part[name] for part in parts]) for name in columns}
        return self._labelled(columns, source.index(None))

    def plot(self, ax: Any = None, *, x: Any = None, level: float = 0.95) -> "Figure":
        """Draw each coefficient across the fits, and return the Matplotlib figure.

        Parameters
        ----------
        ax
            The axes to draw in: one for each coefficient.
        x
            The name of a coefficient to show, or a list of them.
        level
            The coverage of the intervals.
        """
        from hatfit.plots.across_fits import plot

        numbers, noun = (self.coef, *self._estimates.limits(level)), self._noun
        options = {"ax": ax, "x": x, "level": level, "noun": noun, "ordered": noun == Fits._noun}
        return plot(self._labels, self.names, *numbers, **options)

    def summary(self, level: float = 0.95) -> Summary:
        """Return the summary of each fit."""
        return Summary.of(*(sheet(fit, self._title(k, fit), level) for k, fit in self.items()))

    def _title(self, label: Any, fit: Fit) -> str:
        design, response = fit._estimate.design, fit._estimate.response
        return f"{design.response_names[response]} ~{design.title.partition('~')[2]}"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the models as one JSON file, without their data. `hatfit.load` reads it."""
        from hatfit.model.storage.saved import save

        bare, design = self._estimates.without_data(), self._estimates.design
        estimates = [replace(bare[k], design=design, response=k) for k in range(len(self))]
        save(self._with_averages(estimates), self._labels, path, pandas=self._pandas)

    def _with_averages(self, bare: list[Estimate]) -> list[Estimate]:
        """Add what estimands need of the rows, unless so many passes would take too long."""
        rows = self._first._estimate.problem
        if rows is None or len(self) * max(rows.expected_rows, _LEAST_PASS) > _MOST_ROWS_READ:
            return bare
        return [replace(each, averages=self._fit(k)._averages) for k, each in enumerate(bare)]

    def __repr__(self) -> str:
        more = [f"... and {len(self) - _MOST_SHOWN:,} more"] if len(self) > _MOST_SHOWN else []
        heading = (encodable(printable(line)) for line in self._heading())
        return "\n".join([*heading, "", *self._grid(min(len(self), _MOST_SHOWN)), *more])

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(repr(self))}</pre>"

    def _heading(self) -> list[str]:
        """Return the lines above the table."""
        first, (fewest, most) = self._first, (self.nobs.min(), self.nobs.max())
        account = f"{len(self):,} responses; {fewest:,}{f' to {most:,}' * int(most > fewest)}"
        account += self._rows_in_words
        if fewest == most and first.n_dropped:
            account += f", {first.n_dropped:,} dropped for missing values"
            if first.n_dropped > most:
                account += ' (with missing="each", a gap costs only its own response a row)'
        left, tilde, right = self._estimates.design.title.partition(" ~")
        return [shorten(left, _LONGEST_LEFT, placeholder=" ...)") + tilde + right, account]

    @property
    def _rows_in_words(self) -> str:
        """What follows the number of observations."""
        design = self._estimates.design
        return (" observations" if design.counts else " rows") + " in the subset" * bool(
            design.subset
        )

    def _key_cells(self, count: int) -> dict[str, list[str]]:
        """Return the columns that name the first fits."""
        return {self._noun: list(map(str, islice(self, count)))}

    def _remarks(self, count: int) -> list[str]:
        """Return what is to be said after each of the first fits' numbers."""
        return ["not converged" * (not self._fit(k).converged) for k in range(count)]

    def _grid(self, count: int) -> list[str]:
        """Return the lines of a table of the first fits."""

        def cells(values: Array, form: str = ".5g") -> list[str]:
            return [format(value, form) for value in values[:count].tolist()]

        keys, figures = self._key_cells(count), list[tuple[str, list[str]]]()
        if self._noun != Fits._noun or np.ptp(self.nobs):
            figures.append(("nobs", cells(self.nobs, ",")))
        figures += zip(self.names[:_WIDEST], map(cells, self.coef.T), strict=False)
        figures += [("...", ["..."] * count)] * (len(self.names) > _WIDEST)
        with suppress(HatfitError):  # One pass may not have measured the residuals.
            figures.append(("residual_sd", cells(self.residual_sd, ".4g")))
        figures.append(("r2", cells(self.r2, ".4f")))
        columns = [*keys.items(), *figures, ("", self._remarks(count))]
        rows = zip(*([header, *column] for header, column in columns), strict=True)
        return aligned(rows, "<" * len(keys) + ">" * len(figures) + "<")
