"""Blind A/B between a program's answers and the baseline's, by a model or by a person."""

import logging
from pathlib import Path
from statistics import fmean
from typing import Any

from burnish.analysis.store import save_votes
from burnish.evals.judges.blind_ab import Ask, Pair, Preference, judge_pairs, read_sheet, sheet_order, write_sheet
from burnish.evals.judges.corrected_verdict import Correction, correct
from burnish.evals.statistics import FEWEST_GROUPS
from burnish.run.calibrations import CORRECTION, answers_hash
from burnish.run.folder import RunFolder
from burnish.run.record import has_python_model
from burnish.run.trajectories import Trajectories, as_read
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Request
from burnish.task.connected import ConnectedTask, connect
from burnish.task.loaded import LoadedTask

log = logging.getLogger("burnish")


def pairs_of(stored: Trajectories) -> list[Pair]:
    """The pairs in one program's stored trajectories."""
    return [
        Pair(
            number,
            "\n".join(f"{name}: {text}" for name, text in as_read(row, "inputs")),
            row["plain"]["answer"],
            row["rounds"][row["chosen"]]["draft"],
        )
        for number, row in enumerate(stored["rows"], start=1)
    ]


def _winner_pairs(run: RunFolder) -> list[Pair]:
    pairs = pairs_of(run.test_answers())
    if all(pair.identical for pair in pairs):
        raise InputError(f"In {run.path} the winner's answers are the baseline's, so there is nothing to compare.")
    return pairs


def asker(judge: Any) -> Ask:
    return lambda messages: judge.metered.ask(Request(messages, judge.kwargs["max_tokens"] or 64)).text


def ask_judge(connected: ConnectedTask, pairs: list[Pair]) -> Preference:
    judge, loaded = connected.lms["judge"], connected.loaded
    return judge_pairs(pairs, loaded.criteria, asker(judge), judge.model, loaded.task.concurrency)


def judge_run(path: Path) -> Preference:
    run = RunFolder(path)
    pairs = _winner_pairs(run)
    task = run.task().model_copy(update={"runs_code": False})
    if has_python_model(task):
        raise InputError(f"{path} was compiled with a dspy.LM from Python, so it names no judge. Use --sheet.")
    with run.locked(), connect(LoadedTask(task), run.ledger, account="ab") as connected:
        return ask_judge(connected, pairs)


def write_blind_sheet(path: Path, sheet: Path, sample: int | None = None) -> int:
    if sheet.exists():
        raise InputError(f"{sheet} exists, and may hold someone's choices. Read it with --read, or name a new file.")
    pairs = _winner_pairs(RunFolder(path))
    write_sheet(pairs, sheet, sample=sample)
    return len(sheet_order(pairs)[:sample])


def read_blind_sheet(path: Path, sheet: Path) -> tuple[Preference, Correction]:
    """The person's preference, and the verdict that follows from it, which is stored in the run."""
    run = RunFolder(path)
    pairs = _winner_pairs(run)
    preference = read_sheet(pairs, sheet)
    with run.locked():
        correction = _corrected(run, pairs, preference)
        if not run.holds(CORRECTION, document := correction.model_dump(mode="json")):
            run.write(CORRECTION, document)
            log.info("The run recommends %s.", save_votes(run).recommended)
            from burnish.report.report import write_report  # matplotlib is slow to import

            write_report(path)
    return preference, correction


def _corrected(run: RunFolder, pairs: list[Pair], preference: Preference) -> Correction:
    stored = run.test_answers()["rows"]
    gain = {pair.id: row["score"] - row["plain"]["score"] for pair, row in zip(pairs, stored, strict=True)}
    order = sheet_order(pairs)
    vote = {pair.id: preference.points[pair.id] for pair in order if pair.id in preference.points}
    duplicates: dict[str, list[int]] = {}  # they are one piece of evidence, not several
    for pair in order:
        duplicates.setdefault(pair.input_text, []).append(pair.id)
    gains = [fmean(gain[name] for name in names) for names in duplicates.values()]
    cast = ([vote[name] for name in names if name in vote] for names in duplicates.values())
    votes = {index: fmean(points) for index, points in enumerate(cast) if points}
    group = {pair.input_text: row.get("group") or pair.input_text for pair, row in zip(pairs, stored, strict=True)}
    identical = sorted(group.keys() - duplicates.keys())
    groups = [group[text] for text in (*duplicates, *identical)]

    warnings = []
    if (count := len({groups[index] for index in votes})) < min(FEWEST_GROUPS, len(votes)):
        warnings.append(f"The votes come from {count} groups. With fewer than {FEWEST_GROUPS}, they settle nothing.")
    if skipped := max(index for index, pair in enumerate(order, start=1) if pair.id in vote) - len(vote):
        warnings.append(
            f"{skipped:,} pairs before the last vote were skipped. The corrected verdict holds only if they were "
            "skipped at random: fill in the sheet from the top."
        )
    correction = correct(gains, votes, len(identical), groups)
    return correction.model_copy(update={"answers": answers_hash(run.test_answers()), "warnings": warnings})
