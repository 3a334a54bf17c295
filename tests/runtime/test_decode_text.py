import pytest

from burnish.runtime import files
from burnish.runtime.errors import InputError
from burnish.runtime.files import decode_text

TEXT = "name: “café” – 5 €\nsize: Größe\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends_give_the_same_text(tmp_path, encoding, line_end):
    (tmp_path / "task.yaml").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert decode_text(tmp_path / "task.yaml") == TEXT


@pytest.mark.parametrize(
    "content",
    [
        "café\n".encode() + "café".encode("cp1252"),
        "a\nПривет".encode("cp1251"),
        "a\nこんにちは".encode("shift_jis"),
        "a\nbc".encode("utf-16")[:-1],
        b"first\nb\0",
    ],
)
def test_text_that_would_be_garbled_is_refused_with_its_line(tmp_path, content):
    (tmp_path / "task.yaml").write_bytes(content)
    with pytest.raises(InputError, match=r"task\.yaml:2: .*UTF-8"):
        decode_text(tmp_path / "task.yaml")


@pytest.mark.parametrize(("name", "message"), [("absent", "does not exist"), (".", "is a folder"), ("big", "limit")])
def test_unreadable_paths(tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100_000)
    (tmp_path / "big").write_text("x" * 100_001)
    with pytest.raises(InputError, match=message):
        decode_text(tmp_path / name)
