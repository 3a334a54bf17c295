"""burnish's optional parts, which pip installs as extras."""

import shlex
import sys

from burnish.runtime.errors import InputError


def missing_extra(needed_by: str, extra: str) -> InputError:
    """The command names this Python, which has burnish, so that pip adds the extra and looks for no other burnish."""
    command = shlex.join([sys.executable, "-m", "pip", "install", f"burnish[{extra}]"])
    return InputError(f"{needed_by} needs burnish's {extra} extra: {command}")
