"""Holding an export against the run that it came from."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema

import burnish
from burnish.answers import answer_rows
from burnish.exports import documents

SCHEMA = json.loads(Path(documents.__file__).with_name("export.schema.json").read_text())


def sent_during(endpoint, work):
    before = len(endpoint.requests)
    result = work()
    return result, sorted({json.dumps(body) for body in endpoint.requests[before:]})


def run_bare(file, *arguments, packages=False, **options):
    """With -S, Python sees no installed package."""
    command = [sys.executable, "-I", *["-S"] * (not packages), file, *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def same_as_run(run, endpoint, rows, out, candidate=None, packages=False):
    """Export to Python, and insist that it sends and answers as `run` does. Returns the answers and the requests."""
    _, during_export = sent_during(endpoint, lambda: burnish.export(run, out / "p.py", candidate=candidate))
    file = write_rows(out / "new.jsonl", rows)
    ours, asked = sent_during(endpoint, lambda: list(answer_rows(run, file, candidate=candidate)))
    done, asked_again = sent_during(endpoint, lambda: run_bare(out / "p.py", "--input", file, packages=packages))
    assert not during_export
    assert [json.loads(line) for line in done.stdout.splitlines()] == ours, done.stderr
    assert asked_again == asked
    return ours, [json.loads(body) for body in asked]


def json_export(run, out, candidate=None):
    burnish.export(run, out / "p.json", format="json", candidate=candidate)
    jsonschema.validate(document := json.loads((out / "p.json").read_text()), SCHEMA)
    return document
