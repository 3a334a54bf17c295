"""The metrics that a task can name, in DSPy's form: `f(example, prediction, trace=None)`."""

from typing import Any

import dspy

from burnish.evals.data.rows import inputs_of
from burnish.evals.metrics import compare as metrics
from burnish.evals.metrics.labels import accepted_answers, telling_apart
from burnish.evals.metrics.spec import Metric
from burnish.programs.checks import answered_by
from burnish.runtime.cells import unpacked
from burnish.runtime.constraints import listed_labels
from burnish.runtime.loop import Check, apply_check
from burnish.runtime.prompts import Field
from burnish.signatures.fields import fields_of, to_plain


def outputs_of(signature: Any, prediction: Any) -> dict[str, Any]:
    return {name: to_plain(prediction[name]) for name in signature.output_fields}


def choice_options(item: Field, rows: list[Any]) -> list[str]:
    """What a reply may choose from: the output's own options, or the labels in use. Bare letters need no list."""
    labels = (one for row in rows if item.name in row for one in accepted_answers(row[item.name], item))
    seen = sorted(set(map(item.shown if item.form else str, labels)))
    words = seen if len(seen) <= 100 and any(len(label.strip("(). ")) > 1 for label in seen) else []
    return [str(option) for option in item.schema.get("enum", words)]


def _is_label_set(item: Field, rows: list[Any]) -> bool:
    """Whether a list of labels has no order. It has one if a row repeats a label, or if every row ranks them all."""
    options = listed_labels(item.schema)
    lists = [label for row in rows if options and isinstance(label := to_plain(row.get(item.name)), list)]
    is_ranking = len(lists) > 1 and all(len(label) == len(options) for label in lists)
    return bool(options) and not is_ranking and all(len(set(label)) == len(label) for label in lists)


def by_labels(name: str, signature: Any, rows: list[Any]) -> Metric:
    """Compare each output that has a label. All must match; `f1` averages them, and `field_f1` pools them."""
    compare: Any = getattr(metrics, name)
    outputs = fields_of(signature)[1]
    extra = {item.name: (choice_options(item, rows),) if name == "choice" else () for item in outputs}
    sets = {item.name for item in outputs if _is_label_set(item, rows)}
    apart = {item.name: telling_apart(item) for item in outputs}

    def best(item: Field, label: Any, given: Any) -> tuple[float, Any]:
        """The score against the accepted answer that comes closest, and that answer."""
        if item.form:
            label, given = item.shown(to_plain(label)), item.shown(to_plain(given))
        if item.name in sets and isinstance(label, list) and isinstance(given, list):
            label, given = (sorted(set(to_plain(side)), key=str) for side in (label, given))
        # A text output may be asked to spell a list, and then the label is that list.
        whole = isinstance(given, str) and unpacked(given) is not given
        answers = [label] if whole else accepted_answers(label, item)
        return max(((compare(one, given, *extra[item.name]), one) for one in answers), key=lambda pair: pair[0])

    def metric(example: Any, prediction: Any, trace: Any = None) -> float:
        given = {f.name: apart[f.name](prediction[f.name]) for f in outputs if f.name in example}
        found = {f.name: best(f, apart[f.name](example[f.name]), given[f.name]) for f in outputs if f.name in example}
        if name == "field_f1" and len(found) > 1:
            return metrics.field_f1({f: pair[1] for f, pair in found.items()}, given)
        scores = [score for score, _ in found.values()]
        return sum(scores) / len(scores) if name == "f1" else min(scores)

    return metric


def by_coverage(signature: Any) -> Metric:
    """The share of the input's concepts that the last output uses."""
    names = list(signature.input_fields)
    concepts = next((name for name in names if name in ("concepts", "words", "keywords")), names[0])
    output = list(signature.output_fields)[-1]
    return lambda example, prediction, trace=None: metrics.coverage(example[concepts], prediction[output])


def by_check(check: Check | None, signature: Any, judge: Any = None) -> Metric:
    assert check is not None

    def metric(example: Any, prediction: Any, trace: Any = None) -> Any:
        inputs, outputs = inputs_of(example), outputs_of(signature, prediction)
        score, message = apply_check(answered_by(judge, check, inputs, outputs), inputs, outputs)
        return dspy.Prediction(score=score, feedback=message)

    return metric
