"""Compile a declared task into the cheapest prompt program that measurably does it well.

The names in `__all__` are the public API. Each is imported on first use, so that the command line starts fast.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from burnish.ablation import ablate
    from burnish.compilation import compile
    from burnish.evaluation import evaluate
    from burnish.exports.formats import export
    from burnish.optimizers.search import Search
    from burnish.optimizers.teleprompters import ProRefineTeleprompter, SelfRefineTeleprompter
    from burnish.programs.adapter import PlainAdapter
    from burnish.programs.methods import (
        BestOfN,
        ChainOfThought,
        Direct,
        ProRefine,
        Scratchpad,
        SelfQuestioning,
        SelfRefine,
        Vote,
    )
    from burnish.run.programs import load
    from burnish.runtime.errors import BudgetExhausted, BurnishError, InputError, ModelError, Outage, Paused
    from burnish.task.file import read_task
    from burnish.task.models import lm
    from burnish.task.schema import Task

__all__ = [
    "BestOfN",
    "BudgetExhausted",
    "BurnishError",
    "ChainOfThought",
    "Direct",
    "InputError",
    "ModelError",
    "Outage",
    "Paused",
    "PlainAdapter",
    "ProRefine",
    "ProRefineTeleprompter",
    "Scratchpad",
    "Search",
    "SelfQuestioning",
    "SelfRefine",
    "SelfRefineTeleprompter",
    "Task",
    "Vote",
    "ablate",
    "compile",
    "evaluate",
    "export",
    "lm",
    "load",
    "read_task",
]

_HOMES = {
    "ablation": "ablate",
    "compilation": "compile",
    "evaluation": "evaluate",
    "exports.formats": "export",
    "optimizers.search": "Search",
    "optimizers.teleprompters": "ProRefineTeleprompter SelfRefineTeleprompter",
    "programs.adapter": "PlainAdapter",
    "programs.methods": "BestOfN ChainOfThought Direct ProRefine Scratchpad SelfQuestioning SelfRefine Vote",
    "run.programs": "load",
    "runtime.errors": "BudgetExhausted BurnishError InputError ModelError Outage Paused",
    "task.schema": "Task",
    "task.file": "read_task",
    "task.models": "lm",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"burnish.{module}"), name)
    raise AttributeError(f"module 'burnish' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
