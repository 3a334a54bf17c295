"""Which of a search's loops are diagnosed, and on which rows."""

from statistics import fmean

from burnish.analysis.proof import Proof
from burnish.evals.diagnosis.loops import diagnose
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.race import Contender
from burnish.optimizers.search import Choice
from burnish.run.result import LoopDiagnosis
from burnish.task.connected import ConnectedTask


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
        own = item.plain_call()
        if item == choice.winner and (own == PLAIN or not choice.outcomes.get(own)):
            split, rows, outcomes, plain = "test", proof.rows, proof.winner, proof.baseline
        else:
            count = min(len(choice.outcomes[item]), len(choice.outcomes[own]))
            split, rows = "validation", training.validation[:count]
            outcomes, plain = choice.outcomes[item][:count], choice.outcomes[own][:count]
        diagnosis = diagnose(connected.factory.build(item), rows, outcomes, plain, training.evaluator)
        found.append(LoopDiagnosis(candidate=item.id, program=item.program, split=split, **dict(diagnosis)))
    return found
