"""A task with everything that it names loaded and checked: code, rows and models. No model is called here."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import dspy

from burnish.evals import sandbox, scorers
from burnish.evals.evaluator import Evaluator
from burnish.evals.scorers import Metric
from burnish.evals.splits import Splits, load_splits
from burnish.models.ledger import Ledger
from burnish.models.model import Model
from burnish.models.roles import Pool, may_charge, name_of, price_of
from burnish.models.spend import Spend
from burnish.optimizers.space import Space
from burnish.optimizers.workshop import Workshop
from burnish.programs.methods import Direct
from burnish.progress import Progress
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.loop import Check
from burnish.signatures.fields import task_signature
from burnish.signatures.schemas import Schema, read_schema, with_schema
from burnish.signatures.task import ModelRole, Task
from burnish.signatures.task_file import read_task
from burnish.signatures.user_code import load_object, split_reference

log = logging.getLogger("burnish")

ROLES: tuple[ModelRole, ...] = get_args(ModelRole)
DEFAULT_USD, DEFAULT_TOKENS = 5.0, 2_000_000


def as_task(task: Task | str | Path) -> Task:
    return task if isinstance(task, Task) else read_task(task)


class Workspace:
    """Each part is loaded when it is first needed, so `burnish run` never opens the task's data."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.warnings: list[str] = []
        if task.runs_code:
            sandbox.require_permission()

    def warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                log.warning("%s", message)

    def _code(self, key: str) -> Any:
        value = getattr(self.task, key)
        found = load_object(value, self.task.base, self.task.where(key)) if isinstance(value, str) else value
        if found is not None and not callable(found):
            raise InputError(f"{self.task.where(key)} names a {type(found).__name__}. Name a function or a class.")
        return found

    @cached_property
    def schemas(self) -> dict[str, Schema]:
        task = self.task
        return {name: read_schema(item, task.base, task.where("schemas", name)) for name, item in task.schemas.items()}

    @cached_property
    def signature(self) -> Any:
        task = self.task
        in_file = isinstance(task.signature, str) and split_reference(task.signature)
        signature = task_signature(
            self._code("signature") if in_file else task.signature, task.instruction, task.where("signature")
        )
        for name, schema in self.schemas.items():
            if name not in signature.output_fields:
                outputs = ", ".join(signature.output_fields)
                raise InputError(f"{task.where('schemas', name)} is not an output. Choose from: {outputs}.")
            signature = with_schema(signature, name, schema)
        if task.context and task.context not in signature.input_fields:
            raise InputError(
                f'{task.where("context")} has "{task.context}". Name an input: {", ".join(signature.input_fields)}.'
            )
        return signature

    @cached_property
    def check(self) -> Check | None:
        return self._code("check")  # type: ignore[no-any-return]

    @cached_property
    def module(self) -> Any:
        found, place = self._code("module"), self.task.where("module")
        try:
            module = found if found is None or isinstance(found, dspy.Module) else found()
        except Exception as error:
            raise InputError(f"{place} cannot be built with no arguments ({type(error).__name__}: {error}).") from None
        if module is not None and not isinstance(module, dspy.Module):
            raise InputError(f"{place} must name a dspy.Module, its class, or a function that returns one.")
        if module is not None and any(predictor.lm for predictor in module.predictors()):
            raise InputError(
                f"{place} sets its own LM, whose calls would escape the budget. Name it under models instead."
            )
        return module

    @cached_property
    def metric_name(self) -> str | None:
        """The built-in metric, or None for the user's own. With a check and no labels, the default is the check."""
        task = self.task
        if "metric" not in task.model_fields_set and task.check is not None:
            rows = load_splits(task, self.signature, labels=False).test
            return "exact_match" if self.has_labels(rows) else "check"
        return task.metric if isinstance(task.metric, str) and ":" not in task.metric else None

    @property
    def needs_labels(self) -> bool:
        return self.metric_name in scorers.NEED_LABELS

    def has_labels(self, rows: list[Any]) -> bool:
        return any(name in row for row in rows for name in self.signature.output_fields)

    @cached_property
    def splits(self) -> Splits:
        splits = load_splits(self.task, self.signature, labels=self.needs_labels)
        self.warn(*splits.notes)
        return splits

    def metric(self, rows: list[Any], judge: Any) -> Metric:
        name, task = self.metric_name, self.task
        if name is None:
            return self._code("metric")  # type: ignore[no-any-return]
        if name == "judge":
            return scorers.Judge(task.judge or self.signature.instructions, self.signature, judge)
        if name == "check":
            if self.check is None:
                raise InputError(
                    f"{task.where('metric')} is check, and the task has no check. Add check: file.py:function."
                )
            return scorers.by_check(self.check, self.signature)
        return (
            scorers.by_coverage(self.signature) if name == "coverage" else scorers.by_labels(name, self.signature, rows)
        )

    @cached_property
    def context(self) -> str | None:
        inputs = self.signature.input_fields
        return self.task.context or ("context" if "context" in inputs and len(inputs) > 1 else None)

    @cached_property
    def space(self) -> Space:
        wrapped = self.module is not None and not isinstance(self.module, dspy.Predict)
        try:
            space = Space(
                self.task.search,
                has_check=self.check is not None,
                has_context=bool(self.context),
                wrapped=wrapped,
            )
        except InputError as error:
            key = str(error).split()[0].rstrip(":")
            raise InputError(self.task.where(*key.split(".")) + str(error).removeprefix(key)) from None
        self.warn(*space.notes)
        if wrapped:
            self.warn("Each round of a loop runs the whole module again, and its tools with it.")
        return space

    @cached_property
    def cap(self) -> Spend:
        """The budget. A model that may charge never runs without one."""
        budget, specs = self.task.budget, [self.task.model_for(role) for role in ROLES]
        calls, tokens, usd = budget.calls, budget.tokens, budget.usd
        unpriced = [spec for spec in specs if price_of(spec) is None]
        if usd is not None and unpriced:
            place = self.task.where("budget", "usd")
            problem = f"{place} cannot hold for {name_of(unpriced[0])}, whose price is unknown"
            if any(map(may_charge, unpriced)) or (calls is None and tokens is None):
                raise InputError(f"{problem}. Give the model a price, or cap calls or tokens instead.")
            self.warn(f"{problem}; the other caps do.")
        if calls is None and tokens is None and usd is None and any(map(may_charge, specs)):
            tokens, usd = (DEFAULT_TOKENS, None) if unpriced else (None, DEFAULT_USD)
            limit = f"{DEFAULT_TOKENS:,} tokens" if unpriced else f"${DEFAULT_USD:.0f}"
            self.warn(
                f"The task has no budget and its model may charge, so spending is capped at {limit}. "
                "Set budget: to change that."
            )
        return Spend(*(math.inf if value is None else value for value in (calls, tokens, usd)))

    @contextlib.contextmanager
    def connect(
        self, location: Path | str | None = None, progress: Progress | None = None, account: str = "run"
    ) -> Iterator["Session"]:
        """Open a ledger, and put the task's models on it."""
        ledger = Ledger(location, cap=self.cap, account=account)
        try:
            pool = Pool(ledger, self.task.concurrency, self.task.base)
            lms = {role: pool.model(self.task.model_for(role)) for role in ROLES}
            yield Session(self, ledger, pool, lms, progress or Progress())
        except ModelError:
            ledger.forget_overflows()  # the cure may be a larger context behind the same URL
            raise
        finally:
            ledger.stopping.set()
            # After Ctrl-C, replies that are about to arrive are paid for already, and are worth a short wait.
            deadline = time.monotonic() + 2
            while ledger.busy and time.monotonic() < deadline:
                time.sleep(0.02)
            ledger.close()


@dataclass
class Session:
    """A workspace with its models on an open ledger."""

    workspace: Workspace
    ledger: Ledger
    pool: Pool
    lms: dict[ModelRole, Model]
    progress: Progress

    @property
    def threads(self) -> int:
        """More threads than calls in flight, since many only wait for a call that another is making."""
        return min(self.workspace.task.concurrency * (8 if self.ledger.database.shared else 4), 512)

    def evaluator(self, rows: list[Any]) -> Evaluator:
        """`rows` tell the `choice` metric which labels there are."""
        return Evaluator(
            self.workspace.metric(rows, self.lms["judge"]),
            threads=self.threads,
            repeats=self.workspace.task.repeats,
            shuffle=self.ledger.database.shared,
            on_row=lambda done, total: self.progress.advance(done, total, self.ledger),
        )

    @cached_property
    def workshop(self) -> Workshop:
        workspace, task = self.workspace, self.workspace.task
        lms: dict[str, Any] = {role: lm for role, lm in self.lms.items() if role != "judge"}
        source = workspace.signature if workspace.module is None else workspace.module
        demos: Any = task.demos
        plain = Direct(source, signature=workspace.signature, lms=lms, demos=demos)
        compare = workspace.metric_name if workspace.metric_name in ("number", "choice") else None
        return Workshop(plain, workspace.check, task.aspects, task.scale, compare or "text", workspace.context, demos)
