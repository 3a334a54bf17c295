"""The metrics that a task can name, in DSPy's form: `f(example, prediction, trace=None)`."""

from typing import Any

import dspy

from burnish.evals.metrics import compare as metrics
from burnish.evals.metrics.spec import Metric
from burnish.evals.rows import inputs_of
from burnish.runtime.loop import Check, apply_check
from burnish.signatures.fields import fields_of, to_plain


def outputs_of(signature: Any, prediction: Any) -> dict[str, Any]:
    return {name: to_plain(prediction[name]) for name in signature.output_fields}


def by_labels(name: str, signature: Any, rows: list[Any]) -> Metric:
    """Compare each output that has a label. All must match; `f1` averages them instead."""
    compare: Any = getattr(metrics, name)
    extra: dict[str, tuple[Any, ...]] = dict.fromkeys(signature.output_fields, ())
    if name == "choice":
        for item in fields_of(signature)[1]:
            seen = sorted({str(row[item.name]) for row in rows if item.name in row})
            words = seen if len(seen) <= 100 and any(len(label.strip("(). ")) > 1 for label in seen) else []
            extra[item.name] = ([str(option) for option in item.schema.get("enum", words)],)

    def metric(example: Any, prediction: Any, trace: Any = None) -> float:
        scores: list[float] = [compare(example[f], prediction[f], *more) for f, more in extra.items() if f in example]
        return sum(scores) / len(scores) if name == "f1" else min(scores)

    return metric


def by_coverage(signature: Any) -> Metric:
    """The share of the input's concepts that the last output uses."""
    names = list(signature.input_fields)
    concepts = next((name for name in names if name in ("concepts", "words", "keywords")), names[0])
    output = list(signature.output_fields)[-1]
    return lambda example, prediction, trace=None: metrics.coverage(example[concepts], prediction[output])


def by_check(check: Check | None, signature: Any) -> Metric:
    assert check is not None

    def metric(example: Any, prediction: Any, trace: Any = None) -> Any:
        score, message = apply_check(check, inputs_of(example), outputs_of(signature, prediction))
        return dspy.Prediction(score=score, feedback=message)

    return metric
