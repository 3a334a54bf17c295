"""Recognising a log of requests, whose task is a chat."""

from collections import Counter
from typing import Any

from burnish.evals.data.chats import ACCEPTED, CONVERSATION, chat_table
from burnish.evals.data.times import find_time
from burnish.evals.readers import Table
from burnish.init import names
from burnish.init.columns import Column
from burnish.init.draft import Draft
from burnish.models.prices import listed_price
from burnish.runtime.cells import cell_at
from burnish.runtime.chat import SYSTEM_ROLES
from burnish.runtime.errors import InputError
from burnish.runtime.messages import parts_of, text_of

_OF_LOGS = {"request", "choices", "attributes", "scopeSpans", "resourceSpans", "traceId", "_burnish"}
_MODEL_PATHS = ("model", "request.model", "request.body.model", "body.model", "attributes.gen_ai.request.model")


def logged_model(table: Table, base_url: str | None) -> str | None:
    """The model that most of a log's requests went to, if it is on the user's server or on the price list."""
    found = Counter(it for row in table.rows for path in _MODEL_PATHS if isinstance(it := cell_at(row, path), str))
    name = max(found, key=found.__getitem__, default=None)
    if base_url or not name:
        return name
    return next(filter(listed_price, (home + name for home in ("", "openai/", "anthropic/", "gemini/"))), None)


def draft_chat(table: Table) -> Draft | None:
    """None if the rows have a label of their own, or are a question and an answer, which an ordinary task holds."""
    try:
        chats = chat_table(table, {}, every_turn=True)
    except InputError:
        if "tools" in table.columns and "messages" in table.columns:
            raise
        return None
    rows: list[Any] = chats.rows
    turns = [[item for item in row["messages"] if item["role"] not in SYSTEM_ROLES] for row in rows]
    has_tools = any(row["tools"] for row in rows)
    has_images = any(part["type"] != "text" for said in turns for item in said for part in parts_of(item))
    is_whole = has_tools or has_images or any(row["settings"] for row in rows) or any(said[1:] for said in turns)
    has_label = any(Column(it, it, []).is_named(names.TRUTH, names.LABEL) for it in chats.columns if it != ACCEPTED)
    replies = Column("reply", "reply", [text_of(row["reply"]) for row in rows if row["reply"]])
    if has_label or not (replies.cells and (is_whole or _OF_LOGS & set(table.columns))):
        return None
    # A log with a line for each request already has every turn.
    lines, conversations = len(set(chats.lines)), len({row[CONVERSATION] for row in rows})
    has_all = ACCEPTED in chats.columns or len(rows) == lines or conversations < 0.9 * lines
    metric = "tool_calls" if has_tools else "f1" if replies.is_text and not replies.recurs else "exact_match"
    return Draft("chat", "reply", metric, time=find_time(chats, [], lambda _: None), every_turn=not has_all)
