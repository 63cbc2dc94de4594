"""The columns of Y, at a cost that does not grow with their number."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hatfit.data.source import Batch
from hatfit.design.variables import Known, Numeric
from hatfit.numerics.double import Double
from hatfit.numerics.types import Indices


@dataclass(frozen=True, slots=True, eq=False)
class Chosen:
    """Some columns of a matrix. A range of them is a view, and a single one a vector."""

    places: range | Indices

    @staticmethod
    def of(count: int, chosen: slice | Indices, within: "Chosen | None" = None) -> "Chosen":
        """Choose among so many columns, which may themselves have been chosen from more."""
        places = range(count) if within is None else within.places
        if not isinstance(places, range):
            return Chosen(places[chosen])
        if isinstance(chosen, slice):
            return Chosen(places[chosen])
        return Chosen(places.start + places.step * chosen)

    def of_matrix(self, matrix: Any) -> Any:
        """Return these columns."""
        places = self.places
        if len(places) == 1:
            return matrix[:, places[0]]
        if isinstance(places, range) and places.step > 0:
            return matrix[:, places.start : places.stop : places.step]
        return matrix[:, places]


@dataclass(frozen=True, slots=True)
class Numbered(Sequence[str]):
    """The names y1, y2 and so on, or the `chosen` of them. Each is spelt when it is asked for.

    Examples
    --------
    >>> names = Numbered("y", 10**9)
    >>> names[-1], names[:2]
    ('y1000000000', ('y1', 'y2'))
    """

    prefix: str
    length: int
    chosen: Chosen | None = None

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, place: Any) -> Any:
        found = (range(self.length) if self.chosen is None else self.chosen.places)[place]
        if isinstance(place, slice):
            return tuple(f"{self.prefix}{k + 1}" for k in found)
        return f"{self.prefix}{found + 1}"

    def __radd__(self, others: tuple[str, ...]) -> tuple[str, ...]:
        return (*others, *self[:])


@dataclass(frozen=True)
class SomeColumns(Numeric):
    """Some of the columns of an array."""

    chosen: Chosen = field(kw_only=True)

    def values(self, batch: Batch, known: Known) -> Double:
        """Return a vector, or rows by columns."""
        return Double.of(self.chosen.of_matrix(batch.columns[self.column or ""]))


def some_responses(responses: tuple[Numeric, ...], chosen: slice | Indices) -> tuple[Numeric, ...]:
    """Choose among the arguments of ``cbind``, or among the columns of an array."""
    first = responses[0]
    if len(first.names) == 1:
        return tuple(responses[k] for k in Chosen.of(len(responses), chosen).places)
    count, names = len(first.names), first.names
    columns = Chosen.of(count, chosen, first.chosen if isinstance(first, SomeColumns) else None)
    if isinstance(names, Numbered) and len(columns.places) > 1:
        names = Numbered(names.prefix, len(columns.places), columns)
    elif isinstance(chosen, slice):
        names = names[chosen]
    else:
        names = tuple(map(names.__getitem__, chosen.tolist()))
    return (SomeColumns(first.expression, names, chosen=columns),)
