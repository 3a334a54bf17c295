"""Compile a declared task into the cheapest prompt program that measurably does it well.

The names in `__all__` are the public API. Each is imported on first use, so that the command line starts fast.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from burnish.ablation import ablate
    from burnish.compilation import compile
    from burnish.evals.metrics.spec import MetricSpec, Scoring
    from burnish.evaluation import evaluate
    from burnish.exports.formats import export
    from burnish.optimizers.search_teleprompter import Search
    from burnish.optimizers.tuners.prorefine import ProRefineTeleprompter
    from burnish.optimizers.tuners.self_refine import SelfRefineTeleprompter
    from burnish.optimizers.tuners.tuner import Training, Tuner
    from burnish.plugins import register
    from burnish.programs.adapter import PlainAdapter
    from burnish.programs.methods import (
        BestOfN,
        Cascade,
        ChainOfThought,
        Direct,
        Lookup,
        ProRefine,
        Scratchpad,
        SelfQuestioning,
        SelfRefine,
        Vote,
    )
    from burnish.programs.program import Program
    from burnish.run.programs import load
    from burnish.runtime.errors import BudgetExhausted, BurnishError, InputError, ModelError, Outage, Paused
    from burnish.runtime.loop import Job, Round, Trajectory
    from burnish.runtime.prompts import Step
    from burnish.task.file import read_task
    from burnish.task.models import lm
    from burnish.task.schema import Task

__all__ = [
    "BestOfN",
    "BudgetExhausted",
    "BurnishError",
    "Cascade",
    "ChainOfThought",
    "Direct",
    "InputError",
    "Job",
    "Lookup",
    "MetricSpec",
    "ModelError",
    "Outage",
    "Paused",
    "PlainAdapter",
    "ProRefine",
    "ProRefineTeleprompter",
    "Program",
    "Round",
    "Scoring",
    "Scratchpad",
    "Search",
    "SelfQuestioning",
    "SelfRefine",
    "SelfRefineTeleprompter",
    "Step",
    "Task",
    "Training",
    "Trajectory",
    "Tuner",
    "Vote",
    "ablate",
    "compile",
    "evaluate",
    "export",
    "lm",
    "load",
    "read_task",
    "register",
]

_HOMES = {
    "ablation": "ablate",
    "compilation": "compile",
    "evaluation": "evaluate",
    "exports.formats": "export",
    "optimizers.search_teleprompter": "Search",
    "optimizers.tuners.prorefine": "ProRefineTeleprompter",
    "optimizers.tuners.self_refine": "SelfRefineTeleprompter",
    "programs.adapter": "PlainAdapter",
    "programs.methods": "BestOfN Cascade ChainOfThought Direct Lookup ProRefine Scratchpad SelfQuestioning SelfRefine "
    "Vote",
    "run.programs": "load",
    "runtime.errors": "BudgetExhausted BurnishError InputError ModelError Outage Paused",
    "task.schema": "Task",
    "task.file": "read_task",
    "task.models": "lm",
    "plugins": "register",
    "programs.program": "Program",
    "optimizers.tuners.tuner": "Training Tuner",
    "evals.metrics.spec": "MetricSpec Scoring",
    "runtime.loop": "Job Round Trajectory",
    "runtime.prompts": "Step",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"burnish.{module}"), name)
    raise AttributeError(f"module 'burnish' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
