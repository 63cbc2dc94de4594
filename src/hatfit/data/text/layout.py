"""Finding a text file's separator and header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import TYPE_CHECKING

from hatfit.data.names import fold, tidy
from hatfit.data.options import BLANKS, ReadOptions
from hatfit.data.text.chunks import LINE_LIMIT, FileText
from hatfit.data.text.heading import Heading
from hatfit.data.text.spelling import MISSING_NUMBER, is_value, looks_numeric
from hatfit.errors import DataError

if TYPE_CHECKING:
    from _csv import Reader

COLUMN_LIMIT = 100_000

_SEPARATORS = ("\t", ";", ",", "|", BLANKS)  # The first wins a tie.
_WINDOWS = (60, 2_000)  # Lines to search for the header: a few, and more if that fails.
_BODY_ROWS = 20
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Dialect:
    """How a file's records are laid out.

    Attributes
    ----------
    header
        A name for each field of a record; empty where it has none.
    start
        The number of bytes before the first record.
    padded
        Whether records end with a separator that the header lacks.
    """

    separator: str
    header: tuple[str, ...]
    start: int
    padded: bool


@dataclass(frozen=True, slots=True)
class _Row:
    fields: list[str]
    end: int  # The number of lines up to and including this row.

    @property
    def is_comment(self) -> bool:
        return self.fields[0].startswith("#") and not self.fields[0].startswith("#N/A")


@dataclass(frozen=True, slots=True)
class _Candidate:
    separator: str
    row: _Row
    body: list[_Row]
    matched: int
    fits: bool


def split(lines: Iterable[str], separator: str, *, strict: bool = False) -> "Reader":
    """Return a reader of the fields of each record."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * LINE_LIMIT))
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def lines_of(text: str) -> list[str]:
    """Split at LF alone, and keep it; ``splitlines`` would also split at form feeds."""
    return [line + "\n" for line in text.split("\n")]


def is_blank(fields: Sequence[str]) -> bool:
    """Tell whether a record holds nothing."""
    return not "".join(fields).strip(" \t")


def find_layout(
    text: FileText, options: ReadOptions, names: Sequence[str]
) -> tuple[Dialect, Heading | None]:
    """Find the header: the line that has these names, and the shape of the rows below it.

    Return that line too, unless the user has said where it is or that there is none.
    """
    below = options.skip_after_header or 0
    wanted = {fold(name) for name in names}
    best = None
    for window in _WINDOWS:
        lines = _head(text, (options.skip or 0) + below, window)
        first, separators = _declared(lines, options)
        part = lines[first : first + window + below]
        _check_width(part, separators, text)
        whole = "".join(part)
        present = [s for s in separators if s == separators[0] or s in whole]
        if options.names is None:
            best = _likeliest(part, present, wanted, fixed=options.skip is not None)
        else:
            best = _named(part, present, options.names, fixed=options.skip is not None)
        if len(part) < window or (best and best.body and best.fits and best.matched >= len(wanted)):
            break
    if best is None:
        after = f" after skip={options.skip} lines" if options.skip else ""
        raise DataError(f"{text.file.name} is empty{after}\n  It needs a header and rows of data.")
    end = first + best.row.end
    if options.names is not None and not best.fits:
        raise DataError(
            f"names= has {len(options.names)} names, but {text.place(first + best.body[0].end)} "
            f"has {len(best.body[0].fields)} fields\n  Give a name for each column."
        )
    header, padded = _header(best, quoted=lines[end - 1].startswith('"'))
    layout = Dialect(best.separator, header, len("".join(lines[: end + below]).encode()), padded)
    if options.skip is not None or options.names is not None:
        return layout, None
    row = next((row for row in best.body if row.end > best.row.end + below), _Row([], 0))
    return layout, Heading(
        place=text.place(end),
        number=end,
        line=lines[end - 1],
        names=header,
        separator=best.separator,
        above=lines[end - 2] if end > 1 else "",
        below=lines[first + row.end - 1],
        cells=row.fields,
        fits=best.fits,
        matched=best.matched,
        foreign=bool(wanted) and not best.matched,
    )


def _head(text: FileText, skip: int, window: int) -> list[str]:
    lines: list[str] = []
    for chunk in text.chunks():
        start = chunk.data[:1000]
        if not lines and 10 * start.count(0) > len(start):  # UTF-16, or not text at all.
            raise text.undecodable(f"in {text.place(1)}")
        *whole, rest = text.decode(chunk).split("\n", skip + window + 1)
        lines += (line + "\n" for line in whole)
        lines += [rest + "\n"] if chunk.last and "\n" not in rest else []
        if len(lines) > skip + _WINDOWS[0] or chunk.offset > skip * 1000 + LINE_LIMIT:
            break
    return lines


def _declared(lines: list[str], options: ReadOptions) -> tuple[int, Sequence[str]]:
    """Return the first line to consider, and the separators that are possible."""
    declared = _DECLARATION.fullmatch(lines[0])
    stated = options.separator or (declared[1] if declared else None)
    first = max(options.skip or 0, bool(declared))
    return first, [stated] if stated and stated.isascii() and stated not in '"\r' else _SEPARATORS


def _check_width(lines: list[str], separators: Sequence[str], text: FileText) -> None:
    longest = max(lines, key=len, default="")
    marks = max((longest.count(s) for s in separators if s != BLANKS), default=0)
    if (marks or len(longest.split(maxsplit=COLUMN_LIMIT)) - 1) >= COLUMN_LIMIT:
        raise DataError(f"{text.file.name} has more than the limit of {COLUMN_LIMIT:,} columns")


def _rank(best: _Candidate, wanted: int) -> tuple[int, ...]:
    """Rank one separator's header against another's."""
    several = len(best.row.fields) > 1 and not _is_data(best)
    return best.matched == wanted, best.fits, best.matched, several, -best.row.end


def _likeliest(
    lines: list[str], separators: Sequence[str], wanted: set[str], *, fixed: bool
) -> _Candidate | None:
    """Return the likeliest header under any separator."""
    best, count = None, len(wanted)
    for separator in reversed(separators):  # The first is tried even if it is absent, and so last.
        least = count if best and best.matched == count else 0  # Fewer names could not win.
        if least > 1 and not any(separator in line for line in lines):
            continue
        found = _best(lines, separator, wanted, least, fixed=fixed)
        if found and (best is None or _rank(found, count) >= _rank(best, count)):
            best = found
    return best


def _named(
    lines: list[str], separators: Sequence[str], names: Sequence[str], *, fixed: bool
) -> _Candidate | None:
    """Return the user's names, as a header that ends just above the first row of data."""
    found = []
    for separator in separators:
        rows = [row for row in _rows(lines, separator) if not row.is_comment]
        if not fixed and any(map(_has_value, rows)):
            rows = list(dropwhile(lambda row: _is_title(row, names), rows))
        if rows:
            start = rows[0].end - 1 - "".join(rows[0].fields).count("\n")
            body = rows[:_BODY_ROWS]
            fits = _agree(names, body)
            found.append(_Candidate(separator, _Row(list(names), start), body, len(names), fits))
    return max(found, key=lambda each: (each.fits, len(each.body[0].fields)), default=None)


def _has_value(row: _Row) -> bool:
    return any(is_value(field.strip()) for field in row.fields)


def _is_title(row: _Row, names: Sequence[str]) -> bool:
    """Tell whether a line is words alone, as a title is, or a header that `names` replace."""
    gaps = any(field.strip() in MISSING_NUMBER for field in row.fields) and _agree(names, [row])
    return not gaps and not _has_value(row)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    reader = split(lines, separator)
    return [_Row(fields, reader.line_num) for fields in reader if not is_blank(fields)]


def _best(
    lines: list[str], separator: str, wanted: set[str], least: int, *, fixed: bool
) -> _Candidate | None:
    """Return the likeliest header at this separator that has at `least` so many of the names."""
    rows = _rows(lines, separator)
    data = [row for row in rows if not row.is_comment]
    tail = data[-_BODY_ROWS:]
    best, best_score, above, longest = None, None, 0, max(wanted, key=len, default="")
    for row in rows[:1] if fixed else rows:
        above += not row.is_comment
        for header in _readings(row, separator):
            needed = best.matched if best else least
            if needed == len(wanted) and longest not in fold(" ".join(header.fields)):
                continue  # One search spares a row of numbers the comparison of each field.
            matched = len(wanted.intersection(map(fold, header.fields))) if wanted else 0
            if matched < needed:
                continue
            body = [below for below in tail if below.end > row.end]
            fits = _fits(header.fields, body, separator) if body else above <= 1 or matched > 0
            leads = above < len(data) and any(map(_is_number, data[above].fields))
            nearness = row.end if row.is_comment and matched else 0
            score = (matched, fits, _words(header.fields), not row.is_comment, leads, nearness)
            if best_score is None or score > best_score:
                best, best_score = _Candidate(separator, header, body, matched, fits), score
        complete = best and best.row.end == row.end and best.matched == len(wanted)
        if complete and longest not in fold("".join(lines[row.end :])):
            break  # No later line has all the names.
    return best


def _readings(row: _Row, separator: str) -> Iterator[_Row]:
    """Yield a row without its comment mark, as NumPy writes headers, and as it stands."""
    first, *others = row.fields
    if first == "#" and separator == BLANKS and others:
        yield _Row(others, row.end)
    elif first.startswith("# "):
        yield _Row([first[2:], *others], row.end)
    yield row
    if first.startswith("#"):
        yield _Row([first[1:], *others], row.end)


def _is_number(field: str) -> bool:
    return looks_numeric(field.strip())


def _words(fields: list[str]) -> int:
    """Count the fields that look like names. An index column has an empty one."""
    words = sum(1 for field in fields if field.strip() and not _is_number(field))
    filled = sum(1 for field in fields if field.strip())
    unnamed_index = not fields[0].strip() and all(field.strip() for field in fields[1:])
    return filled + words + 2 * unnamed_index


def _fits(header: list[str], body: list[_Row], separator: str) -> bool:
    if separator == BLANKS and any(field.endswith((",", ";")) for field in body[0].fields):
        return False
    return _agree(header, body) or (len(header) > 1 and _has_row_names(header, body))


def _agree(header: Sequence[str], body: list[_Row]) -> bool:
    """Tell whether most rows have a field for each name, and no more."""
    named = max(place for place, name in enumerate(header) if name.strip() or not place) + 1
    agree = sum(named <= len(r.fields) and is_blank(r.fields[len(header) :]) for r in body)
    return 2 * agree >= len(body)


def _has_row_names(header: list[str], body: list[_Row]) -> bool:
    """Tell whether each row starts with a name that has no heading, as R writes tables."""
    longer = all(len(row.fields) == len(header) + 1 for row in body)
    distinct = len({row.fields[0] for row in body}) == len(body)
    return longer and distinct and any(row.fields[-1].strip() for row in body)


def _is_data(candidate: _Candidate) -> bool:
    return all(_is_number(field) for field in candidate.row.fields)


def _header(best: _Candidate, *, quoted: bool) -> tuple[tuple[str, ...], bool]:
    fields, body = best.row.fields, best.body
    header = tuple(map(tidy, fields))
    # In a comma-separated file, one field too many is more often a decimal comma.
    if (quoted or best.separator in (BLANKS, "\t")) and _has_row_names(fields, body):
        return ("", *header), False
    widths = Counter(len(row.fields) for row in body if is_blank(row.fields[len(header) :]))
    width = max(widths, key=widths.__getitem__, default=len(header))
    if width > len(header):
        return header + ("",) * (width - len(header)), True
    return (header if any(header[width:]) else header[:width]), False
