"""The metrics that a task can name."""

from typing import Any

from burnish.config.registry import Registry
from burnish.evals.judges.rating import Judge
from burnish.evals.metrics.labels import class_weights
from burnish.evals.metrics.scorers import by_check, by_coverage, by_labels
from burnish.evals.metrics.spec import MetricSpec
from burnish.evals.metrics.sql import by_result_set
from burnish.evals.metrics.tool_calls import by_calls


def _labelled(name: str, like: str = "", **traits: Any) -> MetricSpec:
    """A metric that compares with labels, by the function of its own name or the one that it is `like`."""
    return MetricSpec(
        name, lambda given: by_labels(like or name, given.signature, given.rows), needs_labels=True, **traits
    )


_BUILT_IN = (
    _labelled("exact_match", exact_labels=True),
    _labelled("balanced", like="exact_match", exact_labels=True, weights=class_weights),
    _labelled("number", votes_by="number"),
    _labelled("choice", votes_by="choice"),
    _labelled("f1"),
    _labelled("field_f1", exact_labels=True),
    MetricSpec("sql", by_result_set, needs_labels=True),
    MetricSpec("tool_calls", by_calls, needs_labels=True),
    MetricSpec("coverage", lambda given: by_coverage(given.signature)),
    MetricSpec("judge", lambda given: Judge(given.criteria, given.signature, given.judge), calls_judge=True),
    MetricSpec("check", lambda given: by_check(given.check, given.signature, given.judge), needs_check=True),
)
METRICS = Registry("metric", {spec.name: spec for spec in _BUILT_IN})
