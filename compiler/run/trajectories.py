"""`trajectories.json`: one program's way through each row, beside the baseline's answer."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from burnish.evals.data.rows import group_of, inputs_of
from burnish.evals.evaluator import Outcome
from burnish.signatures.fields import to_plain

MOST_STORED_ROWS = 5000

Trajectories = dict[str, Any]  # `candidate`, `split`, and at most the first `MOST_STORED_ROWS` `rows` of `total`


def trajectories_of(
    name: str, split: str, signature: Any, rows: Sequence[Any], outcomes: Sequence[Outcome], baseline: Sequence[Outcome]
) -> Trajectories:
    stored = [
        {
            "inputs": inputs_of(row),
            **({"group": group_of(row)} if group_of(row) else {}),
            "labels": {field: to_plain(row[field]) for field in signature.output_fields if field in row},
            "plain": {"score": base.score, "answer": base.trajectory.rounds[base.trajectory.chosen].draft},
            "score": ours.score,
            "tokens": ours.tokens,
            "chosen": ours.trajectory.chosen,
            "stopped": ours.trajectory.stopped,
            "rounds": [dataclasses.asdict(item) for item in ours.trajectory.rounds],
        }
        for row, ours, base in zip(rows[:MOST_STORED_ROWS], outcomes, baseline, strict=False)
        if ours.trajectory and base.trajectory
    ]
    return {"candidate": name, "split": split, "total": min(len(outcomes), len(baseline)), "rows": stored}
