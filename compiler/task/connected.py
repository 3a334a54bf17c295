"""A loaded task with its models on an open ledger."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from burnish.evals.evaluator import Evaluator
from burnish.evals.metrics.reference import agreement
from burnish.models.ledger import Ledger
from burnish.models.model import Model
from burnish.models.roles import ModelPool, is_embedded, may_charge, price_of
from burnish.models.spec import ModelRole
from burnish.optimizers.candidate import PLAIN
from burnish.optimizers.factory import Demos, ProgramFactory
from burnish.optimizers.students import priced
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.kept_tools import with_kept_tools
from burnish.programs.methods import Direct
from burnish.programs.program import Program, clone
from burnish.programs.wrapped import configured_adapter
from burnish.runtime.chat import shared_opening
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.user_prompt import UserPrompt
from burnish.signatures.fields import is_chat
from burnish.task.loaded import LoadedTask
from burnish.task.models import with_model
from burnish.task.progress import Progress
from burnish.task.schema import ROLES


@dataclass
class ConnectedTask:
    loaded: LoadedTask
    ledger: Ledger
    pool: ModelPool
    lms: dict[ModelRole, Model]
    progress: Progress

    @property
    def threads(self) -> int:
        """More threads than calls in flight, since many only wait for a call that another is making.

        The embedded engine gets one thread a stream. With more, a loop's next round queues behind other rows, which
        make the stream forget its conversation.
        """
        task = self.loaded.task
        for_each_call = 8 if self.ledger.database.shared else 1 if is_embedded(task.models["task"]) else 4
        return min(task.concurrency * for_each_call, 512)

    def evaluator(self, rows: list[Any]) -> Evaluator:
        """`rows` tell the `choice` metric which labels there are."""
        metric = self.loaded.metric(rows, self.lms["judge"])
        return Evaluator(
            agreement(metric, self.plain) if self.loaded.by_reference else metric,
            threads=self.threads,
            repeats=self.loaded.task.repeats,
            shuffle=self.ledger.database.shared,
            on_row=lambda done, total: self.progress.advance(done, total, self.ledger),
            weigh=self.loaded.weigh,
        )

    @cached_property
    def plain(self) -> Program:
        """The task as the user gave it: one call, or one pass of their module."""
        return self.plain_with(self.loaded.prompt)

    def plain_with(self, prompt: UserPrompt | None) -> Program:
        loaded = self.loaded
        lms: dict[str, Model] = {role: lm for role, lm in self.lms.items() if role != "judge"}
        has_musts = isinstance(loaded.task.check, list) and any("must" in entry for entry in loaded.task.check)
        shared: dict[str, Any] = {"check": loaded.check if has_musts else None, "lms": lms, "demos": self._demos}
        if loaded.module is None:
            plain = Direct(loaded.signature, prompt=prompt, **shared)
            plain.layout = replace(plain.layout, constrained=not (prompt and loaded.withholds_schema))
            return plain
        return Direct(self.module, signature=loaded.signature, adapter=configured_adapter(), **shared)

    @cached_property
    def module(self) -> Any:
        """The task's module. A ledger that keeps replies keeps its tools' results too."""
        module = self.loaded.module
        return with_kept_tools(module, self.ledger) if self.loaded.is_agent and self.ledger.remembers else module

    @property
    def _demos(self) -> Demos:
        return dict(self.loaded.task.demos.items())

    @cached_property
    def factory(self) -> ProgramFactory:
        """Every candidate's requests carry cache marks, but those of the task as the user gave it."""
        if is_chat(self.loaded.signature):
            self.plain.layout = replace(self.plain.layout, shared=shared_opening(self.loaded.splits.validation))
        factory = ProgramFactory(self.plain, self.loaded.traits, self._demos, self.model_named)
        factory.build(PLAIN)
        factory.plain = clone(self.plain)
        factory.plain.layout = replace(self.plain.layout, cache_marks=True)
        return factory

    @cached_property
    def training(self) -> Training:
        """All that a search may see. It has no test row."""
        splits, loaded = self.loaded.splits, self.loaded
        evaluator = self.evaluator(splits.train + splits.validation)
        known = Training(splits.train, splits.validation, evaluator, loaded.traits, seed=loaded.task.seed)
        return replace(known, by_reference=loaded.by_reference)

    @cached_property
    def named(self) -> dict[str, Model]:
        """Each role's model and each alternative, by its name under `models`."""
        alternatives = {name: self.model_named(name, "task") for name in self.loaded.task.alternatives}
        return alternatives | {str(role): lm for role, lm in self.lms.items()}

    @property
    def in_dollars(self) -> bool:
        return priced([lm for name, lm in self.named.items() if name != "judge"])

    def model_named(self, name: str, role: str) -> Model:
        """A model to play a role: one under the task's `models`, or else any other by its own name."""
        task = self.loaded.task
        listed = name in (*ROLES, *task.alternatives)
        spec = task.model_for(name, role) if listed else with_model(task, {"model": name}).models["task"]
        cap = self.ledger.cap
        if (
            not listed
            and may_charge(spec)
            and min(cap.calls, cap.tokens, cap.usd if price_of(spec) else math.inf) == math.inf
        ):
            raise InputError(f"{name} may charge, and no cap in the task's budget holds for it. Cap calls or tokens.")
        return self.pool.model(spec)


@contextlib.contextmanager
def connect(
    loaded: LoadedTask,
    location: Ledger | Path | str | None = None,
    progress: Progress | None = None,
    account: str = "run",
) -> Iterator[ConnectedTask]:
    """Open a ledger, unless one is given, and put the task's models on it. It is closed at the end."""
    ledger = location if isinstance(location, Ledger) else Ledger(location, cap=loaded.cap, account=account)
    try:
        pool = ModelPool(ledger, loaded.task.concurrency, loaded.task.base)
        lms = {role: pool.model(loaded.task.model_for(role)) for role in ROLES}
        yield ConnectedTask(loaded, ledger, pool, lms, progress or Progress())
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
