"""The rule `sql`: a query must run on a SQLite database. It can only read, and only within limits."""

import contextlib
import difflib
import itertools
import re
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from burnish.runtime.replies.markup import unfenced
from burnish.runtime.rules.files import find_databases, plain_name
from burnish.runtime.rules.kinds import Case, rule_kind
from burnish.runtime.rules.wording import has_phrase

SQL_SECONDS = 5.0  # of processor time, so that a busy machine fails no query
_MOST_CELL_BYTES, _MOST_RESULT_BYTES = 1_000_000, 20_000_000
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_ALL_COLUMNS = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type IN ('table', 'view') AND t.name NOT LIKE 'sqlite!_%' ESCAPE '!'"""


def database_at(name: str, folders: tuple[str, ...]) -> Path:
    return next(iter(find_databases(name, folders).values()))


def _opened(database: Path) -> "contextlib.closing[sqlite3.Connection]":
    return contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True))


def tables_of(database: Path) -> dict[str, list[str]]:
    """Each table's columns."""
    tables: dict[str, list[str]] = {}
    with _opened(database) as connection:
        for table, column in connection.execute(_ALL_COLUMNS):
            tables.setdefault(table, []).append(column)
    return tables


def query_rows(database: Path, query: str) -> list[tuple[Any, ...]]:
    """The rows that a query gives. Raises ValueError, with words for the model, where it does not run."""
    deadline, rows, size = time.thread_time() + SQL_SECONDS, [], 0
    with _opened(database) as connection:
        connection.text_factory = lambda text: text.decode("utf-8", "replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MOST_CELL_BYTES)
        connection.set_progress_handler(lambda: time.thread_time() > deadline, 1000)
        # Read-only alone would allow ATTACH and VACUUM INTO, which write other files.
        connection.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
        try:
            for row in (cursor := connection.execute(query)):
                rows.append(row)
                if (size := size + 50 + len(repr(row))) > _MOST_RESULT_BYTES:
                    raise ValueError("The query gives too many rows. Ask for fewer.")
        except sqlite3.Error as error:
            raise ValueError(f"The query fails: {error}. {_query_cure(database, query, str(error))}".strip()) from None
        if cursor.description is None:
            raise ValueError("There is no query. Write one SELECT statement.")
    return rows


def _query_cure(database: Path, query: str, error: str) -> str:
    if error == "interrupted":
        return "It takes too long. Give each join its condition."
    if "authoriz" in error or "one statement" in error:
        return "Write one SELECT statement, and nothing else."
    if error == "incomplete input":
        return "It does not end. Write a short query, with only the tables that it needs."
    if not (named := re.match(r"(no such table|no such column|ambiguous)[ a-z]*: (?:.*\.)?(.+)", error)):
        return "Write it in SQLite's dialect."
    (fault, name), tables = named.groups(), tables_of(database)
    if fault == "ambiguous":
        return f"Put its table's name or alias before each {name}."
    if fault == "no such table":
        known = f"The tables are: {', '.join(tables)}.{_nearest(name, tables)}"
        return f"Write {name}, with no prefix." if name in tables else known
    if holders := [table for table, columns in tables.items() if name.lower() in map(str.lower, columns)]:
        return f"The column {name} is in: {', '.join(holders)}."
    used = {table: columns for table, columns in tables.items() if has_phrase(query, table)}
    listed = "".join(f" {table} has: {', '.join(columns)}." for table, columns in used.items())
    return f"No table has a column {name}.{listed}{_nearest(name, itertools.chain(*used.values()))}"


def _nearest(name: str, known: Iterable[str]) -> str:
    return "".join(f" The nearest name is {found}." for found in difflib.get_close_matches(name, list(known), 1))


@rule_kind("sql", {"type": "string", "format": "database"}, plain_name)
def _query_runs(case: Case, name: str) -> str:
    database = database_at(name, case.folders)
    try:
        query_rows(database, unfenced(case.text.strip(), is_code=True))
    except ValueError as error:
        return str(error)
    return ""
