"""What a run learned besides its verdict: a diagnosis of each kind of loop, and warnings."""

from collections import Counter
from dataclasses import replace
from statistics import fmean
from typing import Any

from burnish.analysis.advice import CURES
from burnish.analysis.proof import Proof
from burnish.evals.diagnosis.loops import diagnose, hollow_signs, problems
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.race import Contender
from burnish.optimizers.search import Choice
from burnish.run.result import LoopDiagnosis
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import to_plain
from burnish.task.connected import ConnectedTask
from burnish.task.loaded import LoadedTask

_COMMON = 5  # a label on this many test rows is a class, and could be guessed


def studied(connected: ConnectedTask, choice: Choice) -> list[Candidate]:
    """For each method and kind of judge, the candidate with the most evidence. The winner comes first."""

    def evidence(entry: Contender) -> tuple[float, ...]:
        method, values = entry.candidate.method, entry.candidate.values
        usual = sum(values[name] == listed[0] for name, listed in method.dimensions.items() if name != "iterations")
        return entry.candidate == choice.winner, entry.rows, usual, entry.candidate.iterations, fmean(entry.scores)

    best: dict[tuple[str, str | None], Candidate] = {}
    for item in (entry.candidate for entry in sorted(choice.contenders, key=evidence, reverse=True)):
        on_plain = not (item.optimizer or item.name or "task" in dict(item.models)) and PLAIN in choice.outcomes
        if item.method.refines and (on_plain or item == choice.winner):
            best.setdefault((item.program, connected.factory.build(item).judged_by()), item)
    return list(best.values())


def diagnoses(connected: ConnectedTask, choice: Choice, proof: Proof) -> list[LoopDiagnosis]:
    found, training = [], connected.training
    for item in studied(connected, choice):
        # What a loop fixed is counted against its own model's plain call, which only the baseline's makes on test rows.
        own = replace(PLAIN, models=tuple(pair for pair in item.models if pair[0] == "task"))
        if item == choice.winner and (own == PLAIN or not choice.outcomes.get(own)):
            split, rows, outcomes, plain = "test", proof.rows, proof.winner, proof.baseline
        else:
            count = min(len(choice.outcomes[item]), len(choice.outcomes[own]))
            split, rows = "validation", training.validation[:count]
            outcomes, plain = choice.outcomes[item][:count], choice.outcomes[own][:count]
        diagnosis = diagnose(connected.factory.build(item), rows, outcomes, plain, training.evaluator)
        found.append(LoopDiagnosis(candidate=item.id, program=item.program, split=split, **dict(diagnosis)))
    return found


def _baseline_name(choice: Choice) -> str:
    return f"{choice.baseline.name or 'plain'} program"


def _below_guessing(signature: Any, choice: Choice, proof: Proof) -> list[str]:
    """A warning if a program is right less often than the commonest label occurs."""
    names = signature.output_fields
    labels = Counter(", ".join(as_text(to_plain(row[name])) for name in names if name in row) for row in proof.rows)
    label, count = labels.most_common(1)[0]
    if not label or count < _COMMON or proof.weights:
        return []
    guess = f'always answering "{label[:60]}", which is the label of {count / len(proof.rows):.0%} of the test rows'
    if sum(item.score for item in proof.winner) < count:
        return [f"The winner scores less than {guess}. Try a stronger model, or a clearer instruction."]
    if not choice.kept_baseline and sum(item.score for item in proof.baseline) < count:
        return [f"The {_baseline_name(choice)} scores less than {guess}. Judge the winner against that figure too."]
    return []


def _silent_alternatives(loaded: LoadedTask, choice: Choice) -> list[str]:
    """A model that mostly gave no answer lost for a reason that the user may be able to mend."""
    found = []
    for name in loaded.task.alternatives:
        counts = problems(choice.outcomes.get(replace(PLAIN, models=(("task", name),)), [])).get("draft", {})
        found += [
            f"{name} had no fair trial: {counts[problem]} of its {counts['calls']} replies {cure}."
            for problem, cure in CURES.items()
            if 2 * counts.get(problem, 0) > counts.get("calls", 0)
        ]
    return found


def warnings_for(connected: ConnectedTask, choice: Choice, proof: Proof) -> list[str]:
    loaded = connected.loaded
    found = hollow_signs(connected.factory.build(choice.winner).signature, proof.rows, proof.winner)
    for who, outcomes in (("winner", proof.winner), (_baseline_name(choice), proof.baseline))[choice.kept_baseline :]:
        for role, counts in problems(outcomes).items():
            for problem, cure in CURES.items():
                if counts.get(problem, 0) > 0.1 * counts["calls"]:
                    found.append(f"{counts[problem]} of the {who}'s {counts['calls']} {role} replies {cure}.")
    found += _below_guessing(loaded.signature, choice, proof) + _silent_alternatives(loaded, choice)
    if unreadable := len(getattr(connected.training.evaluator.metric, "unreadable", ())):
        found.append(f"{unreadable} of the judge's ratings could not be read, and scored 0. Use a stronger judge.")
    if not is_independent(loaded, proof.rows):
        found.append(
            "The metric is not independent: with no labels, it rests on a judge or on rules that the check "
            "may share. The score shows that those are met; read some answers."
        )
    return found


def is_independent(loaded: LoadedTask, rows: list[Any]) -> bool:
    if loaded.metric_spec.needs_check:
        return False
    return loaded.has_labels(rows) or (loaded.task.check is None and not loaded.metric_spec.calls_judge)
