"""The `tool_calls` metric: the same calls in any order, without ids, with arguments compared as values."""

from collections.abc import Iterator, Mapping
from typing import Any

from burnish.evals.data.chats import ACCEPTED, MAY_BE_LEFT_OUT
from burnish.evals.metrics.spec import Metric, Scoring
from burnish.runtime.chat import calls_in, plain_value, tool_schemas
from burnish.runtime.errors import InputError
from burnish.signatures.fields import is_chat

TOOL, NO_CALL = "tool", "(no call)"
_UNREADABLE = "(not an object)"

Wanted = tuple[str, dict[str, list[Any]]]  # a tool's name, and the right values of each argument


def wanted_calls(row: Any) -> list[Wanted]:
    """The calls that a row accepts: those under `accepted`, or else its reply's own."""

    def as_options(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: [as_options(item)] for name, item in value.items()}
        return list(map(as_options, value)) if isinstance(value, list) else value

    if (accepted := row.get(ACCEPTED)) is not None:
        calls = [(call["name"], call["arguments"]) for call in accepted]
    else:
        calls = [(name, as_options(given)) for name, given in calls_in(row["reply"])]
    return [(name, options if isinstance(options, dict) else {_UNREADABLE: []}) for name, options in calls]


def wrong_arguments(wanted: Mapping[str, Any], given: Any, schema: Mapping[str, Any]) -> set[str]:
    """The arguments that are wrong, missing or invented. One that is left out has its default."""
    if not isinstance(given, dict):
        return {_UNREADABLE, *wanted}
    wrong = set()
    for name in wanted.keys() | given.keys():
        part = (schema.get("properties") or {}).get(name)
        part = part if isinstance(part, dict) else {}
        options = wanted.get(name, [MAY_BE_LEFT_OUT])
        options = options if isinstance(options, list) else [options]
        is_optional, default = name not in schema.get("required", ()), part.get("default")
        if is_optional and MAY_BE_LEFT_OUT in options:
            options = [*options, default]
        if not (name in given or is_optional) or not any(_fits(it, given.get(name, default), part) for it in options):
            wrong.add(name)
    return wrong


def _fits(option: Any, value: Any, schema: Mapping[str, Any]) -> bool:
    if isinstance(option, dict):
        return not wrong_arguments(option, value, schema)
    if isinstance(option, list):
        items = schema.get("items") if isinstance(schema.get("items"), dict) else None
        is_alike = isinstance(value, list) and len(value) == len(option)
        return is_alike and all(_fits(*pair, items or {}) for pair in zip(option, value, strict=True))
    return repr(plain_value(option)) == repr(plain_value(value))  # so that true is not 1


def compared_calls(row: Any, reply: Any) -> Iterator[tuple[Wanted | None, str | None, set[str]]]:
    """Each wanted call, the name of the call made for it, and that one's wrong arguments. A side with none has None."""
    from scipy.optimize import linear_sum_assignment

    wanted, made, schemas = wanted_calls(row), calls_in(reply), tool_schemas(row["tools"])
    for tool in dict.fromkeys(name for name, _ in [*wanted, *made]):
        ours, theirs = [call for call in wanted if call[0] == tool], [given for name, given in made if name == tool]
        faults = [[wrong_arguments(call[1], given, schemas.get(tool, {})) for given in theirs] for call in ours]
        sizes = [list(map(len, line)) for line in faults]
        paired = dict(zip(*linear_sum_assignment(sizes), strict=True)) if ours and theirs else {}
        for index, call in enumerate(ours):
            yield (call, tool, faults[index][paired[index]]) if index in paired else (call, None, set())
        yield from [(None, tool, set())] * (len(theirs) - len(paired))


def called_tools(row: Any, reply: Any) -> tuple[list[str], list[str]]:
    """The tools that a row wants called, and those that a reply calls."""
    made = [name for name, _ in calls_in(reply)] or [NO_CALL] if reply else []
    return [name for name, _ in wanted_calls(row)] or [NO_CALL], made


def called_arguments(row: Any, reply: Any) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """The arguments of the calls that a row and a reply both have, as wanted and as given."""
    wanted, given = dict[str, list[Any]](), dict[str, list[Any]]()
    for call, made, wrong in compared_calls(row, reply or {}):
        for name in call[1].keys() | wrong if call and made else ():
            wanted.setdefault(f"{made}.{name}", []).extend(["right"] if call and name in call[1] else [])
            given.setdefault(f"{made}.{name}", []).append("wrong" if name in wrong else "right")
    return wanted, given


def by_calls(given: Scoring) -> Metric:
    if not is_chat(given.signature):
        raise InputError("The metric tool_calls compares the turns of a chat. Set signature: chat.")
    if not any(row["tools"] for row in given.rows):
        raise InputError("No row has tools, so tool_calls would pass every reply. Choose exact_match, f1 or judge.")
    return tool_calls


def tool_calls(example: Any, prediction: Any, trace: Any = None) -> float:
    """1 if the reply makes just the calls that the row accepts. Its words are not compared."""
    return float(all(call and made and not wrong for call, made, wrong in compared_calls(example, prediction["reply"])))
