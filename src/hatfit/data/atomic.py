"""Writing a file so that it is either complete or untouched."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hatfit.errors import HatfitError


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
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HatfitError(f"cannot write {path}: {error.strerror or error}.") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
