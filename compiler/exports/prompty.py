"""The Prompty export: one file for each role."""

import json
import re
import shlex
from typing import Any
from urllib.parse import urlsplit

import yaml

from burnish.exports.source import Source
from burnish.runtime.client.servers import Servers, url_variable
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import HISTORY, Prompt, Step, build_request

_ROLE_LINE = re.compile(r"(?im)^\s*#?\s*(?:system|user|assistant|developer|tool)(?:\[.*\])?\s*:\s*$")


def _jinja_text(text: str, role: str, placeholders: list[str]) -> str:
    """A message that Prompty will render unchanged, but for its placeholders."""
    if _ROLE_LINE.search(text) or text.splitlines() != text.split("\n") or text != text.strip("\n"):
        raise InputError(
            f"The {role} prompt has a line that Prompty would read as a new message, or a line break that it would "
            "change. Use --format python or json."
        )
    slots = "|".join(re.escape(f"{{{{{name}}}}}") for name in placeholders) or "(?!)"
    parts = re.split(f"({slots})", text)
    parts[::2] = [re.sub(r"\{(?=[{%#]|$)", "{{ '{' }}", part) for part in parts[::2]]
    return "".join(parts)


def _model(source: Source, role: str) -> dict[str, Any]:
    """The server, and the settings that the run sent to it."""
    prompts: dict[Any, Prompt] = source.saved.prompts
    prompt = prompts[role]
    address = source.address(prompt.model)
    step = Step(role, {item.name: "" for item in prompt.inputs if item.name != HISTORY})
    body = Servers(source.models()).body(prompt.model, build_request(prompts, step))
    options = {"temperature": body["temperature"]} if "temperature" in body else {}
    # Prompty's own cap goes out as max_completion_tokens, which some servers ignore and some refuse.
    if further := {name: body[name] for name in body if name not in ("model", "messages", "temperature", "seed")}:
        options["additionalProperties"] = further
    if '"${' in json.dumps(further):
        raise InputError(
            f"The {role} schema has text that starts with ${{, which Prompty would fill in from the environment or "
            "from a file. Use --format python or json."
        )
    variable = address.api_key_env or address.provider_key_env
    url = (source.chat_url(prompt.model) or "").removesuffix("/chat/completions")
    return {
        # Prompty expands ${...} in a value, from the environment or from files.
        "id": address.model.lstrip("$"),
        "provider": "openai",
        # Prompty fills in OpenAI's server for a missing endpoint, and OpenAI's key for a missing key.
        "connection": {
            "kind": "key",
            "endpoint": url.lstrip("$") or f"${{env:{url_variable(prompt.model)}}}",
            "apiKey": f"${{env:{variable}}}" if variable else "none",
        },
        "options": options,
    }


def trust_notes(source: Source) -> list[str]:
    """Prompty sends a key from the environment to a file's server only once its user has approved that server."""
    keyed = [item for item in map(source.address, source.models()) if item.api_key_env or item.provider_key_env]
    origins = {f"{url.scheme}://{url.netloc}" for url in (urlsplit(item.base_url) for item in keyed if item.base_url)}
    wanted = shlex.quote(",".join(sorted(origins)))
    note = f"To let Prompty send the key to this server, set PROMPTY_TRUSTED_ENDPOINTS={wanted}"
    return [note] if origins - {"https://api.openai.com"} else []


def prompty_files(source: Source, document: dict[str, Any]) -> dict[str, str]:
    files = {}
    for role, described in document["roles"].items():
        messages = described["messages"]
        turns = [f"{it['role']}:\n{_jinja_text(it['content'], role, it['placeholders'])}\n" for it in messages]
        names = dict.fromkeys(name for message in messages for name in message["placeholders"])
        inputs: list[dict[str, Any]] = [{"name": name, "kind": "string", "required": True} for name in names]
        if role == "refine":
            pair = {"kind": "array", "items": {"kind": "string"}}
            inputs.append({"name": HISTORY, "kind": "array", "items": pair, "required": True})
            again = _jinja_text(described["instruction"], role, [])
            turns.append(
                f"{{% for pair in {HISTORY} %}}\nassistant:\n{{{{ pair[0] }}}}\n\n"
                f"user:\n{{% if pair[1] %}}{{{{ pair[1] }}}} {{% endif %}}{again}\n{{% endfor %}}\n"
            )
        front = {
            "name": role,
            "model": _model(source, role),
            "inputs": inputs,
            # In strict mode an input cannot start a message of its own.
            "template": {"format": {"kind": "jinja2", "strict": True}, "parser": {"kind": "prompty"}},
        }
        files[f"{role}.prompty"] = f"---\n{yaml.safe_dump(front, sort_keys=False)}---\n" + "\n".join(turns)
    return files
