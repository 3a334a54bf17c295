"""The user's own code, in the files beside an export."""

import os
import sys
from typing import Any

from .client import warn_user


def from_companion(export: str, file: str, name: str, without: str = "") -> Any:
    """What `file` defines as `name`. If the program can run `without` it, which those words describe, it may be None."""
    import runpy

    folder = os.path.dirname(os.path.abspath(export))
    if folder not in sys.path:
        sys.path.append(folder)  # for the file's own neighbours
    try:
        return runpy.run_path(os.path.join(folder, file))[name]
    except (ImportError, FileNotFoundError) as error:
        if not without:
            raise
        warn_user(f"{file} cannot be loaded ({error}), so {without}.")
        return None
