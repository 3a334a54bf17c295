"""Files in and out: atomic writes, and reading text in the encodings that editors and spreadsheets save."""

import codecs
import os
import re
import uuid
from pathlib import Path

from burnish.runtime.errors import InputError

MAX_FILE_BYTES = 2**30

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
    ((codecs.BOM_UTF8,), "utf-8"),
)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` with `content`; on any failure the old file is left as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with scratch.open("wb") as stream:
            stream.write(content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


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
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, without its mark, with Unix line ends."""
    return decode_bytes(read_bytes(path), str(path))


def decode_bytes(data: bytes, source: str) -> str:
    """`decode_text` for bytes already read; `source` names them in errors."""
    encoding = next((name for marks, name in _BYTE_ORDER_MARKS if data.startswith(marks)), None)
    if encoding is None and len(data) > 3 and data[:4].count(0) == 2:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        try:
            text = data.decode(encoding or "utf-8")
        except UnicodeDecodeError:
            if encoding or not _looks_like_cp1252(data):
                raise
            text = data.decode("cp1252")
    except UnicodeDecodeError as error:
        line = _with_unix_line_ends(data[: error.start].decode(encoding or "utf-8", "replace")).count("\n") + 1
        raise InputError(
            f"{source}:{line}: the text is damaged, or in a mixed or unknown encoding. Save it as UTF-8."
        ) from None
    text = _with_unix_line_ends(text.lstrip("\ufeff"))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{source}:{line}: this is binary data, not text. Save the file as UTF-8 text.")
    return text


def _looks_like_cp1252(data: bytes) -> bool:
    """Nearly any bytes decode as Windows-1252, so rule out what would turn into nonsense without an error.

    That is UTF-8 with a stray byte, and Cyrillic, Greek or East Asian text, whose words are all high bytes.
    """
    utf8 = rb"\xc3[\x80-\xbf]|[\xc2\xd0\xd1][\xa1-\xaa\xb0-\xba]|[\xe2-\xef][\x80-\x9f][\x80-\xbf]|\xf0\x9f"
    return not re.search(utf8 + rb"|[\xc0-\xff]{4}|[\x80-\x9f\xa1-\xff]{6}|(?:[\x82\x83].){3}", data)


def _with_unix_line_ends(text: str) -> str:
    # "\r\r\n" is what Python's csv module writes on Windows when a file is opened without newline="".
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
