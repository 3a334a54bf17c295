"""How a request is put to one model, given what that model has turned down."""

import json
import re
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

from burnish.runtime.messages import Request

BLANK_TEXT = "empty text"
_SCHEMA_WORDS = r"response_?format|schema|text\.format|output_(?:config\.)?format|structured output|\bstrict\b"
_CAP_FLOOR = (
    r"max_?\w*tokens.{0,120}?(?:>=|\\u003e=|at least|greater than or equal to|minimum(?: value)?(?: is| of)?) ?(\d+)"
)
_UNKNOWN_CAP = r"(?:unknown|unrecognized|unsupported|extra).{0,60}max_completion_tokens"


@dataclass
class Adaptations:
    """What a client has learned of a model. It is stored with a run, and an export starts from it.

    `dropped` names settings, and forms of a response schema. A form may be dropped for one schema alone.
    `closes_schemas` forbids further properties wherever that makes a schema fit for `strict`.
    """

    cap_names: list[str] = field(default_factory=lambda: ["max_tokens"])
    dropped: list[str] = field(default_factory=list)
    least_cap: int = 0
    thinking_room: int = 0
    closes_schemas: bool = False

    def fields_for(self, request: Request) -> dict[str, Any]:
        """The request in the words of OpenAI's chat format."""
        messages = request.messages
        if BLANK_TEXT in self.dropped:
            messages = [item if item["content"].strip() else item | {"content": "(empty)"} for item in messages]
        body: dict[str, Any] = {"messages": messages}
        body |= dict.fromkeys(self.cap_names, max(request.max_tokens, self.least_cap))
        body["temperature"] = request.temperature
        if request.temperature > 0:
            body["seed"] = request.sample
        if request.schema and (form := self._response_format(request, request.schema)):
            body["response_format"] = form
        return self.accepted(body)

    def accepted(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in self.dropped}

    def _response_format(self, request: Request, schema: dict[str, Any]) -> dict[str, Any] | None:
        dropped = {name.removesuffix(_schema_mark(schema)) for name in self.dropped}
        is_object = schema.get("type") == "object"
        if "json_schema" not in dropped:
            closed = _closed_schema(schema) if is_object and "strict" not in dropped else None
            strict = closed is not None and (self.closes_schemas or closed == schema)
            shape = {"schema": closed, "strict": True} if strict else {"schema": schema}
            return {"type": "json_schema", "json_schema": {"name": "answer", **shape}}
        # Servers take this form only where the prompt asks for JSON too.
        asks = is_object and any("json" in message["content"].lower() for message in request.messages)
        return {"type": "json_object"} if asks and "json_object" not in dropped else None

    def after(self, request: Request, sent: dict[str, Any], complaint: str, took_schema: bool) -> "Adaptations | None":
        """What to try after a complaint about `sent`, if anything. `took_schema` says that one has passed before."""
        if "max_tokens" in sent and re.search(r"max_completion_tokens\W{0,3} instead", complaint):
            return replace(self, cap_names=["max_completion_tokens"])
        if "max_tokens" not in sent and re.search(_UNKNOWN_CAP, complaint, re.IGNORECASE):
            return replace(self, cap_names=["max_tokens"])
        floor = re.search(_CAP_FLOOR, complaint, re.IGNORECASE | re.DOTALL)
        if floor and max(request.max_tokens, sent.get(self.cap_names[0], 0)) < int(floor[1]) <= 1024:
            return replace(self, least_cap=int(floor[1]))
        optional = ("temperature", "seed", "store", "max_completion_tokens" if "max_tokens" in sent else "")
        words = {name: rf"\b{name}\b" for name in optional if name in sent}
        if any(not message["content"].strip() for message in sent["messages"]):
            words[BLANK_TEXT] = "empty|whitespace"
        if request.schema and (form := sent.get("response_format")):
            name = "strict" if form.get("json_schema", {}).get("strict") else form["type"]
            mark = _schema_mark(request.schema) if took_schema or "invalid schema" in complaint.lower() else ""
            # Some servers do not say what they dislike, so a first schema is always a suspect: the last one.
            words[name + mark] = _SCHEMA_WORDS + ("" if took_schema else r"|\Z")
        places = {name: found.start() for name in words if (found := re.search(words[name], complaint, re.IGNORECASE))}
        # The first that it names: the rest of a complaint may quote the whole request.
        return replace(self, dropped=[*self.dropped, min(places, key=places.__getitem__)]) if places else None

    def adopt(self, other: "Adaptations") -> list[str]:
        """Take over what `other`, a changed copy, has learned. Returns what is newly dropped."""
        new = [name for name in dict.fromkeys(other.dropped) if name not in self.dropped]
        self.dropped = [*self.dropped, *new]
        self.cap_names = other.cap_names
        self.least_cap = max(self.least_cap, other.least_cap)
        self.thinking_room = max(self.thinking_room, other.thinking_room)
        return new


def _schema_mark(schema: dict[str, Any]) -> str:
    return f" for schema {zlib.crc32(json.dumps(schema, sort_keys=True).encode()):08x}"


def _closed_schema(schema: Any) -> Any:
    """`schema` with no further properties in any object. None if one has optional or free ones, as `strict` forbids."""
    if not isinstance(schema, dict):
        return None
    closed = dict(schema)
    kinds = schema.get("type")
    if "properties" in schema or "object" in (kinds if isinstance(kinds, list) else [kinds]):
        names = set(schema.get("properties", ()))
        if (
            not names
            or names != set(schema.get("required", ()))
            or schema.get("additionalProperties", False) is not False
        ):
            return None
        closed["additionalProperties"] = False
    inner = []
    for key in closed.keys() & {"properties", "$defs", "definitions"}:
        closed[key] = {name: _closed_schema(part) for name, part in schema[key].items()}
        inner += closed[key].values()
    if "anyOf" in schema:
        closed["anyOf"] = [_closed_schema(part) for part in schema["anyOf"]]
        inner += closed["anyOf"]
    if "items" in schema:
        closed["items"] = _closed_schema(schema["items"])
        inner.append(closed["items"])
    return closed if all(inner) and not schema.keys() & {"allOf", "oneOf", "not", "if"} else None
