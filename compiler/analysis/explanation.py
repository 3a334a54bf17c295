"""A compile's result: its verdict, and all that explains it."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from burnish.analysis import findings, rivals
from burnish.analysis import judge_review as judging
from burnish.analysis.advice import advise
from burnish.analysis.proof import Proof, judge, pays_back_after
from burnish.evals.data.rows import with_labels
from burnish.evals.diagnosis.breakdown import break_down, lost_classes
from burnish.evals.diagnosis.format_gain import format_gain
from burnish.evals.diagnosis.loops import problems
from burnish.evals.diagnosis.unanswered import failure_warnings
from burnish.evals.judges.rating import Judge
from burnish.evals.verdict import PASSED
from burnish.exports.choice import best_format
from burnish.optimizers.candidate import PLAIN
from burnish.optimizers.search import Choice
from burnish.optimizers.standings import standings
from burnish.programs.saved import save_program
from burnish.run.record import source_of
from burnish.run.result import Diagnoses, RunResult
from burnish.runtime.errors import BudgetExhausted
from burnish.task.connected import ConnectedTask
from burnish.text.breakdown import lost_warning

T = TypeVar("T")


def explain(connected: ConnectedTask, choice: Choice, proof: Proof) -> RunResult:
    loaded, metric = connected.loaded, connected.training.evaluator.metric

    def if_affordable(name: str, measure: Callable[[ConnectedTask, Choice, Proof], T]) -> T | None:
        with contextlib.suppress(BudgetExhausted):
            return measure(connected, choice, proof)
        loaded.warn(f"The budget did not cover {name}.")
        return None

    verdict, test = judge(proof, choice, loaded.task.seed, loaded.task.margin or 0.0)
    candidates = standings(choice, loaded.traits)
    rows = proof.rows
    if loaded.by_reference and choice.baseline == PLAIN:  # so that a class which the winner never finds still shows
        rows = [with_labels(row, item.outputs or {}) for row, item in zip(rows, proof.baseline, strict=True)]
    before, after = (
        break_down(loaded.signature, rows, [item.outputs for item in side], loaded.metric_spec.votes_by)
        for side in (proof.baseline, proof.winner)
    )
    lost = lost_classes(before, after)
    by_format = format_gain(loaded.signature, proof.rows, proof.baseline, proof.winner)
    gravest = [lost_warning(lost)] * bool(lost) + ([by_format.warning] if by_format else [])
    standing, doubts = judging.review(connected, choice, proof) if loaded.metric_spec.calls_judge else (None, [])
    failed = connected.training.evaluator.failed_rows(loaded.task.base)
    gravest += failure_warnings(failed)
    result = RunResult(
        name=loaded.task.name,
        model=connected.lms["task"].model,
        verdict=verdict,
        recommended=(choice.winner if verdict in PASSED else choice.baseline).id,
        margin=loaded.task.margin,
        reference=connected.lms["task"].model if loaded.by_reference else None,
        baseline=choice.baseline.id,
        winner=next(item for item in candidates if item.id == choice.winner.id),
        test=test,
        breakdown=after,
        baseline_breakdown=before,
        lost_classes=lost,
        format_gain=by_format,
        judge=standing,
        sampling=if_affordable("the equal-cost baseline", rivals.equal_cost_sampling),
        critic_alone=if_affordable("the critic answering alone", rivals.critic_alone),
        diagnosis=Diagnoses(
            loops=if_affordable("the diagnosis", findings.diagnoses) or [],
            problems=problems(proof.winner),
            baseline_problems=problems(proof.baseline),
            ratings=len(metric.rated) if isinstance(metric, Judge) else 0,
            unreadable_ratings=len(metric.unreadable) if isinstance(metric, Judge) else 0,
        ),
        independent_metric=findings.is_independent(loaded, proof.rows),
        cost_objective="usd" if choice.in_dollars else "tokens",
        short_of_budget=choice.short_of_budget or len(proof.rows) < len(loaded.splits.test),
        failed_rows=failed,
        warnings=doubts + gravest + loaded.warnings + findings.warnings_for(connected, choice, proof),
        spent=connected.ledger.spent(),
        candidates=candidates,
        export_formats={
            item.id: best_format(
                save_program(connected.factory.build(item), loaded.task.name),
                check_is_stored=source_of(loaded.task.check, loaded.task.base) is not None,
            )
            for item in (choice.winner, choice.baseline)
        },
        importances=choice.study.importances(),
    )
    if verdict in ("improved", "as_good"):
        result.pays_back_after = pays_back_after(test, result.spent, choice.in_dollars)
    return result.model_copy(update={"advice": advise(result)})
