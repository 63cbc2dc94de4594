"""Telling quotes that enclose a value from inch marks and ditto marks."""

from collections.abc import Sequence

import numpy as np

from hatfit.data.text.spelling import is_value
from hatfit.numerics.types import Array

_QUOTE, _FEED = ord('"'), ord("\n")


def opens_a_field(data: bytes, separator: str) -> bool:
    """Tell whether any field starts with a quote. If none does, quotes are plain characters."""
    if (first := data.find(b'"')) <= 0:
        return first == 0
    starts = (separator.encode() + b'"', b'\n"')
    return data.startswith(starts, first - 1) or any(start in data for start in starts)


def follows_a_space(data: bytes) -> bool:
    """Tell whether any quote does. Python searches for two bytes ten times as slowly."""
    codes = np.frombuffer(data, np.uint8)
    return b" " in data and bool((_bits(codes[:-1], ord(" ")) & _bits(codes[1:], _QUOTE)).any())


def count_unquoted(data: bytes, character: str) -> int:
    """Count a character where it is outside quotes.

    Examples
    --------
    >>> count_unquoted(b'1,"a, ""b"", c",2' * 99, ",")
    198
    """
    codes = np.frombuffer(data, np.uint8)
    inside = _bits(codes, _QUOTE)
    for shift in 1, 2, 4, 8, 16, 32:  # Each bit becomes the parity of its word's quotes so far.
        inside ^= inside << shift
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> 63)
    return int(np.bitwise_count(_bits(codes, ord(character)) & ~inside).sum())


def _bits(codes: Array, code: int) -> Array:
    """Mark where a byte occurs, in words of 64 bits that start with the lowest."""
    packed = np.packbits(codes == code, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")


def enclose_only_values(data: bytes, separator: str) -> bool:
    """Tell whether the quotes pair up, and each pair is around one field and not around rows."""
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    marks = np.flatnonzero(codes == _QUOTE)
    opening, closing = marks[::2], marks[1::2]
    if len(marks) % 2 or not np.isin(codes[opening - 1], (_QUOTE, _FEED, ord(separator))).all():
        return False
    feeds = np.flatnonzero(codes == _FEED)
    first, last = np.searchsorted(feeds, opening), np.searchsorted(feeds, closing)
    widths = np.diff(np.searchsorted(np.flatnonzero(codes == ord(separator)), feeds))
    suspect = (first < last) & (widths[first - 1] == widths[last - 1])
    spans = zip(feeds[first[suspect] - 1], feeds[last[suspect]] - 1, strict=True)
    texts = (data[start:stop].decode(errors="replace") for start, stop in spans)
    return not any(are_rows(text.split("\n"), separator) for text in texts)


def are_rows(lines: Sequence[str], separator: str) -> bool:
    """Tell whether the lines of a quoted value are rows in their own right."""
    if len({line.count(separator) for line in lines}) > 1 and not separator.isspace():
        return False
    cells = [line.split(None if separator == " " else separator) for line in lines]
    values = [[is_value(cell.strip()) for cell in row] for row in cells]
    return len(set(map(len, cells))) == 1 and any(map(all, zip(*values, strict=True)))
