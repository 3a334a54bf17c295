"""Running a program with no DSPy: what an exported file does when it is called."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from burnish.runtime.cells import cell_at, rows_in, sent_cell, unpacked
from burnish.runtime.chat import ROW_KEYS, chat_inputs, request_in
from burnish.runtime.client.completions import read_completion
from burnish.runtime.client.faults import RetryableError
from burnish.runtime.client.room import PaddedRequest
from burnish.runtime.client.servers import Servers
from burnish.runtime.errors import BurnishError, InputError
from burnish.runtime.loop import Answer, BadCheckResult, Check, Job, Trajectory, read_answer
from burnish.runtime.messages import Reply
from burnish.runtime.plan import Plan, adrive, drive, steps_of
from burnish.runtime.prompts import Step, as_text, build_request
from burnish.runtime.replies.values import is_nullable, read_value
from burnish.runtime.results import MarkedRows, ids_of, result_of
from burnish.runtime.threads import in_thread

Complete = Callable[..., Any]
_TRUTHS = {
    **dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True),
    **dict.fromkeys(("0", "off", "f", "false", "n", "no"), False),
}


def _answer_from(asked: tuple[Job, Step], result: Any) -> Answer:
    """A Reply, or what a caller's `complete` gave: text, a pair of text and finish reason, or a chat completion."""
    job, step = asked
    if not isinstance(result, Reply):
        result = result.model_dump() if hasattr(result, "model_dump") else result
        if not isinstance(result, dict):
            text, reason = result if isinstance(result, tuple) else (result, None)
            result = {"choices": [{"message": {"content": text}, "finish_reason": reason}]}
        request = build_request(job.prompts, step)
        try:
            result = PaddedRequest(request).answer(read_completion("The model", request, result))
        except RetryableError as error:
            result = Reply(stop="length", problem="failed", cause=error.cause)
    return read_answer(job.prompts, step, result)


def _read_cell(cell: Any, schema: dict[str, Any]) -> Any:
    """A cell as its field's type. Unlike a model's reply, a cell must be the value and nothing more."""
    options = [option for option in schema.get("anyOf", [schema]) if option != {"type": "null"}]
    blank = cell is None or (isinstance(cell, str) and not cell.strip())
    if blank and is_nullable(schema):
        return None
    if options == [{"type": "string"}] and cell is not None:
        return as_text(cell)
    kinds = {option.get("type") for option in options}
    if isinstance(cell, str) and kinds == {"boolean"}:
        cell = _TRUTHS.get(cell.strip().lower())
        if cell is None:
            raise ValueError("neither true nor false")
    elif isinstance(cell, str) and kinds <= {"integer", "number"}:
        cell = int(cell) if cell.strip().lstrip("+-").isdecimal() else float(cell)
    return read_value(cell, schema)


@dataclass
class Standalone:
    """A plan with its `models`, and the `columns` of its inputs. The `check` marks the answers that fail it."""

    plan: Plan
    models: dict[str, Any]
    columns: dict[str, str]
    check: Check | None = None

    def __post_init__(self) -> None:
        self.servers, self.task = Servers(self.models), self.plan.prompts["draft"]

    def run(self, inputs: dict[str, Any], complete: Complete | None, base_url: str | None) -> Any:
        def ask(asked: tuple[Job, Step]) -> Answer:
            return _answer_from(asked, self._send(asked, complete, base_url))

        plain = self._plain(inputs)
        return self._result(plain, drive(steps_of(self.plan, plain), ask))

    async def arun(self, inputs: dict[str, Any], complete: Complete | None, base_url: str | None) -> Any:
        async def ask(asked: tuple[Job, Step]) -> Answer:
            result = await in_thread(lambda: self._send(asked, complete, base_url))
            return _answer_from(asked, await result if hasattr(result, "__await__") else result)

        plain = self._plain(inputs)
        return self._result(plain, await adrive(steps_of(self.plan, plain), ask))

    def _plain(self, inputs: dict[str, Any]) -> Any:
        is_chat = self.task.is_chat  # an SDK's message has empty fields, which were never sent
        plain = json.loads(
            json.dumps(inputs, default=lambda model: model.model_dump(mode="json", exclude_unset=is_chat))
        )
        return chat_inputs(plain) if is_chat else plain

    def _send(self, asked: tuple[Job, Step], complete: Complete | None, base_url: str | None) -> Any:
        job, step = asked
        model, request = job.prompts[step.role].model, build_request(job.prompts, step)
        if complete is None:
            return self.servers.send(model, request, base_url)
        return complete(**self.servers.body(model, request))

    def _result(self, inputs: dict[str, Any], path: Trajectory) -> Any:
        names = [item.name for item in self.task.outputs]
        return result_of(path, names, inputs, self.check, loop_checks=self.plan.check is not None)

    def _inputs(self, row: Any, number: int) -> dict[str, Any]:
        if self.task.is_chat:
            try:
                return request_in({name: unpacked(cell_at(row, self.columns.get(name, name))) for name in ROW_KEYS})
            except InputError as error:
                raise InputError(f"Row {number}: {error}") from None
        inputs = {}
        for item in self.task.inputs:
            try:
                cell = cell_at(row, self.columns.get(item.name, item.name))
                cell = cell_at(row, item.name) if cell is None else cell
                inputs[item.name] = _read_cell(sent_cell(cell, item), item.schema)
            except ValueError:
                raise InputError(f'Row {number} has no usable "{item.name}". Add it, or mend its value.') from None
        return inputs

    def _run_row(self, number: int, inputs: dict[str, Any], base_url: str | None) -> Any:
        try:
            return self.run(inputs, None, base_url)
        except BadCheckResult as error:
            raise InputError(f"Row {number}: {error}") from None
        except SystemExit:  # it would end the file early, and perhaps as a success
            raise InputError(f"Row {number}: the check called sys.exit. Make it return a score instead.") from None

    def main(self) -> int:
        """Answer a file of rows: one JSON line of outputs for each, in order."""
        import argparse

        parser = argparse.ArgumentParser(description=self.main.__doc__)
        parser.add_argument("--input", required=True, help="JSON Lines, a JSON list, CSV or TSV, in UTF-8")
        parser.add_argument("--id", metavar="COLUMN", help="a column to copy into each line")
        parser.add_argument("--base-url", help="an OpenAI-compatible server, for every role")
        parser.add_argument("--model", help="another name for the task model")
        parser.add_argument("--api-key-env", help="the variable that holds the key")
        parser.add_argument("--concurrency", type=int, default=8)
        options = parser.parse_args()
        from concurrent.futures import ThreadPoolExecutor

        task_model = self.models.get(self.task.model, {}).get("model")
        for model in self.models.values():
            model["model"] = options.model if options.model and model["model"] == task_model else model["model"]
            model["api_key_env"] = options.api_key_env or model["api_key_env"]
        pool, marked = ThreadPoolExecutor(max(options.concurrency, 1)), MarkedRows()
        try:
            rows = list(rows_in(options.input))
            inputs = {number: self._inputs(row, number) for number, row in enumerate(rows, start=1)}
            ids = ids_of(rows, options.id, [item.name for item in self.task.outputs])
            results = pool.map(lambda number: self._run_row(number, inputs[number], options.base_url), inputs)
            for number, carried, result in zip(inputs, ids, results, strict=True):
                marked.add(f"row {number}", result)
                print(json.dumps(carried | result), flush=True)
        except BurnishError as error:
            print(f"Error: {error}", file=sys.stderr)
            return error.exit_code
        except BrokenPipeError:  # the reader, such as head, has enough
            sys.stdout = None
            return 141
        except KeyboardInterrupt:
            return 130
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            marked.report()
        return 0
