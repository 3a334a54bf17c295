"""An agent's tools on the ledger, so that neither a resume nor another candidate repeats what one has done."""

import asyncio
import copy
import hashlib
import inspect
import json
import time
from typing import Any

import dspy
import pydantic

from burnish.models.ledger import Ledger
from burnish.models.spend import Spend
from burnish.programs.agents import FINAL_TOOL
from burnish.programs.program import shared_parts
from burnish.runtime.messages import Reply, turn
from burnish.signatures.fields import to_plain

_CLAIM = Spend(calls=1)  # it is given back, since a tool is no model call


def with_kept_tools(module: Any, ledger: Ledger) -> Any:
    """A copy of a module whose tools run once for each query and arguments."""
    shared = shared_parts(module)
    tools = {key: it for key, it in shared.items() if isinstance(it, dspy.Tool) and it.name != FINAL_TOOL}
    return copy.deepcopy(module, shared | {key: _kept(tool, ledger) for key, tool in tools.items()})


def _kept(tool: Any, ledger: Ledger) -> Any:
    def outcome(arguments: dict[str, Any]) -> Reply:
        try:
            result = tool.func(**arguments)
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except Exception as error:  # it may have acted before it failed
            return Reply(problem="raised", cause=f"{type(error).__name__}: {error}")
        return Reply(turn("tool", json.dumps(to_plain(result))))

    def obtain(key: str, use: str, arguments: dict[str, Any]) -> Reply:
        while not isinstance(found := ledger.find(key), Reply):
            if not found and ledger.reserve(key, "tool", use, _CLAIM):
                ledger.settle(key, _CLAIM, outcome(arguments))
            else:  # another worker is running it
                time.sleep(0.05)
                ledger.take_over()
        return found

    def run(**arguments: Any) -> Any:
        use = dspy.settings.tool_uses.next(tool.name, to_plain(arguments))
        key = hashlib.sha256(use.encode()).hexdigest()
        reply = ledger.once(key, lambda: obtain(key, use, arguments))
        if reply.problem:
            raise RuntimeError(reply.cause)
        kind = inspect.signature(tool.func, eval_str=True).return_annotation
        is_model = isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)
        return kind.model_validate_json(reply.text) if is_model else json.loads(reply.text)

    return tool.model_copy(update={"func": run})
