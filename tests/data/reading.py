"""A table's content as plain lists, with None for what is missing."""

from hatfit.data.source import Labels
from hatfit.data.tables import open_table


def values_of(column):
    if isinstance(column, Labels):
        return [column.levels[code] if code >= 0 else None for code in column.codes]
    return [value if value == value else None for value in column.tolist()]


def content(data, names=(), *, rows=1000, **options):
    source = open_table(data).select(names, rest=options.pop("rest", not names), **options)
    columns, seen = {name: [] for name in source.names}, 0
    for batch in source.batches(rows):
        assert len(batch) > 0
        assert batch.positions == range(seen, seen + len(batch))
        seen += len(batch)
        for name, column in batch.columns.items():
            assert len(column) == len(batch)
            columns[name] += values_of(column)
    return columns
