"""Types as checks: what an output's own validators have against a reply."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from burnish.runtime.loop import Answer
from burnish.runtime.prompts import Step

# By output. Each raises ValueError at a value that it refuses, as pydantic's `validate_python` does.
Validators = Mapping[str, Callable[[Any], object]]
_MOST_FAULTS = 3


def fault_text(error: Exception, name: str = "") -> str:
    """A validator's own words, after the place that they are about."""
    found: Any = error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": str(error)}]
    sentences = []
    for item in found[:_MOST_FAULTS]:
        place = ".".join(str(part) for part in (name, *item["loc"]) if part != "")
        words = item["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ").strip()
        sentences.append(f"{place}: " * bool(place) + words + "." * (words[-1:] not in ".!?"))
    return " ".join(sentences)


def validated(answer: Answer, validators: Validators, step: Step) -> Answer:
    """A draft that a validator refuses is one that could not be read, and its fault says why."""
    if answer.outputs is None or step.role not in ("draft", "refine") or (step.partial and answer.cut_off):
        return answer
    found = []
    for name, validate in validators.items():
        try:
            validate(answer.outputs[name])
        except ValueError as error:
            found.append(fault_text(error, name))
    if not found:
        return answer
    fault, problem = " ".join(found), answer.problem or "unparseable"
    calls = [*answer.calls[:-1], *(replace(call, problem=problem, cause=fault) for call in answer.calls[-1:])]
    return replace(answer, outputs=None, calls=calls, problem=problem, fault=fault)
