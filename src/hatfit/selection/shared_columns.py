"""One pass for many models: a Gram matrix for each fold, of all the columns that they use."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce

import numpy as np

from hatfit.basis.polynomial import Monomials
from hatfit.data.source import Batch
from hatfit.design.design import Design
from hatfit.design.terms import Term
from hatfit.design.variables import Expansion, Variable
from hatfit.engines.cross_products import CrossProducts, Sample, merged_grams, sum_up
from hatfit.engines.problem import Problem, task_rows
from hatfit.engines.rows import no_rows
from hatfit.errors import DataError
from hatfit.numerics.arithmetic import stack
from hatfit.numerics.gram import Gram
from hatfit.numerics.scaling import FACTS, SCALE
from hatfit.numerics.types import Indices
from hatfit.selection.folds import Folds
from hatfit.solvers import direct


@dataclass(frozen=True, slots=True, eq=False)
class FoldSums:
    """The Gram matrix of all the rows, and for each fold those of its training rows and its own."""

    whole: Gram
    sample: Sample
    splits: dict[int, tuple[Gram, Gram]]

    @staticmethod
    def of(problem: Problem, folds: Folds | None) -> "FoldSums":
        """Make the pass."""
        direct.require_memory(problem.design.size)
        if folds is None:
            _, sums, equations = direct.summed(problem)
            return FoldSums(equations.gram, sums.full_sample(problem.design), {})
        if not direct.fits_in_memory(int(problem.design.size * folds.count**0.5)):
            raise DataError(
                f"{folds.count} folds of {problem.design.predictors - 1:,} columns do not fit in "
                'memory. Use fewer folds, or criterion="loo".'
            )
        by_fold = _by_fold(problem, folds)
        parts = {k: gram for k in sorted(by_fold) if (gram := by_fold[k].gram) is not None}
        if not parts:
            raise no_rows()
        total = reduce(CrossProducts.merged, by_fold.values())
        sample = total.full_sample(problem.design)._replace(fingerprint=None)  # Its rows are mixed.
        # Training rows are merged from the other folds. Subtracting a fold from the whole would
        # lose every digit if that fold held a huge outlier.
        grams = list(parts.values())
        training = _before(grams)
        if not folds.ordered:
            training = list(map(merged_grams, training, _before(grams[::-1])[::-1]))
        splits = {k: (a, parts[k]) for k, a in zip(parts, training, strict=True) if a is not None}
        if len(splits) < 2 or total.sample.rows < folds.count:
            raise DataError(
                f"the {total.sample.rows:,} rows do not fill {folds.count} folds. "
                'Use fewer folds, or criterion="loo".'
            )
        assert total.gram is not None
        return FoldSums(total.gram, sample, splits)

    def of_columns(self, columns: Indices) -> "FoldSums":
        """Return the sums of some columns, the ones first."""
        if np.array_equal(columns, np.arange(self.whole.size)):
            return self
        splits = {k: (_cut(a, columns), _cut(b, columns)) for k, (a, b) in self.splits.items()}
        return FoldSums(_cut(self.whole, columns), self.sample._replace(fingerprint=None), splits)


def _by_fold(problem: Problem, folds: Folds) -> dict[int, CrossProducts]:
    design, screen, source = problem.design, problem.screen, problem.rows.source
    step = max(design.slice_rows(copied=True), 12 * design.size) * folds.count

    def on_slice(batch: Batch) -> dict[int, CrossProducts]:
        numbers = folds.of(batch).astype(np.int16)  # Short integers sort in linear time.
        ends = np.cumsum(np.bincount(numbers + 1))
        parts = enumerate(np.split(numbers.argsort(kind="stable"), ends[:-1]), -1)
        return {
            k: sum_up(design, screen, True, None, batch[rows]) for k, rows in parts if len(rows)
        }

    def merge(a: dict[int, CrossProducts], b: dict[int, CrossProducts]) -> dict[int, CrossProducts]:
        return a | {k: a[k].merged(part) if k in a else part for k, part in b.items()}

    rows = task_rows(source.expected_rows, design.size, design.dense_size)
    found = problem.rows.engine.reduce(
        source, rows, lambda batch: reduce(merge, map(on_slice, batch.slices(step))), merge
    )
    return found or {0: CrossProducts(None, Sample())}


def _before(grams: list[Gram]) -> list[Gram | None]:
    """Return, for each Gram matrix, the merge of all the earlier ones."""
    merges: list[Gram | None] = [None]
    for gram in grams[:-1]:
        merges.append(merged_grams(merges[-1], gram))
    return merges


def _cut(gram: Gram, columns: Indices) -> Gram:
    size = len(columns)
    matrix = stack(size + 3, size)
    facts = np.zeros((FACTS, matrix.shape[2]))
    facts[SCALE], facts[:, :size] = 1.0, gram.facts[:, columns]
    above, beside = np.minimum.outer(columns, columns), np.maximum.outer(columns, columns)
    matrix[:, :size, :size] = np.triu(gram.matrix[:, above, beside])
    return Gram(size, gram.rows, matrix, facts)


def shared_sums(problems: Sequence[Problem], folds: Folds | None) -> Iterator[tuple[int, FoldSums]]:
    """Yield the number and the sums of each of some problems on the same rows."""
    for union, members in _unions([problem.design for problem in problems]):
        joint = replace(problems[members[0]], design=union)
        sums, places = FoldSums.of(joint, folds), {key: j for j, key in enumerate(_keys(union), 1)}
        for k in members:
            own = [places[key] for key in _keys(problems[k].design)]
            yield k, sums.of_columns(np.array([0, *own, *range(union.predictors, union.size)]))


def _unions(designs: Sequence[Design]) -> list[tuple[Design, list[int]]]:
    """Join designs wherever one pass over all their columns costs less than a pass for each."""
    unions: list[tuple[Design, list[int]]] = []
    for k in sorted(range(len(designs)), key=lambda k: -designs[k].size):
        design = designs[k]
        for place, (union, members) in enumerate(unions):
            joined = _joined(union, design)
            if union.offsets == design.offsets and joined.size**2 <= union.size**2 + design.size**2:
                unions[place] = joined, [*members, k]
                break
        else:
            unions.append((design, [k]))
    return unions


def _joined(union: Design, design: Design) -> Design:
    present = set(_keys(union))
    new = [term for term in design.terms if not present.issuperset(_term_keys(term))]
    inputs, inner = {**union.inputs, **design.inputs}, dict(union.inner + design.inner)
    return replace(union, inputs=inputs, terms=(*union.terms, *new), inner=tuple(inner.items()))


def _keys(design: Design) -> list[Hashable]:
    """Return a key for each column of Φ. Columns with equal keys hold equal values."""
    return [key for term in design.terms for key in _term_keys(term)]


def _term_keys(term: Term) -> list[Hashable]:
    first, *others = term.variables
    if not others and isinstance(first, Expansion) and isinstance(first.functions, Monomials):
        centers = first.functions.centers
        names = first.functions.names([f"x{k}" for k in range(len(centers))])
        return [(first.inputs, centers.tobytes(), name) for name in names]
    key = tuple(map(_variable_key, term.variables)), term.full
    return [(key, j) for j in range(term.width)]


def _variable_key(variable: Variable) -> Hashable:
    if not isinstance(variable, Expansion):
        return type(variable).__name__, variable.inputs
    functions = variable.functions
    constants = (getattr(functions, field.name) for field in fields(functions))  # type: ignore[arg-type]
    return type(functions), variable.inputs, tuple(map(_constant_key, constants))


def _constant_key(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return value if isinstance(value, int | float | str) else (id(value),)
