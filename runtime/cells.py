"""An export's rows, and the value at a path in one: `inputs.question`, `messages.user`, `choices.lettered`."""

import json
import re
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

from burnish.runtime.errors import InputError
from burnish.runtime.prompts import EARLIER_TURNS, Field, as_text

_SPEAKERS = {"developer": "system", "human": "user"} | dict.fromkeys(("gpt", "ai", "model", "bot"), "assistant")
_TEXT_KEYS = ("text", "content", "value", "parts", "message")
CHAT_PARTS = ("system", "user", "assistant")


def loose_name(name: object) -> str:
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def unpacked(cell: Any) -> Any:
    """A spreadsheet holds a list or an object as text, in JSON or as Python prints it."""
    import ast

    if not (isinstance(cell, str) and cell.lstrip().startswith(("{", "["))):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    try:
        value = json.loads(json.dumps(ast.literal_eval(cell.strip())))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell
    # Python would also read NumPy's ['a' 'b'], as one item.
    return value if repr(value).replace(" ", "") == cell.strip().replace(" ", "") else cell


def sent_cell(cell: Any, field: Field) -> Any:
    """A cell of images, tools or earlier turns, which may be written as a bare list. Any other stays as it is."""
    value = unpacked(cell) if field.form else cell
    return {"messages": value} if field.form == EARLIER_TURNS and isinstance(value, list) else value


def _speaker(turn: Any) -> str | None:
    if not isinstance(turn, dict):
        return None
    role = turn.get("role") or ("value" in turn and turn.get("from"))
    if not role and turn.get("type") in ("system", "human", "ai"):
        role = turn["type"]
    return _SPEAKERS.get(str(role).casefold(), str(role).casefold()) if role else None


def is_chat(value: Any) -> bool:
    """Whether this is a list of turns, each of which names its speaker."""
    return isinstance(value, list) and all(map(_speaker, value)) and any(turn.keys() & _TEXT_KEYS for turn in value)


def _text_in(part: Any) -> str:
    """The text of a turn, of its content, or of a part of that. A model's thoughts are none of it."""
    if isinstance(part, list):
        return "\n".join(filter(None, map(_text_in, part)))
    if not isinstance(part, dict):
        return "" if part is None else as_text(part)
    kind = "text" if _speaker(part) else str(part.get("type", "text"))
    if part.get("thought") or kind.endswith(("thinking", "reasoning")):
        return ""
    key = next((key for key in _TEXT_KEYS if part.get(key) is not None), None)
    if key is None and _speaker(part):
        return ""
    if key is None or not kind.endswith("text"):
        raise ValueError("has a turn with an image, a sound or a file, and only text can be sent")
    is_object = _speaker(part) and isinstance(part[key], dict) and not part[key].keys() & {"text", "parts"}
    return as_text(part[key]) if is_object else _text_in(part[key])


def _chat_part(turns: list[dict[str, Any]], part: str) -> str | None:
    """A closing assistant turn is the label. `user` is all that leads to it, so never holds it."""
    said = [(str(_speaker(turn)), _text_in(turn) or as_text(turn.get("tool_calls") or "")) for turn in turns]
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


def rows_in(path: str) -> Iterator[Any]:
    """The rows of a UTF-8 file. A table's separator is the one that its header holds most often."""
    import csv

    csv.field_size_limit(1 << 30)
    try:
        with open(path, encoding="utf-8-sig") as stream:  # line ends become \n, also inside a cell
            if path.lower().endswith((".csv", ".tsv")):
                header = re.sub('"[^"]*"', "", stream.readline())
                mark = max("\t,;|" if path.lower().endswith(".tsv") else ",;\t|", key=header.count)
                stream.seek(0)
                reader = csv.DictReader(stream, delimiter=mark, skipinitialspace=f"{mark} " in header, strict=True)
                for row in reader:
                    if any(row.pop(None, ())):
                        raise ValueError(f"line {reader.line_num} has more cells than the header; quote its text")
                    yield row
            elif (text := stream.read()).lstrip().startswith("["):
                yield from json.loads(text)
            else:
                yield from (json.loads(line) for line in text.split("\n") if line.strip())
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
