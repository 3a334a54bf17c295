import datetime as dt
import zipfile
from decimal import Decimal

import datasets
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from burnish.evals.readers import arrow, from_dataset, read_hub, read_table
from burnish.evals.readers.workbook import cell_text
from burnish.runtime.errors import InputError

MOMENT = dt.datetime(2024, 3, 5, 14, 7, 9)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        ("007", "@", "007"), (7, "000", "007"), (1.1, "0.00", "1.10"), (42, "General", "42"),
        (42.0, "General", "42"), (0.1 + 0.2, "General", "0.3"), (-0.00001, "General", "-0.00001"),
        (0, "0", "0"), (0.5, "0.0#", "0.5"), (2.5, "0", "3"), (0.256, "0.0%", "25.6%"),
        (1234.5, "#,##0.00", "1,234.50"), (-5, '"$"#,##0', "-$5"), (-5, "0.0_);[Red]\\(0.0\\)", "-5.0"),
        (9, "0.00\\ [$€-407]", "9.00 €"), (5551234, "000-0000", "5551234"), (12345, "0.00E+00", "12345"),
        (1.5, "# ?/?", "1.5"), (True, "General", "TRUE"), ("a_x000D_\nb", "General", "a\nb"),
        (MOMENT, "mm-dd-yy", "2024-03-05"), (MOMENT, "dd/mm/yyyy", "2024-03-05"),
        (MOMENT, "yyyy-mm-dd h:mm:ss", "2024-03-05 14:07:09"), (MOMENT.time(), "h:mm AM/PM", "14:07:09"),
    ],
)  # fmt: skip
def test_numbers_read_as_shown_and_dates_in_iso_form(value, number_format, text):
    assert cell_text(value, number_format) == text


def test_a_workbook_with_a_cover_sheet_title_and_gaps(tmp_path):
    path = tmp_path / "rows.xlsx"
    rows = [["Tickets"], [], [None, "Ticket", "Code"], [None, "NA", 7], [], [None, "second"]]
    book = workbook(path, cover=[["Read me"]], data=rows)
    book["data"]["C4"].number_format = "000"
    book.save(path)
    for expected in ([], ["ticket"]):
        table = read_table(path, expected=expected)
        assert table.rows == [{"Ticket": "NA", "Code": "007"}, {"Ticket": "second", "Code": ""}]
        assert table.lines == [4, 6]


def test_two_sheets_with_the_columns_are_refused_until_one_is_hidden(tmp_path):
    path = tmp_path / "rows.xlsx"
    book = workbook(path, train=[["q"], ["a"]], test=[["q"], ["b"]])
    with pytest.raises(InputError, match=r"several sheets have the task's columns \(train, test\)"):
        read_table(path, expected=["q"])
    book["test"].sheet_state = "hidden"
    book.save(path)
    assert read_table(path, expected=["q"]).rows == [{"q": "a"}]


def test_an_error_is_no_value(tmp_path):
    workbook(tmp_path / "rows.xlsx", data=[["q", "a"], ["x", "#N/A"], ["y", "#1"]])
    assert [row["a"] for row in read_table(tmp_path / "rows.xlsx").rows] == ["", "#1"]


def test_a_formula_without_a_result_is_not_an_empty_cell(tmp_path):
    workbook(tmp_path / "rows.xlsx", data=[["q", "a"], ["sum", "=1+1"]])
    with pytest.raises(InputError, match=":2: the formula in B2 has no stored result"):
        read_table(tmp_path / "rows.xlsx")


@pytest.mark.parametrize(("size", "message"), [(20_000_000, "unpacks to 20,000,000 bytes"), (9, "not an xlsx")])
def test_zip_bombs_and_other_archives_are_refused(tmp_path, size, message):
    with zipfile.ZipFile(tmp_path / "rows.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * size)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "rows.xlsx")


def test_parquet_keeps_types_and_spellings(tmp_path):
    columns = {
        "code": ["007", None],
        "count": [42, None],
        "price": [Decimal("1.10"), None],
        "ratio": pyarrow.array([0.1, None], "float32"),
        "day": [MOMENT.date(), None],
        "tags": [["a"], None],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "rows.parquet")
    first, second = read_table(tmp_path / "rows.parquet").rows
    assert list(map(str, first.values())) == ["007", "42", "1.10", "0.1", "2024-03-05", "['a']"]
    assert second == dict.fromkeys(columns)


def test_cut_or_swelling_parquet_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "rows.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": ["x" * 1000] * 1000}), path)
    monkeypatch.setattr(arrow, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(InputError, match="over its limit of 100,000"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged or not a Parquet file"):
        read_table(path)


@pytest.fixture
def dataset():
    plain = datasets.Dataset.from_dict({"text": ["007", "NA", "x"], "label": [1, 0, -1]})
    return plain.cast_column("label", datasets.ClassLabel(names=["bad", "good"]))


def test_a_dataset_gives_label_names_in_its_selected_order(dataset):
    rows = from_dataset(dataset.select([2, 0])).rows
    assert rows == [{"text": "x", "label": None}, {"text": "007", "label": "good"}]
    with pytest.raises(InputError, match=r"several splits \(train\)"):
        from_dataset(datasets.DatasetDict(train=dataset))


def test_json_columns_and_class_labels_are_read_at_any_depth(tmp_path):
    tone = datasets.ClassLabel(names=["bad", "good"])
    features = datasets.Features({"order": datasets.Json(), "tags": datasets.List(tone), "by": {"tone": tone}})
    rows = datasets.Dataset.from_list([{"order": {"n": [1]}, "tags": [1, 0], "by": {"tone": 1}}], features=features)
    rows.to_parquet(tmp_path / "rows.parquet")
    read = [{"order": {"n": [1]}, "tags": ["good", "bad"], "by": {"tone": "good"}}]
    assert from_dataset(rows).rows == read_table(tmp_path / "rows.parquet").rows == read


def test_a_hub_layout_is_read_by_split(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    folder = tmp_path / "reviews"
    folder.mkdir()
    dataset.to_parquet(folder / "train.parquet")
    dataset.select([1]).to_parquet(folder / "test.parquet")
    splits = read_hub(str(folder))
    assert splits["train"].rows == from_dataset(dataset).rows == read_table(folder / "train.parquet").rows
    assert splits["test"].rows == [{"text": "NA", "label": "bad"}]


def test_an_unreachable_hub_says_what_to_do(monkeypatch):
    def unreachable(*_):
        raise ConnectionError("Couldn't reach the Hub")

    monkeypatch.setattr(datasets, "load_dataset", unreachable)
    with pytest.raises(InputError, match=r'"openai/gsm8k" could not be loaded: Couldn.t reach.*data\.path'):
        read_hub("openai/gsm8k", "main")
