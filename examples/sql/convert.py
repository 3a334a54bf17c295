"""Writes data/ from a folder that holds questions.jsonl and a SQLite file for each database.

A question has `database`, `question`, `instructions`, and `sql`, which lists its right queries.

python convert.py FOLDER
"""

import contextlib
import json
import shutil
import sqlite3
import sys
from pathlib import Path

COLUMNS = """SELECT t.name, group_concat(c.name, ', ') FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type = 'table' GROUP BY t.name"""

if __name__ == "__main__":
    source, folder, tables = Path(sys.argv[1]), Path(__file__).with_name("data"), {}
    folder.mkdir(exist_ok=True)
    for file in source.glob("*.sqlite"):
        with contextlib.closing(sqlite3.connect(shutil.copyfile(file, folder / file.name))) as database:
            tables[file.stem] = "\n".join(f"{name}({columns})" for name, columns in database.execute(COLUMNS))
    with (folder / "questions.jsonl").open("w", encoding="utf-8") as stream:
        for row in map(json.loads, (source / "questions.jsonl").read_text(encoding="utf-8").splitlines()):
            question = f"{row['question']} {row.pop('instructions')}".strip()
            print(json.dumps(row | {"question": question, "tables": tables[row["database"]]}), file=stream)
