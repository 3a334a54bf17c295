"""Writing a file so that a crash leaves the old one or the new one, never half of each."""

import os
import uuid
from functools import partial
from pathlib import Path


def write_atomically(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Replace `path` with `content`, or leave the old file as it was. Only its owner can read a `private` one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(scratch, "wb", opener=partial(os.open, mode=0o600 if private else 0o666)) as stream:
            stream.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
