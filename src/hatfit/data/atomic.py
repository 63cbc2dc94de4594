"""Writing a file so that it is either complete or untouched."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hatfit.errors import HatfitError

_DESCRIPTORS = Path("/proc/self/fd")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file beside `path`, and move it into place only if all goes well."""
    given = Path(path).expanduser()
    target = given.resolve()  # A link stays a link.
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        if given.exists() and not given.is_file():  # A pipe or a device cannot be replaced.
            with given.open("wb") as stream:
                yield stream
            return
        with _unnamed(target.parent) or draft.open("xb") as file:
            if target.exists():
                mode = stat.S_IMODE(target.stat().st_mode)
                os.chmod(draft if draft.exists() else file.fileno(), mode)  # noqa: PTH101
            yield file
            file.flush()
            os.fsync(file.fileno())
            if not draft.exists():
                _name(file, draft)
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HatfitError(f"cannot write {path}: {error.strerror or error}.") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _unnamed(folder: Path) -> BinaryIO | None:
    """Open a file that no signal can leave behind, where the file system has such files."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _name(file: BinaryIO, path: Path) -> None:
    # Only with a descriptor does Python call linkat, which follows the link. The path is
    # absolute, so which descriptor it is does not matter.
    os.link(_DESCRIPTORS / str(file.fileno()), path, src_dir_fd=file.fileno())
