"""Checking the options that say which rows count, and where the work runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import Parameter, signature
from numbers import Integral
from typing import Any, NoReturn, TypeVar

from hatfit.arguments import invalid, is_count, one_of, unknown_option
from hatfit.data.columns import column_of
from hatfit.data.containers import header_of, is_table, is_tabular
from hatfit.data.per_row import PerRow, attached
from hatfit.data.remembered import Remembered
from hatfit.data.source import Source, Table
from hatfit.design.counts import Counts, counts_of
from hatfit.design.outline import RowRule
from hatfit.design.subset import Subset, subset_of
from hatfit.design.weights import Weights, weights_of
from hatfit.engines.dates import with_dates
from hatfit.engines.rows import Rows
from hatfit.engines.threads import Threads
from hatfit.errors import DataError

R = TypeVar("R", bound=Weights | Subset)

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
    subset: Subset | None = None
    counts: Counts | None = None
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
        subset: Any = None,
        counts: Any = None,
    ) -> "RowOptions":
        """Check the options. With `separate`, each response may have its own rows and weights."""
        if client is not None and not (hasattr(client, "gather") and hasattr(client, "get")):
            raise invalid("client", "a dask.distributed.Client", client)
        options = RowOptions(engine, client=client)
        if missing is not None:
            options.missing = one_of("missing", missing, ("drop", "error", "each")[: 2 + separate])
        if weights is not None or sigma is not None:
            options.weights = options._taken(*weights_of(weights, sigma, per_response=separate))
        if subset is not None:
            options.subset = options._taken(*subset_of(subset))
        if counts is not None:
            options.counts = options._taken(*counts_of(counts))
        return options

    def _taken(self, rule: R, values: Mapping[str, PerRow]) -> R:
        """Note an option's values, or the columns that it names."""
        self.per_row.update(values)
        if not values and rule.expression is None:
            self.named += rule.columns
        return rule

    def look_in(self, table: Table) -> None:
        """Take an option that reads as an expression for a column's name, if a table has one."""
        for option in ("weights", "subset", "counts"):
            if (rule := getattr(self, option)) is not None and rule.expression is not None:
                with suppress(DataError):
                    table.select([rule.source])
                    setattr(self, option, self._taken(replace(rule, expression=None), {}))

    def add_labels(self, option: str, given: Any) -> str:
        """Take a column's name or a label for each row, such as its cluster. Return its key."""
        key = given if isinstance(given, str) else f"({option})"
        if isinstance(given, str):
            self.named += (given,)
        else:
            while key in self.per_row:  # Several options have a time.
                key = f"(other {key[1:]}"
            self.per_row[key] = PerRow.of(given, partial(column_of, name=option))
        self.others += (key,)
        return key

    def rule(self, *, table: bool) -> RowRule:
        """Return the options without their values. By default, only tables may have gaps."""
        if not (
            self.missing or self.weights or self.others or self.read or self.subset or self.counts
        ):
            return _DEFAULT_RULES[table]
        missing = self.missing or ("drop" if table else "error")
        computing = [each for each in (self.weights, self.counts) if each and each.expression]
        read = (*self.read, *(name for each in computing for name in each.columns)) if table else ()
        return RowRule(
            self.weights, missing, self.named, self.others, read, self.subset, self.counts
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
