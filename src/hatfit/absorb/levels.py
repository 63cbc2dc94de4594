"""The levels of absorbed factors: their numbers, their singletons, and how they are connected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hatfit.numerics.compile import inline, kernel
from hatfit.numerics.types import Array, Indices, Mask, Vector


@dataclass(frozen=True, slots=True, eq=False)
class Levels:
    """The levels of all the factors in one numbering.

    Attributes
    ----------
    codes
        A row for each row of data, with its level in each factor.
    bounds
        Factor k has the levels from ``bounds[k]`` to ``bounds[k + 1]``.
    counts
        The rows of each level. A level whose rows were all dropped has none.
    """

    codes: Array
    bounds: Indices
    counts: Indices

    @staticmethod
    def of(factors: Sequence[Indices], sizes: Sequence[int]) -> "Levels":
        """Take each factor's own numbers, and how many levels it has."""
        bounds = np.cumsum([0, *sizes])
        codes = np.empty((len(factors[0]), len(factors)), np.uint32)
        counts = np.zeros(bounds[-1], np.int64)
        for k, own in enumerate(factors):
            _enter(own, k, bounds[k], codes, counts)
        return Levels(codes, bounds, counts)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def span(self, factor: int) -> slice:
        """Return the levels of one factor."""
        return slice(*self.bounds[factor : factor + 2].tolist())

    def used(self, factor: int) -> Mask:
        """Tell which of a factor's levels have rows."""
        return self.counts[self.span(factor)] > 0

    def repeats(self, copies: Vector | None) -> Indices:
        """Return how many copies of its rows each level has beyond the first of each."""
        repeats = np.zeros_like(self.counts)
        if copies is not None:
            np.add.at(repeats, self.codes, copies.astype(np.int64)[:, None] - 1)
        return repeats

    def without_singletons(self, repeats: Indices | int = 0) -> tuple["Levels", Indices | None]:
        """Drop rows that are alone in a level, until none is. Return the rows left, if not all.

        A row that has `repeats` is never alone.
        """
        if not ((counts := self.counts + repeats) == 1).any():
            return self, None
        kept = np.ones(len(self.codes), bool)
        _peel(self.codes, counts, np.zeros_like(counts), np.empty_like(counts), kept)
        rows = np.flatnonzero(kept)
        return Levels(self.codes.take(rows, axis=0), self.bounds, counts - repeats), rows

    def is_nested(self, factor: int, groups: Indices) -> bool:
        """Tell whether each level of a factor lies within one of the rows' groups."""
        return _is_nested(self.codes, factor, groups, np.full(len(self.counts), -1))


def numbered_by_table(values: Array) -> tuple[Indices, Indices] | None:
    """Do what `numbered` does without hashing, if the values are integers in a narrow range."""
    if values.dtype.kind not in "iu":
        return None
    least, greatest = int(values.min()), int(values.max())
    if greatest - least > 2 * len(values) or greatest >= 2**63:
        return None
    codes, firsts = np.subtract(values, least, dtype=np.int64), np.empty(len(values), np.int64)
    count = _renumber(codes, np.zeros(greatest - least + 1, np.int64), firsts)
    return codes, firsts[:count]


class Link(NamedTuple):
    """The connected components of the graph in which rows join the levels of two factors.

    In each component, a constant can move from one factor's effects to the other's.

    Attributes
    ----------
    components, parent_components
        For each level of the two factors, the first level of `factor` in its component, or -1.
    """

    factor: int
    parent: int
    components: Indices
    parent_components: Indices

    @property
    def size(self) -> int:
        """The number of components."""
        return int(np.count_nonzero(self.components == np.arange(len(self.components))))


def link(levels: Levels, factor: int, parent: int) -> Link:
    """Find the components of two factors, by union-find."""
    roots, own = np.full(len(levels.counts), -1), levels.span(factor)
    roots[own] = np.arange(own.start, own.stop)
    _connect(levels.codes, factor, parent, roots)
    components = np.where(levels.used(factor), roots[own] - own.start, -1)
    return Link(factor, parent, components, np.maximum(roots[levels.span(parent)] - own.start, -1))


def spanning_links(levels: Levels, factors: Sequence[int]) -> list[Link]:
    """Return the tree of links from the first factor that has most components (Prim's method)."""
    tree, newest, waiting = list[Link](), factors[0], dict[int, Link]()
    for _ in factors[1:]:
        for factor in set(factors[1:]).difference(each.factor for each in tree):
            found = link(levels, factor, newest)
            if factor not in waiting or found.size > waiting[factor].size:
                waiting[factor] = found
        newest = max(sorted(waiting), key=lambda factor: waiting[factor].size)
        tree.append(waiting.pop(newest))
    return tree


def rank_of(levels: Levels, factors: Sequence[int], links: Sequence[Link]) -> int:
    """Count the independent indicators: exactly for two factors, and from above for more."""
    used = sum(int(np.count_nonzero(levels.used(factor))) for factor in factors)
    return used - sum(each.size for each in links)


@kernel
def _renumber(codes: Indices, numbers: Indices, firsts: Indices) -> int:
    count = 0
    for r in range(len(codes)):
        if not numbers[codes[r]]:
            firsts[count] = r
            count += 1
            numbers[codes[r]] = count
        codes[r] = numbers[codes[r]] - 1
    return count


@kernel
def _enter(own: Indices, factor: int, first: int, codes: Array, counts: Indices) -> None:
    for r in range(len(own)):
        codes[r, factor] = first + own[r]
        counts[codes[r, factor]] += 1


@kernel
def _peel(codes: Array, counts: Indices, rows: Indices, lonely: Indices, kept: Mask) -> None:
    """Each level keeps the exclusive or of its rows' numbers, which names its last row."""
    for r in range(len(codes)):
        for k in range(codes.shape[1]):
            rows[codes[r, k]] ^= r
    waiting = 0
    for level in range(len(counts)):
        lonely[waiting] = level
        waiting += counts[level] == 1
    while waiting:
        waiting -= 1
        if counts[lonely[waiting]] == 1:
            r = rows[lonely[waiting]]
            kept[r] = False
            for k in range(codes.shape[1]):
                counts[codes[r, k]] -= 1
                rows[codes[r, k]] ^= r
                if counts[codes[r, k]] == 1:
                    lonely[waiting] = codes[r, k]
                    waiting += 1


@kernel
def _is_nested(codes: Array, factor: int, groups: Indices, seen: Indices) -> bool:
    for r in range(len(codes)):
        if seen[codes[r, factor]] not in (-1, groups[r]):
            return False
        seen[codes[r, factor]] = groups[r]
    return True


@kernel
def _connect(codes: Array, factor: int, parent: int, roots: Indices) -> None:
    """Hang each level of the parent from one of the factor's that it meets. Others stay -1."""
    for r in range(len(codes)):
        level, other = codes[r, factor], codes[r, parent]
        if roots[other] < 0:
            roots[other] = roots[level]
        elif roots[other] != roots[level]:
            a, b = _root(roots, roots[level]), _root(roots, roots[other])
            roots[a] = roots[b] = roots[level] = roots[other] = min(a, b)
    for level in range(len(roots)):
        if roots[level] >= 0:
            roots[level] = _root(roots, level)


@inline
def _root(roots: Indices, level: int) -> int:
    while roots[level] != level:
        roots[level] = roots[roots[level]]
        level = roots[level]
    return level
