"""Writing a file so that a crash leaves the old one or the new one, never half of each."""

import contextlib
import errno
import os
import uuid
from functools import partial
from pathlib import Path

from burnish.runtime.errors import InputError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_atomically(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Replace `path` with `content`, or leave the old file as it was. Only its owner can read a `private` one."""
    scratch = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(scratch, "wb", opener=partial(os.open, mode=0o600 if private else 0o666)) as stream:
            stream.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno in DISK_FULL:  # that pauses a command
            raise
        raise InputError(f"Cannot write {path} ({error.strerror}). Check the path and its permissions.") from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
