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


def stand_in(name: str, prompt: Prompt, reply: Callable[[Request], Reply]) -> Model:
    """A model with a prompt's settings, and no ledger, so that `reply` is given every request."""
    backend = cast(MeteredBackend, SimpleNamespace(ask=reply))
    return Model(name, backend, max_tokens=prompt.max_tokens, temperature=prompt.temperature)


def first_sent(program: Any, module: Any, inputs: Mapping[str, Any]) -> Request | None:
    """What `module` sends first, as a part of `program`. It is stopped there. None if it asks no model."""
    sent: list[Request] = []

    def stop(request: Request) -> Reply:
        sent.append(request)
        raise _Seen

    lm = stand_in(program.lm_for("draft").model, program.prompts()["draft"], stop)
    settings = {"lm": lm, "adapter": program.adapter, "trace": [], "warn_on_type_mismatch": False}
    with contextlib.suppress(_Seen), dspy.context(**settings):
        module(**inputs)
    return sent[0] if sent else None
