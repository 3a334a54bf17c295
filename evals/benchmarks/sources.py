"""Where each benchmark's rows come from: the hub, the original files, our own rows, or a generator."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from burnish.evals import algorithmic, toy_story
from burnish.evals.benchmarks.benchmark import Row, Splits
from burnish.evals.benchmarks.execution import STDIN
from burnish.evals.readers import Table, read_hub, read_table
from burnish.evals.synthetic import Split
from burnish.runtime.errors import InputError

Convert = Callable[[Row], Row]

MOST_CASES = 10  # each case of a script costs a process per timing
_GENERATED: dict[Split, int] = {"train": 50, "validation": 100, "test": 100}
_log = logging.getLogger(__name__)


def big_bench_hard(name: str, data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        return {"question": _text(row, "input"), "answer": _text(row, "target")}

    if data is None:
        place, rows = "lukaemon/bbh", _hub("lukaemon/bbh", name, convert)["test"]
    else:
        path = _locate(data, f"{name}.json", "bbh")
        place, rows = str(path), _read(path, convert)
        # Its authors ask that the canary travel with the rows, to keep them out of training corpora.
        if canary := re.search(r'"canary":\s*"([^"]*)"', path.read_text(encoding="utf-8", errors="replace")):
            rows = [{**row, "canary": canary[1]} for row in rows]
    if len(rows) <= 150:
        raise InputError(f"{place} has {len(rows)} rows, and the test rows start at 151. Pass the whole file.")
    return _apart(rows[:50], rows[50:150], rows[150:])


def gsm8k(data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        _, marker, label = _text(row, "answer").rpartition("####")
        if not marker:
            raise ValueError('the answer has no "####" before its label')
        return {"question": _text(row, "question"), "answer": label.strip().replace(",", "")}

    if data is None:
        hub = _hub("openai/gsm8k", "main", convert)
        others, test = hub["train"], hub["test"]
    else:
        others, test = _read_pair(data, "train.jsonl", "test.jsonl", "gsm8k", convert)
    return _apart(others[:200], others[200:500], test)


def svamp(data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        body = _text(row, "Body")
        body += "" if body[-1] in ".?!," else ","  # such a body is the first half of the question's sentence
        return {
            "question": f"{body} {_text(row, 'Question')}",
            "answer": _text(row, "Answer").removesuffix(".0"),
        }

    if data is None:
        hub = _hub("ChilleD/SVAMP", None, convert)
        return {"test": hub["train"] + hub["test"]}
    return {"test": _read(_locate(data, "SVAMP.json", "svamp"), convert)}


def aqua(data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        options = "\n".join(f"{option[0]}) {option[2:].strip()}" for option in _list(row, "options"))
        return {"question": _text(row, "question"), "options": options, "answer": _text(row, "correct")}

    if data is None:
        hub = _hub("deepmind/aqua_rat", "raw", convert, splits=("validation", "test"))
        others, test = hub["validation"], hub["test"]
    else:
        others, test = _read_pair(data, "dev.json", "test.json", "aqua", convert)
    return _apart(others[:54], others[54:], test)


def constrained_generation(data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        return {"concepts": ", ".join(_list(row, "concepts"))}

    test = _read(_locate(data, "*.jsonl", "commongen_hard"), convert) if data else None
    return _shipped("constrained_generation", test, train=20, validation=100)


def code(name: str, data: Path | None, seed: int) -> Splits:
    return _shipped(name, _pie(_locate(data, "*.jsonl", "pie")) if data else None)


def dialogue(data: Path | None, seed: int) -> Splits:
    test = _read(_locate(data, "*.json", "fed"), lambda row: {"context": _text(row, "context")}) if data else None
    return _shipped("dialogue", test)


def sentiment_reversal(data: Path | None, seed: int) -> Splits:
    def convert(row: Row) -> Row:
        target = _text(row, "target_sentiment").lower()
        if ("positive" in target) == ("negative" in target):
            raise ValueError(f'target_sentiment is "{target}", neither positive nor negative')
        return {"review": _text(row, "review"), "target_sentiment": target}

    return _shipped("sentiment_reversal", _read(_locate(data, "*.jsonl", "yelp"), convert) if data else None)


def acronym(data: Path | None, seed: int) -> Splits:
    test = _read(_locate(data, "*.tsv", "acronyms"), lambda row: {"title": _text(row, "Title")}) if data else None
    return _shipped("acronym", test)


def generated(name: str, data: Path | None, seed: int) -> Splits:
    if data is not None:
        raise InputError(f"{name} generates its rows and reads no file. Leave out --data.")
    return {split: _drawn(name, split, count, seed) for split, count in _GENERATED.items()}


def more_generated(name: str, count: int, seed: int) -> list[Row]:
    """The `count` test rows that follow those of `generated`."""
    return _drawn(name, "test", _GENERATED["test"] + count, seed)[_GENERATED["test"] :]


def _drawn(name: str, split: Split, count: int, seed: int) -> list[Row]:
    draw = algorithmic.rows if name == "algorithmic" else toy_story.rows
    return [{key: value for key, value in row.items() if key != "annotated"} for row in draw(split, count, seed)]


def _shipped(name: str, test: list[Row] | None, train: int = 8, validation: int = 8) -> Splits:
    """Our own rows, split by position. Original rows, when given, are all kept for testing."""
    lines = (Path(__file__).with_name(name) / "rows.jsonl").read_text(encoding="utf-8").splitlines()
    rows, end = [json.loads(line) for line in lines], train + validation
    if test is None:
        return _apart(rows[:train], rows[train:end], rows[end:])
    # FED and PIE repeat an input for each of its targets; counted twice, it would narrow the intervals.
    return _apart(rows[:train], rows[train:end], list({json.dumps(row): row for row in test}.values()))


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
        _log.warning("%s: left out %d rows with no test cases in %s", path, len(rows) - len(testable), folder)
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


def _read_pair(data: Path, other: str, test: str, subfolder: str, convert: Convert) -> tuple[list[Row], list[Row]]:
    """The rows of the file `other`, if it lies beside the test file, and the test rows."""
    path = _locate(data.parent if data.is_file() and data.name == other else data, test, subfolder)
    beside = path.with_name(other)
    return _read(beside, convert) if beside.exists() else [], _read(path, convert)


def _read(path: Path, convert: Convert) -> list[Row]:
    return _converted(read_table(path), str(path), convert)


def _hub(hub_id: str, config: str | None, convert: Convert, splits: Sequence[str] = ()) -> Splits:
    try:
        tables = read_hub(hub_id, config)
    except InputError as error:
        raise InputError(f"{error} For a benchmark, --data PATH reads the original files instead.") from error
    return {split: _converted(tables[split], f"{hub_id} ({split})", convert) for split in splits or tables}


def _converted(table: Table, place: str, convert: Convert) -> list[Row]:
    rows = []
    for line, row in zip(table.lines, table.rows, strict=True):
        try:
            rows.append(convert(row))
        except ValueError as error:
            raise InputError(
                f"{place}:{line}: {error}. docs/benchmarks.md lists the format that --data expects."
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
