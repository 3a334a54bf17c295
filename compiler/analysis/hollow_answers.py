"""Answers that score without doing the task, and a test of whether a metric without labels rewards them."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import Any

from burnish.analysis.findings import VOTE, Findings
from burnish.analysis.proof import Proof
from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Outcome
from burnish.evals.parallel import map_threads
from burnish.run.result import Finding
from burnish.runtime.chat import turn_text
from burnish.runtime.errors import InputError
from burnish.runtime.messages import turn
from burnish.runtime.prompts import TURN, as_text
from burnish.signatures.fields import fields_of, is_chat
from burnish.task.connected import ConnectedTask

_FILLER = "In general, there is a good deal that one could say about this, and it is worth some more thought."
_JUDGED_ROWS, _FREE_ROWS = 16, 200  # the rows on which a judge is tested, and a metric that costs nothing
_LONGER = 1.2
_CURE = f"mend the metric, add labels, or {VOTE}"


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _input_text(signature: Any, row: Any) -> str:
    return turn_text(row.messages[-1]) if is_chat(signature) else " ".join(map(as_text, inputs_of(row).values()))


def _said(signature: Any, outcome: Outcome) -> dict[str, Any]:
    """The outputs, with a chat's turn as its text."""
    return {name: turn_text(it) if is_chat(signature) else it for name, it in (outcome.outputs or {}).items()}


def _answer_text(signature: Any, outcome: Outcome) -> str:
    return " ".join(as_text(value) for name, value in _said(signature, outcome).items() if name != "reasoning")


def _echoes(signature: Any, row: Any, outcome: Outcome) -> bool:
    """Whether an answer is mostly its input's words, or holds the whole input."""
    given, said = _words(_input_text(signature, row)), _words(_answer_text(signature, outcome))
    if len(given) >= 4 and " ".join(given) in " ".join(said):
        return True
    shared = set(given) & set(said)
    return (
        bool(said) and sum(word in shared for word in said) >= 0.8 * len(said) and len(shared) >= 0.8 * len(set(given))
    )


def _padded(text: str, like: str) -> str:
    """The text with words that say nothing, until it is as long as `like`."""
    filler, missing = itertools.cycle(_FILLER.split()), len(like.split()) - len(text.split())
    while len(text) < len(like) or missing > 0:
        text, missing = f"{text} {next(filler)}", missing - 1
    return text


def _free_texts(signature: Any) -> list[str]:
    texts = [it for it in fields_of(signature)[1] if it.schema.get("type") == "string" or it.form == TURN]
    return [item.name for item in texts if "enum" not in item.schema]


def hollow_answers(connected: ConnectedTask, proof: Proof) -> Findings:
    """Findings on a winner whose answers mostly echo the input, or are mostly one constant."""
    loaded, signature = connected.loaded, connected.loaded.signature
    answered = [(row, item) for row, item in zip(proof.rows, proof.winner, strict=True) if item.outputs]
    if len(answered) < 5:
        return
    echoes = [_answer_text(signature, item) for row, item in answered if _echoes(signature, row, item)]
    if len(echoes) > len(answered) / 2:
        what = f"{len(echoes)} of {len(answered)} answers mostly echo their input"
        yield Finding("many_echoes", what, "see whether the task allows that", evidence=f'such as "{echoes[0][:80]}"')
    constant, count = Counter(_answer_text(signature, item) for _, item in answered).most_common(1)[0]
    if constant and count >= 0.9 * len(answered):
        what = f"{count} of {len(answered)} answers are one constant answer"
        sees_labels = loaded.has_labels(proof.rows) and not loaded.metric_spec.needs_check
        if loaded.by_reference or sees_labels or not _free_texts(signature):
            yield Finding("common_answer", what, "see whether it is just the commonest label", evidence=constant[:80])
        else:
            yield Finding("constant", what, _CURE, evidence=constant[:80])


def metric_flaws(connected: ConnectedTask, proof: Proof, passes: Callable[[Proof], bool]) -> Findings:
    """Score padded and echoed answers, and see whether the winner leans on a flaw that they show."""
    signature, evaluator = connected.loaded.signature, connected.training.evaluator
    texts, is_judge = _free_texts(signature), connected.loaded.metric_spec.calls_judge
    cases = [case for case in zip(proof.rows, proof.baseline, proof.winner, strict=True) if case[2].outputs]
    cases.sort(key=lambda case: case[1].score == case[2].score)  # first the rows that make the difference
    cases = cases[: _JUDGED_ROWS if is_judge else _FREE_ROWS]
    if not (texts and cases):
        return
    connected.progress.stage("Testing the metric on padded and echoed answers")

    def score(row: Any, outputs: dict[str, Any]) -> float:
        outputs = {name: turn("assistant", it) if is_chat(signature) else it for name, it in outputs.items()}
        try:
            return evaluator.score_outputs(signature, row, outputs)
        except InputError:  # the user's code cannot read such an answer, and so does not reward it
            return 0.0

    def tried(case: tuple[Any, Outcome, Outcome]) -> tuple[float, float]:
        """The scores of the baseline's answer padded to the winner's length, and of the input as the answer."""
        row, old, new = case
        theirs, ours, given = _said(signature, old), _said(signature, new), _input_text(signature, row)
        padded = theirs | {name: _padded(theirs[name], ours[name]) for name in texts if name in theirs}
        echoed = ours | {name: _padded(given, ours[name]) if _echoes(signature, row, new) else given for name in texts}
        return old.score if padded == theirs else score(row, padded), score(row, echoed)

    def without_echoes(outcomes: list[Outcome]) -> list[Outcome]:
        pairs = zip(proof.rows, outcomes, strict=True)
        return [replace(item, score=0.0) if _echoes(signature, row, item) else item for row, item in pairs]

    padded, echoed = map(fmean, zip(*map_threads(tried, cases, connected.threads), strict=True))
    before, after = (fmean(case[side].score for case in cases) for side in (1, 2))
    short, long = (fmean(len(_answer_text(signature, case[side])) for case in cases) for side in (1, 2))
    scores = f"on {len(cases)} rows, against the baseline's {before:.0%} and the winner's {after:.0%}"
    if after > before and padded - before >= (after - before) / 2:
        evidence = f"the baseline's answers with filler added score {padded:.0%} {scores}"
        yield Finding("padding", "The metric rewards padding, and the winner writes more", _CURE, evidence=evidence)
    elif is_judge and after > before and long > _LONGER * short:
        evidence = f"{long:,.0f} characters against {short:,.0f}, though plain filler gains little"
        yield Finding("longer_answers", "The gain comes with longer answers", "read some", evidence=evidence)
    if echoed >= 0.9 * after > 0:
        evidence = f"the input as the answer scores {echoed:.0%} {scores}"
        if not passes(replace(proof, baseline=without_echoes(proof.baseline), winner=without_echoes(proof.winner))):
            yield Finding("echo", "The winner passes only by answers that echo their input", _CURE, evidence=evidence)
        elif is_judge and echoed > after + 0.05:
            yield Finding("echo", "The judge prefers an echo of the input to an answer", _CURE, evidence=evidence)
        else:
            yield Finding(
                "lax_metric", "The metric accepts an echo, though the gain is not from that", evidence=evidence
            )
