"""Reading a user's file as text, in the encodings that editors and spreadsheets save."""

import logging
import re
from pathlib import Path

from burnish.runtime.errors import InputError

log = logging.getLogger("burnish")

MAX_FILE_BYTES = 2**30

# Each further Latin code page would be chosen for some files that are Windows-1252.
_CODE_PAGES = ("cp1252", "cp1251", "cp1253", "cp932", "gb18030", "cp949")
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", *_CODE_PAGES)


def read_bytes(path: Path) -> bytes:
    """The content of a file or pipe of at most `MAX_FILE_BYTES`."""
    try:
        size = path.stat().st_size
        if size <= MAX_FILE_BYTES:
            with path.open("rb") as stream:
                data = stream.read() if size else stream.read(MAX_FILE_BYTES + 1)
            if len(data) <= MAX_FILE_BYTES:
                return data
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file inside it.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}. Check the path and its permissions.") from None
    raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes. Use a smaller file.")


def decode_text(path: Path) -> str:
    """A file's text, without its byte-order mark, with Unix line ends."""
    return decode_bytes(read_bytes(path), str(path))


def decode_bytes(data: bytes, source: str) -> str:
    """`decode_text` for bytes already read; `source` names them in messages."""
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        compat_names=False,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
    )
    encoding = found["encoding"] or "utf-8"  # chardet names none for text with many control characters
    try:
        text = _with_unix_line_ends(data.decode(encoding).lstrip("\ufeff"))
    except UnicodeDecodeError as error:
        line = _with_unix_line_ends(data[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise InputError(
            f"{source}:{line}: the text is damaged, or in a mixed or unknown encoding. Save it as UTF-8."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}:{line}: this is binary data, not text. Save the file as UTF-8 text.")
    if encoding in _CODE_PAGES and (first := re.search(r"[^\0-\x7f].{0,30}", text)):
        line = text.count("\n", 0, first.start()) + 1
        sample = text[max(first.start() - 20, 0) : first.end()].rpartition("\n")[2]
        log.warning(
            "%s:%d: read as %s, which gives %r. If that is wrong, save it as UTF-8.", source, line, encoding, sample
        )
    return text


def _with_unix_line_ends(text: str) -> str:
    # "\r\r\n" is what Python's csv module writes on Windows when a file is opened without newline="".
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
