"""Ablations: the full grid of some settings, on the same rows, each cell against the baseline."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from burnish.evals.diagnosis.loops import diagnose
from burnish.evals.judges.rating import require_ratings
from burnish.evals.statistics import holm
from burnish.evals.verdict import Summary, compare, summarise
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.factory import ProgramFactory
from burnish.programs.methods import Direct
from burnish.programs.program import Program
from burnish.run.folder import RunFolder
from burnish.run.looks import count_look
from burnish.run.opened import restore, task_of
from burnish.run.programs import read_program, say_which
from burnish.run.record import record_task
from burnish.run.result import AblationResult, Cell
from burnish.run.trajectories import MOST_STORED_ROWS, Trajectories, trajectories_of
from burnish.runtime.errors import InputError
from burnish.runtime.user_prompt import UserPrompt
from burnish.task.connected import ConnectedTask, connect
from burnish.task.file import validate_task
from burnish.task.grid import MODEL_SETTINGS, NO_VALUE, Grid, GridCell, setting_named, settings_of
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.progress import Progress
from burnish.task.schema import Task
from burnish.text.tables import write_tables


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

    `task` may be a compile's folder: every cell then starts from what it recommends, with the demos that it learned.
    `values` replaces the lists in the task's search. `out` may be a compile's folder, whose ledger is then shared.
    """
    source = Path(task) if not isinstance(task, Task) and Path(task).is_dir() else None
    task = task_of(source) if source else as_task(task)
    if source:
        say_which(source, read_program(source))
    loaded, run = LoadedTask(task.model_copy(update={"repeats": repeats or task.repeats})), RunFolder(out)
    names = [setting_named(name) for name in ([vary] if isinstance(vary, str) else vary) if name.strip()]
    if not (names := list(dict.fromkeys(names))):
        raise InputError("Name at least one setting to vary, such as feedback,iterations.")
    given = {setting_named(name): list(options) for name, options in (values or {}).items()}
    winner = RunFolder(source).result().recommended_standing if source else None
    if winner and winner.candidate().parts:
        raise InputError(
            f"The winner in {source} is a cascade, which has no one prompt to start from. Name the task file."
        )
    grid = Grid(loaded, names, given, winner.candidate() if winner else None).cells()
    if len(chosen := loaded.splits.named().get(split, [])[:rows]) < 2:
        raise InputError(
            f'The task has too few "{split}" rows ({len(chosen)}). Choose train, validation or test with --split.'
        )
    loaded.require_leave_for_tools()
    record = record_task(loaded)
    subject = f"{record['fingerprint']} {winner and winner.id} {grid} {given.get('prompt')}"
    with run.locked(), connect(loaded, run.ledger, Progress(show=progress)) as connected:
        factory = connected.factory
        if source and not any(cell.candidate.optimizer or cell.prompt is not None for cell in grid):
            factory = factory.starting_from(Direct(restore(connected, source)))
        reference = factory.build(replace(PLAIN, models=winner.candidate().models if winner else ()))
        programs = _build(connected, factory, grid, given.get("prompt", []))
        connected.progress.stage(f"Measuring {len(grid)} cells on {len(chosen)} {split} rows")
        baseline, cells, trajectories = _measure(connected, reference, programs, names, split, chosen)
        digest = hashlib.sha256(f"{subject} {split} {len(chosen)}".encode("utf-8", "replace")).hexdigest()
        result = AblationResult(
            name=task.name,
            model=connected.lms["task"].model,
            vary=names,
            start=winner.id if winner and factory is not connected.factory else None,
            split=split,
            repeats=loaded.task.repeats,
            test_looks=count_look(run, task, "ablate", subject, chosen) if split == "test" else 0,
            baseline=baseline,
            cells=cells,
            warnings=loaded.warnings,
            spent=connected.ledger.spent(),
            folder=f"ablations/{'-'.join(names)}-{digest[:6]}",
        )
        folder = RunFolder(run.path / result.folder)
        folder.write("ablation_trajectories.json", {"programs": trajectories})
        folder.write("ablation_task.json", record)
        folder.write("ablation.json", result.model_dump(mode="json"))
        write_tables(result, folder.path)
        from burnish.report.report import write_report  # matplotlib is slow to import

        write_report(run.path)
    return result.model_dump(mode="json")


def _build(
    connected: ConnectedTask, factory: ProgramFactory, grid: list[GridCell], prompts: list[Any]
) -> list[tuple[Candidate, str | None, Program]]:
    """Each cell's candidate, the name of its prompt, and its program."""
    factories = {None: factory} | {
        number: factory.starting_from(connected.plain_with(_prompt_named(connected.loaded, prompt)))
        for number, prompt in enumerate(prompts)
    }
    for role, name in dict.fromkeys(pair for cell in grid for pair in cell.candidate.models):
        connected.model_named(name, role)  # so that a refusal comes before any teleprompter spends
    built = []
    for cell in grid:
        own, number = factories[cell.prompt], cell.prompt
        if not own.has_learned(cell.candidate):
            connected.progress.stage(f"Tuning with {cell.candidate.optimizer}")
            own.learn(cell.candidate, connected.training)
        title = None if number is None else prompts[number] if isinstance(prompts[number], str) else f"#{number + 1}"
        built.append((cell.candidate, title, own.build(cell.candidate)))
    return built


def _prompt_named(loaded: LoadedTask, given: Any) -> UserPrompt | None:
    """`task` is the task's own prompt, and `none` the one that burnish writes from the signature."""
    if given in ("task", *NO_VALUE):
        return loaded.prompt if given == "task" else None
    stub = {"signature": "a -> b", "data": "-", "models": {"task": "-"}}
    if isinstance(given, str | Path):  # named on the command line, so first from where that was typed
        given = str(Path(given).resolve() if Path(given).is_file() else given)
    return loaded.read_prompt(validate_task(stub | {"prompt": given}, "--set", Path.cwd()).prompt or "", "--set prompt")


def _measure(
    connected: ConnectedTask,
    reference: Program,
    built: list[tuple[Candidate, str | None, Program]],
    vary: list[str],
    split: str,
    rows: list[Any],
) -> tuple[Summary, list[Cell], list[Trajectories]]:
    evaluator, loaded = connected.evaluator(rows), connected.loaded
    plain, *table = evaluator.table([reference, *(program for *_, program in built)], rows)
    require_ratings(evaluator.metric)
    cells, trajectories, weights = [], [], evaluator.weigh(rows)
    for (candidate, prompt, program), outcomes in zip(built, table, strict=True):
        settings = {**settings_of(candidate), **({"prompt": prompt} if prompt else {})}
        others = [str(settings[key]) for key in (*MODEL_SETTINGS, "prompt") if key in settings]
        cell = Cell(
            id="-".join([replace(candidate, models=()).id, *others]),
            settings={name: settings.get(name) for name in vary},
            candidate=settings,
            oracle=candidate.method.reads_labels(candidate.values),
            diagnosis=diagnose(program, rows, outcomes, plain, evaluator) if candidate.method.refines else None,
            **dict(summarise(rows, outcomes, weights)),
            **dict(compare(rows, outcomes, plain, loaded.task.seed, weights)),
        )
        cells.append(cell)
        shown = rows[: max(MOST_STORED_ROWS // len(built), 1)]
        trajectories.append(trajectories_of(cell.id, split, loaded.signature, shown, outcomes, plain))
    for cell, adjusted in zip(cells, holm([cell.p_value for cell in cells]), strict=True):
        cell.p_holm = adjusted
    return summarise(rows, plain, weights), cells, trajectories
