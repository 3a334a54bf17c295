"""Simpler ways to spend what the winner does, measured on the same test rows."""

from statistics import fmean

from burnish.analysis.proof import Proof
from burnish.evals.evaluator import Outcome
from burnish.evals.verdict import compare, summarise
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.search import Choice
from burnish.programs.methods import BestOfN, Direct, Vote
from burnish.programs.program import Program
from burnish.run.result import CriticAlone, Rival, Sampling
from burnish.task.connected import ConnectedTask

MOST_SAMPLES = 8


def _beside(connected: ConnectedTask, proof: Proof, outcomes: list[Outcome]) -> Rival:
    lead = compare(proof.rows, proof.winner, outcomes, connected.loaded.task.seed, proof.weights)
    summary = summarise(proof.rows, outcomes, proof.weights)
    return Rival(**dict(summary), winner_lead=lead.difference, winner_lead_interval=lead.difference_interval)


def equal_cost_sampling(connected: ConnectedTask, choice: Choice, proof: Proof) -> Sampling | None:
    """Best-of-n or a vote, with n grown until it costs about what the winner does. No score decides n."""
    name, winner = (BestOfN if connected.loaded.traits.check else Vote).method, choice.winner
    if choice.baseline != PLAIN or connected.loaded.task.margin or winner == Candidate(name, winner.settings):
        return None
    target = fmean(item.cost(choice.in_dollars) for item in proof.winner)
    samples, outcomes = 1, proof.baseline
    step = plain = cost = fmean(item.cost(choice.in_dollars) for item in outcomes)
    while samples < MOST_SAMPLES and step > 0 and (cost + step / 2 < target or (samples == 1 and target > plain)):
        samples += 1
        connected.progress.stage(f"Measuring {samples} plain samples, to match the winner's cost")
        program = connected.factory.build(Candidate.of(name, {"samples": samples}))
        outcomes = connected.training.evaluator.table([program], proof.rows)[0]
        before, cost = cost, fmean(item.cost(choice.in_dollars) for item in outcomes)
        # A vote that stops at a majority costs no more at 3 than at 2, and then does again.
        step = cost - before if connected.loaded.traits.check else plain / 2
    return Sampling(program=name, samples=samples, **dict(_beside(connected, proof, outcomes)))


def critic_answering(connected: ConnectedTask) -> Program | None:
    """The plain call on the critic's model, where that is another one."""
    critic, task = connected.lms["feedback"], connected.lms["task"]
    cap = max(critic.kwargs["max_tokens"] or 0, task.kwargs["max_tokens"] or 512)
    return (
        None if critic.metered is task.metered else Direct(connected.plain, lms={"task": critic.copy(max_tokens=cap)})
    )


def critic_alone(connected: ConnectedTask, choice: Choice, proof: Proof) -> CriticAlone | None:
    """A loop may only be passing its critic's answers down."""
    program, model = critic_answering(connected), connected.lms["feedback"].model
    if program is None or not any(
        "feedback" in connected.loaded.space.roles(entry.candidate) for entry in choice.contenders
    ):
        return None
    connected.progress.stage(f"Measuring {model} answering alone")
    outcomes = connected.training.evaluator.table([program], proof.rows)[0]
    return CriticAlone(model=model, **dict(_beside(connected, proof, outcomes)))
