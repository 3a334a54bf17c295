"""Code optimization: the rewrite passes every test, and is over 5% faster by Welch's test at p < 0.05."""

import functools
from statistics import fmean
from typing import Any

from burnish.evals import sandbox
from burnish.evals.benchmarks.execution import fault_on_sample, find_program, run_cases, same_steps
from burnish.evals.statistics import welch_p

TIMINGS = 5
LEAST_GAIN = 0.05
SIGNIFICANCE = 0.05


def faster(example: Any, prediction: Any, trace: object = None) -> float:
    sandbox.require_permission()
    program = find_program(str(prediction.faster_code), example.sample)
    # Timing noise alone would pass about one unchanged program in forty.
    if program is None or same_steps(example.code, program):
        return 0.0
    cases, expected = (tuple(test[key] for test in example.tests) for key in ("case", "expected"))
    return float(_wins_race(example.code, program, cases, expected))


def changed_and_equivalent(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    """Times nothing, so that the same draft always gets the same feedback."""
    program = find_program(str(outputs["faster_code"]), inputs["sample"])
    if fault := fault_on_sample(inputs["code"], program, inputs["sample"]):
        return 0.0, fault
    if same_steps(inputs["code"], program or ""):
        return 0.5, "This does the same work as the original. Use a faster algorithm or data structure."
    return 1.0, "The code is changed, and gives the same result on the sample."


def clearly_faster(before: list[float], after: list[float]) -> bool:
    return fmean(after) < (1 - LEAST_GAIN) * fmean(before) and welch_p(before, after) < SIGNIFICANCE


@functools.lru_cache(maxsize=4096)  # candidates that share a draft must also share its score
def _wins_race(original: str, program: str, cases: tuple[str, ...], expected: tuple[str, ...]) -> bool:
    before, after = [], []
    for _ in range(TIMINGS):  # in turns, so that a change in load falls on both alike
        rewritten = run_cases(program, cases)
        if not rewritten.matches(expected):
            return False
        after.append(rewritten.cpu_seconds)
        before.append(run_cases(original, cases).cpu_seconds)
    return clearly_faster(before, after)
