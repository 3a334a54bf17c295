"""Learning a check: rules that the train labels pass, and that the model's wrong drafts break.

Every rule is one that a task could declare, so nothing that a model writes is ever run.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import Any

from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Outcome
from burnish.programs.adapter import call_once, plain_demo
from burnish.runtime.constraints import is_label
from burnish.runtime.prompts import as_text
from burnish.runtime.rules.check import Rule, Rules
from burnish.runtime.rules.kinds import Case
from burnish.runtime.rules.wording import UNIT_COUNTS, has_phrase
from burnish.signatures import roles
from burnish.signatures.fields import fields_of

FEWEST_LABELS, MOST_LABELS = 8, 300
_WRONG_LABELS = 0.03  # the share that may break a rule, since labels have mistakes too
_PROSE_WORDS = 4  # a shorter label is a value, which has no wording to get right


def _passes(rule: Rule, case: Case) -> bool:
    return Rules((rule,))(case.inputs, case.outputs)[0] == 1


def _holds(rule: Rule, labels: Sequence[Case]) -> bool:
    broken = (case for case in labels if not _passes(rule, case))
    return next(itertools.islice(broken, int(_WRONG_LABELS * len(labels)), None), None) is None


def _text_rules(field: str, labels: Sequence[Case]) -> Iterator[Rule]:
    """Limits with a quarter to spare, words that every label has, and a form such as that of a date."""
    cases = [case for it in labels if (case := Case(it.inputs, it.outputs, field)).values]
    if len(cases) < FEWEST_LABELS or not any(isinstance(value, str) for _, value in cases[0].values):
        return
    counts = {unit: [count(case) for case in cases] for unit, count in UNIT_COUNTS.items()}
    is_prose = median(counts["words"]) >= _PROSE_WORDS
    for unit in ("words", *["sentences"] * is_prose, *["items"] * any(counts["items"])):
        least, most = min(counts[unit]), max(counts[unit])
        yield Rule(f"max_{unit}", most + most // 4, field)
        if least > 1:
            yield Rule(f"min_{unit}", least - least // 4, field)
    words = dict.fromkeys(re.findall(r"\w{4,}", cases[0].text.casefold()) if is_prose else ())
    if shared := [word for word in words if all(has_phrase(case.text, word) for case in cases)]:
        yield Rule("required", shared[:5], field)
    forms = {re.sub(r"\d+", lambda run: rf"\d{{{len(run[0])}}}", re.escape(case.text)) for case in cases}
    if len(forms) == 1 and len({case.text for case in cases}) > 1 and not cases[0].text.isdecimal():
        yield Rule("pattern", f"^{forms.pop()}$", field)


def _label_rules(field: str, labels: Sequence[Case]) -> Iterator[Rule]:
    """Rules to try on one output, and on each field inside it."""
    values = [Case(case.inputs, case.outputs, field).values for case in labels]
    paths = list(dict.fromkeys(path for row in values for path, _ in row if "." in path))[:30]
    for name in labels[0].inputs:
        whole = Rule("copied_from", name, field)
        yield from [whole] if _holds(whole, labels) else (Rule("copied_from", name, path) for path in paths)
        yield Rule("cites", name, field)
    if sum(len(row) > 1 for row in values) >= FEWEST_LABELS:
        yield Rule("distinct", True, field)
    for path in paths or [field]:
        yield from _text_rules(path, labels)


def _sums(labels: Sequence[Case]) -> Iterator[Rule]:
    """For each number, the fewest others that it is the sum of."""
    paths = {path: None for case in labels for path, value in case.values if not isinstance(value, str) and value}
    for total in (numbers := list(paths)[:8]):
        others = [path for path in numbers if path != total]
        parts = (list(some) for size in (1, 2, 3) for some in itertools.combinations(others, size))
        rules = (Rule("adds_up", [*some, total]) for some in parts)
        yield from itertools.islice((rule for rule in rules if _holds(rule, labels)), 1)


def rules_asked(instruction: str, lm: Any) -> list[Rule]:
    """The rules that a model reads in an instruction. A phrase, or a number over twelve, must be in its text."""
    rules = []
    for name, given in call_once(roles.READ_RULES, lm, request=instruction).values.get("rules", {}).items():
        if isinstance(given, list):
            given = [phrase for phrase in given if has_phrase(instruction, phrase)]
        elif given and not (0 < given <= 12 or any(has_phrase(instruction, str(given + off)) for off in (-1, 0, 1))):
            continue  # "under 50 words" is a limit of 49
        rules += [Rule(name, given)] if given else []
    return rules


def proposed_rules(signature: Any, train: Sequence[Any], instruction: str, lm: Any) -> list[Rule]:
    """The rules that the labels pass. One call reads the instruction, where that asks for prose."""
    outputs = [item for item in fields_of(signature)[1] if item.name != "reasoning"]  # no label has that
    rows = [(inputs_of(row), plain_demo(row, [], outputs)) for row in train[:MOST_LABELS]]
    labels = [Case(given, label) for given, label in rows if len(label) == len(outputs)]
    free, found = [item for item in outputs if not is_label(item.schema)], list[Rule]()
    if len(labels) >= FEWEST_LABELS and free:
        found += [rule for item in free for rule in _label_rules(item.name if outputs[1:] else "", labels)]
        found += _sums(labels)
    is_prose = not labels or median(map(UNIT_COUNTS["words"], labels)) >= _PROSE_WORDS
    if is_prose and len(instruction.split()) > _PROSE_WORDS and any(it.schema.get("type") == "string" for it in free):
        found = rules_asked(instruction, lm) + found
    first: dict[tuple[str, str, str], Rule] = {}
    for rule in (rule for rule in found if _holds(rule, labels)):  # what the instruction says comes before a guess
        subject = "" if isinstance(rule.argument, int) else as_text(rule.argument)
        first.setdefault((rule.name, rule.field, subject), rule)
    return list(first.values())


def useful_rules(rules: Sequence[Rule], rows: Sequence[Any], drafts: Sequence[Outcome], *, exact: bool) -> list[Rule]:
    """The rules that wrong drafts break, and no right one does.

    Unless the metric is `exact`, nearly every draft is a little wrong, so those that break it must score clearly lower.
    """
    cases = [(Case(inputs_of(row), it.outputs), it.score) for row, it in zip(rows, drafts, strict=True) if it.outputs]

    def is_useful(rule: Rule) -> bool:
        verdicts = [(_passes(rule, case), score) for case, score in cases]
        kept, broken = ([score for passed, score in verdicts if passed is side] for side in (True, False))
        if len(broken) < 2 or max(broken) == 1:
            return False
        return exact or not kept or fmean(broken) <= 0.8 * fmean(kept)

    return list(filter(is_useful, rules))
