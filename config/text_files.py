"""Reading a user's file as text, in the encodings that editors and spreadsheets save."""

import logging
from pathlib import Path

from burnish.runtime.errors import InputError

log = logging.getLogger("burnish")

MAX_FILE_BYTES = 2**30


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


def decode_bytes(data: bytes, source: str, encoding: str | None = None) -> str:
    """`decode_text` for bytes, which `source` names. `encoding` says what they are, if they are not Unicode."""
    import chardet

    try:
        found = chardet.detect(
            data,
            max_bytes=len(data) + 1,
            encoding_era=chardet.EncodingEra.ALL if encoding else chardet.EncodingEra.MODERN_WEB,
            include_encodings=(encoding, "utf-8", "utf-8-sig", "utf-16") if encoding else None,
            prefer_superset=not encoding,
            no_match_encoding=None,
            compat_names=False,
        )
    except ValueError:
        raise InputError(f'{source}: "{encoding}" is no known encoding. Name one such as cp1250 or utf-8.') from None
    name = found["encoding"] or encoding or "utf-8"  # chardet names none for a log with colour codes
    if not (encoding or name.startswith("utf") or data.isascii()):
        log.warning("%s is not UTF-8, and is read as %s. If that is wrong, name its data.encoding.", source, name)
    try:
        return _with_unix_line_ends(data.decode(name).lstrip("\ufeff"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}:{line}: this line is not {name} text. Save the file as UTF-8.") from None


def _with_unix_line_ends(text: str) -> str:
    # "\r\r\n" is what Python's csv module writes on Windows when a file is opened without newline="".
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
