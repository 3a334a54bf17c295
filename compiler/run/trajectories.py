"""`trajectories.json`: one program's way through each row, beside the baseline's answer."""

import dataclasses
import re
import zlib
from collections.abc import Sequence
from typing import Any

from burnish.evals.data.rows import group_of, inputs_of
from burnish.evals.evaluator import Outcome
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import CHAT, fields_of, to_plain

MOST_STORED_ROWS = 5000
_IMAGE_DATA = re.compile(r"data:image/[\w.+-]+;base64,[A-Za-z0-9+/=]+")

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


def as_read(row: dict[str, Any], part: str) -> list[tuple[str, str]]:
    """A stored row's `inputs` or `labels` for a person to read: a chat as its turns, and an image's data as a mark."""
    is_chat = row["inputs"].keys() == CHAT.input_fields.keys()
    shown = {item.name: item.shown for side in fields_of(CHAT) for item in side if is_chat}
    texts = [(name, shown.get(name, as_text)(value)) for name, value in row[part].items() if value or not is_chat]
    return [(name, _IMAGE_DATA.sub(_image_mark, text)) for name, text in texts]


def _image_mark(data: re.Match[str]) -> str:
    return f"[image {zlib.crc32(data[0].encode()):08x}]"
