"""A task's judge: criteria for a model to rate by, or a judge that was compiled against people's labels."""

import hashlib
import json
from typing import Any

from burnish.evals.judges.agreement import same_model
from burnish.models.roles import name_of
from burnish.programs.saved import SavedProgram, read_recommended, restore_program
from burnish.runtime.errors import InputError
from burnish.task.schema import CompiledJudge, Task


def compiled_judge(task: Task) -> SavedProgram | None:
    if not isinstance(task.judge, CompiledJudge):
        return None
    file, place = task.base / task.judge.run / "program.json", task.where("judge", "run")
    if not file.is_file():
        raise InputError(f"{place}: there is no finished run at {task.judge.run}. Paths are relative to the task file.")
    saved = read_recommended(file)
    draft = saved.prompts["draft"]
    top = {item.name: item.schema.get("maximum") for item in draft.outputs}.get("score")
    if [item.name for item in draft.inputs] != ["input", "answer"] or top != 10 or saved.needs_check:
        raise InputError(
            f"{place}: {task.judge.run} is no judge, which maps input and answer to a score from 0 to 10, "
            "with no check. Compile the task that `burnish calibrate --write-task` writes."
        )
    ours = name_of(task.model_for("judge"))
    if not same_model(theirs := saved.evidence.get("model", ours), ours):
        raise InputError(f"{place} was compiled for {theirs}, and the judge here is {ours}. Set models.judge to that.")
    return saved


def criteria_of(task: Task) -> str | None:
    saved = compiled_judge(task)
    return saved.prompts["draft"].instruction if saved else task.judge if isinstance(task.judge, str) else None


def rater_of(task: Task, lm: Any) -> Any:
    """What gives the ratings: the judge's model, or the compiled judge on that model."""
    saved = compiled_judge(task)
    return restore_program(saved, task.where("judge"), lms={"task": lm}) if saved else lm


def judge_key(task: Task, criteria: str) -> str:
    """It changes with the judge's model, and with what that model is told."""
    saved = compiled_judge(task)
    told = saved.model_dump(mode="json", include={"program", "settings", "prompts"}) if saved else None
    described = [name_of(task.model_for("judge")), criteria, told]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:16]
