"""The user's own prompt as data, and how it is filled in."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from burnish.runtime.messages import Message

Templates = list[dict[str, str]]  # turns, each a role and its text with placeholders
PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")


def placeholders(template: str) -> list[str]:
    return [name for name in PLACEHOLDER.findall(template) if name]


def fill_template(template: str, texts: Mapping[str, str]) -> str:
    """`{name}` becomes its text, in one pass, and a doubled brace becomes one."""
    return PLACEHOLDER.sub(lambda found: texts.get(found[1], "") if found[1] else found[0][0], template)


@dataclass(frozen=True)
class UserPrompt:
    """Templates, in which `{name}` is an input: the `system` message, `opening` turns, and the turns of a `query`.

    `instruction` stands for the system message where it is read or rewritten, since DSPy trims and dedents it.
    `outputs` are those that the prompt asks for.
    """

    system: str | None
    opening: Templates
    query: Templates
    instruction: str
    outputs: list[str]

    def system_text(self, instruction: str, texts: Mapping[str, str], labels: Mapping[str, str]) -> str:
        """The system message under an instruction, with the same inputs in it however that was rewritten."""
        rest = instruction.removeprefix(self.instruction)
        if rest != instruction and not rest[:1].strip():
            return rest.strip() if self.system is None else fill_template(self.system, texts) + rest
        slots = Counter(placeholders(self.system or ""))
        lost = [f"{labels[name]}: {texts.get(name, '')}" for name in slots if f"{{{name}}}" not in instruction]

        def filled(found: re.Match[str]) -> str:
            slots[found[1]] -= 1
            return texts.get(found[1], "") if slots[found[1]] >= 0 else found[0]

        return "\n".join([re.sub(r"\{(\w+)\}", filled, instruction), *lost])

    def asks_with(self, name: str) -> bool:
        """Whether an input is in the query's turns, and not only in the system message."""
        return any(name in placeholders(turn["content"]) for turn in self.query)


def fill_turns(turns: Templates, texts: Mapping[str, str]) -> list[Message]:
    return [{"role": turn["role"], "content": fill_template(turn["content"], texts)} for turn in turns]
