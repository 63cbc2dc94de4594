"""Some of a problem's responses at a time, always with the rows that all of them have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hatfit.data.source import Batch, Overlay
from hatfit.design.screen import Screen, Screened
from hatfit.engines.cross_products import Sample
from hatfit.engines.problem import Problem
from hatfit.engines.rows import Rows
from hatfit.numerics.types import Indices

# A Gram matrix holds the product of each pair of responses, so it takes no more than so many.
PANEL = 64


def panels(count: int, width: int = PANEL) -> list[slice]:
    """Share out some responses evenly among the fewest panels of at most this width."""
    number = -(-count // width)
    return [slice(count * k // number, count * (k + 1) // number) for k in range(number)]


def narrowed(problem: Problem, chosen: slice | Indices) -> Problem:
    """Return the problem of some responses. A gap in any of the others still removes its row."""
    screen, sample = problem.screen, problem.sample
    if sample is None or sample.incomplete:
        screen = replace(screen, columns=(), others=screen.columns + screen.others)
    return replace(problem, design=problem.design.of_responses(chosen), screen=screen, device=None)


def in_panels(problem: Problem, width: int = PANEL) -> tuple[list[Problem], Sample]:
    """Return the problem of each panel, and the count of rows that none of them will see."""
    count = len(problem.design.response_names)
    if count <= width:
        return [problem], Sample()
    kept, left_out = screened(problem)
    return [narrowed(kept, panel) for panel in panels(count, width)], left_out


def screened(problem: Problem) -> tuple[Problem, Sample]:
    """Leave out rows once, so that no panel has to look at the other responses.

    Return the problem of the remaining rows, and the count of those left out. Rows that are not in
    memory are screened by each pass.
    """
    rows, sample = problem.rows, problem.sample
    if not problem.in_memory:
        return problem, Sample()
    whole = next(rows.source.batches(max(1, problem.expected_rows)), None) or rows.head
    all_used = sample is not None and sample.rows == len(whole)
    found = Screened(whole) if all_used else problem.screen.apply(whole)
    if not len(found.batch):  # The first pass will say so.
        return problem, Sample()
    kept = Rows(_Kept(rows.source, found.batch), rows.engine)
    return replace(problem, rows=kept, screen=Screen(()), device=None), Sample.left_out_of(found)


@dataclass(frozen=True, slots=True)
class _Kept(Overlay):
    """The rows of a source that passed its screen."""

    batch: Batch

    @property
    def rows(self) -> int:
        return len(self.batch)

    @property
    def expected_rows(self) -> int:
        return len(self.batch)

    def batches(self, rows: int) -> Iterator[Batch]:
        return self.batch.slices(rows)
