"""The rule that each call fits its tool's schema. A chat task has it by default."""

from collections.abc import Iterator, Mapping
from typing import Any

from burnish.runtime.chat import calls_in, tool_schemas
from burnish.runtime.prompts import as_text
from burnish.runtime.replies.values import read_value
from burnish.runtime.rules.kinds import NO_ARGUMENT, Case, rule_kind


@rule_kind("tool_schema", NO_ARGUMENT)
def _fits_tools(case: Case, _: bool) -> str:
    return call_faults(case.inputs, case.outputs.get("reply", {}))


def call_faults(inputs: Mapping[str, Any], reply: Any) -> str:
    """What a turn's calls get wrong. Making none is a fault only where the request's `tool_choice` demands one."""
    schemas, faults = tool_schemas(inputs.get("tools", ())), []
    choice = inputs.get("settings", {}).get("tool_choice")
    if not calls_in(reply) and (choice == "required" or (isinstance(choice, dict) and "function" in choice)):
        return "This turn must call a tool."
    for name, given in calls_in(reply):
        if name not in schemas:
            faults.append(f"There is no tool {name}. The tools are: {', '.join(schemas) or 'none'}.")
        elif not isinstance(given, dict):
            faults.append(f"The arguments of {name} must be a JSON object.")
        else:
            faults += [f"In the call of {name}, {fault}." for fault in _argument_faults(given, schemas[name])]
    return " ".join(dict.fromkeys(faults))


def _argument_faults(given: dict[str, Any], schema: dict[str, Any]) -> Iterator[str]:
    known, required = schema.get("properties") or {}, schema.get("required", ())
    yield from (f"{name} is missing" for name in required if name not in given)
    for name, value in given.items():
        if name not in known and known and not schema.get("additionalProperties"):
            yield f"{name} is no argument (they are: {', '.join(known)})"
        elif name in known and (value is not None or name in required):
            try:
                read = read_value(value, known[name], schema, name)
            except ValueError as error:
                yield str(error)
            except (LookupError, TypeError, AttributeError):
                continue  # the schema is in a form that is not read here, which is no fault of the call
            else:  # a reader mends what a tool would not
                if not isinstance(value, dict | list) and read != value:
                    yield f"{name} must be written {as_text([read])[1:-1]}"
