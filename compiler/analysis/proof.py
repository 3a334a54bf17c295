"""The final test: the winner against the baseline on rows that played no part in the choice."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

import numpy as np

from burnish.evals.evaluator import Outcome, require_replies
from burnish.evals.statistics import tail_at
from burnish.evals.verdict import Verdict, Weights, compare, summarise, verdict_of
from burnish.models.spend import Spend
from burnish.optimizers.allowance import mean_cost
from burnish.optimizers.search import Choice
from burnish.run.result import HeldOut, RunResult, Seconds
from burnish.runtime.errors import BudgetExhausted
from burnish.runtime.loops.cascade import ESCALATED
from burnish.task.connected import ConnectedTask

_SIDES: tuple[Literal["baseline", "winner"], ...] = ("baseline", "winner")
FEWEST_ROWS = 2  # below this there is no interval, and so no verdict


@dataclass
class Proof:
    """Outcomes on `rows`, which are all the test rows that the choice needs, unless the budget `cut_short` the test."""

    rows: list[Any] = field(default_factory=list)
    baseline: list[Outcome] = field(default_factory=list)
    winner: list[Outcome] = field(default_factory=list)
    weights: Weights = None
    cut_short: bool = False


def prove(connected: ConnectedTask, choice: Choice) -> Proof:
    """Run both programs on the test rows, in their seeded order, for as long as the budget lasts."""
    rows, evaluator, proof = connected.loaded.splits.test[: choice.test_rows], connected.training.evaluator, Proof()
    candidates = list(dict.fromkeys((choice.baseline, choice.winner)))
    each = sum((mean_cost(choice.outcomes[item]) for item in candidates), Spend()) * evaluator.repeats
    stage = f"Testing {choice.winner.id} on {len(rows)} held-out rows"
    connected.progress.stage(stage, later=len(rows) * (len(candidates) - 1))
    one_by_one = False
    while len(proof.rows) < len(rows):
        # Batches shrink as the cap nears, so that little is spent on rows that are left half done.
        room = connected.ledger.room().fits(each * (8 if connected.loaded.metric_spec.calls_judge else 2))
        batch = rows[len(proof.rows) :][: 1 if one_by_one else int(max(min(room, len(rows)), 1))]
        try:
            table = evaluator.table([connected.factory.build(item) for item in candidates], batch)
        except BudgetExhausted:
            if len(batch) > 1:
                one_by_one = True
                continue
            if len(proof.rows) < FEWEST_ROWS:
                raise
            connected.loaded.warn(
                f"The budget covered {len(proof.rows)} of the {len(rows)} test rows. Raise it to test on all."
            )
            proof.cut_short = True
            break
        proof.rows += batch
        proof.baseline += table[0]
        proof.winner += table[-1]
    require_replies(proof.rows, proof.baseline)
    proof.weights = evaluator.weigh(proof.rows)
    return proof


def escalated_share(outcomes: list[Outcome]) -> float:
    return fmean(bool(run.trajectory and run.trajectory.stopped == ESCALATED) for it in outcomes for run in it.runs)


def _seconds(outcomes: list[Outcome]) -> Seconds:
    p50, p95 = np.percentile([run.usage.seconds for item in outcomes for run in item.runs], (50, 95)).round(4)
    return Seconds(p50=p50, p95=p95)


def pays_back_after(result: RunResult) -> int | None:
    """The queries after which the winner has saved what the compile cost."""
    test, spent, in_dollars = result.test, result.spent, result.cost_objective == "usd"
    before, after = (it.usd_per_query or 0 if in_dollars else it.tokens_per_query for it in map(test.of, _SIDES))
    paid = spent["usd"] if in_dollars else spent["tokens"]
    return math.ceil(paid / (before - after)) if paid is not None and after < before else None


def interval_verdict(
    proof: Proof, choice: Choice, seed: int, margin: float = 0.0, look: int = 1
) -> tuple[Verdict, HeldOut]:
    """The verdict of the interval alone, and the figures behind it."""
    sides = {"baseline": proof.baseline, "winner": proof.winner}
    summaries = {side: summarise(proof.rows, outcomes, proof.weights) for side, outcomes in sides.items()}
    before, after = (fmean(item.cost(choice.in_dollars) for item in outcomes) for outcomes in sides.values())
    gap = compare(proof.rows, proof.winner, proof.baseline, seed, proof.weights, margin, look)
    kept = choice.kept_baseline
    test = HeldOut.model_validate(
        dict(gap)
        | {f"{side}_{name}": value for side, summary in summaries.items() for name, value in summary}
        | {side: summary.score for side, summary in summaries.items()}
        | {
            "n": summaries["winner"].n,
            "interval": (0.0, 0.0) if kept else gap.difference_interval,
            "looks": look,
            "confidence": 1 - 2 * tail_at(look),
            "seconds": {side: _seconds(outcomes) for side, outcomes in sides.items()},
            "cost_ratio": round(after / before, 6) if before else None,
            "escalated": escalated_share(proof.winner) if choice.winner.parts else None,
        }
    )
    return "baseline_kept" if kept else verdict_of(test.interval, margin, cheaper=after < before), test
