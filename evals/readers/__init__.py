"""Read rows from files as people save them. The result is the clean file's, or an InputError."""

import re
from collections.abc import Collection
from pathlib import Path

from burnish.config.text_files import decode_bytes, read_bytes
from burnish.evals.readers.arrow import from_dataset, read_hub, read_parquet
from burnish.evals.readers.delimited import read_delimited
from burnish.evals.readers.json_rows import read_json
from burnish.evals.readers.table import Table, TypedFloat, column_key
from burnish.evals.readers.workbook import read_workbook
from burnish.runtime.errors import InputError

__all__ = ["Table", "TypedFloat", "column_key", "from_dataset", "read_hub", "read_table"]

_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx without a password",
    rb"\x1f\x8b": "compressed with gzip. Unpack it first",
    rb"%PDF-": "a PDF. Export its rows as CSV",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"(?i)[^\w<]*<(?:!doctype|html|\?xml)": "a web page or XML, not a table. Download or export the rows as CSV",
    rb"\W{0,9}?```": "in a Markdown fence. Delete the lines that start with ```",
}


def read_table(path: Path, *, expected: Collection[str] = (), encoding: str | None = None) -> Table:
    """The rows of a CSV, TSV, JSON, JSON Lines, xlsx or Parquet file; there is at least one.

    `expected` are the column names hoped for. They help to find the header, sheet or list that holds the
    rows, and need not be present. `encoding` is that of text that is not Unicode.
    """
    source, suffix = str(path), path.suffix.lower()
    wanted = frozenset(map(column_key, expected))
    data = read_bytes(path)
    for signature, problem in _UNREADABLE.items():
        if re.match(signature, data[:1000]):
            raise InputError(f"{source} is {problem}.")
    is_workbook = data.startswith(b"PK\x03\x04")
    if is_workbook or suffix == ".parquet" or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        try:
            table = read_workbook(data, source, wanted) if is_workbook else read_parquet(data, source)
        except InputError:
            raise
        except Exception as error:  # the libraries let through whatever their zip, XML and Thrift parsers raise
            kind = "an xlsx workbook" if is_workbook else "a Parquet file"
            raise InputError(f"{source} is damaged or not {kind} ({error}). Save it again.") from error
    else:
        text = decode_bytes(data, source, encoding)
        del data
        if suffix in (".yaml", ".yml", ".toml") or re.match(r"\s*(?:---\n)?- \w+:\s", text):
            raise InputError(f"{source} is YAML or TOML, not a table. Save its rows as JSON or CSV.")
        if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(?:\[\s*)?\{\s*"', text):
            table = read_json(text, source, wanted, one_per_line=suffix in (".jsonl", ".ndjson"))
        else:
            table = read_delimited(text, source, wanted, tabs_first=suffix in (".tsv", ".tab"))
    if not table.rows:
        found = f" under its header ({', '.join(table.columns)[:200]})" if table.columns else ""
        raise InputError(f"{source} has no rows{found}. Add at least one, or name another file.")
    return table
