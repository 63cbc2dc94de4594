"""Finding the wanted columns among those of a table."""

import unicodedata
from collections.abc import Container, Sequence

from hatfit.errors import DataError, suggestion

_LISTED = 20
_SHOWN_CHARACTERS = 60


def tidy(text: str) -> str:
    """Remove what the eye cannot see: outer spaces or NULs, and how accents are composed."""
    return unicodedata.normalize("NFC", text.strip().strip("\0").strip())


def fold(text: str) -> str:
    """Return what two spellings of a name share, whatever their case and spacing."""
    return " ".join(tidy(text).casefold().split())


def shown(text: str) -> str:
    """Quote a cell for a message, shortened and with control characters escaped."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")


def choose(
    header: Sequence[str],
    names: Sequence[str],
    *,
    rest: bool,
    owner: str = "the data",
    loosely: bool = False,
    index: Container[str] = (),
) -> dict[str, int]:
    """Map each wanted name to its place in the header.

    With `rest`, every other named column comes too, in the header's order, except those of
    the `index`. With `loosely`, a name that is not there as written matches one in another case.
    """
    last = dict(zip(header, range(len(header)), strict=True))
    if not rest and len(last) == len(header) and all(map(last.__contains__, names)):
        return {name: last[name] for name in names}  # The usual case, which small fits notice.
    places: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        places.setdefault(name, []).append(place)
    chosen = {}
    for name in names:
        found = places.get(name)
        if not found and loosely:
            found = places.get(tidy(name)) or _alike(header, name)
        if not found:
            raise _absent(name, header, owner)
        chosen[name] = _only(found, name, owner)
    if not rest:
        return chosen
    taken = set(chosen.values())
    for name, found in places.items():
        if name and found[0] not in taken and name not in index:
            chosen[name] = _only(found, name, owner)
    return dict(sorted(chosen.items(), key=lambda item: item[1]))


def _alike(header: Sequence[str], name: str) -> list[int]:
    folded = fold(name)
    return [place for place, other in enumerate(header) if fold(other) == folded]


def _only(found: list[int], name: str, owner: str) -> int:
    if len(found) > 1:
        raise DataError(
            f"{owner} has {len(found)} columns named {shown(name)} (columns {found[0] + 1} and "
            f"{found[1] + 1})\n  Give each column a name of its own."
        )
    return found[0]


def _absent(name: str, header: Sequence[str], owner: str) -> DataError:
    known = [other for other in header if other]
    listed = ", ".join(map(shown, known[:_LISTED])) + (", …" if len(known) > _LISTED else "")
    hint = suggestion(name, (other for other in known if len(other) < 4 * _SHOWN_CHARACTERS))
    return DataError(
        f"{owner} has no column {name!r}.{hint}\n  Its columns are: {listed or 'none'}."
    )
