"""The Prompty export: one file for each role."""

import re

import yaml

from burnish.exports.documents import json_document
from burnish.exports.source import Source
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import HISTORY

_ROLE_LINE = re.compile(r"(?im)^\s*#?\s*(?:system|user|assistant|developer|tool)(?:\[.*\])?\s*:\s*$")


def _jinja_text(text: str, role: str) -> str:
    """Text that Prompty will render unchanged."""
    if _ROLE_LINE.search(text) or text.splitlines() != text.split("\n") or text != text.strip("\n"):
        raise InputError(
            f"The {role} prompt has a line that Prompty would read as a new message, or a line break that it would "
            "change. Use --format python or json."
        )
    return re.sub(r"\{(?=[{%#]|$)", "{{ '{' }}", text)


def prompty_files(source: Source) -> dict[str, str]:
    files, models = {}, source.models()
    for role, described in json_document(source)["roles"].items():
        *fixed, last = described["messages"]
        turns = [f"{message['role']}:\n{_jinja_text(message['content'], role)}\n" for message in fixed]
        turns.append(f"user:\n{last['content']}\n")
        inputs = [{"name": name, "kind": "string", "required": True} for name in last["placeholders"]]
        if role == "refine":
            pair = {"kind": "array", "items": {"kind": "string"}}
            inputs.append({"name": HISTORY, "kind": "array", "items": pair, "required": True})
            again = _jinja_text(described["instruction"], role)
            turns.append(
                f"{{% for pair in {HISTORY} %}}\nassistant:\n{{{{ pair[0] }}}}\n\n"
                f"user:\n{{% if pair[1] %}}{{{{ pair[1] }}}} {{% endif %}}{again}\n{{% endfor %}}\n"
            )
        settings = described["settings"]
        front = {
            "name": role,
            "model": {
                # Prompty expands ${...} in a value, from the environment or from files.
                "id": models[described["model"]]["model"].lstrip("$"),
                "provider": "openai",
                "options": {"temperature": settings["temperature"], "maxOutputTokens": settings["max_tokens"]},
            },
            "inputs": inputs,
            # In strict mode an input cannot start a message of its own.
            "template": {"format": {"kind": "jinja2", "strict": True}, "parser": {"kind": "prompty"}},
        }
        files[f"{role}.prompty"] = f"---\n{yaml.safe_dump(front, sort_keys=False)}---\n" + "\n".join(turns)
    return files
