"""A loaded task with its models on an open ledger."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from burnish.evals.evaluator import Evaluator
from burnish.models.ledger import Ledger
from burnish.models.model import Model
from burnish.models.roles import ModelPool
from burnish.optimizers.workshop import Workshop
from burnish.programs.methods import Direct
from burnish.runtime.errors import ModelError
from burnish.signatures.model_spec import ModelRole
from burnish.task.loaded import ROLES, LoadedTask
from burnish.text.progress import Progress


@dataclass
class ConnectedTask:
    """A loaded with its models on an open ledger."""

    loaded: LoadedTask
    ledger: Ledger
    pool: ModelPool
    lms: dict[ModelRole, Model]
    progress: Progress

    @property
    def threads(self) -> int:
        """More threads than calls in flight, since many only wait for a call that another is making."""
        return min(self.loaded.task.concurrency * (8 if self.ledger.database.shared else 4), 512)

    def evaluator(self, rows: list[Any]) -> Evaluator:
        """`rows` tell the `choice` metric which labels there are."""
        return Evaluator(
            self.loaded.metric(rows, self.lms["judge"]),
            threads=self.threads,
            repeats=self.loaded.task.repeats,
            shuffle=self.ledger.database.shared,
            on_row=lambda done, total: self.progress.advance(done, total, self.ledger),
        )

    @cached_property
    def workshop(self) -> Workshop:
        loaded, task = self.loaded, self.loaded.task
        lms: dict[str, Any] = {role: lm for role, lm in self.lms.items() if role != "judge"}
        source = loaded.signature if loaded.module is None else loaded.module
        demos: Any = task.demos
        plain = Direct(source, signature=loaded.signature, lms=lms, demos=demos)
        return Workshop(
            plain, loaded.check, task.aspects, task.scale, loaded.metric_spec.votes_by, loaded.context, demos
        )


@contextlib.contextmanager
def connect(
    loaded: LoadedTask, location: Path | str | None = None, progress: Progress | None = None, account: str = "run"
) -> Iterator[ConnectedTask]:
    """Open a ledger, and put the task's models on it."""
    ledger = Ledger(location, cap=loaded.cap, account=account)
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
