"""A log as a chat task's table. Each row is one request, with its logged reply or the calls that it accepts."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from burnish.evals.data.chat_formats import chat_reply, chat_request, span_call
from burnish.evals.readers import Table
from burnish.runtime.cells import cell_at, is_chat, unpacked
from burnish.runtime.chat import REQUEST_KEYS, chat_inputs, tool_call
from burnish.runtime.errors import InputError
from burnish.runtime.messages import text_of

ACCEPTED, CONVERSATION = "accepted", "users_words"
MAY_BE_LEFT_OUT = ""  # among an argument's right values

# Where logs keep the parts of a call.
_TURNS = ("messages", "input_messages", "conversations", "conversation")
_REQUESTS = ("request.body", "request", "request_body", "body", "input", "inputs")
_REPLIES = ("reply", "response.body", "response", "response_body", "output", "outputs")
_BESIDE = ("system", "instructions", "settings", "stop_sequences", "max_output_tokens", *REQUEST_KEYS)
_SERVED_REPLY = "_burnish.outputs.reply"


def _cell(cell: Any) -> Any:
    """A table holds a setting as text."""
    with contextlib.suppress(ValueError, TypeError):
        return json.loads(cell.lower() if cell in ("True", "False", "TRUE", "FALSE") else cell)
    return unpacked(cell)


def _logged_call(row: Mapping[str, Any], served: bool) -> tuple[dict[str, Any], Any]:
    """A row's request, and the reply beside it, if it has one."""
    if "gen_ai." in str(row.get("attributes") or list(row)):
        return span_call(unpacked(row.get("attributes") or row))
    request = {name: _cell(row[name]) for name in _BESIDE if row.get(name) not in (None, "")}
    request |= {name: row[name] for name in ("system", "user") if name in request}  # these are text
    request |= {name: _cell(value) for name, value in (unpacked(row.get("modelParameters")) or {}).items()}
    for found in (unpacked(cell_at(row, path)) for path in (*_TURNS, *_REQUESTS)):
        found = found.get("data", found) if isinstance(found, dict) else found
        if is_chat(found) or (isinstance(found, dict) and ("messages" in found or {"model", "input"} <= found.keys())):
            request |= found if isinstance(found, dict) else {"messages": found}
            break
    replies = (cell_at(row, path) for path in (*_REPLIES, _SERVED_REPLY if served else "reply"))
    return request, row if row.get("choices") else next(filter(None, replies), None)


def _spans(row: Any) -> list[Any]:
    """A row, or the spans in a batch of OpenTelemetry's."""
    inner = next((row[name] for name in ("resourceSpans", "scopeSpans", "spans") if name in row), None)
    return [span for part in inner for span in _spans(part)] if isinstance(inner, list) else [row]


def _accepted_reply(accepted: Any) -> Any:
    """One right turn, as a demo shows it: each argument's first value."""

    def first(option: Any) -> Any:
        if not isinstance(option, dict):
            return list(map(first, option)) if isinstance(option, list) else option
        listed = {name: values if isinstance(values, list) else [values] for name, values in option.items()}
        return {name: first(values[0]) for name, values in listed.items() if values and values[0] != MAY_BE_LEFT_OUT}

    calls = [tool_call(call["name"], first(call["arguments"]), f"call{n:05}") for n, call in enumerate(accepted)]
    return {"role": "assistant", "content": ""} | ({"content": None, "tool_calls": calls} if calls else {})


def _rows_in(row: Mapping[str, Any], every_turn: bool, served: bool) -> Iterator[dict[str, Any]]:
    """The rows in one line of a log, in order. A trace also has lines for steps that called no model."""
    request, reply = _logged_call(row, served)
    if not request.keys() & {"messages", "input"} and row.keys() & {"traceId", "trace_id", "attributes"}:
        return
    inputs = chat_inputs(chat_request(request))
    turns = inputs["messages"]
    if not (reply := chat_reply(reply)) and turns[-1]["role"] == "assistant" and len(turns) > 1:
        *turns, reply = turns
    earlier = [index for index, item in enumerate(turns) if every_turn and index and item["role"] == "assistant"]
    yield from (inputs | {"messages": turns[:index], "reply": turns[index]} for index in earlier)
    if (accepted := unpacked(row.get(ACCEPTED))) not in (None, ""):
        yield inputs | {"messages": turns, "reply": _accepted_reply(accepted), ACCEPTED: accepted}
    elif reply or not earlier:
        yield inputs | {"messages": turns, "reply": reply}


def chat_table(table: Table, columns: Mapping[str, str], *, every_turn: bool = False, served: bool = True) -> Table:
    """`columns` is the task's. With `served`, the answers in a log of `burnish serve` are its labels."""
    found: list[tuple[int, dict[str, Any], tuple[str, ...]]] = []
    for line, row in ((at, span) for at, own in zip(table.lines, table.rows, strict=True) for span in _spans(own)):
        try:
            mapped = {name: cell for name, path in columns.items() if (cell := cell_at(row, path)) is not None}
            own = list(_rows_in(row | mapped, every_turn, served))
        except InputError as error:
            raise InputError(f"{table.source}:{line}: {error}") from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise InputError(f"{table.source}:{line} is no chat in a format that burnish reads.") from None
        others = {name: row[name] for name in row.keys() - {*_TURNS, *_REQUESTS, *_REPLIES, *_BESIDE, ACCEPTED}}
        said = tuple(text_of(item) for last in own[-1:] for item in last["messages"] if item["role"] == "user")
        found += [(line, others | {columns.get(name, name): it[name] for name in it}, said) for it in own]
    if not found:
        raise InputError(f"{table.source} has no request to a model. Export a trace that holds the messages.")
    # A log has a line for each request, and the later ones of a conversation repeat the earlier.
    openings = sorted({said for *_, said in found}, key=lambda said: (len(said), said))
    whole = {said[:count]: "\n".join(said) for said in openings for count in range(1, len(said) + 1)}
    blank = dict.fromkeys(sorted({name for _, row, _ in found for name in row}))
    rows = [blank | row | {CONVERSATION: whole.get(said, "")} for _, row, said in found]
    return Table([*blank, CONVERSATION], rows, [line for line, *_ in found], table.source)
