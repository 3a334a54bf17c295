"""What burnish knows of a metric, so that nothing else has to know one by name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from burnish.runtime.loop import Check

# DSPy's form: f(example, prediction, trace=None), giving a bool, a score from 0 to 1, or a score with feedback.
Metric = Callable[..., Any]


@dataclass(frozen=True)
class Scoring:
    """What a metric may be built from. `rows` are those that it will score; `criteria` are for the `judge` model."""

    signature: Any
    rows: list[Any] = field(default_factory=list)
    check: Check | None = None
    judge: Any = None
    criteria: str = ""


@dataclass(frozen=True)
class MetricSpec:
    """A metric that a task can name.

    With `exact_labels`, a label that is not of its output's type is refused, since nothing could match it.
    `votes_by` is how a majority vote tells answers apart: text, number or choice.
    `weights(signature, rows)` gives each row's weight in a mean of scores. Their own mean is 1.
    """

    name: str
    build: Callable[[Scoring], Metric]
    needs_labels: bool = False
    exact_labels: bool = False
    needs_check: bool = False
    calls_judge: bool = False
    votes_by: str = "text"
    weights: Callable[[Any, list[Any]], list[float]] | None = None
