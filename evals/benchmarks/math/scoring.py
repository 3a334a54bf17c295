"""Math: run the model's `solution()` in the sandbox, and compare what it returns with the label."""

import math
from typing import Any

from burnish.evals import sandbox
from burnish.evals.benchmarks.execution import find_program, run_cases

CALL = "solution()"


def solved(example: Any, prediction: Any, trace: object = None) -> float:
    value, _ = _returned(str(prediction.code))
    return float(value is not None and math.isclose(value, float(example.answer), rel_tol=1e-9, abs_tol=1e-6))


def returns_a_number(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    """Without the label, all that can be checked is that the function runs."""
    value, problem = _returned(str(outputs["code"]))
    return float(value is not None), problem or f"solution() returns {value:g}."


def _returned(reply: str) -> tuple[float | None, str]:
    sandbox.require_permission()
    program = find_program(reply, CALL)
    if program is None:
        return None, "Reply with valid Python that defines solution(), with no parameters."
    # Fractions and decimals are numbers too; text, which float() would also take, is not.
    outcome = run_cases(program, [f"float(v) if hasattr(v := {CALL}, '__float__') else v"])
    if outcome.problem:
        return None, f"solution() fails: {outcome.problem}. Fix that."
    try:
        return float(outcome.results[0]), ""
    except ValueError:
        return None, f"solution() returns {outcome.results[0][:60]}. Make it return one number."
