"""Results by class and by field, which one mean score hides."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from burnish.evals.metrics.compare import as_object, field_values, shared_items
from burnish.evals.metrics.labels import accepted_answers, class_key
from burnish.evals.metrics.tool_calls import NO_CALL, TOOL, called_arguments, called_tools
from burnish.runtime.constraints import resolved
from burnish.runtime.prompts import Field, as_text
from burnish.runtime.replies.choices import final_choice
from burnish.runtime.replies.values import kinds_of
from burnish.signatures.fields import fields_of, is_chat, to_plain

_MOST_CONFUSIONS = 10
_MOST_CLASSES = 500
_LONGEST_NAME = 80
_LARGE_LOSS = 0.25  # of the rows of a class that the baseline found
_FALSE_ALARMS = 0.1  # at most this share of runs name a class that only luck changed


class Tally(BaseModel):
    """A class or a field. The labels have it `support` times; the program gave it `predicted` times."""

    name: str
    support: int
    predicted: int
    right: int
    recall: float
    precision: float
    f1: float


class Confusion(BaseModel):
    """`count` rows of the class `label` were given `predicted`, which is None where they got no answer."""

    label: str
    predicted: str | None
    count: int


class Classes(BaseModel):
    """The classes of one field, the largest first. The means are over those that have a row."""

    field: str
    classes: list[Tally]
    macro_f1: float
    macro_recall: float
    confusions: list[Confusion]


class Breakdown(BaseModel):
    """`by_class` has an entry for each field whose values are classes. `field_f1` pools all of `by_field`.

    `unwanted_calls` is the share of a chat task's rows that want no call on which one was made.
    """

    by_class: list[Classes]
    by_field: list[Tally]
    field_f1: float | None
    unwanted_calls: float | None = None


class LostClass(BaseModel):
    """Of the `support` rows of a class, how many the baseline found, and how many the winner did.

    `by_guessing` says that the baseline found them only by giving that answer to many other rows: the winner has
    twice its F1 on the class, and the better mean recall. Any other loss is `grave` if it is over half of what the
    baseline found, or if the mean recall fell too.
    """

    field: str
    name: str
    support: int
    baseline: int
    winner: int
    by_guessing: bool = False
    grave: bool = False


# One row's values by field: as labelled, and as predicted.
_Pair = tuple[dict[str, list[Any]], dict[str, list[Any]]]


def break_down(
    signature: Any,
    rows: Sequence[Any],
    outputs: Sequence[Mapping[str, Any] | None],
    compare: str = "text",
    *,
    with_fields: bool = True,
) -> Breakdown | None:
    """One program's results on `rows`, or None where the labels have neither classes nor fields.

    `outputs` has None for an unreadable reply. `compare` is the metric's `votes_by`, so that a class is read from
    prose only where the metric reads it so.
    """
    fields = [item for item in fields_of(signature)[1] if any(item.name in row for row in rows)]
    if fields and is_chat(signature):
        return _by_tool(rows, outputs, with_fields) if any(row["tools"] for row in rows) else None
    pairs = [_pair(fields, row, given or {}) for row, given in zip(rows, outputs, strict=True)]
    closed = {path for item in fields for path in _closed_paths(item.schema, item.name, item.schema)}
    paths = list(dict.fromkeys(path for wanted, _ in pairs for path in wanted))
    classed = [path for path in paths if path in closed or (compare != "number" and _has_classes(path, pairs))]
    by_class = [_classes(path, pairs, path in closed, compare == "choice") for path in classed]
    has_fields = with_fields and (len(fields) > 1 or any(path != fields[0].name for path in paths))
    by_field = _fields(pairs, prefix=f"{fields[0].name}." if len(fields) == 1 else "") if has_fields else []
    if not by_class and not by_field:
        return None
    return Breakdown(by_class=by_class, by_field=by_field, field_f1=_pooled(by_field))


def _by_tool(rows: Sequence[Any], outputs: Sequence[Mapping[str, Any] | None], fields: bool) -> Breakdown:
    """The tools are the classes, and their arguments the fields."""
    cases = [(row, given and given["reply"]) for row, given in zip(rows, outputs, strict=True)]
    tools = [called_tools(*case) for case in cases]
    arguments = _fields([called_arguments(*case) for case in cases], "") if fields else []
    unwanted = [given not in ([], [NO_CALL]) for wanted, given in tools if wanted == [NO_CALL]]
    pairs = [({TOOL: wanted}, {TOOL: given}) for wanted, given in tools]
    return Breakdown(
        by_class=[_classes(TOOL, pairs, is_closed=True, from_prose=False)],
        by_field=arguments,
        field_f1=_pooled(arguments),
        unwanted_calls=fmean(unwanted) if unwanted else None,
    )


def _pooled(tallies: list[Tally]) -> float | None:
    count = sum(item.support + item.predicted for item in tallies)
    return 2 * sum(item.right for item in tallies) / count if count else None


def lost_classes(baseline: Breakdown | None, winner: Breakdown | None) -> list[LostClass]:
    """The classes of which the winner finds far less than the baseline on the same rows, the worst first.

    The loss must be a quarter of what the baseline found, and too large for luck by Fisher's exact test, allowing
    for the number of classes.
    """
    from scipy.stats import hypergeom

    before, after = (
        {(group.field, item.name): item for group in side.by_class for item in group.classes} if side else {}
        for side in (baseline, winner)
    )
    # A class of which the baseline found under three rows can show no loss, so it is no chance for a false alarm.
    tested = [(key, old, after[key]) for key, old in before.items() if old.right >= 3 and key in after]
    was, now = ({it.field: it.macro_recall for it in side.by_class} if side else {} for side in (baseline, winner))
    lost = [
        LostClass(
            field=field,
            name=name,
            support=old.support,
            baseline=old.right,
            winner=new.right,
            by_guessing=(guessed := now[field] > was[field] and new.f1 >= 2 * old.f1),
            grave=not guessed and (2 * new.right < old.right or now[field] < was[field]),
        )
        for (field, name), old, new in tested
        if old.right - new.right >= _LARGE_LOSS * old.right
        and hypergeom.sf(old.right - 1, 2 * old.support, old.right + new.right, old.support) * len(tested)
        <= _FALSE_ALARMS + 1e-9
    ]
    return sorted(lost, key=lambda item: (not item.grave, (item.winner - item.baseline) / item.support))


def _pair(fields: list[Field], row: Any, outputs: Mapping[str, Any]) -> _Pair:
    wanted: dict[str, list[Any]] = {}
    given: dict[str, list[Any]] = {}
    for item in (item for item in fields if item.name in row):
        answer = to_plain(outputs.get(item.name))
        accepted = accepted_answers(row[item.name], item)
        label = next((one for one in accepted if shared_items([one], [answer])), accepted[0])
        wanted |= field_values(as_object(label), item.name)
        given |= field_values(as_object(answer), item.name)
    return wanted, given


def _closed_paths(schema: dict[str, Any], path: str, root: dict[str, Any], depth: int = 8) -> Iterator[str]:
    """The fields that the schema holds to a few options. `depth` ends the walk of a schema that holds itself."""
    if "enum" in schema or kinds_of(schema, root) == {"boolean"}:
        yield path
    elif depth:
        parts = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
        parts += [resolved(schema, root)] if "$ref" in schema else []
        parts += [schema["items"]] if "enum" in schema.get("items", {}) or "$ref" in schema.get("items", {}) else []
        for part in parts:
            yield from _closed_paths(part, path, root, depth - 1)
        for name, part in schema.get("properties", {}).items():
            yield from _closed_paths(part, f"{path}.{name}", root, depth - 1)


def _has_classes(path: str, pairs: list[_Pair]) -> bool:
    """Whether a field of no closed type is used as one: each row has one short label, and the labels repeat."""
    labels = [wanted.get(path, []) for wanted, _ in pairs]
    if not all(len(one) == 1 and isinstance(one[0], str | int) and len(str(one[0])) <= _LONGEST_NAME for one in labels):
        return False
    names = {class_key(one[0]) for one in labels}
    most = 10 if all(name.lstrip("-").isdecimal() for name in names) else _MOST_CLASSES  # more are amounts
    return 2 <= len(names) <= min(most, len(pairs) / 2)


def _tallies(support: Counter[str], predicted: Counter[str], right: Counter[str]) -> list[Tally]:
    return [
        Tally(
            name=name,
            support=support[name],
            predicted=predicted[name],
            right=right[name],
            recall=right[name] / (support[name] or 1),
            precision=right[name] / (predicted[name] or 1),
            f1=2 * right[name] / (support[name] + predicted[name]),
        )
        for name in sorted(support + predicted, key=lambda name: (-support[name], -predicted[name], name))
    ]


def _classes(path: str, pairs: list[_Pair], is_closed: bool, from_prose: bool) -> Classes:
    key = as_text if is_closed else class_key  # options may differ by case alone
    spellings = {key(one): as_text(one) for wanted, _ in reversed(pairs) for one in wanted.get(path, ())}
    options = list(spellings.values())
    named = set(options)

    def name_of(value: Any) -> str:
        text = as_text(value)
        found = spellings.get(key(value)) or (from_prose and final_choice(text, options))
        return found or " ".join(text.split())[:_LONGEST_NAME]

    support, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    confused = Counter[tuple[str, str | None]]()
    for pair in pairs:
        wanted, given = ({name_of(one) for one in side.get(path, ())} for side in pair)
        support.update(wanted)
        predicted.update(given & named)
        right.update(wanted & given)
        if len(wanted - given) == 1 and len(given - wanted) <= 1:
            confused[min(wanted - given), min(given - wanted, default=None)] += 1
    classes = _tallies(support, predicted, right)
    f1, recall = fmean(item.f1 for item in classes), fmean(item.recall for item in classes)
    confusions = [Confusion(label=a, predicted=b, count=n) for (a, b), n in confused.most_common(_MOST_CONFUSIONS)]
    return Classes(field=path, classes=classes, macro_f1=f1, macro_recall=recall, confusions=confusions)


def _fields(pairs: list[_Pair], prefix: str) -> list[Tally]:
    support, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    for wanted, given in pairs:
        for path in wanted | given:
            name, labels, answers = path.removeprefix(prefix), wanted.get(path, []), given.get(path, [])
            support[name] += len(labels)
            predicted[name] += len(answers)
            right[name] += shared_items(labels, answers)
    return _tallies(support, predicted, right)
