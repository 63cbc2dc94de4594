"""The saved model: one JSON file, with no rows of data and no code. See docs/saved-format.md."""

import datetime
import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

from hatfit.arguments import require_path
from hatfit.data.atomic import replacing
from hatfit.errors import DataError, HatfitError
from hatfit.inference.estimate import Estimate
from hatfit.model.storage.saved_design import design_from_json, design_to_json
from hatfit.model.storage.saved_estimate import estimates_from_json, estimates_to_json
from hatfit.version import __version__

FORMAT, VERSION = "hatfit model", 2

_DAMAGE = (HatfitError, ValueError, LookupError, TypeError, AttributeError, OverflowError)
_TIMES = {"datetime": datetime.datetime, "date": datetime.date}


@dataclass(frozen=True, slots=True)
class Grouping:
    """The columns that form the groups, the rows left out in all, and the groups with no fit."""

    by: Sequence[str]
    dropped: int
    empty: Sequence[Hashable]


@dataclass(frozen=True, slots=True)
class Saved:
    """The content of a file: one fit without labels, or a fit for each response or group."""

    estimates: list[Estimate]
    labels: list[Hashable] | None
    grouping: Grouping | None
    pandas: bool


def save(
    estimates: Sequence[Estimate],
    labels: Sequence[Hashable] | None,
    path: str | PathLike[str],
    grouping: Grouping | None = None,
    *,
    pandas: bool = False,
) -> None:
    """Write estimates that share a design."""
    require_path(path)
    model = {
        "design": design_to_json(estimates[0].design),
        **estimates_to_json(estimates),
        "labels": None if labels is None else [_label_to_json(label) for label in labels],
        "groups": grouping and _grouping_to_json(grouping),
        "pandas": pandas,
    }
    head = {"format": FORMAT, "version": VERSION, "written_by": f"hatfit {__version__}"}
    lines = (
        f"{json.dumps(key)}: {_compact(value)}"
        for key, value in {**head, "sha256": _digest(model), **model}.items()
    )
    with replacing(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def read(path: str | PathLike[str]) -> Saved:
    """Read and check a file."""
    require_path(path)
    content = _parsed(path)
    version = content.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{path} has format version {version}, and this hatfit ({__version__}) reads up to "
            f"{VERSION}.\n  Upgrade hatfit to open it."
        )
    try:
        model = {k: v for k, v in content.items() if k not in ("format", "version", "written_by")}
        if version not in range(1, VERSION + 1) or model.pop("sha256") != _digest(model):
            raise ValueError("its content does not match its checksum")
        estimates = estimates_from_json(model, design_from_json(model["design"]))
        labels = None if model["labels"] is None else list(map(_label_from_json, model["labels"]))
        if len(estimates) != (1 if labels is None else len(set(labels))) or not estimates:
            raise ValueError("its labels do not match its fits")
        grouping = model["groups"] and _grouping_from_json(model["groups"])
        return Saved(estimates, labels, grouping, bool(model["pandas"]))
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"{path} is damaged: {cause}.\n  Restore it, or fit again.") from error


def _parsed(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a saved model, or is damaged: {error}") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError(f"{path} is not a saved model. Write one with fit.save() or --save.")
    return content


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _digest(model: dict[str, Any]) -> str:
    """Hash the values and not their layout, so that reformatting the file does no harm."""
    return sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _grouping_to_json(grouping: Grouping) -> dict[str, Any]:
    empty = list(map(_label_to_json, grouping.empty))
    return {"by": list(grouping.by), "dropped": int(grouping.dropped), "empty": empty}


def _grouping_from_json(saved: dict[str, Any]) -> Grouping:
    empty = list(map(_label_from_json, saved["empty"]))
    return Grouping(list(map(str, saved["by"])), int(saved["dropped"]), empty)


def _label_to_json(label: Hashable) -> Any:
    if isinstance(label, tuple):
        return list(map(_label_to_json, label))
    for name, kind in _TIMES.items():
        if isinstance(label, kind):
            return {name: label.isoformat()}
    if not isinstance(label, str | int | float):
        raise HatfitError(f"the label {label!r} cannot be saved. Group by text, numbers or dates.")
    return label


def _label_from_json(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(_label_from_json, value))
    if isinstance(value, dict):
        ((name, text),) = value.items()
        return _TIMES[name].fromisoformat(text)
    return value  # type: ignore[no-any-return]
