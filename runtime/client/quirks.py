"""The body of a request in OpenAI's chat format, given what its model has turned down."""

import json
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from burnish.runtime.client.strict import strict_schema
from burnish.runtime.messages import CAP_NAMES, Request, marked_turn, parts_of, text_of, turn

CACHE_MARKS = {"cache_control": {"type": "ephemeral"}, "prompt_cache_breakpoint": {"mode": "explicit"}}
BLANK_TEXT, SYSTEM_ROLE, THINKING_WITH_TOOLS = "empty text", "a system turn", "thinking beside tools"
UNSIGNED_CALLS, BROKEN_ARGUMENTS = "unsigned tool calls", "broken arguments"
_SCHEMA_WORDS = r"response_?format|schema|grammar|text\.format|output_(?:config\.)?format|structured output|\bstrict\b"
_CAP_FLOOR = r"max_?\w*tokens.{0,120}?(?:>=|\\u003e=|at least|greater than or equal to|minimum(?: value)?(?: is| of)?)"
_UNKNOWN_CAP = r"(?:unknown|unrecognized|unsupported|extra).{0,60}max_completion_tokens"


def _without_blanks(turns: list[Any]) -> list[Any]:
    def filled(item: Any) -> Any:
        is_blank = isinstance(item.get("content"), str) and not item["content"].strip()
        return item | {"content": None if item.get("tool_calls") else "(empty)"} if is_blank else item

    return list(map(filled, turns))


def _without_system(turns: list[Any]) -> list[Any]:
    """The system's words open the user's first turn."""
    system = "".join(f"{text_of(item)}\n\n" for item in turns if item["role"] in ("system", "developer"))
    rest = [item for item in turns if item["role"] not in ("system", "developer")]
    if not system or not rest or rest[0]["role"] != "user":
        return [turn("user", system.strip()), *rest] if system else turns
    said = rest[0]["content"]
    content = system + said if isinstance(said, str) else [{"type": "text", "text": system}, *said]
    return [rest[0] | {"content": content}, *rest[1:]]


def _each_call(change: Callable[[int, Any], Any]) -> Callable[[list[Any]], list[Any]]:
    return lambda turns: [
        item | {"tool_calls": [change(*numbered) for numbered in enumerate(calls)]}
        if (calls := item.get("tool_calls"))
        else item
        for item in turns
    ]


def _signed(number: int, call: Any) -> Any:
    """Gemini wants its signature on a step's first call, and has this one for calls that it did not make."""
    signature = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    return call if number or call.get("extra_content") else call | {"extra_content": signature}


def arguments_of(call: Any) -> dict[str, Any]:
    """A call's arguments as an object. Broken ones are its one value."""
    written = call["function"].get("arguments") or "{}"
    try:
        return {**json.loads(written)}
    except (ValueError, TypeError):
        return {"partial_json": written}


def _mended(_: int, call: Any) -> Any:
    return call | {"function": call["function"] | {"arguments": json.dumps(arguments_of(call))}}


# What a server may refuse in a conversation: its words for that, and the turns without it.
_REWRITES = {
    BLANK_TEXT: ("empty|whitespace", _without_blanks),
    SYSTEM_ROLE: (r"(?:system|developer) (?:role|message|instruction)|support.{0,20}system|alternate", _without_system),
    UNSIGNED_CALLS: ("thought_?signature", _each_call(_signed)),
    BROKEN_ARGUMENTS: ("arguments", _each_call(_mended)),
}


@dataclass
class Quirks:
    """What is known of a model. It is stored with a run, and an export starts from it.

    `dropped` names settings, things in a conversation, and forms of a response schema, perhaps for one schema alone.
    `schema_rules` names the provider whose rules an enforced schema must keep. `cache_mark` is one of CACHE_MARKS.
    """

    cap_names: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    least_cap: int = 0
    thinking_room: int = 0
    schema_rules: str = ""
    cache_mark: str = ""
    tools_on_responses: bool = False

    def body(self, request: Request, extra: dict[str, Any]) -> dict[str, Any]:
        """All but the model's name. The request's fields go before its options, and those before `extra`."""
        body = {"messages": self._turns(request)} | extra | request.options
        spelled = [name for name in CAP_NAMES if body.pop(name, None)]
        if request.cap:
            body |= dict.fromkeys(self.cap_names or spelled or ["max_tokens"], max(request.cap, self.least_cap))
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.sample if request.temperature is None else request.temperature > 0:
            body["seed"] = request.sample
        if request.schema and (form := self._response_format(request, request.schema)):
            body["response_format"] = form
        if request.tools:
            body["tools"] = request.tools
        if "tools" in body and THINKING_WITH_TOOLS in self.dropped:
            body.setdefault("reasoning_effort", "none")
        unsent = {"model", "stream", "stream_options", *self.dropped}
        return {name: value for name, value in body.items() if name not in unsent}

    def _turns(self, request: Request) -> list[Any]:
        turns: list[Any] = request.messages
        for name, (_, rewrite) in _REWRITES.items():
            if name in self.dropped:
                turns = rewrite(turns)
        mark = self.cache_mark if request.cache_marks and self.cache_mark not in self.dropped else ""
        if mark and (place := marked_turn(replace(request, messages=turns))) is not None:
            *parts, last = parts_of(turns[place])
            marked = turns[place] | {"content": [*parts, {mark: CACHE_MARKS[mark]} | last]}
            return [*turns[:place], marked, *turns[place + 1 :]]
        return turns

    def _response_format(self, request: Request, schema: dict[str, Any]) -> dict[str, Any] | None:
        dropped = {name.removesuffix(_for_schema(schema)) for name in self.dropped}
        if "json_schema" not in dropped:
            strict = "strict" not in dropped and strict_schema(schema, self.schema_rules)
            shape = {"schema": strict, "strict": True} if strict else {"schema": schema}
            return {"type": "json_schema", "json_schema": {"name": "answer", **shape}}
        # Servers take this form only where the prompt asks for JSON too.
        asks = schema.get("type") == "object" and any("json" in text_of(item).lower() for item in request.messages)
        return {"type": "json_object"} if asks and "json_object" not in dropped else None

    def after(self, request: Request, sent: dict[str, Any], said: str, took_schema: bool) -> "Quirks | None":
        """What to try after a server `said` this of a body, if anything. `took_schema` says that one has passed."""
        if "max_tokens" in sent and re.search(r"max_completion_tokens\W{0,3} instead", said):
            return replace(self, cap_names=["max_completion_tokens"])
        if "max_completion_tokens" in sent and "max_tokens" not in sent and re.search(f"(?i){_UNKNOWN_CAP}", said):
            return replace(self, cap_names=["max_tokens"])
        floor = re.search(rf"(?is){_CAP_FLOOR} ?(\d+)", said)
        if floor and request.cap and max(request.cap, self.least_cap) < int(floor[1]) <= 1024:
            return replace(self, least_cap=int(floor[1]))
        if "tools" in sent and "reasoning_effort" not in sent and re.search(r"(?s)reasoning.effort.*\bnone\b", said):
            return replace(self, dropped=[*self.dropped, THINKING_WITH_TOOLS])
        if "tools" in sent and re.search(r"(?i)/responses|responses api", said):
            return replace(self, tools_on_responses=True)
        optional = ("temperature", "seed", "store", "max_completion_tokens" if "max_tokens" in sent else "")
        words = {name: rf"\b{name}\b" for name in optional if name in sent}
        turns = sent["messages"]
        words |= {name: pattern for name, (pattern, rewrite) in _REWRITES.items() if rewrite(turns) != turns}
        if request.cache_marks and self.cache_mark:
            words[self.cache_mark] = self.cache_mark
        if request.schema and (form := sent.get("response_format")):
            name = "strict" if form.get("json_schema", {}).get("strict") else form["type"]
            if took_schema or "tools" in sent or "invalid schema" in said.lower():
                name += _for_schema(request.schema)
            # Some servers do not say what they dislike, so a first schema is always a suspect: the last one.
            words[name] = _SCHEMA_WORDS + ("" if took_schema else r"|\Z")
        named = {name: re.search(words[name], said, re.IGNORECASE) for name in words if name not in self.dropped}
        places = {name: found.start() for name, found in named.items() if found}
        # The first that it names: the rest of its words may quote the whole request.
        return replace(self, dropped=[*self.dropped, min(places, key=places.__getitem__)]) if places else None

    def adopt(self, other: "Quirks") -> list[str]:
        """Take over what `other`, a changed copy, has learned. Returns what is newly dropped."""
        new = [name for name in dict.fromkeys(other.dropped) if name not in self.dropped]
        self.dropped = [*self.dropped, *new]
        self.cap_names = other.cap_names or self.cap_names
        self.least_cap = max(self.least_cap, other.least_cap)
        self.thinking_room = max(self.thinking_room, other.thinking_room)
        self.tools_on_responses |= other.tools_on_responses
        return new


def _for_schema(schema: dict[str, Any]) -> str:
    return f" for schema {zlib.crc32(json.dumps(schema, sort_keys=True).encode()):08x}"
