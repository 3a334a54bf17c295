"""Blind A/B between a program's answers and the plain program's, by a model or by a person."""

from pathlib import Path
from typing import Any

from burnish.evals import blind
from burnish.run.folder import RunFolder
from burnish.run.record import has_python_model
from burnish.runtime.chat import Request
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import as_text
from burnish.task.connected import ConnectedTask, connect
from burnish.task.loaded import LoadedTask
from burnish.text.tables import span


def pairs_of(walk: dict[str, Any]) -> list[blind.Pair]:
    """The pairs in one program's stored trajectories."""
    return [
        blind.Pair(
            number,
            "\n".join(f"{name}: {as_text(value)}" for name, value in row["inputs"].items()),
            row["plain"]["answer"],
            row["rounds"][row["chosen"]]["draft"],
        )
        for number, row in enumerate(walk["rows"], start=1)
    ]


def _winner_pairs(run: RunFolder) -> list[blind.Pair]:
    pairs = pairs_of(run.read("trajectories.json")["programs"][0])
    if all(pair.identical for pair in pairs):
        raise InputError(f"In {run.path} the winner's answers are the plain program's, so there is nothing to compare.")
    return pairs


def ask_judge(connected: ConnectedTask, pairs: list[blind.Pair]) -> dict[str, Any]:
    judge, loaded = connected.lms["judge"], connected.loaded

    def ask(messages: list[dict[str, str]]) -> str:
        return judge.metered.ask(Request(messages, judge.kwargs["max_tokens"] or 64)).text

    instruction = loaded.task.judge or loaded.signature.instructions
    return blind.judge_pairs(pairs, instruction, ask, loaded.task.concurrency).as_dict() | {"judge": judge.model}


def judge_run(path: Path) -> dict[str, Any]:
    run = RunFolder(path)
    pairs = _winner_pairs(run)
    task = run.task().model_copy(update={"runs_code": False})
    if has_python_model(task):
        raise InputError(f"{path} was compiled with a dspy.LM from Python, so it names no judge. Use --sheet.")
    with run.locked(), connect(LoadedTask(task), run.ledger, account="ab") as connected:
        return ask_judge(connected, pairs)


def write_blind_sheet(path: Path, sheet: Path) -> int:
    if sheet.exists():
        raise InputError(f"{sheet} exists, and may hold someone's choices. Read it with --read, or name a new file.")
    pairs = _winner_pairs(RunFolder(path))
    blind.write_sheet(pairs, sheet)
    return sum(not pair.identical for pair in pairs)


def read_blind_sheet(path: Path, sheet: Path) -> dict[str, Any]:
    return blind.read_sheet(_winner_pairs(RunFolder(path)), sheet).as_dict() | {"judge": "a person"}


def preference_text(result: dict[str, Any]) -> str:
    text = (
        f"Blind A/B by {result['judge']}: {result['wins']} for the refined answer, {result['losses']} for "
        "the plain one, "
        f"{result['ties']} ties ({result['identical']} identical), {result['unjudged']} unjudged."
    )
    if result["win_rate"] is not None:
        text += f" Win rate {result['win_rate']:.0%} ({span(result['win_interval'])})."
    if result["order_bias"] is not None:
        text += f" The answer shown first got {result['order_bias']:.0%} of the votes."
    return text
