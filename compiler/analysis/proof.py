"""The final test: the winner against the plain program on rows that played no part in the choice."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.verdict import compare, summarise, verdict_of
from burnish.models.spend import Spend
from burnish.optimizers.allowance import mean_cost
from burnish.optimizers.space import PLAIN, Candidate
from burnish.optimizers.tournament import Tournament
from burnish.runtime.errors import BudgetExhausted
from burnish.task.connected import ConnectedTask

MOST_SAMPLES = 8
FEWEST_ROWS = 2  # below this there is no interval, and so no verdict


@dataclass
class Proof:
    """Outcomes on `rows`, which are all the test rows unless the budget ran out."""

    rows: list[Any] = field(default_factory=list)
    plain: list[Outcome] = field(default_factory=list)
    winner: list[Outcome] = field(default_factory=list)


def prove(connected: ConnectedTask, search: Tournament, winner: Candidate) -> Proof:
    """Run both programs on the test rows, in their seeded order, for as long as the budget lasts."""
    rows, proof = connected.loaded.splits.test, Proof()
    candidates = list(dict.fromkeys((PLAIN, winner)))
    each = sum((mean_cost(search.outcomes[item]) for item in candidates), Spend()) * search.evaluator.repeats
    connected.progress.stage(f"Testing {winner.id} on {len(rows)} held-out rows", later=len(rows) * (winner != PLAIN))
    one_by_one = False
    while len(proof.rows) < len(rows):
        # Batches shrink as the cap nears, so that little is spent on rows that are left half done.
        room = connected.ledger.room().fits(each * (8 if connected.loaded.metric_spec.calls_judge else 2))
        batch = rows[len(proof.rows) :][: 1 if one_by_one else int(max(min(room, len(rows)), 1))]
        try:
            table = search.evaluator.table([search.programs[item] for item in candidates], batch)
        except BudgetExhausted:
            if len(batch) > 1:
                one_by_one = True
                continue
            if len(proof.rows) < FEWEST_ROWS:
                raise
            connected.loaded.warn(
                f"The budget covered {len(proof.rows)} of the {len(rows)} test rows. Raise it to test on all."
            )
            break
        proof.rows += batch
        proof.plain += table[0]
        proof.winner += table[-1]
    return proof


def judge(proof: Proof, winner: Candidate, seed: int) -> tuple[str, dict[str, Any]]:
    """The verdict, and the figures behind it."""
    plain, ours = summarise(proof.rows, proof.plain), summarise(proof.rows, proof.winner)
    gap = compare(proof.rows, proof.winner, proof.plain, seed)
    interval = [0.0, 0.0] if winner == PLAIN else gap["difference_interval"]
    test = {
        "n": ours["n"],
        "baseline": plain["score"],
        "winner": ours["score"],
        "difference": gap["difference"],
        "interval": interval,
    }
    test |= {name: gap[name] for name in ("p_value", "fixed", "broken", "rows_to_settle")}
    for name, figures in (("baseline", plain), ("winner", ours)):
        test |= {f"{name}_{key}": value for key, value in figures.items() if key not in ("n", "score")}
    return "baseline_kept" if winner == PLAIN else verdict_of(interval), test


def _beside(proof: Proof, outcomes: list[Outcome], seed: int) -> dict[str, Any]:
    lead = compare(proof.rows, proof.winner, outcomes, seed)
    return summarise(proof.rows, outcomes) | {
        "winner_lead": lead["difference"],
        "winner_lead_interval": lead["difference_interval"],
    }


def equal_cost_sampling(connected: ConnectedTask, evaluator: Evaluator, proof: Proof) -> dict[str, Any]:
    """Best-of-n or a vote, with n grown until it costs about what the winner does. No score decides n."""
    connected.progress.stage("Measuring plain sampling at the winner's cost")
    name, target = connected.loaded.space.sampler, fmean(item.tokens for item in proof.winner)
    samples, outcomes = 1, proof.plain
    plain = cost = fmean(item.tokens for item in outcomes)
    step = plain
    while samples < MOST_SAMPLES and step > 0 and (cost + step / 2 < target or (samples == 1 and target > plain)):
        samples += 1
        outcomes = evaluator.table([connected.workshop.build(Candidate.of(name, {"samples": samples}))], proof.rows)[0]
        before, cost = cost, fmean(item.tokens for item in outcomes)
        # A vote that stops at a majority costs no more at 3 than at 2, and then does again.
        step = cost - before if name == "best_of_n" else plain / 2
    return {"program": name, "samples": samples} | _beside(proof, outcomes, connected.loaded.task.seed)


def critic_alone(connected: ConnectedTask, search: Tournament, proof: Proof) -> dict[str, Any] | None:
    """A separate critic model answering by itself: a loop may only be passing its answers down."""
    critic, task = connected.lms["feedback"], connected.lms["task"]
    if critic.metered is task.metered or not any("feedback" in item.steps() for item in search.programs.values()):
        return None
    connected.progress.stage(f"Measuring {critic.model} answering alone")
    answering = critic.copy(max_tokens=max(critic.kwargs["max_tokens"] or 0, task.kwargs["max_tokens"] or 512))
    outcomes = search.evaluator.table([connected.workshop.build(PLAIN, {"task": answering})], proof.rows)[0]
    return {"model": critic.model} | _beside(proof, outcomes, connected.loaded.task.seed)
