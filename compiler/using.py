"""Using what was compiled: loading it, running it on rows, and scoring it."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import dspy

from burnish.evals.diagnosis import problems
from burnish.evals.evaluator import blame
from burnish.evals.parallel import map_threads
from burnish.evals.rows import make_rows, open_table
from burnish.evals.scorers import by_labels
from burnish.evals.verdict import summarise
from burnish.models.ledger import Ledger
from burnish.models.roles import Pool
from burnish.programs.program import Program
from burnish.programs.saved import SavedProgram, read_json, restore_program, validate_program
from burnish.progress import Progress
from burnish.run_folder import IN_PYTHON, RunFolder, has_python_model
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check
from burnish.signatures.fields import signature_of
from burnish.signatures.task import ModelSpec, Task
from burnish.workspace import Session, Workspace, as_task


def lm(model: str, *, concurrency: int = 8, **settings: Any) -> Any:
    """A `dspy.LM` for anything that a task file can name, such as `local/<hub id>`; `settings` are its keys."""
    return Pool(Ledger(), concurrency, Path.cwd()).model(ModelSpec(model=model, **settings))


def is_trained(path: str | Path) -> bool:
    file = Path(path) / "program.json"
    return file.is_file() and read_json(file).get("kind") == "trained"


def read_program(path: str | Path, candidate: str | None = None) -> SavedProgram:
    """The program in a `program.json`, or a run's winner or named candidate."""
    path = Path(path)
    if candidate is None:
        file = path / "program.json" if path.is_dir() else path
        return validate_program(read_json(file), str(file))
    stored = RunFolder(path).read("candidates.json").get("candidates", {})
    if candidate.isdecimal() and int(candidate) < len(stored):
        candidate = list(stored)[int(candidate)]  # its trial number
    if candidate not in stored:
        raise InputError(f'{path} has no candidate "{candidate}". Choose from: {", ".join(stored)}.')
    return validate_program(stored[candidate].get("program"), str(path / "candidates.json"))


def load(
    path: str | Path,
    *,
    lm: Any = None,
    check: Check | None = None,
    signature: Any = None,
    module: Any = None,
    candidate: str | None = None,
) -> Any:
    """A `dspy.Module` from a run or a `program.json`. Loading runs no code but what is passed in.

    `lm` is a model, or a mapping from task, feedback, optimizer and verifier to models; by default DSPy's own.
    Pass `check` or `module` if the program has one, and `signature` to have it verified and get its types back.
    """
    if is_trained(path):
        from burnish.programs.trained import load_trained

        return load_trained(path)
    lms = lm if isinstance(lm, Mapping) else {} if lm is None else {"task": lm}
    return restore_program(
        read_program(path, candidate), str(path), lms=lms, check=check, signature=signature, module=module
    )


def with_model(task: Task, changes: Mapping[str, Any] | None) -> Task:
    """The task with another task model. A new model or URL inherits no key and no price from the old one."""
    changes = {key: value for key, value in (changes or {}).items() if value is not None}
    if not changes:
        return task
    old = task.models["task"]
    kept = {name: getattr(old, name) for name in old.model_fields_set}
    if "base_url" in changes:
        kept = {name: value for name, value in kept.items() if name not in ("api_key_env", "price")}
        kept["model"] = str(kept["model"]).removesuffix(f" {IN_PYTHON}")
    elif "model" in changes:
        served = isinstance(changes["model"], str) and not changes["model"].startswith("local/") and old.base_url
        kept = {
            name: value
            for name, value in kept.items()
            if name != "price" and (served or name not in ("base_url", "api_key_env"))
        }
    try:
        models = task.models | {"task": ModelSpec(**kept | changes)}
    except ValueError as error:
        raise InputError(f"The model's options are wrong: {error}") from None
    return task.model_copy(update={"models": models})


def _task_of(run: Path, saved: SavedProgram) -> Task:
    """A run's task, with stand-ins for code that it could not store, such as a notebook's."""
    task = RunFolder(run).task()
    changes: dict[str, Any] = {}
    if task.signature == IN_PYTHON:
        plain = read_program(run, "direct").prompts["draft"]
        rebuilt = signature_of(plain.inputs, plain.outputs, plain.instruction)
        if all(info.annotation is not Any for info in rebuilt.fields.values()):  # else cells would go unparsed
            changes["signature"] = rebuilt
    if task.check == IN_PYTHON and not saved.needs_check and task.metric != "check":
        changes["check"] = None
    task = task.model_copy(update=changes)
    if lost := [key for key in ("signature", "check", "module") if getattr(task, key) == IN_PYTHON]:
        raise InputError(
            f"{run} holds no copy of its {lost[0]}, which was not defined at the top of a file. "
            f"Use burnish.load(path, {lost[0]}=...)."
        )
    return task


@contextlib.contextmanager
def _opened(
    source: Task | str | Path,
    model: Mapping[str, Any] | None,
    candidate: str | None,
    ledger: Path | None,
    progress: bool,
) -> Iterator[tuple[Session, Program]]:
    """A run's program, or a task's plain one. The ledger starts empty, so that a model that has drifted shows it."""
    is_run = not isinstance(source, Task) and Path(source).is_dir()
    if not is_run and not isinstance(source, Task) and Path(source).name == "program.json":
        raise InputError(f"{source} names no model. Give the run's folder, or use burnish.load(path, lm=...).")
    if candidate and not is_run:
        raise InputError("--candidate names a candidate of a run. Give a run's folder.")
    saved = read_program(str(source), candidate) if is_run else None
    workspace = Workspace(with_model(_task_of(Path(str(source)), saved) if saved else as_task(source), model))
    if has_python_model(workspace.task):
        raise InputError(
            f"{source} was compiled with a dspy.LM from Python. Use burnish.load(path, lm=...), or pass --model."
        )
    with contextlib.ExitStack() as stack:
        if ledger:
            stack.enter_context(RunFolder(ledger).locked())
        session = stack.enter_context(
            workspace.connect(RunFolder(ledger).ledger if ledger else None, Progress(show=progress))
        )
        if saved is None:
            yield session, session.workshop.plain
            return
        check, lms = workspace.check if saved.needs_check else None, session.workshop.plain.lms
        yield (
            session,
            restore_program(
                saved,
                str(source),
                lms=lms,
                check=check,
                signature=workspace.signature,
                module=workspace.module,
            ),
        )


def _rows(workspace: Workspace, data: Any, *, labels: bool) -> list[Any]:
    columns, signature = workspace.task.data.columns, workspace.signature
    table = open_table(data, Path.cwd(), [columns.get(name, name) for name in signature.fields])
    return make_rows(table, signature, columns, labels=labels, exact=labels and workspace.metric_name == "exact_match")


def evaluate(
    source: Task | str | Path,
    data: Any = None,
    *,
    model: Mapping[str, Any] | None = None,
    candidate: str | None = None,
    ledger: Path | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Score a task's plain program, or a run's winner, on all the rows of `data` (by default, its validation rows).

    `model` changes the task model's keys. `ledger` is a folder that keeps the calls, so that a long one can resume.
    """
    if not isinstance(source, Task) and is_trained(source):
        _refuse_options(source, model, candidate)
        return _evaluate_trained(source, data)
    with _opened(source, model, candidate, ledger, progress) as (session, program):
        workspace = session.workspace
        if workspace.task.metric == f"{IN_PYTHON}:":
            raise InputError(
                f"{source} holds no copy of its metric, which was not defined at the top of a file. "
                "Score burnish.load(path) with dspy.Evaluate."
            )
        if data is None:
            rows = workspace.splits.validation or workspace.splits.test
        else:
            rows = _rows(workspace, data, labels=workspace.needs_labels)
        session.progress.stage(f"Scoring {len(rows):,} rows")
        outcomes = session.evaluator(rows).table([program], rows)[0]
        figures = summarise(rows, outcomes)
        score = fmean(item.score for item in outcomes)
        # Every row counts in the score, but duplicates do not narrow its interval.
        low, high = (min(max(bound + score - figures["score"], 0.0), 1.0) for bound in figures["interval"])
        every_row = {"score": score, "interval": [low, high], "n": len(rows), "distinct": figures["n"]}
        return {"format": 1} | figures | every_row | {"problems": problems(outcomes), "spent": session.ledger.spent()}


def answer_rows(
    run: Path,
    data: Any,
    *,
    model: Mapping[str, Any] | None = None,
    candidate: str | None = None,
    ledger: Path | None = None,
) -> Iterator[dict[str, Any]]:
    """Each row's outputs, in order, as they are ready. Where no reply could be read they are None, beside `_raw`."""
    if is_trained(run):
        _refuse_options(run, model, candidate)
        yield from (
            {"answer": item.answer, "notes": item.notes} for item in _answer_trained(run, data, labels=False)[1]
        )
        return
    with _opened(run, model, candidate, ledger, progress=False) as (session, program):
        rows = _rows(session.workspace, data, labels=False)
        done: dict[int, dict[str, Any]] = {}

        def answer(index: int) -> None:
            try:
                path = program(**rows[index].inputs()).trajectory
            except Exception as error:
                raise blame(error, rows[index], "program") from error
            done[index] = path.outputs or dict.fromkeys(program.signature.output_fields) | {
                "_raw": path.rounds[path.chosen].draft
            }

        size, written = 16 * session.workspace.task.concurrency, 0
        for start in range(0, len(rows), size):
            try:
                map_threads(answer, range(start, min(start + size, len(rows))), session.workspace.task.concurrency)
            finally:  # what was paid for is handed over, also when the rest fails
                while written in done:
                    yield done.pop(written)
                    written += 1


_READING = "context, question -> answer"


def _refuse_options(folder: str | Path, model: Mapping[str, Any] | None, candidate: str | None) -> None:
    if candidate or any(value is not None for value in (model or {}).values()):
        raise InputError(
            f"{folder} is a trained program, which is its own model. Drop the model and candidate options."
        )


def _answer_trained(folder: str | Path, data: Any, *, labels: bool) -> tuple[list[Any], list[Any]]:
    if data is None:
        raise InputError("A trained program keeps no rows. Pass --data ROWS.")
    signature = dspy.Signature(_READING)
    rows = make_rows(open_table(data, Path.cwd(), list(signature.fields)), signature, {}, labels=labels)
    return rows, load(folder).answer_all([row.inputs().toDict() for row in rows])


def _evaluate_trained(folder: str | Path, data: Any) -> dict[str, Any]:
    from burnish.evals.statistics import mean_interval

    rows, predictions = _answer_trained(folder, data, labels=True)
    scores = list(map(by_labels("exact_match", dspy.Signature(_READING), rows), rows, predictions))
    return {"format": 1, "n": len(rows), "score": fmean(scores), "interval": list(mean_interval(scores))}
