"""Checking the options that say which rows count, and where the work runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from inspect import Parameter, signature
from numbers import Integral
from typing import Any, NoReturn

from hatfit.arguments import invalid, is_count, one_of, unknown_option
from hatfit.data.arrays import as_rows, with_arrays
from hatfit.data.columns import column_of
from hatfit.data.deferred import Deferred, computed, is_dask
from hatfit.data.remembered import Remembered
from hatfit.data.source import Column, Source
from hatfit.design.weights import SIGMA_KEY, Weights, chosen, one_each, weights_of
from hatfit.engines.rows import Rows
from hatfit.engines.threads import Threads
from hatfit.errors import DataError
from hatfit.numerics.types import Array

_MOST_THREADS = 1024
_ALL_CORES = Threads()


def refuse_unknown(function: Callable[..., Any], unknown: Iterable[str]) -> NoReturn:
    """Raise the error for a keyword that a function does not take."""
    parameters = signature(function).parameters.values()
    known = [each.name for each in parameters if each.kind is Parameter.KEYWORD_ONLY]
    raise unknown_option(f"{function.__name__}()", next(iter(unknown)), known)


def engine_of(threads: object, progress: object) -> Threads:
    """Return the engine that the options ask for."""
    if threads is None and progress is None:
        return _ALL_CORES
    if threads is not None and not is_count(threads, 1, _MOST_THREADS):
        raise invalid("threads", f"None or a count from 1 to {_MOST_THREADS}", threads)
    if progress is not None and not isinstance(progress, bool):
        raise invalid("progress", "None, True or False", progress)
    return Threads(int(threads) if isinstance(threads, Integral) else None, progress)


@dataclass(slots=True)
class RowOptions:
    """The options that have a value for each row, and the rule for missing ones.

    Within ``with options:``, a file that is not large is parsed once for all passes.

    Attributes
    ----------
    named, arrays
        The columns of the data that options name, and the arrays that were given in their place.
    given
        Those arrays as the user gave them.
    others
        The keys of the columns that are not weights, such as clusters.
    client, deferred
        A Dask client, and the Dask collections that were given in place of arrays.
    """

    engine: Threads
    missing: str | None = None
    weights: Weights | None = None
    named: list[str] = field(default_factory=list)
    arrays: dict[str, Column] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    others: tuple[str, ...] = ()
    client: Any = None
    deferred: dict[str, Deferred] = field(default_factory=dict)
    _on_exit: list[Callable[[], None]] | None = None

    def __enter__(self) -> "RowOptions":
        self._on_exit = []
        return self

    def __exit__(self, *_: object) -> None:
        for forget in self._on_exit or ():
            forget()
        self._on_exit = None

    @staticmethod
    def of(
        engine: Threads, weights: Any, sigma: Any, missing: object, client: Any = None
    ) -> "RowOptions":
        """Check the options."""
        if client is not None and not (hasattr(client, "gather") and hasattr(client, "get")):
            raise invalid("client", "a dask.distributed.Client", client)
        options = RowOptions(engine, client=client)
        if missing is not None:
            options.missing = one_of("missing", missing, ("drop", "error"))
        if (given := chosen(weights, sigma)) is not None:
            options._add_weights(*given)
        return options

    def _add_weights(self, key: str, given: Any) -> None:
        if is_dask(given) and hasattr(given, "ndim") and given.ndim:
            self.weights = Weights(key, known=key == SIGMA_KEY)
            self.deferred[key] = Deferred(given, partial(_each_row, key.strip("()")))
            return
        self.weights, arrays = weights_of(key, given, as_rows)
        if isinstance(given, str):
            self.named.append(given)
        elif arrays:
            self.arrays[key], self.given[key] = arrays[key], given

    def add_labels(self, option: str, given: Any) -> str:
        """Take a column's name or a label for each row, such as its cluster. Return its key."""
        key = given if isinstance(given, str) else f"({option})"
        if isinstance(given, str):
            self.named.append(given)
        elif is_dask(given):
            self.deferred[key] = Deferred(given, partial(column_of, name=option))
        else:
            self.arrays[key], self.given[key] = column_of(given, option), given
        self.others += (key,)
        return key

    def drops(self, *, table: bool) -> bool:
        """Tell whether incomplete rows are left out, as they are from tables by default."""
        return table if self.missing is None else self.missing == "drop"

    def rows_of(self, lead: Source, also: Mapping[str, Column | Deferred]) -> Rows:
        """Return a table's rows, with these columns and the options' own, and with their engine."""
        beside = {**also, **self.arrays, **self.deferred}
        if self.client is not None or is_dask(getattr(lead, "frame", None)):
            from hatfit.engines.dask import spread

            return spread(lead, beside, self.engine, self.client)
        if self._on_exit is None or lead.in_memory:
            return Rows(with_arrays(lead, computed(beside)), self.engine)
        file = Remembered(lead)
        rows = Rows(with_arrays(file, computed(beside)), self.engine)
        self._on_exit += [file.forget, rows.forget_head]
        return rows


def _each_row(name: str, given: Any) -> Array:
    return one_each(name, as_rows(given, name, allow_masked=True))


def require_same_order(index: Any, arguments: Mapping[str, Any]) -> None:
    """Refuse pandas objects that hold the same rows in different orders.

    Rows are matched by position, where a pandas user may expect them to be matched by label.
    """
    for key, values in arguments.items():
        other = getattr(values, "index", None)
        if not hasattr(other, "equals") or other is None:
            continue
        if index is None:
            index = other
        elif len(other) == len(index) and not other.equals(index) and other.isin(index).all():
            raise DataError(
                f"{key.strip('()')} has the same index as the other data, but in another order.\n"
                "  Reindex it to match, or pass its .to_numpy() to pair the rows by position."
            )
