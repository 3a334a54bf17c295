"""Reading a task file, and reporting each mistake with its line and its cure."""

import difflib
import json
import re
import typing
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from burnish.config.text_files import decode_text
from burnish.models.spec import ModelSpec
from burnish.optimizers.search_spec import dimensions
from burnish.runtime.errors import InputError
from burnish.task.schema import Task, locate

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # counted with aliases expanded

Key = tuple[str | int, ...]


class _Reader:
    """Builds plain data from YAML nodes. Every scalar stays text, so `no`, `007` and `1.10` are as typed."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: dict[Key, int] = {}
        self._values = 0

    def read(self, node: yaml.Node, key: Key) -> Any:
        line = self.lines.setdefault(key, node.start_mark.line + 1)
        self._values += 1
        if len(key) > MAX_DEPTH:
            raise InputError(f"{self.source}:{line}: nested deeper than the limit of {MAX_DEPTH} levels.")
        if self._values > MAX_VALUES:
            raise InputError(f"{self.source}:{line}: its aliases expand past the limit of {MAX_VALUES:,} values.")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise InputError(f"{self.source}:{line}: YAML tags are not read. Quote text that starts with !.")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if node.tag.endswith(":null"):
            return None
        # No schema gives these a type, and a server tells false from "false".
        untyped = (key[:1] == ("models",) and "extra_body" in key[2:]) or (key[:1] == ("schemas",) and len(key) > 2)
        return _json_value(node.value) if untyped and not getattr(node, "style", None) else node.value

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise InputError(f"{self.source}:{line}: a key must be a word. Quote text that starts with {{ or [.")
            if name in own:
                raise InputError(
                    f'{self.source}:{line}: "{name}" is already set on line {self.lines[*key, name]}. Keep one.'
                )
            self.lines[*key, name] = line
            value = self.read(value_node, (*key, name))
            if name == "<<" and isinstance(value, dict):
                merged |= value
            else:
                own[name] = value
        # A key left empty, as when all its entries are commented out, is a key not given.
        return {name: value for name, value in (merged | own).items() if value is not None or "demos" in key}


def _json_value(text: str) -> Any:
    """A number, true or false where JSON would read one, and otherwise the text."""
    literal = re.fullmatch(r"true|false|-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?", text.lower())
    return json.loads(literal[0]) if literal else text


def _compose(text: str, source: str) -> yaml.Node | None:
    try:
        return yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise InputError(f"{source}: nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "'\\t'" in (error.problem or ""):
            raise InputError(f"{source}:{line}: this line has a tab. Indent with spaces.") from None
        cure = "Check the indentation and brackets, and put text that holds a colon in quotes."
        raise InputError(f"{source}:{line}: not valid YAML ({error.problem}). {cure}") from None
    except yaml.YAMLError:
        raise InputError(f"{source}: holds characters that YAML forbids. Save it as plain text.") from None


def _keys_at(key: Key) -> list[str]:
    """The keys that the schema allows at a place."""
    if key[:1] == ("models",):
        return list(ModelSpec.model_fields)
    kind: Any = Task
    for part in key:
        if isinstance(kind, type) and issubclass(kind, BaseModel) and part in kind.model_fields:
            kind = kind.model_fields[str(part)].annotation
            kind = next((arg for arg in typing.get_args(kind) if hasattr(arg, "model_fields")), kind)
    return [*getattr(kind, "model_fields", ()), *(dimensions().model_fields if key == ("search",) else ())]


def _explain(error: Any, source: str, lines: dict[Key, int]) -> str:
    key, kind = error["loc"], error["type"]
    # Pydantic adds the names of union branches to a location; they are not keys of the file.
    text_or_code = key[:1] in (("signature",), ("metric",))
    key = key[:1] if text_or_code else tuple(part for part in key if part != "[key]")
    place = locate(source, lines, key)
    if text_or_code and kind not in ("missing", "value_error"):
        return f"{place} should be one line of text. Put it in quotes."
    if key[:1] == ("judge",):
        return (
            f"{locate(source, lines, key[:1])} should be the criteria as text, or {{run: FOLDER}} for a compiled one."
        )
    if kind == "missing":
        return f"{place} is missing. Add it; docs/task-file.md has an example."
    if kind == "extra_forbidden":
        if key[-1] in ("api_key", "api-key"):
            return f"{place}: keys are never stored. Put it in a variable, and name that in api_key_env."
        allowed = _keys_at(key[:-1])
        close = difflib.get_close_matches(str(key[-1]), allowed, n=1)
        cure = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(allowed)}."
        return f"{place} is not a known key. {cure}"
    if kind == "too_short":
        return f"{place} is empty. List a value, or leave the key out."
    if kind == "value_error":
        return f"{place} {error['ctx']['error']}."
    given = f' has "{error["input"][:60]}".' if isinstance(error["input"], str) else ":"
    if kind == "literal_error":
        options = error["ctx"]["expected"].replace("'", "").replace(" or ", ", ")
        options += ", alternatives" * (key[:-1] == ("models",))
        return f"{place}{given} Choose from: {options}."
    if kind in ("model_type", "dict_type"):
        return f"{place}{given} It should hold keys with values, indented under it."
    return f"{place}{given} {error['msg'].replace('Input', 'It').split(', unable')[0]}."


def validate_task(data: Any, source: str, base: Path, lines: dict[Key, int] | None = None) -> Task:
    """A task from plain data, or an InputError that lists its mistakes."""
    try:
        return Task.model_validate(data, context=(base, locate(source, lines or {}, ("plugins",)))).placed(
            base, source, lines
        )
    except ValidationError as error:
        messages = dict.fromkeys(_explain(item, source, lines or {}) for item in error.errors())
        raise InputError("\n".join(list(messages)[:10])) from None


def read_task(path: str | Path) -> Task:
    """Read and validate a task file."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no task file at {path}. `burnish init DATA` writes one.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a task file. Keep rows in a data file.")
    reader = _Reader(str(path))
    node = _compose(decode_text(path), reader.source)
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"{path}:1: a task file holds keys such as signature, data and models. See `burnish init`.")
    data = {"name": path.stem} | reader.read(node, ())
    return validate_task(data, reader.source, path.resolve().parent, reader.lines)
