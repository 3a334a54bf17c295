"""How often the baseline and the winner pass each declared rule, on the test rows."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from burnish.analysis.proof import Proof
from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Outcome, blame
from burnish.evals.parallel import map_threads
from burnish.optimizers.search import Choice
from burnish.programs.checks import answered_by
from burnish.run.result import RuleRate
from burnish.task.connected import ConnectedTask


def rule_rates(connected: ConnectedTask, choice: Choice, proof: Proof) -> list[RuleRate]:
    """A withheld answer counts for the rules that it passes. The judge answers a question that no loop asked."""
    if (rules := connected.loaded.rules) is None:
        return []

    def passed(pair: tuple[Any, Outcome]) -> list[bool | None]:
        inputs, path = inputs_of(pair[0]), pair[1].trajectory
        outputs, known = path.answer.outputs if path else None, replace(rules, replies=path.replies if path else {})
        try:
            return answered_by(connected.lms["judge"], known, inputs, outputs).passed(inputs, outputs)
        except (Exception, SystemExit) as error:
            raise blame(error, pair[0], "check") from error

    def rates(outcomes: list[Outcome]) -> list[float]:
        table = map_threads(passed, list(zip(proof.rows, outcomes, strict=False)), connected.threads)
        return [fmean(map(bool, column)) for column in zip(*table, strict=True)]

    found = zip(rules.rules, rates(proof.baseline), rates(proof.winner), strict=True)
    return [RuleRate(rule=str(rule), baseline=before, winner=after) for rule, before, after in found]
