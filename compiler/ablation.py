"""Ablations: the full grid of some settings, on the same rows, each cell against the plain program."""

import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from burnish.evals.diagnosis import diagnose
from burnish.evals.statistics import holm
from burnish.evals.verdict import compare, summarise
from burnish.models.roles import may_charge, price_of
from burnish.optimizers.space import DIMENSIONS, LOOPS, Candidate
from burnish.programs.program import Program
from burnish.run.folder import RunFolder
from burnish.run.record import record_task
from burnish.run.store import MOST_STORED_ROWS, trajectories
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.signatures.model_spec import ModelSpec
from burnish.signatures.search_spec import SearchSpace
from burnish.task.connected import ConnectedTask, connect
from burnish.task.file import validate_task
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.models import with_model
from burnish.task.schema import Task
from burnish.text.progress import Progress
from burnish.text.tables import write_tables

MAX_CELLS = 2000
MODEL_SETTINGS = tuple(f"{role}_model" for role in ("task", "feedback", "optimizer", "verifier"))
SETTINGS = (
    "program",
    *dict.fromkeys(name for names in DIMENSIONS.values() for name in names),
    *MODEL_SETTINGS,
)
# What an ablation compares where the task's search leaves a setting alone.
_CONTRASTS: dict[str, list[Any]] = {
    "gate": ["none", "verifier", "oracle"],
    "history": [None, 1],
    "threshold": [0.5, 0.7, 0.9],
    "adaptive": [False, True],
    "continuing": [False, True],
    "keep_first": [False, True],
    "piece": [20, 40, 80],
    "notes": [1, 2, 4],
    "window": [150, 600],
}
# The programs that call a role's model.
_CALLERS = {"feedback_model": LOOPS, "optimizer_model": ("prorefine",), "verifier_model": ("prorefine",)}


def _setting(name: str) -> str:
    name = {"programs": "program", "model": "task_model"}.get(name.strip(), name.strip())
    name = f"{name.removeprefix('models.')}_model" if name.startswith("models.") else name
    if name not in SETTINGS:
        raise InputError(f'There is no setting "{name}" to vary. Choose from: {", ".join(SETTINGS)}.')
    return name


def _space_with(task: Task, given: Mapping[str, Sequence[Any]]) -> SearchSpace:
    """The task's search with the values given here, checked as the task file's are."""
    search = task.search.model_dump(exclude_unset=True)
    search |= {
        "programs" if name == "program" else name: list(values)
        for name, values in given.items()
        if name not in MODEL_SETTINGS
    }
    stub = {"signature": "a -> b", "data": "-", "models": {"task": "-"}, "search": search}
    return validate_task(stub, "--set", task.base).search


def _grid(loaded: LoadedTask, vary: list[str], given: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every cell's settings. Those not varied take the first value listed, and iterations the largest."""
    task, spec = loaded.task, _space_with(loaded.task, given)
    values: dict[str, list[Any]] = {name: list(getattr(spec, name, None) or [None]) for name in SETTINGS}
    values |= {name: both for name, both in _CONTRASTS.items() if name in vary and name not in spec.model_fields_set}
    if loaded.check is None:
        values["critic"] = [critic for critic in values["critic"] if critic == "model"] or values["critic"]
    if "keep_first" in vary and "gate" not in spec.model_fields_set:
        values["gate"].sort(key=lambda gate: gate == "none")
    if "feedback_model" in vary and "critic" not in vary:
        values["critic"].sort(key=lambda critic: critic == "check")
    if "verifier_model" in vary and "gate" not in vary:
        values["gate"].sort(key=lambda gate: gate != "verifier")
    for name in MODEL_SETTINGS:
        values[name] = list(given.get(name) or (task.models if name in vary else [None]))
    own = [name for name in vary if name not in ("program", *MODEL_SETTINGS)]
    listed = spec.programs or []
    if "program" in vary:
        values["program"] = listed or loaded.space.programs
    else:
        by_preference = sorted(listed, key=lambda name: name not in LOOPS) + (
            [] if "program" in given else [*LOOPS, *DIMENSIONS]
        )
        values["program"] = [
            name
            for name in by_preference
            if set(own) <= set(DIMENSIONS[name])
            and all(name in _CALLERS.get(setting, DIMENSIONS) for setting in vary)
            and ("program" in given or (name != "direct" and (name != "best_of_n" or loaded.check)))
        ][:1]
        if not values["program"]:
            raise InputError(f"No one program has all of: {', '.join(vary)}. Vary fewer, or add program to --vary.")
    axes = {name: list(dict.fromkeys(values[name])) for name in vary}
    if (size := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(
            f"That grid has {size:,} cells, over the limit of {MAX_CELLS:,}. Vary fewer settings, or list fewer values."
        )
    fixed = {name: max(options) if name == "iterations" else options[0] for name, options in values.items()}
    cells = {}
    for combination in itertools.product(*axes.values()):
        cell = fixed | dict(zip(axes, combination, strict=True))
        relevant = ("program", *DIMENSIONS[cell["program"]], *(name for name in MODEL_SETTINGS if cell[name]))
        cells[str([cell[name] for name in relevant])] = {name: cell[name] for name in relevant}
    return list(cells.values())


def _build(connected: ConnectedTask, cell: Mapping[str, Any]) -> tuple[Candidate, Program]:
    """A model setting's value is a role of the task, whose model is meant, or a model's name."""
    task, lms = connected.loaded.task, {}
    for name in MODEL_SETTINGS:
        if value := cell.get(name):
            spec: ModelSpec = (
                task.model_for(value) if value in connected.lms else with_model(task, {"model": value}).models["task"]
            )
            cap = connected.ledger.cap
            if may_charge(spec) and min(cap.calls, cap.tokens, cap.usd if price_of(spec) else math.inf) == math.inf:
                raise InputError(
                    f"{value} may charge, and no cap in the task's budget holds for it. Cap calls or tokens."
                )
            lms[name.removesuffix("_model")] = connected.pool.model(spec)
    candidate = Candidate.of(cell["program"], cell)
    return candidate, connected.workshop.build(candidate, lms)


def _require_callers(vary: list[str], programs: list[Program]) -> None:
    """Varying a model that nothing calls would show, falsely, that it makes no difference."""
    called = {f"{prompt.model}_model" for program in programs for prompt in program.prompts().values()}
    if idle := [name for name in vary if name in MODEL_SETTINGS and name not in called]:
        raise InputError(
            f"No cell calls the {idle[0].replace('_', ' ')}, so varying it would show nothing. "
            "Use a loop with critic=model or gate=verifier; where the task has a check, the check is the verifier."
        )


def ablate(
    task: Task | str | Path,
    vary: Sequence[str],
    out: str | Path,
    *,
    values: Mapping[str, Sequence[Any]] | None = None,
    split: str = "validation",
    rows: int | None = None,
    repeats: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Measure every combination of the settings in `vary`, and return what `ablation.json` holds.

    `values` replaces the lists in the task's search. `out` may be a compile's folder, whose ledger is then shared.
    """
    from burnish.report.report import write_report

    task = as_task(task)
    loaded, run = LoadedTask(task.model_copy(update={"repeats": repeats or task.repeats})), RunFolder(out)
    names = list(dict.fromkeys(_setting(name) for name in ([vary] if isinstance(vary, str) else vary) if name.strip()))
    if not names:
        raise InputError("Name at least one setting to vary, such as feedback,iterations.")
    grid = _grid(loaded, names, {_setting(name): options for name, options in (values or {}).items()})
    chosen = loaded.splits.named().get(split, [])[:rows]
    if len(chosen) < 2:
        raise InputError(
            f'The task has too few "{split}" rows ({len(chosen)}). Choose train, validation or test with --split.'
        )
    record = record_task(loaded)
    with run.locked(), connect(loaded, run.ledger, Progress(show=progress)) as connected:
        built, evaluator = [_build(connected, cell) for cell in grid], connected.evaluator(chosen)
        _require_callers(names, [program for _, program in built])
        looks = (
            run.look_at_test("ablate", f"{record['fingerprint']} {grid}", record["data"]["test"]["hash"])
            if split == "test"
            else 0
        )
        connected.progress.stage(f"Measuring {len(grid)} cells on {len(chosen)} {split} rows")
        plain, *table = evaluator.table([connected.workshop.plain, *(program for _, program in built)], chosen)
        cells: list[dict[str, Any]] = []
        walks = []
        for cell, (candidate, program), outcomes in zip(grid, built, table, strict=True):
            name = "-".join([candidate.id, *(str(cell[key]) for key in MODEL_SETTINGS if key in cell)])
            cells.append(
                {
                    "id": name,
                    "settings": {key: cell.get(key) for key in names},
                    "candidate": cell,
                    "oracle": cell.get("gate") == "oracle",
                }
                | summarise(chosen, outcomes)
                | compare(chosen, outcomes, plain, task.seed)
                | {
                    "diagnosis": diagnose(program, chosen, outcomes, plain, evaluator)
                    if candidate.program in LOOPS
                    else None
                }
            )
            shown = chosen[: max(MOST_STORED_ROWS // len(grid), 1)]
            walks.append(trajectories(name, split, loaded.signature, shown, outcomes, plain))
        for cell, adjusted in zip(cells, holm([cell["p_value"] for cell in cells]), strict=True):
            cell["p_holm"] = adjusted
        result = {
            "format": formats.RUN,
            "name": task.name,
            "model": connected.lms["task"].model,
            "vary": names,
            "split": split,
            "repeats": loaded.task.repeats,
            "test_looks": looks,
            "baseline": summarise(chosen, plain),
            "cells": cells,
            "warnings": loaded.warnings,
            "spent": connected.ledger.spent(),
        }
        run.write("ablation_trajectories.json", {"programs": walks})
        run.write("ablation_task.json", record)
        run.write("ablation.json", result)
        write_tables(result, run.path)
        write_report(run.path)
    return result
