"""The judge as a task of its own, to be compiled against people's labels."""

import json
import os
import random
from pathlib import Path

import yaml

from burnish.evals.judges.people_labels import Labels
from burnish.models.roles import is_embedded
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.signatures.roles import JUDGE
from burnish.task.schema import Task

_CODE = '''import dspy


class Rate(dspy.Signature):
    input: str = dspy.InputField()
    answer: str = dspy.InputField()
    score: int = dspy.OutputField(ge=0, le=10)


def closeness(example, prediction, trace=None):
    """1 where the rating is people's, and 0 where it is at the other end of the scale."""
    return 1 - abs(example.score - prediction.score) / 10
'''
_SPLITS = ("test", "validation", "train", "test", "validation")
_FEWEST_INPUTS = 5


def write_judge_task(folder: Path, task: Task, criteria: str, labels: Labels) -> None:
    """Write task.yaml, its code and its rows. Of two outputs, the preferred one is rated 10 and the other 0."""
    inputs = sorted({case.given for case in labels.cases})
    if len(inputs) < _FEWEST_INPUTS:
        raise InputError(f"--write-task needs labels on {_FEWEST_INPUTS} different inputs or more. Label more rows.")
    # The split is by input, so that no demo shows the judge an input that it is tested on.
    random.Random(task.seed).shuffle(inputs)
    split_of = {given: _SPLITS[index % len(_SPLITS)] for index, given in enumerate(inputs)}
    rows: dict[str, list[str]] = {name: [] for name in ("train", "validation", "test")}
    for case in labels.cases:
        for answer, label in zip(case.answers, (case.label, 1 - case.label), strict=False):
            row = {"input": case.given, "answer": answer, "score": round(10 * label)}
            rows[split_of[case.given]].append(json.dumps(row, ensure_ascii=False) + "\n")

    spec = task.model_for("judge")
    model = spec.model_dump(exclude_defaults=True)
    if is_embedded(spec) and (weights := task.base / spec.model.removeprefix("local/")).exists():
        model["model"] = f"local/{os.path.relpath(weights, folder)}"
    lead = f"{JUDGE.instructions}\nCriteria: "
    described = {
        "name": f"{task.name[:190]}-judge",
        "signature": "judge.py:Rate",
        "instruction": lead + criteria.removeprefix(lead),
        "data": {name: f"{name}.jsonl" for name in rows},
        "metric": "judge.py:closeness",
        "models": {"task": model},
        "search": {"programs": ["direct", "chain_of_thought"]},
        "concurrency": task.concurrency,
    }
    if budget := task.budget.model_dump(exclude_none=True):
        described["budget"] = budget
    files = {f"{name}.jsonl": "".join(lines) for name, lines in rows.items()}
    files |= {"judge.py": _CODE, "task.yaml": yaml.safe_dump(described, sort_keys=False, allow_unicode=True)}
    for name, text in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode("utf-8", "backslashreplace"):
            raise InputError(f"{folder / name} exists, and holds something else. Give --write-task a new folder.")
    for name, text in files.items():
        write_atomically(folder / name, text)
