"""A stored program with its task's code and models, ready to answer rows."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import dspy

from burnish.evals.data.rows import labelled_part, make_rows, open_table
from burnish.evals.data.splits import identity, mark_groups
from burnish.evals.readers import Table
from burnish.models.roles import name_of, price_of
from burnish.models.spend import UNLIMITED, Spend
from burnish.optimizers.candidate import PLAIN
from burnish.programs.program import Program
from burnish.programs.saved import restore_program
from burnish.run.folder import RunFolder
from burnish.run.programs import read_program, say_which
from burnish.run.record import has_python_model
from burnish.runtime.errors import BudgetExhausted, InputError
from burnish.signatures.fields import is_chat, signature_of, to_plain
from burnish.task.connected import ConnectedTask, connect
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.models import with_model
from burnish.task.progress import Progress
from burnish.task.schema import IN_PYTHON, ROLES, Task, functions_in


def task_of(run: Path, candidate: str | None = None, model: Mapping[str, Any] | None = None) -> Task:
    """A run's task, with stand-ins for code that it could not store, and changes to the `model` that drafts."""
    saved, task = read_program(run, candidate), RunFolder(run).task()
    changes: dict[str, Any] = {}
    if task.signature == IN_PYTHON:
        plain = read_program(run, PLAIN.id).prompts["draft"]
        rebuilt = signature_of(plain.inputs, plain.outputs, plain.instruction)
        if all(info.annotation is not Any for info in rebuilt.fields.values()):  # else cells would go unparsed
            changes["signature"] = rebuilt
    task = task.model_copy(update=changes)
    lost = [key for key in ("signature", "module") if getattr(task, key) == IN_PYTHON]
    if IN_PYTHON in functions_in(task.check).values() and (saved.needs_function or task.metric == "check"):
        lost.append("check")
    if lost:
        raise InputError(
            f"{run} holds no copy of its {lost[0]}, which was not defined at the top of a file. "
            f"Use burnish.load(path, {lost[0]}=...)."
        )
    return with_model(task, model, saved.leaves()[-1].prompts["draft"].model)


def run_of(source: Task | str | Path) -> Path | None:
    return Path(source) if not isinstance(source, Task) and Path(source).is_dir() else None


def load_source(source: Task | str | Path, model: Mapping[str, Any] | None, candidate: str | None) -> LoadedTask:
    """A task, or a run's, with the changes in `model`."""
    name = "" if isinstance(source, Task) else Path(source).name
    if run := run_of(source):
        say_which(run, read_program(run, candidate))
        loaded = LoadedTask(task_of(run, candidate, model))
        loaded.cap = UNLIMITED  # its budget was the compile's
    elif name == "program.json":
        raise InputError(f"{source} names no model. Give the run's folder, or use burnish.load(path, lm=...).")
    elif name.endswith(".jsonl"):
        raise InputError(f"{source} holds rows, or a log. Name a task or a run, and give the file under --data.")
    elif candidate:
        raise InputError("--candidate names a candidate of a run. Give a run's folder.")
    else:
        loaded = LoadedTask(with_model(as_task(source), model))
    if has_python_model(loaded.task):
        raise InputError(
            f"{source} was compiled with a dspy.LM from Python. Use burnish.load(path, lm=...), or pass --model."
        )
    return loaded


@contextlib.contextmanager
def connect_to(
    loaded: LoadedTask, ledger: Path | None, budget: Mapping[str, float | None] | None, progress: bool = False
) -> Iterator[ConnectedTask]:
    """Put a task's models on a ledger that starts empty, unless a folder keeps it, so that a drifted model shows.

    `budget` caps calls, tokens or usd. It takes the place of the task's own.
    """
    caps = {name: most for name, most in (budget or {}).items() if most is not None}
    if caps:
        loaded.cap = Spend(**dict.fromkeys(("calls", "tokens", "usd"), math.inf) | caps)
    for spec in map(loaded.task.model_for, loaded.task.named_models()):
        if "usd" in caps and price_of(spec) is None:
            raise InputError(
                f"--budget-usd cannot hold for {name_of(spec)}, whose price is unknown. Cap calls or tokens."
            )
    try:
        with (
            RunFolder(ledger).locked() if ledger else contextlib.nullcontext(),
            connect(loaded, RunFolder(ledger).ledger if ledger else None, Progress(show=progress)) as connected,
        ):
            yield connected
    except BudgetExhausted:
        passed = " or ".join(f"--budget-{name} {most:g}" for name, most in caps.items()) or "the task's budget"
        kept = "finished calls are kept" if ledger else "give it a ledger folder too, or no call is kept"
        raise BudgetExhausted(
            f"The next call could pass {passed}. Raise it and run the same command; {kept}."
        ) from None


def restore(connected: ConnectedTask, run: Path, candidate: str | None = None) -> Program:
    """A run's recommended program or named candidate, on a task's code and models."""
    saved, loaded = read_program(run, candidate), connected.loaded
    check = loaded.check if saved.needs_check or saved.rules else None
    others = {name: connected.model_named(name, "task") for name in saved.model_names() if name not in ROLES}
    lms = connected.plain.lms | others
    return restore_program(saved, str(run), lms=lms, check=check, signature=loaded.signature, module=connected.module)


def rows_unseen(program: Program, rows: Sequence[Any]) -> list[Any]:
    """The rows that the program does not hold as demos or in a pool of them, and was not fitted on."""
    demos = [demo for predictor in program.predictors() for demo in predictor.demos]
    demos += [row for part in program.leaves() if part.layout.pool for row in part.layout.pool.rows]
    names = list(program.signature.input_fields)

    def key(row: Any) -> str:
        return identity(dspy.Example({name: row[name] for name in names if name in row}).with_inputs(*names))

    shown = set(map(key, demos))
    for weights in filter(None, (part.layout.weights for part in program.leaves())):
        rows = [row for row in rows if not weights.has_learned([to_plain(row.get(name)) for name in names])]
    return [row for row in rows if key(row) not in shown]


def table_of(loaded: LoadedTask, data: Any) -> Table:
    expected = [loaded.task.data.columns.get(name, name) for name in loaded.signature.fields]
    return open_table(data, Path.cwd(), expected, loaded.task.data.encoding)


def rows_of(loaded: LoadedTask, table: Table, *, labels: bool) -> list[Any]:
    columns, signature = loaded.task.data.columns, loaded.signature
    if labels and (loaded.task.data.skip_unlabelled or is_chat(signature)):
        table = labelled_part(table, signature, columns, loaded.warn) or table
    exact = labels and loaded.metric_spec.exact_labels
    rows = make_rows(table, signature, columns, labels=labels, exact=exact, group=loaded.task.data.group_column)
    mark_groups(rows, loaded.task.data)
    return rows


READING = "context, question -> answer"


def refuse_options(folder: str | Path, model: Mapping[str, Any] | None, candidate: str | None) -> None:
    if candidate or any(value is not None for value in (model or {}).values()):
        raise InputError(f"{folder} is a trained program, and its own model. Drop the model and candidate options.")
