"""Why a loop helped or did not."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import BaseModel

from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.parallel import map_threads
from burnish.programs.program import Program
from burnish.runtime.loop import Round

# By role: how many `calls` there were, and how many were unparseable, cut off, empty, refused and so on.
Problems = dict[str, dict[str, int]]


class Rewrites(BaseModel):
    """What one round did to the drafts that reached it."""

    round: int
    rows: int
    fixed: int
    broken: int


class JudgeRecord(BaseModel):
    """How a loop's check, critic or verifier judged the drafts that could be read."""

    who: str | None
    wrong: int
    caught: int
    right: int
    false_alarms: int
    hit_rate: float | None
    false_alarm_rate: float | None


class Diagnosis(BaseModel):
    """`fixed` and `broken` are by the answers returned. `lost_to_ties` counts rows where a better draft was passed
    over, because its judge scored it no higher than an earlier one."""

    n: int
    fixed: int
    broken: int
    rounds: list[Rewrites]
    judge: JudgeRecord | None
    problems: Problems
    lost_to_ties: int = 0


def diagnose(
    program: Program,
    rows: Sequence[Any],
    outcomes: Sequence[Outcome],
    plain: Sequence[Outcome],
    evaluator: Evaluator,
) -> Diagnosis:
    """Score every whole draft by the metric: what each round fixed and broke, and how well the judge judged."""

    def scored(pair: tuple[Any, Outcome]) -> list[tuple[float, Round]]:
        row, outcome = pair
        drafts = [item for item in outcome.trajectory.rounds if not item.partial] if outcome.trajectory else []
        known = outcome.outputs if evaluator.repeats == 1 else ()
        score = partial(evaluator.score_outputs, program.signature, row)
        return [(outcome.score if item.outputs == known else score(item.outputs), item) for item in drafts]

    paths = map_threads(scored, list(zip(rows, outcomes, strict=True)), evaluator.threads)
    scores = [[score for score, _ in path] for path in paths]
    if program.judged_by() is None:  # its first whole answer is the plain call's, never made
        scores = [[first.score, *path] for first, path in zip(plain, scores, strict=True)]
    rounds = []
    for index in range(max(map(len, scores)) - 1):
        moves = [path[index : index + 2] for path in scores if len(path) > index + 1]
        fixed, broken = sum(new > old for old, new in moves), sum(new < old for old, new in moves)
        rounds.append(Rewrites(round=index + 1, rows=len(moves), fixed=fixed, broken=broken))
    return Diagnosis(
        n=len(rows),
        fixed=sum(ours.score > theirs.score for ours, theirs in zip(outcomes, plain, strict=True)),
        broken=sum(ours.score < theirs.score for ours, theirs in zip(outcomes, plain, strict=True)),
        rounds=rounds,
        judge=_judge_record(program.judged_by(), [pair for path in paths for pair in path]),
        problems=problems(outcomes),
        lost_to_ties=sum(map(_lost_to_a_tie, paths, outcomes)),
    )


def _judge_record(who: str | None, drafts: list[tuple[float, Round]]) -> JudgeRecord | None:
    """A draft that cannot be read fails without any judging, and so is no credit to the judge."""
    judged = [(score, item.passed) for score, item in drafts if item.passed is not None and item.outputs is not None]
    bar = 1 if any(score == 1 for score, _ in judged) else 0.5
    on_wrong = [passed for score, passed in judged if score < bar]
    on_right = [passed for score, passed in judged if score >= bar]
    record = JudgeRecord(
        who=who,
        wrong=len(on_wrong),
        caught=on_wrong.count(False),
        right=len(on_right),
        false_alarms=on_right.count(False),
        hit_rate=on_wrong.count(False) / len(on_wrong) if on_wrong else None,
        false_alarm_rate=on_right.count(False) / len(on_right) if on_right else None,
    )
    return record if judged else None


def _lost_to_a_tie(drafts: list[tuple[float, Round]], outcome: Outcome) -> bool:
    if outcome.trajectory is None:
        return False
    chosen = outcome.trajectory.rounds[outcome.trajectory.chosen]
    later = itertools.dropwhile(lambda pair: pair[1] is not chosen, drafts)
    return any(score > outcome.score and item.score is not None for score, item in later)


def problems(outcomes: Sequence[Outcome]) -> Problems:
    found: dict[str, Counter[str]] = {}
    for outcome in outcomes:
        for call in outcome.trajectory.calls if outcome.trajectory else ():
            found.setdefault(call.role, Counter()).update(["calls", call.problem] if call.problem else ["calls"])
    return {role: dict(counts) for role, counts in found.items()}
