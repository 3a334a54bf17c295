"""A compile's result: its figures, its findings, and the verdict that follows from both."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from burnish.analysis import rivals
from burnish.analysis.advice import conclusion
from burnish.analysis.findings import findings_of, judge_standing
from burnish.analysis.hollow_answers import hollow_answers, metric_flaws
from burnish.analysis.loops import diagnoses
from burnish.analysis.proof import Proof, interval_verdict, pays_back_after
from burnish.analysis.rule_rates import rule_rates
from burnish.evals.data.rows import with_labels
from burnish.evals.diagnosis.breakdown import break_down, lost_classes
from burnish.evals.diagnosis.format_gain import format_gain
from burnish.evals.diagnosis.loops import problems
from burnish.evals.judges.corrected_verdict import Correction
from burnish.evals.judges.rating import Judge
from burnish.evals.verdict import PASSED
from burnish.optimizers.candidate import PLAIN
from burnish.optimizers.search import Choice
from burnish.optimizers.standings import standings
from burnish.run.result import CONCLUSION, Diagnoses, Finding, RunResult
from burnish.runtime.errors import BudgetExhausted
from burnish.runtime.rules.check import Rules
from burnish.task.connected import ConnectedTask

T = TypeVar("T")

# The kinds of finding that void a passing verdict. People's votes for the winner overrule a doubt of the metric.
_METRIC_DOUBTS = ("untrusted_judge", "unreadable_judge", "untested_metric", "padding", "echo", "constant")
_VOIDING = ("lost_class", "empty_margin", "outvoted", *_METRIC_DOUBTS)


def settle(result: RunResult, votes: Correction | None = None) -> RunResult:
    """The result with the verdict, the recommended program and the conclusion that follow from its findings."""
    found = [item for item in result.findings if item.kind not in (CONCLUSION, "outvoted")]
    if votes and votes.verdict == "worse":
        evidence = f"by {-100 * votes.difference:.0f} points, from {votes.labelled:,} votes"
        found.insert(0, Finding("outvoted", "People prefer the baseline", "mend the metric", evidence=evidence))
    overruled = (*_METRIC_DOUBTS, "unchecked_judge") if votes and votes.verdict == "improved" else ()
    for place, item in enumerate(found):
        stands = item.kind not in overruled
        voids = stands and item.kind in _VOIDING and result.interval_verdict in PASSED
        found[place] = replace(item, voids_verdict=voids, urgent=stands and item.urgent)
    found.sort(key=lambda item: (item.kind != "fallen_baseline", not item.voids_verdict, not item.urgent))
    result = result.model_copy(update={"findings": found})
    result.verdict = "inconclusive" if result.voided_by else result.interval_verdict
    result.recommended = result.winner.id if result.passed else result.baseline
    result.pays_back_after = pays_back_after(result) if result.passed else None
    result.findings.append(conclusion(result))
    return result


def explain(
    connected: ConnectedTask,
    choice: Choice,
    proof: Proof,
    look: int = 1,
    export_formats: Mapping[str, str | None] | None = None,
) -> RunResult:
    """`look` counts this test among those of the same rows."""
    loaded, evaluator = connected.loaded, connected.training.evaluator
    task, spec, metric = loaded.task, loaded.metric_spec, evaluator.metric

    def if_affordable(name: str, measure: Callable[[ConnectedTask, Choice, Proof], T]) -> T | None:
        with contextlib.suppress(BudgetExhausted):
            return measure(connected, choice, proof)
        loaded.warn(f"The budget did not cover {name}.")
        return None

    def passes(other: Proof) -> bool:
        return interval_verdict(other, choice, task.seed, task.margin or 0.0, look)[0] in PASSED

    verdict, test = interval_verdict(proof, choice, task.seed, task.margin or 0.0, look)
    test.rules = if_affordable("the rate of each rule", rule_rates) or []
    candidates = standings(choice, loaded.traits)
    rows = proof.rows
    if loaded.by_reference and choice.baseline == PLAIN:  # so that a class which the winner never finds still shows
        rows = [with_labels(row, item.outputs or {}) for row, item in zip(rows, proof.baseline, strict=True)]
    before, after = (
        break_down(loaded.signature, rows, [item.outputs for item in side], spec.votes_by)
        for side in (proof.baseline, proof.winner)
    )
    # These count the programs' own answers, so they come before the metric is tested on others.
    failed = evaluator.failed_rows(task.base)
    ratings, unreadable = (len(metric.rated), len(metric.unreadable)) if isinstance(metric, Judge) else (0, 0)
    standing, labelled = judge_standing(connected) if spec.calls_judge else None, loaded.has_labels(proof.rows)
    hollow = list(hollow_answers(connected, proof))
    goes_by_labels = spec.needs_labels or (labelled and not spec.name)
    if verdict in PASSED and not goes_by_labels and not (standing and standing.trusted):
        try:
            hollow = [*metric_flaws(connected, proof, passes), *hollow]
        except BudgetExhausted:
            what = "The budget did not cover testing the judge on padded and echoed answers"
            hollow.append(Finding("untested_metric", what, "raise it, and run the same command again"))
    learned = loaded.traits.learned_check and loaded.traits.check
    logged = "the logged replies" if loaded.is_logged(proof.rows) else None
    result = RunResult(
        name=task.name,
        model=connected.lms["task"].model,
        verdict=verdict,
        interval_verdict=verdict,
        recommended=choice.baseline.id,
        margin=task.margin,
        reference=connected.lms["task"].model if loaded.by_reference else logged,
        baseline=choice.baseline.id,
        winner=next(item for item in candidates if item.id == choice.winner.id),
        test=test,
        breakdown=after,
        baseline_breakdown=before,
        lost_classes=lost_classes(before, after),
        format_gain=format_gain(loaded.signature, proof.rows, proof.baseline, proof.winner),
        judge=standing,
        learned_check=[rule.entry for rule in learned.rules] if isinstance(learned, Rules) else [],
        sampling=if_affordable("the equal-cost baseline", rivals.equal_cost_sampling),
        critic_alone=if_affordable("the critic answering alone", rivals.critic_alone),
        diagnosis=Diagnoses(
            loops=if_affordable("the diagnosis", diagnoses) or [],
            problems=problems(proof.winner),
            baseline_problems=problems(proof.baseline),
            critics=choice.critics,
            ratings=ratings,
            unreadable_ratings=unreadable,
        ),
        independent_metric=not spec.needs_check
        and (labelled or spec.needs_labels or not (task.check or spec.calls_judge)),
        cost_objective="usd" if choice.in_dollars else "tokens",
        short_of_budget=choice.short_of_budget or proof.cut_short,
        failed_rows=failed,
        findings=[],
        spent=connected.ledger.spent(),
        candidates=candidates,
        export_formats=dict(export_formats or {}),
        importances=choice.study.importances(),
    )
    result.findings = [*hollow, *findings_of(connected, choice, proof, result)]
    return settle(result)
