"""A task's `baseline`: what an earlier run recommends, as the program that a compile must beat."""

from dataclasses import replace

from burnish.models.roles import name_of
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.run.folder import RunFolder
from burnish.run.opened import restore, rows_unseen
from burnish.run.programs import is_trained, read_program
from burnish.run.record import record_task
from burnish.run.result import DEPLOYED
from burnish.runtime.errors import InputError
from burnish.task.connected import ConnectedTask
from burnish.task.schema import IN_PYTHON, Task, functions_in


def deployed_run(task: Task) -> RunFolder | None:
    if task.baseline is None:
        return None
    path, place = task.base / task.baseline, task.where("baseline")
    if is_trained(path):
        raise InputError(f"{place} is a trained program, which is its own model. Name the folder of a compile.")
    if not (path / "result.json").is_file():
        raise InputError(f"{place}: there is no finished run at {task.baseline}. Paths are relative to the task file.")
    return RunFolder(path)


def refuse_overwriting(task: Task, out: RunFolder) -> None:
    if (run := deployed_run(task)) and run.path.resolve() == out.path.resolve():
        raise InputError(
            f"{task.where('baseline')} is the run that this compile would replace. Give --out a new folder."
        )


def baseline_of(connected: ConnectedTask) -> Candidate:
    """The candidate to beat. A deployed one keeps its prompts and settings, and runs on the task's code and models."""
    loaded = connected.loaded
    if (run := deployed_run(loaded.task)) is None:
        return PLAIN
    standing = run.result().recommended_standing
    candidate = replace(standing.candidate(), name=DEPLOYED)
    if candidate in connected.factory.programs:
        return candidate
    _require_same_models(loaded.task, run, standing.models)
    saved = read_program(run.path)
    for key, used in (("check", saved.needs_function), ("module", saved.module_state is not None)):
        if used and getattr(loaded.task, key) is None:
            raise InputError(
                f"{loaded.task.where('baseline')} uses a {key}, and this task has none. Name it under {key}."
            )
    program = connected.factory.programs[candidate] = restore(connected, run.path)
    earlier, code = run.read("task.json")["code"], record_task(loaded)["code"]
    if saved.needs_function and any(earlier.get(key) != code.get(key) for key in functions_in(loaded.task.check)):
        loaded.warn(f"The check's file has changed since {loaded.task.baseline}, which runs here with the new one.")
    for name, rows in (("validation", loaded.splits.validation), ("test", loaded.splits.test)):
        if shown := len(rows) - len(unseen := rows_unseen(program, rows)):
            loaded.warn(
                f"{shown:,} {name} rows are among the deployed baseline's demos or train rows, and were left out."
            )
            rows[:] = unseen
    return candidate


def _require_same_models(task: Task, run: RunFolder, names: list[str]) -> None:
    """On another model it would not be what is deployed. The same model at another URL is."""
    earlier = run.task()
    for name in names:
        if name in earlier.alternatives and name not in task.alternatives:
            raise InputError(f"{task.where('baseline')} calls the model {name}. List it under models.alternatives.")
        was, now = (name_of(item.model_for(name)).removesuffix(f" {IN_PYTHON}") for item in (earlier, task))
        if was != now:
            raise InputError(
                f"{task.where('baseline')} runs {was} as its {name} model, and this task has {now}. "
                "Keep the deployed model there, and list new ones under models.alternatives."
            )
