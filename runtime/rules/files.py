"""The SQLite files that rules name: finding them, and their names as copies beside a run or an export."""

import glob
import re
from pathlib import Path

from burnish.runtime.errors import InputError


def copied_name(name: str) -> str:
    """A path that stays inside the folder that it is copied to."""
    return Path(*(part for part in Path(name).parts if part not in ("..", Path(name).anchor))).as_posix()


def plain_name(text: str) -> str:
    """A row may choose among the files of a folder, and cannot leave it."""
    if not re.fullmatch(r"\w[\w .-]*", text):
        raise InputError(f"A row names the database {text[:60]!r}. Give a file's name, and put its folder in the rule.")
    return text


def find_databases(name: str, folders: tuple[str, ...]) -> dict[str, Path]:
    """The SQLite files that a name fits, by their names as copies. A `{placeholder}` in it stands for any."""
    pattern = re.sub(r"\{\w+\}", "*", glob.escape(name))
    for folder in folders:
        found: dict[str, Path] = {}
        for match in glob.glob(pattern, root_dir=folder) or glob.glob(copied_name(pattern), root_dir=folder):
            if (path := Path(folder, match).resolve()).is_file():
                with path.open("rb") as stream:
                    found |= {copied_name(match): path} if stream.read(15) == b"SQLite format 3" else {}
        if found:
            return found
    raise InputError(f"There is no SQLite database {name} in {folders[0]}. Put it there, or mend the rule's path.")
