"""Code readability: the share of meaningful variable names, provided that behaviour is kept."""

import ast
import re
from typing import Any

import simplemma

from burnish.evals import sandbox
from burnish.evals.benchmarks.execution import fault_on_sample, find_program, parse, passes, variables

# The dictionary has these, but alone they say nothing about what a variable holds.
_PLACEHOLDER = re.compile(r"args?|bar|baz|data|foo|int|num|param|res|ret|str|stuff|temp|thing|var|variable")


def readable(example: Any, prediction: Any, trace: object = None) -> float:
    sandbox.require_permission()
    program = find_program(str(prediction.clear_code), example.sample)
    if program is None:
        return 0.0
    share = _share(example.code, program)
    return share if share and passes(program, example.tests) else 0.0


def clear_and_equivalent(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    program = find_program(str(outputs["clear_code"]), inputs["sample"])
    if (fault := fault_on_sample(inputs["code"], program, inputs["sample"])) or program is None:
        return 0.0, fault
    unclear = _unclear(_names(program))
    advice = f"Rename these variables to words that say what they hold: {', '.join(unclear)}."
    return _share(inputs["code"], program), advice if unclear else "Every variable name is meaningful."


def meaningful(name: str) -> bool:
    """Whether `name` holds an English word of three letters or more that is no placeholder."""
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}", name))
    return any(len(word) > 2 and not _PLACEHOLDER.fullmatch(word) and simplemma.is_known(word, "en") for word in words)


def _share(original: str, program: str) -> float:
    before, after = _names(original), _names(program)
    if not after or len(_unclear(after)) >= len(_unclear(before)):
        return 0.0  # nothing became clearer
    # Counting no more names than the original had makes padding with well-named variables useless.
    return 1 - len(_unclear(after)) / min(len(before), len(after))


def _names(program: str) -> list[str]:
    return [name for name in variables(parse(program) or ast.Module([], [])) if name != "_"]


def _unclear(names: list[str]) -> list[str]:
    return [name for name in names if not meaningful(name)]
