"""Metrics. The functions here compare a gold answer with a prediction; `registry` has those that a task can name."""

from burnish.evals.metrics.compare import choice, coverage, exact_match, f1, field_f1, missing_concepts, number

__all__ = ["choice", "coverage", "exact_match", "f1", "field_f1", "missing_concepts", "number"]
