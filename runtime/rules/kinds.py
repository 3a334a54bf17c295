"""What a kind of rule is, and what it is shown: one answer and its row's inputs, and never a label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from burnish.runtime.prompts import as_text


def values_at(value: Any, field: str, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value at or under a `field` such as `order.items.price`, with its path. A list's items share its path."""
    if path and (not field or f"{path}.".startswith(f"{field}.")):
        yield path, value
    if isinstance(value, list):
        for item in value:
            yield from values_at(item, field, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from values_at(item, field, f"{path}.{key}" if path else key)


@dataclass(frozen=True)
class Case:
    """An answer under one rule. `folders` are where the files that the rule names may be."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    field: str = ""
    folders: tuple[str, ...] = ()

    @property
    def parts(self) -> list[tuple[str, Any]]:
        """What is under the rule's field. With none: every output but the reasoning, and of a message its text."""
        if self.field:
            return list(values_at(self.outputs, self.field))
        said = {
            name: value.get("content") if isinstance(value, dict) and value.get("role") == "assistant" else value
            for name, value in self.outputs.items()
            if name != "reasoning" or len(self.outputs) == 1
        }
        return list(values_at(said, ""))

    @property
    def values(self) -> list[tuple[str, Any]]:
        """The texts and numbers among the `parts`."""
        return [(path, value) for path, value in self.parts if type(value) in (str, int, float)]

    @property
    def text(self) -> str:
        return "\n".join(as_text(value) for _, value in self.values)

    @property
    def subject(self) -> str:
        """The start of a sentence about the field."""
        return f"The {self.field or 'answer'}"


# It returns where the fault is and what to do, or "" for none. A share that is right may come before that.
RuleTest = Callable[[Case, Any], str | tuple[float, str]]


@dataclass(frozen=True)
class RuleKind:
    """`schema` is the JSON Schema of its argument. `quote` keeps a row's text as text inside a longer argument."""

    test: RuleTest
    schema: dict[str, Any]
    quote: Callable[[str], str] = str


RULE_KINDS: dict[str, RuleKind] = {}
NO_ARGUMENT = {"const": True}


def rule_kind(name: str, schema: dict[str, Any], quote: Callable[[str], str] = str) -> Callable[[RuleTest], RuleTest]:
    """Make a function the rule of this name. One whose schema is `NO_ARGUMENT` is written as its name alone."""
    return lambda test: RULE_KINDS.setdefault(name, RuleKind(test, schema, quote)).test
