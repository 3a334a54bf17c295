import pytest

from burnish.config import text_files
from burnish.config.text_files import decode_bytes, decode_text
from burnish.runtime.errors import InputError

TEXT = "name: “café” – 5 €\nsize: Größe\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends_give_the_same_text(tmp_path, encoding, line_end):
    (tmp_path / "task.yaml").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert decode_text(tmp_path / "task.yaml") == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Да, он", "cp1251"),
        ("“Un café…” dit-il", "cp1252"),
        ("It’s £5", "cp1252"),
        ("カードが届きません", "cp932"),
        ("我的卡还没有到", "gb18030"),
        ("카드가 오지 않았어요", "cp949"),
        ("Πού είναι η κάρτα μου", "cp1253"),
        ("Zażółć gęślą jaźń, proszę o pomoc", "cp1250"),
    ],
)
@pytest.mark.parametrize("form", ["{}", "text,label\n{},a\n"])
def test_a_code_page_is_read_and_the_guess_is_named(tmp_path, caplog, text, encoding, form):
    (tmp_path / "rows.csv").write_bytes(form.format(text).encode(encoding))
    assert decode_text(tmp_path / "rows.csv") == form.format(text)
    assert f"read as {encoding}. If that is wrong, name its data.encoding" in caplog.text


@pytest.mark.parametrize("saved", ["cp1250", "utf-8", "utf-8-sig", "utf-16"])
def test_a_named_encoding_replaces_the_guess_and_leaves_unicode_alone(caplog, saved):
    text = "My card has not arrived,billing\n" * 300 + "Zażółć,a\n"
    assert (decode_bytes(text.encode(saved), "rows.csv", "cp1250"), caplog.text) == (text, "")


@pytest.mark.parametrize(("encoding", "message"), [("utf-8", "rows.csv:201: .* not utf-8"), ("nope", "no known enc")])
def test_a_named_encoding_finds_a_stray_byte(encoding, message):
    with pytest.raises(InputError, match=message):
        decode_bytes("Größe,a\n".encode() * 200 + b"it\x92s,b\n", "rows.csv", encoding)


@pytest.mark.parametrize(
    "text",
    ["", "a", "\x1b[31mred\x1b[0m", "+AGE- ~{ab~}", '<meta charset="koi8-r"> café', "a,b\n" * 100_000 + "é"],
    ids=len,
)
def test_utf8_is_never_taken_for_something_else(tmp_path, caplog, text):
    (tmp_path / "rows.csv").write_bytes(text.encode())
    assert (decode_text(tmp_path / "rows.csv"), caplog.text) == (text, "")


@pytest.mark.parametrize(
    "content",
    [
        "café\n".encode() + "café".encode("cp1252"),
        "a\nbc".encode("utf-16")[:-1],
        b"first\nb\0\xff",
    ],
)
def test_text_that_would_be_garbled_is_refused_with_its_line(tmp_path, content):
    (tmp_path / "task.yaml").write_bytes(content)
    with pytest.raises(InputError, match=r"task\.yaml:2: .*UTF-8"):
        decode_text(tmp_path / "task.yaml")


@pytest.mark.parametrize(("name", "message"), [("absent", "does not exist"), (".", "is a folder"), ("big", "limit")])
def test_unreadable_paths(tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(text_files, "MAX_FILE_BYTES", 100_000)
    (tmp_path / "big").write_text("x" * 100_001)
    with pytest.raises(InputError, match=message):
        decode_text(tmp_path / name)
