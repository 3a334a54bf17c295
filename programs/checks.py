"""Reading the rules that a user declared under `check`, and reporting each mistake in them."""

import difflib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import pydantic

from burnish.programs.adapter import call_once
from burnish.runtime.constraints import is_usable_pattern
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check
from burnish.runtime.replies.values import read_value
from burnish.runtime.rules.check import FUNCTION, QUESTION, QUESTION_SCHEMA, ROW_VALUE, RULE_OPTIONS, Rule, Rules
from burnish.runtime.rules.files import find_databases
from burnish.runtime.rules.kinds import NO_ARGUMENT, RULE_KINDS
from burnish.signatures import roles
from burnish.signatures.fields import fields_of

C = TypeVar("C", bound=Check)
_TRUTH = pydantic.TypeAdapter(bool)


def as_entries(check: Any) -> Any:
    """A check's rules as a list of mappings, whatever short forms they came in. A lone function stays as it is."""

    def is_name(item: Any) -> bool:
        return isinstance(item, str) and ":" not in item and not item.endswith(".py")

    if not isinstance(check, list | tuple):
        return as_entries([check]) if isinstance(check, Mapping) or (is_name(check) and check in RULE_KINDS) else check
    entries = [it if isinstance(it, Mapping) else {it: True} if is_name(it) else {FUNCTION: it} for it in check]
    return list(map(dict, entries))


def with_tool_schema(check: Any) -> list[dict[str, Any]]:
    """A chat's rules: its own, and the one that holds each call to its tool's schema."""
    entries = as_entries(check if isinstance(check, list | tuple) else [check] if check else []) or []
    return entries if any("tool_schema" in entry for entry in entries) else [*entries, {"tool_schema": True}]


def read_rules(
    entries: list[dict[str, Any]],
    signature: Any,
    folders: tuple[str, ...] = (".",),
    place: Callable[[int], str] = lambda number: f"Rule {number + 1} of the check",
    load: Callable[[Any, str], Check | None] = lambda function, place: function,
) -> Rules:
    """`place` begins a message about the rule of a number. `load` gives the function that a rule names."""
    rules = []
    for number, entry in enumerate(entries):
        try:
            rule = _read_rule(entry, signature, folders)
        except ValueError as error:
            raise InputError(f"{place(number)}: {str(error).removesuffix('.')}.") from None
        if rule.name == FUNCTION:
            name = rule.argument if isinstance(rule.argument, str) else getattr(rule.argument, "__name__", FUNCTION)
            rule = replace(rule, argument=os.path.basename(name), function=load(rule.argument, place(number)))
        rules.append(rule)
    return Rules(tuple(rules), folders)


def _read_rule(entry: dict[str, Any], signature: Any, folders: tuple[str, ...]) -> Rule:
    known, names = [*RULE_KINDS, QUESTION, FUNCTION], [key for key in entry if key not in RULE_OPTIONS]
    if unknown := [name for name in names if name not in known]:
        close = difflib.get_close_matches(unknown[0], [*known, *RULE_OPTIONS], n=1)
        cure = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(known)}, or file.py:function"
        raise ValueError(f'there is no rule "{unknown[0]}". {cure}')
    if len(names) != 1:
        raise ValueError("each item of the list is one rule with its argument, such as max_words: 80")
    try:
        rule = replace(Rule.read(entry), must=_TRUTH.validate_python(entry.get("must", False)))
    except pydantic.ValidationError:
        raise ValueError("must is yes or no") from None
    if not (isinstance(rule.field, str) and isinstance(rule.message, str)):
        raise ValueError("field and message are each one text")
    if rule.name == FUNCTION:
        if rule.field or not (isinstance(rule.argument, str) or callable(rule.argument)):
            raise ValueError("a function is written as file.py:name, and is given every field")
        return rule
    if rule.field:
        _require_output(rule.field, signature)
    return replace(rule, argument=_read_argument(rule, signature, folders))


def _read_argument(rule: Rule, signature: Any, folders: tuple[str, ...]) -> Any:
    given = os.fspath(rule.argument) if isinstance(rule.argument, os.PathLike) else rule.argument
    given = list(given) if isinstance(given, tuple) else given
    schema = RULE_KINDS[rule.name].schema if rule.name in RULE_KINDS else QUESTION_SCHEMA
    form, inputs = schema.get("format"), signature.input_fields
    if schema == NO_ARGUMENT:
        if str(given).lower() not in ("true", "yes"):
            raise ValueError(f"{rule.name} takes no argument. Write its name alone, or {rule.name}: yes")
        return True
    if given in ({}, [], "") or given is True:
        raise ValueError(f'{rule.name} needs an argument. To take it from the row, write "{{input}}", in quotes')
    whole = ROW_VALUE.fullmatch(given) if isinstance(given, str) else None
    named = [given] if form == "input" else [whole[1]] if whole else []
    named += [name for name in ROW_VALUE.findall(str(given)) if name in signature.output_fields or form == "database"]
    if stray := [name for name in named if str(name).partition(".")[0] not in inputs]:
        raise ValueError(f'{rule.name} names "{stray[0]}". A rule sees no label: name an input ({", ".join(inputs)})')
    argument: Any = given if whole else read_value(given, schema, name=rule.name)
    if form == "regex" and not is_usable_pattern(argument):
        raise ValueError(f"{argument} is no regular expression that Python can read")
    if form == "database":
        find_databases(argument, folders)
    for field in argument if form == "outputs" and not whole else ():
        _require_output(field, signature)
    return argument


def _require_output(field: str, signature: Any) -> None:
    """A field that no answer has would pass most rules, unnoticed."""
    outputs = {item.name: item.schema for item in fields_of(signature)[1]}
    schema: dict[str, Any] = {"properties": outputs}
    for key in field.split("."):
        schema = schema.get("items", schema)
        if "$ref" in schema:
            schema = outputs[field.partition(".")[0]]["$defs"][schema["$ref"].rpartition("/")[2]]
        if key not in schema.get("properties", {key}):
            raise ValueError(f'the answer has no field "{field}". Choose from: {", ".join(schema["properties"])}')
        schema = schema.get("properties", {}).get(key, {})


def answered_by(lm: Any, check: C, inputs: dict[str, Any], outputs: dict[str, Any] | None) -> C:
    """The check, with this model's replies to its questions on one answer. It is for measuring, outside any loop."""
    if not isinstance(check, Rules) or outputs is None:
        return check
    known = replace(check, replies=dict(check.replies or {}))
    for shown in known.unasked(inputs, outputs):
        known.note_reply(shown, call_once(roles.QUESTION, lm, sample=0, **shown).values)
    return known
