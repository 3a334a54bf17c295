"""Adding a method, a teleprompter or a metric of your own."""

from typing import TypeVar

from burnish.evals.metrics.registry import METRICS
from burnish.evals.metrics.spec import MetricSpec
from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.standings import Standing
from burnish.optimizers.tuners import TUNERS
from burnish.optimizers.tuners.tuner import Tuner
from burnish.programs.methods import METHODS
from burnish.programs.program import Program
from burnish.runtime.errors import InputError

T = TypeVar("T")


def register(entry: T) -> T:
    """Make a `Program` subclass, a `Tuner` or a `MetricSpec` known by its name. It may decorate the class."""
    if isinstance(entry, Tuner):
        TUNERS.add(entry.name, entry)
    elif isinstance(entry, MetricSpec):
        METRICS.add(entry.name, entry)
    elif isinstance(entry, type) and issubclass(entry, Program):
        _check_method(entry)
        METHODS.add(entry.method, entry)
    else:
        raise InputError(f"Cannot register {entry!r}. Give a subclass of burnish.Program, a Tuner or a MetricSpec.")
    return entry


def _check_method(method: type[Program]) -> None:
    if missing := [name for name in ("method", "label", "loop") if not hasattr(method, name)]:
        raise InputError(f"{method.__name__} lacks: {', '.join(missing)}. Set each on the class.")
    for name in method.dimensions:
        if name in (*SearchSpace.model_fields, *Standing.model_fields, "prompt"):
            raise InputError(f'{method.__name__} cannot have a dimension called "{name}". Give it another name.')
        if name not in method.schema.model_fields:
            raise InputError(f'{method.__name__} has the dimension "{name}", which its schema lacks. Add it there.')
