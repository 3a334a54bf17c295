"""The user's own code, in the files beside an export."""

import os
import sys
from typing import Any

from burnish.runtime.errors import warn_user


def import_beside(export: str) -> str:
    """Let the user's code import the modules in the export's folder, and return that."""
    folder = os.path.dirname(os.path.abspath(export))
    if folder not in sys.path:
        sys.path.append(folder)
    return folder


def from_companion(export: str, file: str, name: str, without: str = "") -> Any:
    """What `file` defines as `name`. None if it cannot be loaded and `without` says what is then lost."""
    import runpy

    try:
        return runpy.run_path(os.path.join(import_beside(export), file))[name]
    except (ImportError, FileNotFoundError) as error:
        if not without:
            raise
        warn_user(f"{file} cannot be loaded ({error}), so {without}.")
        return None
