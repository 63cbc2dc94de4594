"""Which ways of solving to try, and in what order.

The choice follows from the shape of the problem alone. No clock is read, so the same data always
gets the same solver.
"""

from enum import Enum, auto
from typing import NamedTuple

from hatfit.data.source import Compressed
from hatfit.engines.panels import PANEL
from hatfit.engines.problem import Problem
from hatfit.errors import OptionError
from hatfit.solvers import direct
from hatfit.solvers.penalty import Ridge
from hatfit.solvers.solution import MOST_SPARSE_COLUMNS

# The factor of M columns takes M³ operations: well under a second up to the first of these
# sizes, so that it is made unasked, and up to a minute at the second.
CHEAP_COLUMNS, MOST_COLUMNS = 1_024, 5_000
_FEW_COLUMNS = 256  # Up to here the M × M form takes milliseconds, and gives standard errors too.
_FLOAT64_COLUMNS, _FLOAT64_PRODUCTS = 40, 3e7  # From here float64 sums repay their second pass.
_USUAL_STEPS = 45  # For all the digits of a well-conditioned problem. Its rank takes half as many.
_MOST_REFINED_STEPS, _MOST_STEPS, PROBE_STEPS = 500, 10_000, 300
_FEW_ENTRIES = 2e6  # In so little data, the last digits cost a fraction of a second.
_LEAST_STEPS = 200  # Conjugate gradients get so many before an exact solver takes over.
_MOST_PRODUCTS = 1e12  # Of an exact solver that nobody asked for: a minute or two.

# Nanoseconds on one machine. Only their ratios are used.
_DENSE_PRODUCT, _SPARSE_PRODUCT, _CELL = 0.08, 2.2, 25.0  # The parts of an exact solution.
_ENTRY, _ROW, _COLUMN, _STEP = 1.0, 5.0, 10.0, 50_000.0  # The parts of one step in float64.


class Route(Enum):
    """A way to solve. Only DIRECT and DUAL never give up."""

    DEVICE = auto()  # The M × M form, summed on a device.
    FLOAT64 = auto()  # The M × M form, summed in float64 and then corrected.
    DIRECT = auto()  # The M × M form in double-double.
    DUAL = auto()  # The N × N form.
    REFINED = auto()  # Conjugate gradients to the last digit.
    CG = auto()  # Conjugate gradients, proved to be within their usual tolerance.


_FACTORING = (Route.DEVICE, Route.FLOAT64, Route.DIRECT)


class Shape(NamedTuple):
    """All that the choice depends on.

    Attributes
    ----------
    size, dense
        The columns of [1 Φ Y], and how many of those are stored in full.
    entries
        About how many numbers a row is stored in.
    sparse
        Whether the columns are those of a sparse matrix.
    mapped
        Whether the rows pass through a map, such as whitening.
    """

    rows: int
    size: int
    dense: int
    entries: int
    responses: int = 1
    sparse: bool = False
    has_basis: bool = False
    in_memory: bool = True
    on_device: bool = False
    mapped: bool = False

    @staticmethod
    def of(problem: Problem) -> "Shape":
        """Measure a problem."""
        design, source = problem.design, problem.rows.source
        size, entries, sparse = design.size, design.dense_size, False
        if entries < size:
            matrix = problem.rows.head.columns.get(design.sparse_input or "")
            if sparse := isinstance(matrix, Compressed):
                entries += len(matrix.values) // len(matrix)
            else:
                entries += 3 * sum(map(design.is_sparse, design.terms))
        return Shape(
            source.expected_rows, size, design.dense_size, entries, size - design.predictors,
            sparse, design.has_basis, source.in_memory, problem.device is not None,
            problem.row_map is not None,
        )  # fmt: skip

    @property
    def is_wide(self) -> bool:
        """Whether the N × N form is worth having."""
        return self.size - self.responses - 1 > max(_FEW_COLUMNS, self.rows)

    @property
    def steps(self) -> int:
        """How many steps take as long as the M × M or the N × N form, whichever is smaller."""
        rows, size, entries = self.rows, self.size, self.entries
        side = min(rows, size)
        exact = side * side * (_DENSE_PRODUCT * size + _CELL)
        if rows >= size:
            exact += _SPARSE_PRODUCT * rows * entries * entries
        return int(exact / (rows * (_ENTRY * entries + _ROW) + _COLUMN * size + _STEP))

    @property
    def can_be_factored(self) -> bool:
        """Whether the M × M or the N × N form is within memory and a minute or two."""
        side = min(self.rows, self.size)
        return side * side * self.size <= _MOST_PRODUCTS and direct.fits_in_memory(side)

    def budget(self, route: Route) -> int:
        """Return how many steps an iterative route may take for each response."""
        steps = self.steps // self.responses
        if route is Route.REFINED:
            return min(steps, _MOST_REFINED_STEPS)
        return min(max(steps, _LEAST_STEPS), _MOST_STEPS) if self.can_be_factored else _MOST_STEPS


def choose(
    shape: Shape, ridge: Ridge | None, *, exact: bool = False, minimum_norm: bool = False
) -> list[Route]:
    """Return the routes to try in turn.

    With `exact` none of them iterates. With `minimum_norm`, dependent columns are to share their
    coefficient, so a wide problem need not find which of them are aliased.
    """
    if shape.mapped:  # The other routes read the data's own columns.
        return [Route.DIRECT]
    dual = ridge is not None or minimum_norm
    if exact or (ridge is not None and ridge.strength == "evidence"):
        return _exact(shape, ridge, dual)
    dual = dual or shape.size > MOST_COLUMNS or not direct.fits_in_memory(shape.size)
    dense_and_wide = minimum_norm and not ridge and shape.dense == shape.size and shape.is_wide
    if dense_and_wide or is_affordable(shape, ridge):
        refined = [Route.REFINED] if _repays_refining(shape, ridge, minimum_norm) else []
        return refined + _exact(shape, ridge, dual)
    is_small = shape.in_memory and shape.rows * shape.entries <= _FEW_ENTRIES
    refines = is_small and _is_fixed(ridge) and (ridge is not None or shape.rows > shape.size)
    exact_routes = _exact(shape, ridge, dual=True) if shape.can_be_factored else []
    return [Route.REFINED] * refines + [Route.CG, *exact_routes]


def needs_factor(shape: Shape, ridge: Ridge | None, *, measures: bool) -> bool:
    """Tell whether the direct solver is to run before an iterative one that the user chose.

    It tunes a penalty. Where it is cheap, it serves one that `measures` its error or may need a
    stronger preconditioner.
    """
    if shape.mapped:
        raise OptionError(
            "the iterative solvers cannot fit rows that are whitened, reweighted or demeaned.\n"
            '  Leave solver at "auto".'
        )
    if ridge is None or not isinstance(ridge.strength, str):
        return measures and shape.size <= CHEAP_COLUMNS and not (ridge and shape.is_wide)
    if min(shape.size, shape.rows) > MOST_COLUMNS:
        raise OptionError(
            f'ridge="{ridge.strength}" needs the direct solver, and '
            f"{shape.size - shape.responses - 1:,} columns are too many for it.\n"
            "  Give the penalty as a number."
        )
    return True


def shares_factor(shape: Shape, ridge: Ridge | None, **options: bool) -> bool:
    """Tell whether one factor is to serve many responses, in place of one for each panel."""
    others = shape.responses - PANEL
    size, dense, entries = shape.size - others, shape.dense - others, shape.entries - others
    panel = shape._replace(size=size, dense=dense, entries=entries, responses=PANEL)
    if _is_tuned(ridge) or choose(panel, ridge, **options)[0] not in _FACTORING:
        return False
    # In products for each row. The orthonormal basis is dense, even where the columns are not.
    m = shape.size - shape.responses
    each_panel = dense * (dense / 2 + 30 * (entries - dense)) + 2 * size**3 / max(1, shape.rows)
    return m * (m + 1.5 * shape.responses) < each_panel * shape.responses / PANEL


def sums_all_responses(shape: Shape) -> bool:
    """Tell whether the products of the responses with each other cost less than a second pass."""
    are_few = shape.responses <= 4 * (shape.size - shape.responses)
    return shape.size <= _FEW_COLUMNS and (are_few or not shape.in_memory)


def panel_width(ridge: Ridge | None) -> int:
    """Return how many responses to solve at a time. A tuned penalty solves them all for each."""
    return PANEL // 4 if _is_tuned(ridge) else PANEL


def _is_tuned(ridge: Ridge | None) -> bool:
    return ridge is not None and isinstance(ridge.strength, str)


def _exact(shape: Shape, ridge: Ridge | None, dual: bool) -> list[Route]:
    if dual and shape.is_wide:
        return [Route.DUAL]
    if shape.on_device:
        return [Route.DIRECT] if ridge else [Route.DEVICE, Route.DIRECT]
    size = shape.size
    least = _FLOAT64_COLUMNS * shape.responses  # Each response needs its own residuals.
    # Standard deviations from float64 sums would be a different penalty, which no pass corrects.
    if size < least or shape.dense < size or shape.has_basis or not _is_fixed(ridge):
        return [Route.DIRECT]
    pays = shape.in_memory and shape.rows >= max(4 * size, _FLOAT64_PRODUCTS / size**2)
    return [Route.FLOAT64, Route.DIRECT] if pays else [Route.DIRECT]


def _is_fixed(ridge: Ridge | None) -> bool:
    """Tell whether the penalty follows from the cross-products alone."""
    return ridge is None or not (ridge.standardize or ridge.strength == "auto")


def is_affordable(shape: Shape, ridge: Ridge | None) -> bool:
    """Tell whether the exact answer is worth its time and memory."""
    most = MOST_SPARSE_COLUMNS if shape.sparse else MOST_COLUMNS
    if shape.size <= most and direct.fits_in_memory(shape.size):
        return True
    if _is_tuned(ridge):
        return True
    dense = 2 * shape.dense > shape.size
    if shape.rows <= CHEAP_COLUMNS:
        return dense and shape.in_memory
    return dense and shape.rows >= shape.size and direct.fits_in_memory(shape.size)


def _repays_refining(shape: Shape, ridge: Ridge | None, minimum_norm: bool) -> bool:
    """Tell whether conjugate gradients are likely to find every digit before a factor would."""
    if not (shape.sparse and shape.in_memory and _is_fixed(ridge)):
        return False
    if ridge is None and shape.rows <= shape.size:
        return False
    usual = _USUAL_STEPS if ridge or minimum_norm else _USUAL_STEPS * 3 // 2
    return shape.steps >= usual * shape.responses
