"""The files beside an export: the user's own code, and the program's rows."""

import json
import os
import sys
from typing import Any

from burnish.runtime.errors import InputError, warn_user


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


def data_beside(export: str, file: str) -> Any:
    try:
        with open(os.path.join(os.path.dirname(os.path.abspath(export)), file), "rb") as stream:
            return json.load(stream)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file}, which must lie beside this program: {error}") from None
