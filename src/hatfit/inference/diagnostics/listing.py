"""Naming a few of many rows or columns in a sentence."""

from collections.abc import Sequence

MOST_NAMED = 5


def listed(names: Sequence[str], total: int = 0) -> str:
    """Join the first few of some names, of which there may be a greater `total`."""
    more = max(total, len(names)) - len(names[:MOST_NAMED])
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0)
