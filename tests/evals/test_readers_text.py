import copy
import csv
import io
import json
import os
import pickle
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.evals.readers import column_key, read_table
from burnish.runtime.cells import rows_in
from burnish.runtime.errors import InputError

CLEAN = 'ticket,label\n"Café, twice\nin ""May""",007\nNA,1.10\n'
ROWS = [{"ticket": 'Café, twice\nin "May"', "label": "007"}, {"ticket": "NA", "label": "1.10"}]
SEMICOLONS = 'ticket;label\n"Café, twice\nin ""May""";007\nNA;1.10\n'
LINES = [json.dumps(row) for row in ROWS]
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")

    def write_and_read(content, name="rows.csv", expected=()):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(folder / name, expected=expected)

    return write_and_read


SAVED = {
    "clean": CLEAN,
    "excel utf-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "excel unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "pipes": SEMICOLONS.replace(";", "|"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Ticket export\n" + CLEAN,
    "padded title": "Tickets,\n,\n" + CLEAN,
    "title with a comma": "Tickets, March 2024\n\n" + CLEAN,
    "title over semicolons": "Tickets, March 2024\n" + SEMICOLONS,
    "metadata": "Exported:,Monday\nBy:,Support\n" + CLEAN,
    "comments": "# Exported: 2024-01-02\n# Source: desk\n" + CLEAN,
    "blank rows": "\n\n" + CLEAN.replace("NA,", "\n,\n  \nNA,") + "\n,\n",
    "trailing separators": 'ticket,label,,\n"Café, twice\nin ""May""",007,,\nNA,1.10,,\n',
    "rows end in a separator": 'ticket,label\n"Café, twice\nin ""May""",007,\nNA,1.10,\n',
    "empty first column": ',ticket,label\n,"Café, twice\nin ""May""",007\n,NA,1.10\n',
    "spaces after commas": 'ticket, label\n"Café, twice\nin ""May""", "007"\nNA, 1.10',
}


@pytest.mark.parametrize("expected", [(), ("ticket", "label"), ("ticket", "answer")])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_csv_as_people_save_it_equals_the_clean_file(read, content, expected):
    result = read(content, expected=expected)
    assert (result.columns, result.rows) == (["ticket", "label"], ROWS)


def test_lines_count_titles_blanks_and_quoted_breaks(read):
    assert read("sep=,\nTicket export\n\n" + CLEAN).lines == [5, 7]


def test_column_key_ignores_case_and_spacing_only():
    assert {column_key(name) for name in (" Ticket Body", "TICKET-BODY", "ticket\u00a0 body")} == {"ticket_body"}
    assert len({column_key(name) for name in ("C", "C++", "id", "_id")}) == 4


@pytest.mark.parametrize("expected", [(), ("text",)])
@pytest.mark.parametrize(
    "cells",
    [
        ["Hello, world", "Good morning, all"],
        ["plain", "a,b", "c; d, e", "last"],
        ['"Stop," she said', "text, again", "x, y"],
    ],
)
def test_one_column_keeps_its_commas(read, cells, expected):
    assert read("\n".join(["text", *cells]), expected=expected).rows == [{"text": cell} for cell in cells]


@pytest.mark.parametrize("title", ["Monthly report\n\n", "# Source: desk\n"])
def test_one_column_under_a_title(read, title):
    assert read(title + 'text\n"a,\nb"\nc\n').rows == [{"text": "a,\nb"}, {"text": "c"}]


def test_a_hint_settles_title_or_only_column(read):
    content = "words\ndog,cat\nsun,hat\n"
    with pytest.raises(InputError, match=r':1: "words" could be a title'):
        read(content)
    assert read(content, expected=["words"]).rows == [{"words": "dog,cat"}, {"words": "sun,hat"}]
    assert read(content, expected=["dog", "cat"]).rows == [{"dog": "sun", "cat": "hat"}]


def test_a_cell_equal_to_a_wanted_name_is_not_the_header(read):
    result = read("Body,Kind\nfirst,a\nticket,b\nlast,c\n", expected=["ticket", "label"])
    assert (result.columns, len(result.rows)) == (["Body", "Kind"], 3)


def test_an_unnamed_index_column_is_kept(read):
    assert read(",text\n0,a\n1,b\n").rows[1] == {"column_1": "1", "text": "b"}


@pytest.mark.parametrize("cells", [['"Stop" he said', "b"], ['"opens', 'closes"']])
def test_quotes_in_unquoted_tsv_are_text(read, cells):
    content = "text\tlabel\n" + "".join(f"{cell}\tx\n" for cell in cells)
    assert [row["text"] for row in read(content, "rows.tsv").rows] == cells


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("rows.jsonl", "\n\n".join(LINES), [1, 3]),
        ("rows.json", "\r\n".join(LINES), [1, 2]),
        ("rows.txt", "\n".join(LINES), [1, 2]),
        ("rows.jsonl", f"{LINES[0]}\n\ufeff{LINES[1].replace('label', ' Label')}", [1, 2]),
        ("rows.json", f"[\n{LINES[0]},\n\n{LINES[1]}]".encode("utf-16"), [2, 4]),
        ("rows.json", f'{{"tags": [1], "note": "]",\n"examples": [{LINES[0]},\n{LINES[1]}]}}', [2, 3]),
        ("rows.json", f'{{"authors": [{{"name": "x"}}], "data": [{LINES[0]}, {LINES[1]}]}}', [1, 1]),
    ],
)
def test_json_layouts(read, name, content, lines):
    result = read(content, name, expected=["ticket"])
    assert (result.rows, result.lines) == (ROWS, lines)


def test_json_numbers_keep_value_and_spelling(read):
    row = read('{"price": 1.10, "id": 12345678901234567890, "day": "2024-01-02"}', "rows.jsonl").rows[0]
    assert row == {"price": 1.1, "id": 12345678901234567890, "day": "2024-01-02"}
    for price in (row["price"], copy.deepcopy(row["price"]), pickle.loads(pickle.dumps(row["price"]))):
        assert str(price) == f"{price}" == "1.10"


def test_a_missing_key_is_none(read):
    assert read('{"a": 1}\n{"b": 2}', "rows.jsonl").rows == [{"a": 1, "b": None}, {"a": None, "b": 2}]


def test_one_object_with_the_wanted_keys_is_one_row(read):
    row = {"question": "q", "passages": [{"text": "p"}]}
    assert read(json.dumps(row), "rows.json", expected=["question"]).rows == [row]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.csv", "", " has no rows"),
        ("rows.csv", "a,b\n", r" has no rows under its header \(a, b\)"),
        ("rows.csv", "a,b\nx,y\nHi, you,z\n", ":3: the row has 3 cells, and the header on line 1 names 2"),
        ("rows.csv", "a,b\nHi,you,z\nHo,me,y\n", ":2: the row has 3 cells"),
        ("rows.csv", "a,b\nx,y\nz\n", ":3: the row has 1 cells"),
        ("rows.csv", 'a,b\nx,"y\nz,w\n', ":2: a quoted cell is never closed"),
        ("rows.csv", 'a,b\n"x" y,z\n', ":2: a quoted cell goes on"),
        ("rows.csv", "a,a\n1,2\n", ':1: the columns "a" and "a"'),
        ("rows.csv", "a,b\n1,2\na,b\n3,4\n", ":3: the header appears again"),
        ("rows.csv", "a,b,c\nx,y,1\nz,w,2\nTotal,,3\n", ":4: the last row is a total"),
        ("rows.csv", ",".join(f"c{i}" for i in range(2001)) + "\n1", ":1: over the limit of 2,000 columns"),
        ("rows.yaml", "tests:\n  - question: q\n", " is YAML"),
        ("rows.txt", "- question: q\n  answer: a\n", " is YAML"),
        ("rows.csv", f"```csv\n{CLEAN}```\n", " is in a Markdown fence"),
        ("rows.csv", "<!DOCTYPE html><html>", " is a web page"),
        ("rows.csv", b"\x1f\x8b\x08", " is compressed with gzip"),
        ("rows.xls", b"\xd0\xcf\x11\xe0", " is an old or password-protected"),
        ("rows.jsonl", '{"a": 1}\n{"a": 2,}', ":2: not valid JSON"),
        ("rows.jsonl", '{"a": 1}\n{"a": 2, "a": 3}', ':2: the key "a" appears twice'),
        ("rows.jsonl", '{"a": "\\ud83d"}', r":1: \\ud83d is half of a character"),
        ("rows.jsonl", '{"a": ' + "9" * 5000 + "}", ":1: a number has too many digits"),
        ("rows.json", '[{"a": 1},\n"b"]', ":2: this row is not a JSON object"),
        ("rows.json", '{"examples": []}', " has no rows"),
        (
            "rows.json",
            '{"train": [{"a": 1}], "test": [{"a": 2}]}',
            r": several keys hold rows \(train, test\)",
        ),
        ("rows.json", '{"q": ["a", "b"], "label": [1, 2]}', ": the rows seem to be stored by column"),
        ("rows.json", "[" * 100_000, ":1: nested deeper"),
        ("rows.jsonl", '{"a": ' + "[" * 70 + "]" * 70 + "}", ":1: nested deeper"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals_name_file_line_and_cause(read, name, content, message):
    with pytest.raises(InputError, match=name + message):
        read(content, name)


def test_cells_may_be_long(read):
    assert len(read("a,b\n" + "x" * 200_000 + ",y").rows[0]["a"]) == 200_000


@pytest.mark.parametrize("content", [CLEAN, SEMICOLONS, SEMICOLONS.replace(";", "\t"), SAVED["spaces after commas"]])
def test_the_export_reads_a_table_as_burnish_does(tmp_path, content):
    (tmp_path / "rows.csv").write_text(content, encoding="utf-8-sig")
    assert list(rows_in(str(tmp_path / "rows.csv"))) == ROWS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_rows_may_come_from_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=("\n".join(LINES),), daemon=True).start()
    assert read_table(pipe).rows == ROWS


CELLS = st.lists(st.sampled_from([*'ab0 ,;\t|"\n#:é\u2028', "NA", "1.10"]), max_size=5).map("".join)


@quick
@given(
    rows=st.lists(st.tuples(CELLS.filter(str.strip), CELLS, CELLS), min_size=1, max_size=5),
    width=st.integers(1, 3),
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    hinted=st.booleans(),
)
def test_what_a_csv_writer_saves_is_read_back_unchanged(read, rows, width, separator, encoding, hinted):
    columns = ["text", "label", "note"][:width]
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows([columns, *(row[:width] for row in rows)])
    try:
        result = read(stream.getvalue().encode(encoding), expected=columns if hinted else ())
    except InputError as error:
        assert not hinted and "could be a title" in str(error)
    else:
        assert result.rows == [dict(zip(columns, row, strict=False)) for row in rows]


@quick
@given(
    content=st.binary(max_size=30) | st.text('a1,;\t"\n\r {}[]:\\', max_size=30),
    name=st.sampled_from(["rows.csv", "rows.tsv", "rows.json", "rows.jsonl"]),
)
def test_any_content_gives_a_whole_table_or_an_input_error(read, content, name):
    try:
        result = read(content, name, expected=["a"])
    except InputError as error:
        assert name in str(error)
    else:
        assert len(result.rows) == len(result.lines) > 0
        assert all(row.keys() == set(result.columns) for row in result.rows)
