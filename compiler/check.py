"""`burnish check`: all that can be known of a compile before it calls a model."""

import json
import math
import re
import shlex
from pathlib import Path
from typing import Any

from burnish.analysis.bounds import first_request, least_budget, likely_spend
from burnish.analysis.learned_check import most_spend_with_learning
from burnish.compilation import validate
from burnish.models.providers import Remote
from burnish.models.spend import Spend
from burnish.runtime import formats
from burnish.runtime.chat import turn_text
from burnish.runtime.client.endpoint import Address
from burnish.runtime.client.quirks import Quirks
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Request
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.savings import margin_needs, margin_text


def _sent(request: Request, lm: Any) -> dict[str, Any]:
    """A request's body in OpenAI's chat format, with what the model's own settings add to it."""
    backend = lm.metered.backend
    address = backend.learned_address() if isinstance(backend, Remote) else Address(lm.model)
    return {"model": address.model} | Quirks(**address.quirks).body(request, address.extra_body)


def preflight(task: Path) -> dict[str, Any]:
    loaded = LoadedTask(as_task(task))
    if stray := loaded.stray_placeholder():
        raise InputError(stray)
    record = validate(loaded)
    with connect(loaded) as connected:
        request = first_request(connected, loaded.splits.validation[0])
        likely = likely_spend(connected)
        priced = all(lm.metered.price for lm in connected.named.values())

        def plain(spend: Spend) -> dict[str, Any]:
            calls, tokens = (None if math.isinf(value) else math.ceil(value) for value in (spend.calls, spend.tokens))
            return {
                "calls": calls,
                "tokens": tokens,
                "usd": spend.usd if priced and not math.isinf(spend.usd) else None,
            }

        return {
            "format": formats.RUN,
            "name": loaded.task.name,
            "rows": {name: part["rows"] for name, part in record["data"].items()},
            "models": {role: lm.model for role, lm in (dict(connected.lms) | connected.named).items()},
            "candidates": len(loaded.space.untuned()),
            "prompt": request.messages,
            "request": _sent(request, connected.lms["task"]),
            "margin": margin_needs(loaded),
            "likely": plain(likely * min(loaded.cap.fits(likely), 1)),
            "cap_binds": likely.over(loaded.cap),
            "bound": plain(most_spend_with_learning(connected)),
            "minimum": plain(least_budget(connected)),
            "warnings": loaded.warnings,
        }


def _amounts(spend: dict[str, Any]) -> str:
    counts = [f"unbounded {name}" if spend[name] is None else f"{spend[name]:,} {name}" for name in ("calls", "tokens")]
    dollars = "dollars unknown" if spend["usd"] is None else f"${math.ceil(spend['usd'] * 100) / 100:,.2f}"
    return ", ".join([*counts, dollars])


def preflight_text(found: dict[str, Any], task: Path) -> str:
    cap = "No cap is likely to bind."
    if found["cap_binds"]:
        cap = f"The cap on {found['cap_binds'][0]} will likely bind, so the search will try less than it could."
    folder = "runs/" + (re.sub(r"[^\w-]+", "_", found["name"]).strip("_") or "task")
    return "\n".join([
        f"{task} is valid.",
        "Rows: " + ", ".join(f"{count:,} {name}" for name, count in found["rows"].items()) + ".",
        "Models: " + ", ".join(dict.fromkeys(found["models"].values())) + ".",
        f"Candidates: {found['candidates']:,}, before teleprompters.",
        *([margin_text(found["margin"])] if found["margin"] else []),
        "",
        "The baseline's first request:",
        *(f"  {key}: {json.dumps(value)}" for key, value in found["request"].items() if key != "messages"),
        *(f"  [{message['role']}] " + turn_text(message).replace("\n", "\n    ") for message in found["prompt"]),
        "",
        f"Likely cost, give or take a factor of 3: {_amounts(found['likely'])}. {cap}",
        f"At most, by the budget or a loose bound: {_amounts(found['bound'])}.",
        f"Next: burnish compile {shlex.quote(str(task))} --out {folder}",
    ])  # fmt: skip
