"""What a fit says about its own rows and terms.

Each method imports its statistics when it is called, so that a plain fit does not wait for them.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hatfit.data.alignment import require_aligned
from hatfit.data.arrays import as_numbers
from hatfit.data.containers import index_of
from hatfit.data.frames import make_table
from hatfit.errors import DataError, HatfitError
from hatfit.inference import residuals
from hatfit.model.results import Results, frozen
from hatfit.numerics.types import Floats, Vector

if TYPE_CHECKING:
    from hatfit.inference.hypothesis.wald import WaldTest
    from hatfit.inference.projection import Projection
    from hatfit.model.checks import Checks
    from hatfit.model.noise_results import Noise


class Diagnosis(Results):
    """The projection, influence, and tests."""

    @cached_property
    def fitted(self) -> Vector:
        """The fitted value of each row that was used."""
        return frozen(residuals.fitted(self._estimate))

    @cached_property
    def residuals(self) -> Vector:
        """The response less its fitted value, unweighted, in each row that was used."""
        return frozen(residuals.residuals(self._estimate))

    @cached_property
    def noise(self) -> "Noise | None":
        """What was learned about the noise, or None if the fit has no noise model."""
        if self._estimate.noise is None:
            return None
        from hatfit.model.noise_results import Noise

        return Noise(self._estimate, pandas=self._pandas)

    @cached_property
    def leverage(self) -> Vector:
        """The diagonal of the hat matrix: how much each row's response decides its fitted value."""
        from hatfit.inference.leverage import leverage

        return frozen(leverage(self._estimate))

    @cached_property
    def _projection(self) -> "Projection":
        from hatfit.inference.projection import Projection

        return Projection.of(self._estimate)

    def project(self, v: Any) -> Floats:
        """Return Hv: the fitted values that the model would give if v were the response.

        Parameters
        ----------
        v
            A vector, or a matrix of columns, with a row for each row that was used.

        Examples
        --------
        >>> import hatfit as hf
        >>> hf.fit([0, 1, 2], [5, 3, 4]).project([0, 3, 0]).round(12)
        array([1., 1., 1.])
        """
        is_labelled = index_of(v) is not None and self._estimate.rows.in_memory
        if is_labelled and (index := self._row_index()) is not None:
            require_aligned({"the fitted rows": index.to_series(), "v": v})
        return self._projection(self._per_row(v)).reshape(np.shape(v))

    def _per_row(self, v: Any) -> Floats:
        values = np.asarray(as_numbers(v, "v"), np.float64)
        rows = self._estimate.sample.rows
        if values.shape[:1] != (rows,) or not values.size:
            raise DataError(
                f"v has shape {values.shape}, but needs a row for each of the {rows:,} rows "
                "that the fit used."
            )
        if not np.isfinite(values).all():
            row = np.argwhere(~np.isfinite(values))[0, 0]
            raise DataError(f"v has a missing or infinite value in row {row}. Fill it in.")
        return values.reshape(rows, -1)

    @cached_property
    def hat(self) -> Any:
        """The hat matrix, as a SciPy `LinearOperator`. It is never formed."""
        from scipy.sparse.linalg import LinearOperator

        projection = self._projection

        def transposed(v: Floats) -> Floats:
            return projection.transposed(self._per_row(v))

        shape = (self._estimate.sample.rows,) * 2
        return LinearOperator(shape, self.project, transposed, self.project, float, transposed)

    def influence(self) -> Any:
        """Return a table of `leverage`, `cooks_distance`, `rstandard`, `rstudent` and `dffits`.

        Examples
        --------
        >>> import hatfit as hf
        >>> table = hf.fit([1, 2, 3, 4, 10], [1.1, 1.9, 3.2, 3.9, 2.0]).influence()
        >>> table["leverage"].round(2).to_list()
        [0.38, 0.28, 0.22, 0.2, 0.92]
        """
        from hatfit.inference.diagnostics.influence import influence

        return self._row_table(influence(self._estimate))

    def dfbetas(self) -> Any:
        """Return a table of how much each row raises each coefficient, in standard errors."""
        from hatfit.inference.diagnostics.influence import dfbetas

        return self._row_table(dict(zip(self.names, dfbetas(self._estimate).T, strict=True)))

    def _row_table(self, columns: Mapping[str, Vector]) -> Any:
        return make_table(columns, pandas=self._pandas, index=self._row_index())

    def _row_index(self) -> Any:
        source = self._estimate.rows.rows.source
        return source.index(residuals.positions(self._estimate)) if self._pandas else None

    def anova(self, type: int = 1) -> Any:
        """Return a table of `term`, `df`, `sum_sq`, `f` and `p`, which ends with the residuals.

        Parameters
        ----------
        type
            1 tests each term after the earlier ones. 2 tests it after all the terms that do not
            contain it. 3 tests it after all the others, as if the factors had sum contrasts,
            whatever their coding is. A model with smooths has no type 1.

        Examples
        --------
        >>> import hatfit as hf
        >>> table = hf.fit("y ~ g", {"y": [1, 3, 5, 7], "g": ["a", "a", "b", "b"]}).anova()
        >>> table["term"].to_list(), table["sum_sq"].round(9).to_list()
        (['g', 'Residuals'], [16.0, 4.0])
        """
        from hatfit.inference.hypothesis.anova import anova

        return make_table(anova(self._estimate, type), pandas=self._pandas)

    def test(
        self, hypothesis: str | Sequence[str] | Any, value: Any = None, *, level: float = 0.95
    ) -> "WaldTest":
        """Test linear equations among the coefficients, all together.

        Parameters
        ----------
        hypothesis
            Such as ``"a = 2*b, c = 0"``, with the names as they are printed. Or a matrix L with a
            column for each of `names`, for the equations Lβ = `value`.
        value
            One number, or one for each row of the matrix. It is zero by default.
        level
            The coverage of the interval for each equation.

        Examples
        --------
        >>> import hatfit as hf
        >>> test = hf.fit([1, 2, 3, 4], [2.1, 3.9, 6.2, 7.8]).test("x = 2, (Intercept) = 0")
        >>> test.df, round(test.f, 3), round(test.p, 3)
        (2, 0.22, 0.82)
        """
        from hatfit.inference.hypothesis.wald import wald_test

        return wald_test(self._estimate, hypothesis, value, level)

    def vif(self) -> Any:
        """Return a table of `term`, its variance inflation factor `vif`, `df` and `se_factor`.

        A term with several columns has the generalised factor. `se_factor` is its root of order
        2 `df`: how many times collinearity widens the term's intervals.
        """
        from hatfit.inference.diagnostics.collinearity import log_inflation
        from hatfit.inference.hypothesis.subspace import refuse_constraints, refuse_penalty

        refuse_penalty(self._estimate, "variance inflation")
        if self._estimate.design.smooths:
            raise HatfitError(
                "variance inflation does not hold for smooths, as their penalties steady them.\n"
                "  Judge the inputs by a fit with ns() in their place."
            )
        refuse_constraints(self._estimate, "variance inflation")
        if not (self._estimate.design.intercept or self._estimate.absorbed):
            raise HatfitError(
                "variance inflation is measured about the mean, so it needs an intercept.\n"
                "  Fit one, or judge collinearity by fit.condition."
            )
        spans, logs = self._estimate.design.spans, log_inflation(self._estimate)
        df = np.array([len(span.columns) for span in spans], np.int64)
        with np.errstate(over="ignore"):
            columns = {"vif": np.exp(logs), "df": df, "se_factor": np.exp(logs / (2 * df))}
        return make_table({"term": [span.name for span in spans], **columns}, pandas=self._pandas)

    def check(self) -> "Checks":
        """Check the fit's assumptions. Each record has `name`, `statistic`, `p`, `ok` and `advice`.

        Examples
        --------
        >>> import hatfit as hf
        >>> x = list(range(20))
        >>> hf.fit(x, [value**2 + value % 3 for value in x]).check()["curvature"].ok
        False
        """
        from hatfit.inference.diagnostics.checks import check
        from hatfit.model.checks import Checks

        return Checks(check(self._estimate), pandas=self._pandas)
