"""Checking the options that say which rows count, and where the work runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import Parameter, signature
from numbers import Integral
from typing import Any, NoReturn

from hatfit.arguments import invalid, is_count, one_of, unknown_option
from hatfit.data.columns import column_of
from hatfit.data.containers import header_of, is_table, is_tabular
from hatfit.data.per_row import PerRow, attached
from hatfit.data.remembered import Remembered
from hatfit.data.source import Source, Table
from hatfit.design.outline import RowRule
from hatfit.design.weights import Weights, weights_of
from hatfit.engines.dates import with_dates
from hatfit.engines.rows import Rows
from hatfit.engines.threads import Threads
from hatfit.errors import DataError

_MOST_THREADS = 1024
_ALL_CORES = Threads()
_DEFAULT_RULES = RowRule(missing="error"), RowRule(missing="drop")  # For arrays, and for tables.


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
    named, per_row
        The columns of the data that options name, and the values that were given in their place.
    others
        The keys of the columns that are not weights, such as clusters.
    read
        Further columns that options read, which may be predictors too.
    client
        A Dask client.
    dates
        Whether date-times that are all at midnight are taken for dates.
    """

    engine: Threads
    missing: str | None = None
    weights: Weights | None = None
    named: tuple[str, ...] = ()
    per_row: dict[str, PerRow] = field(default_factory=dict)
    others: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    client: Any = None
    dates: bool = True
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
        engine: Threads,
        weights: Any,
        sigma: Any,
        missing: object,
        client: Any = None,
        *,
        separate: bool = False,
    ) -> "RowOptions":
        """Check the options. With `separate`, each response may have its own rows and weights."""
        if client is not None and not (hasattr(client, "gather") and hasattr(client, "get")):
            raise invalid("client", "a dask.distributed.Client", client)
        options = RowOptions(engine, client=client)
        if missing is not None:
            options.missing = one_of("missing", missing, ("drop", "error", "each")[: 2 + separate])
        if weights is not None or sigma is not None:
            options.weights, options.per_row = weights_of(weights, sigma, per_response=separate)
            if not options.per_row and options.weights.expression is None:
                options.named = options.weights.columns
        return options

    def look_in(self, table: Table) -> None:
        """Take weights that read as an expression for a column's name, if a table has that one."""
        if (weights := self.weights) is not None and weights.expression is not None:
            with suppress(DataError):
                table.select([str(weights.source)])
                self.weights = replace(weights, expression=None)
                self.named += self.weights.columns

    def add_labels(self, option: str, given: Any) -> str:
        """Take a column's name or a label for each row, such as its cluster. Return its key."""
        key = given if isinstance(given, str) else f"({option})"
        if isinstance(given, str):
            self.named += (given,)
        else:
            self.per_row[key] = PerRow.of(given, partial(column_of, name=option))
        self.others += (key,)
        return key

    def rule(self, *, table: bool) -> RowRule:
        """Return the options without their values. By default, only tables may have gaps."""
        if not (self.missing or self.weights or self.others or self.read):
            return _DEFAULT_RULES[table]
        missing = self.missing or ("drop" if table else "error")
        computed = self.weights.columns if self.weights and self.weights.expression else ()
        return RowRule(
            self.weights,
            missing,
            self.named,
            self.others,
            read=(*self.read, *computed) if table else (),
        )

    def require_order_of(self, responses: Sequence[str]) -> None:
        """Refuse a frame of weights that has the responses' names in another order."""
        own = self.weights and self.per_row.get(str(self.weights.source))
        if self.weights and own and is_tabular(own.given) and is_table(own.given):
            names = list(map(str, header_of(own.given)))
            if names != list(responses) and set(names) == set(responses):
                raise DataError(
                    f"{self.weights.option} has the columns of the responses, but in another "
                    "order.\n  Select its columns in the order of the responses."
                )

    def rows_of(
        self,
        lead: Source | tuple[str, PerRow],
        response: Mapping[str, PerRow] | None = None,
        owner: str = "the data",
        *,
        timeless: bool = False,
    ) -> Rows:
        """Return the rows of a source or a keyed Dask array, with y and the options beside them.

        Every argument with a value for each row joins the data here, and so is checked against it.
        No row is read if the model's columns are known to be `timeless`.
        """
        beside = {**response, **self.per_row} if response else self.per_row
        if not isinstance(lead, tuple) and lead.in_memory:
            rows = Rows(attached(lead, beside, owner), self.engine)
        elif isinstance(lead, tuple) or self.client is not None or hasattr(lead, "frame"):
            from hatfit.engines.dask import partitioned_rows

            rows = partitioned_rows(lead, beside, self.engine, self.client)
        else:
            if self._on_exit is not None:
                lead = Remembered(lead)
                self._on_exit.append(lead.forget)
            rows = Rows(attached(lead, beside), self.engine)
        rows = with_dates(rows) if self.dates and not timeless else rows
        if self._on_exit is not None and not rows.source.in_memory:
            self._on_exit.append(rows.forget_head)
        return rows
