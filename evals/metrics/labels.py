"""A row's labels: the answers that each accepts, and the class that they put the row in."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from burnish.runtime.cells import unpacked
from burnish.runtime.prompts import Field, as_text
from burnish.runtime.replies.answers import normal_text
from burnish.runtime.replies.values import kinds_of
from burnish.signatures.fields import fields_of, to_plain


def accepted_answers(label: Any, item: Field) -> list[Any]:
    """The answers that `label` accepts. Where the output is not itself a list, a list means any one of its items.

    SQuAD's `{"text": [...], "answer_start": [...]}` counts as its texts, and with none it accepts the empty answer.
    TriviaQA's `{"value": ..., "aliases": [...]}` counts as all of those.
    """
    label, kinds = to_plain(label), kinds_of(item.schema)
    if "array" in kinds or not kinds:
        return [label]
    value = unpacked(label)
    if isinstance(value, Mapping) and "object" not in kinds:
        if isinstance(value.get("text"), list):
            return list(value["text"]) or [""]
        if isinstance(value.get("aliases"), list) and "value" in value:
            return [value["value"], *value["aliases"]]
    spans = value if isinstance(value, list) and "object" not in kinds else []
    if spans and all(isinstance(one, Mapping) and "answer_start" in one and "text" in one for one in spans):
        return [one["text"] for one in spans]
    # In a cell of text, only a list of quoted texts is several answers: "[0, 1]" may be an interval, or code.
    several = isinstance(value, list) and value and (value is label or all(isinstance(one, str) for one in value))
    return list(value) if several and isinstance(value, list) else [label]


def _options_in(schema: Any) -> set[str]:
    if isinstance(schema, dict):
        own = schema["enum"] if isinstance(schema.get("enum"), list) else []
        return {one for one in own if isinstance(one, str)} | _options_in(list(schema.values()))
    return set().union(*map(_options_in, schema)) if isinstance(schema, list) else set()


def telling_apart(item: Field) -> Callable[[Any], Any]:
    """A function that numbers the options that would compare as equal, such as mW and MW, anywhere in a value."""
    options = sorted(_options_in(item.schema))
    counts = Counter(map(normal_text, options))
    numbered = {one: f"{one}_{number}" for number, one in enumerate(options) if counts[normal_text(one)] > 1}

    def apart(value: Any) -> Any:
        if isinstance(value := to_plain(value), dict):
            return {key: apart(inner) for key, inner in value.items()}
        return list(map(apart, value)) if isinstance(value, list) else numbered.get(value, value)

    return apart if numbered else lambda value: value


def class_key(value: Any) -> str:
    """What two spellings of one class share."""
    return normal_text(as_text(value))


def class_weights(signature: Any, rows: list[Any]) -> list[float]:
    """A weight for each row, with a mean of 1, such that every class weighs the same in all."""
    outputs = fields_of(signature)[1]
    apart = {item.name: telling_apart(item) for item in outputs}
    rows = [{name: apart[name](row[name]) for name in apart if name in row} for row in rows]
    classes = [
        tuple(class_key(item.shown(accepted_answers(row[item.name], item)[0])) for item in outputs if item.name in row)
        for row in rows
    ]
    sizes = Counter(classes)
    return [len(rows) / (len(sizes) * sizes[name]) for name in classes]
