"""Compile a declared task into the cheapest prompt program that measurably does it well.

The imports below are the public API. Each is made on first use, so that the command line starts fast.
"""

import importlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from burnish.ablation import ablate as ablate
    from burnish.compilation import compile as compile
    from burnish.evals.metrics.spec import MetricSpec as MetricSpec
    from burnish.evals.metrics.spec import Scoring as Scoring
    from burnish.evaluation import evaluate as evaluate
    from burnish.exports.formats import export as export
    from burnish.optimizers.search_teleprompter import Search as Search
    from burnish.optimizers.tuners.prorefine import ProRefineTeleprompter as ProRefineTeleprompter
    from burnish.optimizers.tuners.self_refine import SelfRefineTeleprompter as SelfRefineTeleprompter
    from burnish.optimizers.tuners.tuner import Training as Training
    from burnish.optimizers.tuners.tuner import Tuner as Tuner
    from burnish.plugins import register as register
    from burnish.programs.adapter import PlainAdapter as PlainAdapter
    from burnish.programs.methods import BestOfN as BestOfN
    from burnish.programs.methods import Cascade as Cascade
    from burnish.programs.methods import ChainOfThought as ChainOfThought
    from burnish.programs.methods import Classifier as Classifier
    from burnish.programs.methods import Direct as Direct
    from burnish.programs.methods import Lookup as Lookup
    from burnish.programs.methods import ProRefine as ProRefine
    from burnish.programs.methods import Scratchpad as Scratchpad
    from burnish.programs.methods import SelfQuestioning as SelfQuestioning
    from burnish.programs.methods import SelfRefine as SelfRefine
    from burnish.programs.methods import Vote as Vote
    from burnish.programs.program import Program as Program
    from burnish.run.programs import load as load
    from burnish.runtime.errors import BudgetExhausted as BudgetExhausted
    from burnish.runtime.errors import BurnishError as BurnishError
    from burnish.runtime.errors import InputError as InputError
    from burnish.runtime.errors import ModelError as ModelError
    from burnish.runtime.errors import Outage as Outage
    from burnish.runtime.errors import Paused as Paused
    from burnish.runtime.loop import Job as Job
    from burnish.runtime.loop import Round as Round
    from burnish.runtime.loop import Trajectory as Trajectory
    from burnish.runtime.prompts import Step as Step
    from burnish.task.file import read_task as read_task
    from burnish.task.models import lm as lm
    from burnish.task.schema import Task as Task

_SOURCE = Path(__file__).read_text(encoding="utf-8")
_HOMES = {name: module for module, name in re.findall(r"(?m)^    from (\S+) import \(?\s*(\w+) as ", _SOURCE)}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'burnish' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
