"""Where each benchmark's rows come from: the hub, the original files, our own rows, or a generator."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from burnish.evals import algorithmic, toy_story
from burnish.evals.benchmarks.execution import STDIN
from burnish.evals.readers import Table, read_hub, read_table
from burnish.evals.synthetic import Split
from burnish.runtime.errors import InputError, warn_user

Row = dict[str, Any]
Splits = dict[str, list[Row]]
Convert = Callable[[Row], Row]

MOST_CASES = 10  # each case of a script costs a process per timing
_GENERATED: dict[Split, int] = {"train": 50, "validation": 100, "test": 100}


def big_bench_hard(name: str, data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        return {"question": _text(row, "input"), "answer": _text(row, "target")}

    if data is None:
        place, rows = "lukaemon/bbh", _hub("lukaemon/bbh", name, convert, splits=["test"])[0]
    else:
        path = _locate(data, f"{name}.json", "bbh")
        place, rows = str(path), _read(path, convert)
        # Its authors ask that the canary travel with the rows, to keep them out of training corpora.
        if canary := re.search(r'"canary":\s*"([^"]*)"', path.read_text(encoding="utf-8", errors="replace")):
            rows = [{**row, "canary": canary[1]} for row in rows]
    if len(rows) <= 150:
        raise InputError(f"{place} has {len(rows)} rows, and the test rows start at 151. Pass the whole file.")
    return _apart(rows[:50], rows[50:150], rows[150:])


def gsm8k(name: str, data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        _, marker, label = _text(row, "answer").rpartition("####")
        if not marker:
            raise ValueError('the answer has no "####" before its label')
        return {"question": _text(row, "question"), "answer": label.strip().replace(",", "")}

    others, test = _files(data, "gsm8k", "train.jsonl", "test.jsonl", convert) or _hub("openai/gsm8k", "main", convert)
    return _apart(others[:200], others[200:500], test)


def svamp(name: str, data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        body = _text(row, "Body")
        body += "" if body[-1] in ".?!," else ","  # such a body is the first half of the question's sentence
        return {"question": f"{body} {_text(row, 'Question')}", "answer": _text(row, "Answer").removesuffix(".0")}

    parts = [_read(_locate(data, "SVAMP.json", "svamp"), convert)] if data else _hub("ChilleD/SVAMP", None, convert)
    return {"test": [row for part in parts for row in part]}


def aqua(name: str, data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        options = "\n".join(f"{option[0]}) {option[2:].strip()}" for option in _list(row, "options"))
        return {"question": _text(row, "question"), "options": options, "answer": _text(row, "correct")}

    files = _files(data, "aqua", "dev.json", "test.json", convert)
    others, test = files or _hub("deepmind/aqua_rat", "raw", convert, splits=("validation", "test"))
    return _apart(others[:54], others[54:], test)


def _review(row: Row) -> Row:
    target = _text(row, "target_sentiment").lower()
    if ("positive" in target) == ("negative" in target):
        raise ValueError(f'target_sentiment is "{target}", neither positive nor negative')
    return {"review": _text(row, "review"), "target_sentiment": target}


# For the benchmarks whose rows we ship: the original's file, its usual folder, and how its rows become ours.
_ORIGINALS: dict[str, tuple[str, str, Convert]] = {
    "constrained_generation": (
        "*.jsonl",
        "commongen_hard",
        lambda row: {"concepts": ", ".join(_list(row, "concepts"))},
    ),
    "dialogue": ("*.json", "fed", lambda row: {"context": _text(row, "context")}),
    "sentiment_reversal": ("*.jsonl", "yelp", _review),
    "acronym": ("*.tsv", "acronyms", lambda row: {"title": _text(row, "Title")}),
}


def shipped(name: str, data: Path | None, seed: int) -> Splits:
    """Our own rows, split by position. Original rows, when given, are all kept for testing."""
    lines = (Path(__file__).with_name(name) / "rows.jsonl").read_text(encoding="utf-8").splitlines()
    rows, (train, end) = list(map(json.loads, lines)), (20, 120) if name == "constrained_generation" else (8, 16)
    test = rows[end:]
    if data and name in _ORIGINALS:
        pattern, folder, convert = _ORIGINALS[name]
        test = _read(_locate(data, pattern, folder), convert)
    elif data:
        test = _pie(_locate(data, "*.jsonl", "pie"))
    # FED and PIE repeat an input for each of its targets; counted twice, it would narrow the intervals.
    return _apart(rows[:train], rows[train:end], list({json.dumps(row): row for row in test}.values()))


def generated(name: str, data: Path | None, seed: int) -> Splits:
    if data is not None:
        raise InputError(f"{name} generates its rows and reads no file. Leave out --data.")
    return {split: drawn(name, split, count, seed) for split, count in _GENERATED.items()}


def drawn(name: str, split: Split, count: int, seed: int) -> list[Row]:
    draw = algorithmic.rows if name == "algorithmic" else toy_story.rows
    return [{key: value for key, value in row.items() if key != "annotated"} for row in draw(split, count, seed)]


def _apart(train: list[Row], validation: list[Row], test: list[Row]) -> Splits:
    """The three splits, less any row whose input (its first column) is also in a later split."""
    splits: Splits = {}
    taken: set[str] = set()
    for split, rows in (("test", test), ("validation", validation), ("train", train)):
        splits[split] = [row for row in rows if next(iter(row.values())) not in taken]
        taken |= {next(iter(row.values())) for row in rows}
    return splits


def _pie(path: Path) -> list[Row]:
    folder = path.with_name("public_test_cases")

    def convert(row: Row) -> Row:
        inputs = sorted((folder / Path(_text(row, "problem_id")).name).glob("input*.txt"))[:MOST_CASES]
        tests = [
            {"case": STDIN + given.read_text("utf-8"), "expected": wanted.read_text("utf-8")}
            for given in inputs
            if (wanted := given.with_name(given.name.replace("input", "output"))).exists()
        ]
        return {"code": _text(row, "input"), "sample": tests[0]["case"] if tests else "", "tests": tests}

    rows = _read(path, convert)
    testable = [row for row in rows if row["tests"]]
    if not testable:
        raise InputError(
            f"{path} has no test cases, so no rewrite could be checked. "
            f"Put them in {folder}/PROBLEM_ID/ as input.0.txt, output.0.txt and so on."
        )
    if len(testable) < len(rows):
        warn_user(f"{path}: left out {len(rows) - len(testable)} rows with no test cases in {folder}")
    return testable


def _locate(data: Path, pattern: str, subfolder: str) -> Path:
    """The file that `--data` means: itself, or the one match in that folder or in its usual subfolder."""
    if data.is_file():
        return data
    if not data.is_dir():
        raise InputError(f"{data} does not exist. Give --data the benchmark's file or its folder.")
    matches = sorted((data / subfolder).glob(pattern)) or sorted(data.glob(pattern))
    if len(matches) != 1:
        found = f"several files ({', '.join(path.name for path in matches)})" if matches else f"no {pattern}"
        raise InputError(f"{data} holds {found}. Give --data the benchmark's file itself.")
    return matches[0]


def _files(data: Path | None, subfolder: str, other: str, test: str, convert: Convert) -> list[list[Row]]:
    """With `data`: the rows of the file `other`, if it lies beside the test file, and the test rows."""
    if data is None:
        return []
    path = _locate(data.parent if data.is_file() and data.name == other else data, test, subfolder)
    beside = path.with_name(other)
    return [_read(beside, convert) if beside.exists() else [], _read(path, convert)]


def _read(path: Path, convert: Convert) -> list[Row]:
    return _converted(read_table(path), convert)


def _hub(
    hub_id: str, config: str | None, convert: Convert, splits: Sequence[str] = ("train", "test")
) -> list[list[Row]]:
    try:
        tables = read_hub(hub_id, config)
    except InputError as error:
        raise InputError(f"{error} For a benchmark, --data PATH reads the original files instead.") from error
    return [_converted(tables[split], convert) for split in splits]


def _converted(table: Table, convert: Convert) -> list[Row]:
    rows = []
    for line, row in zip(table.lines, table.rows, strict=True):
        try:
            rows.append(convert(row))
        except ValueError as error:
            raise InputError(
                f"{table.source}:{line}: {error}. docs/benchmarks.md lists the format that --data expects."
            ) from error
    return rows


def _text(row: Row, column: str) -> str:
    if column not in row:
        raise ValueError(f'there is no column "{column}" (found: {", ".join(row)})')
    if row[column] is None or not (text := str(row[column]).strip()):
        raise ValueError(f'"{column}" is empty')
    return text


def _list(row: Row, column: str) -> list[str]:
    _text(row, column)
    items = row[column]
    if not (isinstance(items, list) and items and all(isinstance(item, str) and item for item in items)):
        raise ValueError(f'"{column}" is not a list of texts')
    return items
