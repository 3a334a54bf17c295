"""What a server's log says of a program in production, beside what its run measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

import pydantic

from burnish.evals.evaluator import Outcome
from burnish.evals.statistics import mean_interval
from burnish.evals.verdict import Cost, Interval, costs
from burnish.run.folder import RunFolder
from burnish.run.traffic import Record
from burnish.runtime.loop import Check, Round, Trajectory
from burnish.runtime.loops.cascade import ESCALATED
from burnish.runtime.messages import Usage
from burnish.runtime.results import FAILED_CHECK, RAW, result_of


class Conduct(Cost):
    """What needs no label. A share is None where the task has no check, or the program nothing to escalate to."""

    check_pass_rate: float | None = None
    escalated: float | None = None
    rules: dict[str, float] = {}  # the share of answers that pass each


class Traffic(Conduct):
    """Of the `queries`, `replied` got a model's reply, readable or not, and the figures are theirs.

    `run` is what the compile measured, and `cost_ratio` is a query's cost here over its cost there.
    """

    queries: int
    replied: int
    errors: dict[str, int]
    first: pydantic.AwareDatetime
    last: pydantic.AwareDatetime
    median_seconds: float
    check_pass_interval: Interval | None
    run: Conduct
    cost_ratio: float | None


def as_outcome(record: Record, score: float = 0.0) -> Outcome:
    return Outcome(
        score, record.outputs, None, Usage(record.calls, record.input_tokens, record.output_tokens, usd=record.usd)
    )


def _passes(row: Mapping[str, Any], check: Check) -> bool:
    """Whether the server would leave a stored answer unmarked."""
    path = Trajectory([Round(**item) for item in row["rounds"]], row["chosen"], row["stopped"])
    return {RAW, FAILED_CHECK}.isdisjoint(result_of(path, (), row["inputs"], check, loop_checks=False))


def as_compiled(run: RunFolder, check: Check | None, candidate: str | None) -> Conduct:
    """The winner on the test rows. Of any other candidate, a run keeps only the cost."""
    result = run.result()
    if candidate not in (None, result.winner.id):
        standing = next(item for item in result.candidates if item.id == candidate)
        rules = {item.rule: item.baseline for item in result.test.rules if candidate == result.baseline}
        return Conduct(**{name: getattr(standing, name) for name in Cost.model_fields}, rules=rules)
    rows = run.test_answers()["rows"]
    passes = [_passes(row, check) for row in rows if check]
    cost = {name: getattr(result.test.of("winner"), name) for name in Cost.model_fields}
    rules = {item.rule: item.winner for item in result.test.rules}
    rate = fmean(passes) if passes else None
    return Conduct(**cost, check_pass_rate=rate, escalated=result.test.escalated, rules=rules)


def summarise_traffic(records: Sequence[Record], run: Conduct, rules: Sequence[str]) -> Traffic:
    """`rules` are the names of the task's, in order."""
    replied = [record for record in records if record.replied]
    cost, escalated = costs(list(map(as_outcome, replied))), fmean(item.stopped == ESCALATED for item in replied)
    passes = [float(record.passed) for record in replied if rules]
    verdicts = zip(*(record.rules for record in replied if record.rules), strict=False)
    decided = {rule: [it for it in column if it is not None] for rule, column in zip(rules, verdicts, strict=False)}
    in_dollars = cost.usd_per_query is not None and run.usd_per_query
    here, there = (item.usd_per_query or 0 if in_dollars else item.tokens_per_query for item in (cost, run))
    return Traffic(
        **dict(cost),
        check_pass_rate=fmean(passes) if passes else None,
        check_pass_interval=mean_interval(passes) if passes else None,
        escalated=escalated if escalated or run.escalated is not None else None,
        rules={rule: fmean(column) for rule, column in decided.items() if column},
        queries=len(records),
        replied=len(replied),
        errors=Counter(record.error for record in records if record.error),
        first=min(record.time for record in records),
        last=max(record.time for record in records),
        median_seconds=median(record.seconds for record in replied),
        run=run,
        cost_ratio=here / there if there else None,
    )
