"""Files that are either whole or untouched, whenever the process dies."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from splat.errors import UserError


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Yields a binary file that replaces `path` once the block ends well. Makes missing folders."""
    path = Path(path)
    temporary = path.parent / f".{uuid.uuid4().hex}.tmp"  # beside it: a rename cannot cross file systems
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except (OSError, RuntimeError) as error:
        # torch.save hides a failed write behind the RuntimeError of its own clean-up.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        raise UserError(
            f"cannot write {path}: {cause.strerror or cause}; free some space or choose another place"
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
