"""Finding a value inside a row by its path: `inputs.question`, `messages.user`, `choices.lettered`."""

import json
import re
from string import ascii_uppercase
from typing import Any

from burnish.runtime.prompts import as_text

_SPEAKERS = {"developer": "system", "human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
CHAT_PARTS = ("system", "user", "assistant")


def loose_name(name: object) -> str:
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def unpacked(cell: Any) -> Any:
    """A spreadsheet holds a list or an object as JSON text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        try:
            return json.loads(cell)
        except (ValueError, RecursionError):
            pass
    return cell


def is_chat(value: Any) -> bool:
    """Whether this is a list of turns, in OpenAI's form or ShareGPT's."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(turn, dict) and ("role" in turn or {"from", "value"} <= turn.keys()) for turn in value)
    )


def _turn_text(turn: dict[str, Any]) -> str:
    content = turn.get("content", turn.get("value"))
    if isinstance(content, list):
        texts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("has a turn with an image, a sound or a file, and only text can be sent")
        content = "\n".join(map(str, texts))
    content = content or turn.get("tool_calls") or content
    return "" if content is None else as_text(content)


def _chat_part(turns: list[dict[str, Any]], part: str) -> str | None:
    """A closing assistant turn is the label. `user` is all that leads to it, so never holds it."""
    roles = [str(turn.get("role", turn.get("from"))).casefold() for turn in turns]
    said = [(_SPEAKERS.get(role, role), _turn_text(turn)) for role, turn in zip(roles, turns, strict=True)]
    if part == "system":
        return "\n\n".join(text for role, text in said if role == "system")
    said = [(role, text) for role, text in said if role != "system"]
    label = said.pop()[1] if said and said[-1][0] == "assistant" else None
    if part == "assistant":
        return label
    return said[0][1] if len(said) == 1 else "\n\n".join(f"{role.title()}: {text}" for role, text in said) or None


def options_of(value: Any) -> list[tuple[str, str]]:
    """Each option's mark and text. Options that bring no marks of their own get letters."""
    if isinstance(value, dict) and all(isinstance(value.get(key), list) for key in ("label", "text")):
        pairs = list(zip(value["label"], value["text"], strict=False))
    elif isinstance(value, dict):
        pairs = [(mark, text) for mark, text in value.items() if text is not None]
    elif not isinstance(value, list) or len(value) > len(ascii_uppercase):
        raise ValueError(f"needs a list of at most {len(ascii_uppercase)} options")
    elif all(isinstance(item, dict) and {"label", "text"} <= item.keys() for item in value):
        pairs = [(item["label"], item["text"]) for item in value]
    else:
        pairs = list(zip(ascii_uppercase, value, strict=False))
        marked = [re.fullmatch(rf"\(?{mark}[.):] *(.*)", as_text(text), re.DOTALL) for mark, text in pairs]
        if all(marked):
            pairs = [(mark, found[1]) for mark, found in zip(ascii_uppercase, marked, strict=False) if found]
    return [(as_text(mark), as_text(text)) for mark, text in pairs]


def _letter(index: Any, first: int) -> str:
    found = re.fullmatch(r"([0-9]{1,2})(?:\.0+)?", str(index).strip())
    if not found or not 0 <= int(found[1]) - first < len(ascii_uppercase):
        raise ValueError(f'has "{str(index)[:60]}", which is no position counted from {first}')
    return ascii_uppercase[int(found[1]) - first]


def _step(value: Any, name: str) -> Any:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if name in ("letter_from_0", "letter_from_1"):
        return _letter(value, int(name[-1]))
    if name == "lettered":
        return "\n".join(f"{mark}. {text}" for mark, text in options_of(value))
    if name == "list":
        return value if isinstance(value, list) else [value]
    if name in CHAT_PARTS and is_chat(value):
        return _chat_part(value, name)
    if isinstance(value, list) and name.isdecimal():
        return value[int(name)] if int(name) < len(value) else None
    return [cell_at(item, name) for item in value] if isinstance(value, list) else None


def _key_in(value: Any, steps: list[str]) -> tuple[Any, int]:
    """The key that the first steps spell, and how many they are. A key may hold dots itself."""
    for length in range(len(steps) if isinstance(value, dict) else 0, 0, -1):
        name = ".".join(steps[:length])
        for key in [name] if name in value else (key for key in value if loose_name(key) == loose_name(name)):
            return key, length
    return None, 0


def cell_at(row: Any, path: str) -> Any:
    """The value at a dotted path, or None. A ValueError's words follow the path, as in: "x.lettered" needs..."""
    value, steps = row, path.split(".")
    while steps:
        key, length = _key_in(inner := unpacked(value), steps)
        value = inner[key] if length else None if value is row else _step(inner, steps[0])
        del steps[: length or 1]
    return value
