"""Running a user's module with no model behind it, to see what it would send."""

import contextlib
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, cast

import dspy

from burnish.models.metered import MeteredBackend
from burnish.models.model import Model
from burnish.runtime.messages import Reply, Request
from burnish.runtime.prompts import Prompt


class _Seen(BaseException):
    """Not an Exception, which a module that retries would catch."""


def stand_in(name: str, prompt: Prompt, reply: Callable[[Request], Reply], *, calls_tools: bool = True) -> Model:
    """A model with a prompt's settings, and no ledger, so that `reply` is given every request."""
    backend = cast(MeteredBackend, SimpleNamespace(ask=reply))
    return Model(name, backend, max_tokens=prompt.max_tokens, temperature=prompt.temperature, calls_tools=calls_tools)


def first_sent(program: Any, module: Any, inputs: Mapping[str, Any]) -> Request | None:
    """What `module` sends first, as a part of `program`. It is stopped there. None if it asks no model."""
    sent: list[Request] = []

    def stop(request: Request) -> Reply:
        sent.append(request)
        raise _Seen

    own = program.lm_for("draft")
    lm = stand_in(own.model, program.prompts()["draft"], stop, calls_tools=own.supports_function_calling)
    settings = {"lm": lm, "adapter": program.adapter, "trace": [], "warn_on_type_mismatch": False}
    with contextlib.suppress(_Seen), dspy.context(**settings):
        module(**inputs)
    return sent[0] if sent else None
