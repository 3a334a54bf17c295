"""The three ways in which a model is called: by a compile, by `run`, and by the Python export."""

import itertools
import runpy

import burnish
from burnish.answers import answer_rows
from support.worlds import world, write_task

ROWS = 30
KNOWS = world(lambda seen: True)
RIGHT = {"answer": "code-700"}  # for item 100
DIRECT = {"programs": ["direct"], "optimizers": []}
PROREFINE = {"programs": ["prorefine"], "k": [10], "iterations": [1], "gate": ["none"], "optimizers": []}
REFINED = "prorefine-iterations1-k10-no_gate"
GPT, GEMINI, CLAUDE = "openai/gpt-4o-mini", "gemini/gemini-2.5-flash", "anthropic/claude-haiku-4-5"


def compile_with(folder, model, search=DIRECT, **changes):
    changes = {"models": {"task": {"max_tokens": 60} | model}, "search": search, "check": False} | changes
    return burnish.compile(write_task(folder, None, **{"rows": ROWS} | changes), folder / "run")


def exported(folder, candidate=None):
    """The export's `run`, with a client that has learned nothing but what the file holds."""
    burnish.export(folder / "run", folder / "program.py", candidate=candidate)
    return runpy.run_path(str(folder / "program.py"))["run"]


def by_run(folder, *questions, candidate=None):
    return list(answer_rows(folder / "run", [{"question": text} for text in questions], candidate=candidate))


def answers(folder, *questions, candidate=None):
    """What `run` and the export both give."""
    run, found = exported(folder, candidate), by_run(folder, *questions, candidate=candidate)
    assert [run(question=text) for text in questions] == found
    return found


def only(items, rule):
    return lambda call: rule(call) if any(f"Question: item {item} " in f"{call.text} " for item in items) else None


def first(count, rule):
    turn = itertools.count()
    return lambda call: rule(call) if next(turn) < count else None


def always(reply):
    return lambda call: reply
