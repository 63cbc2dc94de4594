"""Quantities that follow from the coefficients: contrasts, means, slopes and areas.

Each method imports its statistics when it is called, so that a plain fit does not wait for them.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.data.frames import make_table
from hatfit.data.source import Batch
from hatfit.design.weights import Weights
from hatfit.errors import OptionError
from hatfit.inference.estimate import Averages, Estimate
from hatfit.inference.grid import without_effects
from hatfit.model.new_rows import conformed, source_of
from hatfit.model.predicting import Predicting, flag_new_rows
from hatfit.numerics.arithmetic import HIGH
from hatfit.numerics.block import Block
from hatfit.numerics.double import Double
from hatfit.numerics.types import Array, Mask, Matrix, Vector

if TYPE_CHECKING:
    from hatfit.inference.estimands.core import Estimands
    from hatfit.inference.estimands.margins import Margins
    from hatfit.inference.estimands.multiplicity import Family

Names = str | Sequence[str]


class Estimating(Predicting):
    """Estimands. Each table has labels, then `estimate`, `se`, `lower`, `upper` and `p`."""

    def estimate(self, what: Names | Callable[[Any], Any] | Any, *, level: float = 0.95) -> Any:
        """Return a table of functions of the coefficients, with errors by the delta method.

        Parameters
        ----------
        what
            Text such as ``"-a / (2 * b)"``, or a list of texts, or a dict of them by label. Or a
            matrix with a column for each of `names`. Or a function of the array of coefficients,
            which their names can index too.
        level
            The coverage of the intervals.

        Examples
        --------
        >>> import hatfit as hf
        >>> table = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8]).estimate("-(Intercept) / x")
        >>> round(table["estimate"][0], 3), round(table["se"][0], 3)
        (-0.077, 0.131)
        """
        from hatfit.inference.estimands.coefficients import estimands_of

        labels, found = estimands_of(self._estimate, what)
        return self._table({"estimand": labels}, found, self._columns(found, level))

    def means(
        self,
        factor: Names | None,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        *,
        level: float = 0.95,
        scale: str = "fitted",
    ) -> Any:
        """Return a table of adjusted means, which are also called estimated marginal means.

        Other factors are averaged with equal weights, and numeric inputs are at their means.
        Absorbed effects are averaged over the fitted rows. What the data cannot determine, as over
        an empty cell, is NaN with a warning.

        Parameters
        ----------
        factor, by
            One or more factors, or inputs in `at`. Each combination has a row.
        at
            One or more values for some inputs, such as ``{"age": [30, 50]}``.
        level
            The coverage of the intervals.
        scale
            As for `predict`. The test stays on the fitted scale.

        Examples
        --------
        >>> import hatfit as hf
        >>> data = {"y": [1, 3, 8, 4, 9, 11], "g": list("aaabbb"), "h": list("uuvuvv")}
        >>> hf.fit("y ~ g * h", data).means("g")["estimate"].round(9).to_list()
        [5.0, 7.0]
        """
        margins = self._margins.at(at)
        focal = margins.named(factor) + margins.named(by)
        found = self._estimands(margins.rows(focal))
        columns = self._columns(found, level)
        if smearing := self._smearing_to(scale):
            columns = smearing.carried(columns, "estimate", of_mean=True)
        return self._table(margins.labels(focal), found, columns)

    def pairs(
        self,
        factor: Names,
        by: Names | None = None,
        adjust: str | None = "tukey",
        *,
        control: Any = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> Any:
        """Return a table of the differences between adjusted means: earlier level less later.

        Parameters
        ----------
        factor, by, at, level
            As for `means`. Each level of `by` is a family of comparisons.
        adjust
            ``"tukey"``, ``"holm"``, ``"bonferroni"``, ``"sidak"`` or ``"none"``. It applies to the
            p-values and the intervals.
        control
            A level to subtract from each of the others. Šidák's method then replaces Tukey's.

        Examples
        --------
        >>> import hatfit as hf
        >>> table = hf.fit("y ~ g", {"y": [1, 3, 4, 6, 9, 11], "g": list("aabbcc")}).pairs("g")
        >>> table["contrast"].to_list(), table["p"].round(3).to_list()
        (['a - b', 'a - c', 'b - c'], [0.233, 0.022, 0.076])
        """
        from hatfit.inference.estimands.means import differences

        margins = self._margins.at(at)
        compared = differences(margins, margins.named(factor), margins.named(by), adjust, control)
        found = self._estimands(compared.rows)
        return self._table(compared.labels, found, self._columns(found, level, compared.family))

    def slopes(
        self, x: str, new: Any = None, by: Names | None = None, *, level: float = 0.95
    ) -> Any:
        """Return a table of the derivative of the fitted mean in one input.

        Parameters
        ----------
        x
            A numeric input. The slope is per day for a date, and per second for a time.
        new
            Inputs, as for `predict`, each row of which gets its slope. Without them, the slope is
            averaged over the fitted rows.
        by
            One or more of the model's inputs. Each group of fitted rows gets its own average.
        level
            The coverage of the intervals.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit("y ~ x + I(x^2)", {"x": [0, 1, 2, 3], "y": [0, 1, 4, 9]})
        >>> fit.slopes("x")["estimate"].round(9).to_list()
        [3.0]
        >>> fit.slopes("x", [1, 10])["estimate"].round(9).to_list()
        [2.0, 20.0]
        """
        from hatfit.inference.estimands.slopes import average_slopes

        if new is None:
            labels, rows = average_slopes(self._estimate, x, by)
            found = self._estimands(rows)
            return self._table(labels, found, self._columns(found, level))
        if by is not None:
            raise OptionError("by groups the fitted rows, and new rows each get their own slope.")
        return self._slopes_at(x, new, level)

    def _slopes_at(self, x: str, new: Any, level: float) -> Any:
        from hatfit.inference.estimands.core import inferred
        from hatfit.inference.estimands.slopes import Slope

        estimate, design = self._estimate, without_effects(self._estimate.design)
        slope, source = Slope.of(estimate, x), source_of(design, new)

        def on_block(_: Block, batch: Batch) -> tuple[Matrix, Mask]:
            found, at = self._estimands(slope.at(batch)), slope.x.positions(batch)
            values = np.where(np.isnan(at), np.nan, [at, found.estimates, found.se])
            return values.T, found.undetermined

        found, first = flag_new_rows(
            design, source, on_block, (3,), width=design.size, order="F", threads=self._threads
        )
        at, values, se = found.T
        self._warn_of_estimands(first)
        labels, columns = {x: slope.x.shown(at)}, inferred(estimate, values, se, level)
        return self._joined(labels, columns, source.index(None))

    def integral(
        self,
        a: Any,
        b: Any,
        *,
        x: str | None = None,
        by: Names | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> Any:
        """Return a table of the area under the fitted curve.

        Parameters
        ----------
        a, b
            The limits, or a list of each.
        x
            The input to integrate along, if the model has several numeric ones.
        by, at, level
            As for `means`, whose conventions hold for the other inputs.

        Examples
        --------
        >>> import hatfit as hf
        >>> fit = hf.fit("y ~ x + I(x^2)", {"x": [0, 1, 2, 3], "y": [0, 1, 4, 9]})
        >>> fit.integral(0, 3)["estimate"].round(9).to_list()
        [9.0]
        """
        from hatfit.inference.estimands.means import integrals

        margins = self._margins.at(at)
        labels, rows = integrals(margins, x, a, b, margins.named(by))
        found = self._estimands(rows)
        return self._table(labels, found, self._columns(found, level))

    def _band(self, rows: Batch, level: float, noise: Weights | None = None) -> dict[str, Array]:
        """Return the intervals of a reference grid's rows, with absorbed effects at their mean."""
        estimate, design = self._estimate, without_effects(self._estimate.design)
        if estimate.absorbed is None:
            return self._intervals(rows, level, noise, warn=False)
        rows = conformed(design, rows)
        offsets = design.with_offset(Double(np.zeros(len(rows))), rows)
        matrix = design.block(rows, responses=False).in_full()
        # A column that the effects absorb is part of them, unless the grid varies it.
        absorbed = ~estimate.factorization.root[HIGH, :, : design.predictors].any(axis=0)
        held = absorbed & (matrix == matrix[0]).all(axis=0)
        means = estimate.absorbed.means.high[:-1]
        matrix = np.column_stack([np.where(held, means, matrix), offsets])
        columns = self._columns(self._estimands(Double(matrix)), level)
        return columns | {"fit": columns["estimate"]}

    def _without_data(self, *, from_files: bool) -> Estimate:
        """Return the estimate to keep, with the averages of its rows. They may take a pass."""
        estimate, problem = self._estimate.without_data(), self._estimate.problem
        if problem is None or not (from_files or problem.in_memory):
            return estimate
        return replace(estimate, averages=self._averages)

    @cached_property
    def _averages(self) -> Averages:
        from hatfit.inference.estimands.averages import averages_of

        return averages_of(self._estimate)

    @cached_property
    def _input_means(self) -> Mapping[str, float]:
        from hatfit.inference.estimands.averages import input_means

        return input_means(self._estimate)

    @property
    def _margins(self) -> "Margins":
        from hatfit.inference.estimands.margins import Margins

        return Margins.of(self._estimate, lambda: self._input_means)

    def _estimands(self, rows: Double) -> "Estimands":
        from hatfit.inference.estimands.core import Estimands

        return Estimands.of(self._estimate, rows)

    def _columns(
        self, found: "Estimands", level: float, family: "Family | None" = None
    ) -> dict[str, Vector]:
        from hatfit.inference.estimands.core import inferred

        return inferred(self._estimate, found.estimates, found.se, level, family)

    def _table(
        self, labels: Mapping[str, Any], found: "Estimands", columns: Mapping[str, Vector]
    ) -> Any:
        if found.undetermined.any():
            first = int(found.undetermined.argmax())
            where = ", ".join(f"{name} {str(own[first])!r}" for name, own in labels.items())
            self._warn_of_estimands(where or "the only row", found.defects[first] != 0)
        return self._joined(labels, columns)

    def _joined(
        self, labels: Mapping[str, Any], columns: Mapping[str, Vector], index: Any = None
    ) -> Any:
        named = {name + "_" * (name in columns): own for name, own in labels.items()}
        return make_table(
            named | dict(columns), pandas=self._pandas or index is not None, index=index
        )

    def _warn_of_estimands(self, where: str | None, relations: Mask | None = None) -> None:
        if where is None:
            return
        aliased = self.aliased
        if relations is not None and len(relations) == len(aliased):
            aliased = [name for name, used in zip(aliased, relations, strict=True) if used]
        warnings.warn(
            f"some estimates are NaN, the first for {where}. It depends on "
            f"{', '.join(aliased[:5])}, which the data cannot determine: a cell is empty, or the "
            "column follows from others. Choose levels with at=, or fit a simpler model.",
            stacklevel=4,
        )
