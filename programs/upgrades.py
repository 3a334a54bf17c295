"""Programs and DSPy states that earlier formats stored, brought up to date as they are loaded."""

from collections.abc import Mapping, Sequence
from typing import Any


def upgraded_layout(stored: Mapping[str, Any], output_schemas: Sequence[Any]) -> dict[str, Any]:
    """A prompt or a layout. Formats 1 and 2 held the server to a lone object, whatever `constrain` said."""
    if "constrained" in stored:
        return dict(stored)
    lone_object = len(output_schemas) == 1 and "properties" in output_schemas[0]
    kept = {name: value for name, value in stored.items() if name not in ("constrain", "name_faults")}
    return kept | {"constrained": bool(stored.get("constrain")) or lone_object}


def upgraded_program(stored: Any) -> Any:
    """A saved program. A damaged one is left as it is, for validation to name the damage."""
    try:
        prompts = {
            role: upgraded_layout(prompt, [item["schema"] for item in prompt["outputs"]])
            for role, prompt in stored["prompts"].items()
        }
    except (KeyError, TypeError, AttributeError):
        return stored
    renamed = {"parts" if name == "stages" else name: value for name, value in stored.items()}
    if stored.get("module_state") is not None and "adapter" not in stored:
        renamed["adapter"] = "PlainAdapter"  # format 1 ran every module with it
    return renamed | {"prompts": prompts}
