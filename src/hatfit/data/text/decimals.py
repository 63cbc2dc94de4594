"""Plain decimals, the bulk of most large files, parsed straight into columns.

Nothing is interpreted here. A chunk with anything but such numbers and gaps in the wanted fields
is declined, and so is one whose shape is in any doubt. Polars then reads it, to the same floats.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from hatfit.data.text.chunks import count
from hatfit.numerics.arithmetic import multiply, settle
from hatfit.numerics.compile import inline, kernel
from hatfit.numerics.types import Array, Indices, Matrix

U = np.uint64  # Unsigned places spare each load the test for a negative index.

_FEED, _RETURN, _QUOTE, _PLUS, _MINUS, _ZERO, _E = b'\n\r"+-0e'
_LOWER_CASE, _ASCII = 0x20, 0x80
_MOST_DIGITS, _MOST_EXPONENT = 19, 99
_TENS = np.array([10**k for k in range(_MOST_DIGITS + 1)], U)
_TOO_LONG, _DECLINED = U(2**64 - 1), U(0)
_BYTES = U(0x0101010101010101)  # A one in each byte of a word.


def parse_decimals(
    data: bytes, places: Sequence[int], width: int, separator: str, point: str, gap: str | None
) -> Matrix | None:
    r"""Return a row of the nearest floats for each of some fields, or None to decline.

    Examples
    --------
    >>> parse_decimals(b"a;1,5;2\nb;NA;-3e2\n", [2, 1], 3, ";", ",", "NA")
    array([[   2. , -300. ],
           [   1.5,    nan]])
    """
    data = data if data.endswith(b"\n") else data + b"\n"
    slots = np.full(width, -1)
    slots[places] = np.arange(len(places))
    out = np.empty((len(places), count(data, "\n")))
    text, missing = (np.frombuffer(each, np.uint8) for each in (data, (gap or "").encode()))
    parsed = _parse(text, slots, ord(separator), ord(point), missing, _powers_of_ten(), out)
    return out if parsed else None


@cache
def _powers_of_ten() -> Matrix:
    """Return the high and the low part of each power."""
    exact = [Fraction(10) ** k for k in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1)]
    return np.array([(float(each), float(each - Fraction(float(each)))) for each in exact])


@kernel
def _parse(
    text: Array, slots: Indices, separator: int, point: int, gap: Array, powers: Matrix, out: Matrix
) -> bool:
    """Fill a column of `out` for each line. The final line feed stops every scan."""
    at, last = U(0), len(slots) - 1
    for row in range(out.shape[1]):
        is_blank = True
        for field in range(len(slots)):
            start, slot = at, slots[field]
            if slot < 0:
                at = _skip(text, at, separator)
            else:
                value, at = _number(text, at, point, powers)
                if at == _DECLINED:
                    value, at = np.nan, _skip_gap(text, start, gap)
                out[U(slot), U(row)] = value
            is_blank &= at == start or text[start] <= _QUOTE
            if text[at] != (_FEED if field == last else separator):
                if field < last or text[at] != _RETURN or text[at + U(1)] != _FEED:
                    return False
                at += U(1)
            at += U(1)
        if is_blank:
            return False
    return True


@inline
def _skip(text: Array, at: U, separator: int) -> U:
    """Return the end of an unwanted field, or the first byte in it that needs a closer look."""
    while text[at] != separator and _RETURN < text[at] < _ASCII and text[at] != _QUOTE:
        at += U(1)
    return at


@inline
def _skip_gap(text: Array, at: U, gap: Array) -> U:
    """Return the end of the spelling of a missing value, or `at` if the field is not that."""
    for k in range(len(gap)):
        if text[at + U(k)] != gap[k] or gap[k] == _FEED:
            return at
    return at + U(len(gap))


@inline
def _number(text: Array, at: U, point: int, powers: Matrix) -> tuple[float, U]:
    """Return the nearest float to a decimal, and where the decimal ends."""
    negative = text[at] == _MINUS
    first = at + U(negative | (text[at] == _PLUS))
    digits, at = _few_digits(text, first)
    exponent, length = np.int64(0), at - first
    if text[at] == point:
        first = at + U(1)
        digits, at = _digits(text, first, digits)
        exponent, length = -np.int64(at - first), length + (at - first)
    elif digits >= U(2**53):  # Such an integer must keep every digit.
        return 0.0, _DECLINED
    if text[at] | _LOWER_CASE == _E:
        sign = text[at + U(1)]
        first = at + U(1) + U((sign == _MINUS) | (sign == _PLUS))
        power, at = _few_digits(text, first)
        if at == first or power > U(_MOST_EXPONENT):
            return 0.0, _DECLINED
        exponent += -np.int64(power) if sign == _MINUS else np.int64(power)
    if length == U(0) or digits == _TOO_LONG or abs(exponent) > _MOST_EXPONENT:
        return 0.0, _DECLINED
    rest, k = digits & U(2047), U(exponent + _MOST_EXPONENT)
    whole = settle(2048.0 * np.int64(digits >> U(11)), 1.0 * np.int64(rest))
    high, low = multiply(whole, (powers[k, 0], powers[k, 1]))
    # Ziv's test: the product has 100 good bits, which settle the rounding unless it is near a tie.
    if high + low * (1 + 2.0**-40) != high:
        return 0.0, _DECLINED
    return high * (1 - 2 * negative), at


@inline
def _few_digits(text: Array, at: U) -> tuple[U, U]:
    """Return the value of a run of digits that is usually short, and where it ends."""
    value, start = U(0), at
    while _ZERO <= text[at] <= _ZERO + 9:
        value = value * U(10) + U(text[at] - _ZERO)
        at += U(1)
    return value if at - start < U(_MOST_DIGITS) else _TOO_LONG, at


@inline
def _digits(text: Array, at: U, value: U) -> tuple[U, U]:
    """Append a run of digits to a value, eight at a time, and return where the run ends."""
    while True:
        word = _word(text, at) ^ _BYTES * U(_ZERO)
        others = (word | word + _BYTES * U(_ASCII - 10)) & _BYTES * U(_ASCII)
        if others:
            break
        value, at = _appended(value, word, U(8)), at + U(8)
    length = (((others - U(1) & ~others) >> U(7) & _BYTES) * _BYTES) >> U(56)
    return _appended(value, word << U(8) << U(56) - U(8) * length, length), at + length


@inline
def _word(text: Array, at: U) -> U:
    """Return the next eight bytes, with the first lowest. The compiler makes this one load."""
    word = U(0)
    if at + U(8) <= U(len(text)):
        for k in range(8):
            word |= U(text[at + U(k)]) << U(8 * k)
    else:
        for k in range(8):
            word |= U(text[min(at + U(k), U(len(text) - 1))]) << U(8 * k)
    return word


@inline
def _appended(value: U, word: U, length: U) -> U:
    """Append the last so many of a word's digits, by joining neighbours in three rounds."""
    word = (word * U(10) + (word >> U(8))) & U(0x00FF00FF00FF00FF)
    word = (word * U(100) + (word >> U(16))) & U(0x0000FFFF0000FFFF)
    word = (word * U(10_000) + (word >> U(32))) & U(0x00000000FFFFFFFF)
    return value * _TENS[length] + word if value < _TENS[U(_MOST_DIGITS) - length] else _TOO_LONG
