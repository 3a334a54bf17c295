"""A run's program, answering one query at a time for many clients. Nothing is kept from one query to the next."""

import contextlib
import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dspy

from burnish.evals.evaluator import blame
from burnish.models.ledger import Ledger
from burnish.models.roles import is_embedded, may_charge, name_of, price_of
from burnish.models.spend import UNLIMITED, Spend
from burnish.models.spend_cap import SpendCap
from burnish.programs.query import given_inputs
from burnish.programs.saved import save_program
from burnish.run.opened import READING, load_source, refuse_options, restore
from burnish.run.programs import is_trained, load, read_program
from burnish.run.traffic import Record, TrafficLog, program_id
from burnish.runtime.errors import BudgetExhausted, InputError, ModelError, Outage
from burnish.runtime.loop import Trajectory
from burnish.runtime.messages import turn
from burnish.runtime.results import CUT_OFF, ERROR, FAILED_CHECK, result_of
from burnish.runtime.rules.check import Rules
from burnish.serve.errors import Failure
from burnish.signatures.fields import is_chat, to_plain
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask

log = logging.getLogger("burnish")

_REPEAT_SECONDS = 10.0  # an outage fails every request, and the operator needs to read of it only so often

# From inputs to the outputs that `burnish run` prints, and the way to them if a loop found them.
Respond = Callable[[dict[str, Any]], tuple[dict[str, Any], Trajectory | None]]


@dataclass
class Service:
    """`signature` is the task's. `program` names the program in the log, which also has the `rules` passed.

    `abandoned` says that the server stopped while a thread was still at work on a query.
    """

    name: str
    signature: Any
    program: str
    respond: Respond
    ledger: Ledger
    traffic: TrafficLog | None
    rules: Rules | None = None
    abandoned: bool = False
    _warned: dict[str, float] = field(default_factory=dict)

    def answer(self, inputs: dict[str, Any]) -> Record:
        """The record of an answered query. Any other raises Failure. Both are logged."""
        record = Record(id=secrets.token_hex(12), time=datetime.now(UTC), program=self.program, seconds=0)
        started = time.monotonic()
        with dspy.context(trace=None, disable_history=True), dspy.track_usage() as usage:
            failure = self._fill(record, inputs)
        calls = [call for calls in usage.usage_data.values() for call in calls]
        record.calls, record.seconds = len(calls), round(time.monotonic() - started, 4)
        record.input_tokens = sum(call.get("prompt_tokens") or 0 for call in calls)
        record.output_tokens = sum(call.get("completion_tokens") or 0 for call in calls)
        record.error = failure.code if failure else None
        if self.traffic:
            self.traffic.write({name: to_plain(value) for name, value in inputs.items()}, record)
        if failure:
            raise failure
        return record

    def _fill(self, record: Record, inputs: dict[str, Any]) -> Failure | None:
        try:
            outputs, path = self.respond(inputs)
            if path and self.traffic and self.rules:
                record.rules = self._passed(self.rules, inputs, path, FAILED_CHECK not in outputs)
        except (Exception, SystemExit) as error:
            return self._failure(error, record.id)
        if path:
            record.stopped, record.usd = path.stopped, path.usd
            last = path.calls[-1].problem if path.calls else None
            if path.outputs is None and is_chat(self.signature) and last in ("empty", "cut_off", "thinking", "refused"):
                # An agent is given the empty turn that its model gave.
                outputs = {name: outputs[name] for name in outputs.keys() & {ERROR, CUT_OFF}}
                outputs["reply"] = turn("assistant", "")
            # After a failed call a loop falls back on a draft that it had rejected, which is not the program's answer.
            elif path.outputs is None or last == "failed":
                if cause := next((call.cause for call in path.calls if call.problem == "failed"), None):
                    self._tell("failed", f"request {record.id}: {cause}")
                return _unanswered(path)
        record.outputs = outputs
        return None

    def _passed(self, rules: Rules, inputs: dict[str, Any], path: Trajectory, is_unmarked: bool) -> list[bool | None]:
        if is_unmarked and path.outputs is not None and not rules.questions:
            return [True] * len(rules.rules)
        with contextlib.suppress(Exception, SystemExit):  # a faulty function has marked the answer already
            given = to_plain(given_inputs(self.signature, inputs))
            return replace(rules, replies=path.replies).passed(given, path.answer.outputs)
        return []

    def _failure(self, error: Exception | SystemExit, request: str) -> Failure:
        """The cause goes only to the operator: it may name a private server, or quote another user's text."""
        row = dspy.Example()
        row._where = f"request {request}"
        cause = blame(error, row, "program")
        if isinstance(cause, BudgetExhausted):
            failure = Failure("insufficient_quota", "The server has reached its spend cap.")
            told = "The spend cap is reached, so queries are refused. Start the server again to renew it."
        elif isinstance(cause, ModelError | Outage | dspy.LMError):
            failure, told = Failure("model_error", "A model failed. The server's output has the cause."), str(cause)
        else:
            failure, told = Failure("program_error", "The task's code failed. See the server's output."), str(cause)
        self._tell(failure.code, told)
        return failure

    def _tell(self, subject: str, message: str) -> None:
        if time.monotonic() - self._warned.get(subject, -math.inf) > _REPEAT_SECONDS:
            self._warned[subject] = time.monotonic()
            log.warning("%s", "".join(c if c.isprintable() else " " for c in message))


def _unanswered(path: Trajectory) -> Failure:
    problems = [call.problem for call in path.calls if call.problem]
    if "failed" in problems:
        return Failure("model_error", "A model failed on this query, on every try.")
    if problems and set(problems) == {"overflow"}:
        return Failure("context_length_exceeded", "The inputs are too long for the model's context. Send less.")
    if path.withheld and path.answer.draft.strip():
        return Failure("broken_rule", "The answer did not pass a rule that it must, so it is withheld.")
    # The reply itself is not quoted, since a model may repeat the demos that it was shown.
    return Failure("unreadable_reply", f"The model gave no answer ({', '.join(dict.fromkeys(problems))}).")


@contextlib.contextmanager
def open_service(
    run: Path,
    *,
    concurrency: int,
    model: Mapping[str, Any] | None = None,
    candidate: str | None = None,
    cap: Spend = UNLIMITED,
    log_file: Path | None = None,
) -> Iterator[Service]:
    """A run's program, or a task's baseline.

    `concurrency` is the most calls in flight to the models. The task's own, and its budget, were the compile's.
    """
    if not run.exists():
        raise InputError(f"There is no run at {run}. Give a task file, or the folder that `burnish compile` wrote.")
    traffic = TrafficLog(log_file) if log_file else None
    with contextlib.closing(SpendCap(cap)) as ledger:
        if is_trained(run):
            refuse_options(run, model, candidate)
            yield Service(run.resolve().name, dspy.Signature(READING), "trained", _trained(run), ledger, traffic)
            return
        task = load_source(run, model, candidate).task
        # The embedded engine holds a context in memory for each call in flight.
        most = (
            min(concurrency, task.concurrency) if any(map(is_embedded, task.named_models().values())) else concurrency
        )
        models = {role: spec for role, spec in task.models.items() if role != "judge"}
        loaded = LoadedTask(task.model_copy(update={"concurrency": most, "models": models}))
        with connect(loaded, ledger) as connected:
            program = restore(connected, run, candidate) if run.is_dir() else connected.plain
            saved = read_program(run, candidate) if run.is_dir() else save_program(program, task.name)
            check = loaded.check or program.check
            for spec in map(task.model_for, saved.model_names()):
                if cap.usd < math.inf and price_of(spec) is None:
                    raise InputError(
                        f"--budget-usd cannot hold for {name_of(spec)}, whose price is unknown. "
                        "Use --budget-tokens or --budget-calls."
                    )
                if cap == UNLIMITED and may_charge(spec):
                    loaded.warn("A model may charge, and nothing caps the spend. Set one with --budget-usd.")

            def respond(inputs: dict[str, Any]) -> tuple[dict[str, Any], Trajectory]:
                path, given = program(**inputs).trajectory, to_plain(given_inputs(program.signature, inputs))
                return result_of(path, (), given, check, loop_checks=program.needs_check()), path

            yield Service(task.name, loaded.signature, program_id(saved, task), respond, ledger, traffic, loaded.rules)


def _trained(run: Path) -> Respond:
    program, lock = load(run), threading.Lock()

    def respond(inputs: dict[str, Any]) -> tuple[dict[str, Any], None]:
        with lock:  # one query already uses every core
            found = program(**inputs)
        return {"answer": found.answer, "notes": found.notes}, None

    return respond
