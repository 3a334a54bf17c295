"""A list of rules as one check. It is data, but for the functions of the user's own in it."""

import json
import re
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from burnish.runtime.errors import InputError
from burnish.runtime.loop import Answer, Check, Job, Loop, apply_check
from burnish.runtime.prompts import Step, as_text
from burnish.runtime.replies.values import read_value
from burnish.runtime.rules.kinds import RULE_KINDS, Case

FUNCTION, QUESTION = "function", "ask"  # the rules that the user's code and a model decide
RULE_OPTIONS = ("field", "must", "message")
QUESTION_SCHEMA = {"type": "string", "minLength": 1}
ROW_VALUE = re.compile(r"\{([^\W\d]\w*)\}")


@dataclass(frozen=True)
class Rule:
    """One rule as it was declared. The `function` of one that names the user's code is None until that is passed in."""

    name: str
    argument: Any
    field: str = ""
    must: bool = False
    message: str = ""  # the user's words for the fault, in place of ours
    function: Check | None = None

    @classmethod
    def read(cls, entry: Mapping[str, Any]) -> "Rule":
        [name] = entry.keys() - RULE_OPTIONS
        return cls(name, entry[name], **{key: entry[key] for key in RULE_OPTIONS if key in entry})

    @property
    def entry(self) -> dict[str, Any]:
        """The rule in the task file's form."""
        return {self.name: self.argument} | {key: getattr(self, key) for key in RULE_OPTIONS if getattr(self, key)}

    def __str__(self) -> str:
        if self.name == FUNCTION:
            return str(self.argument)
        named = self.name if self.argument is True else f"{self.name}: {as_text(self.argument)}"
        return f"{named} in {self.field}" if self.field else named

    def argument_for(self, inputs: Mapping[str, Any]) -> Any:
        """The argument, with each `{input}` filled from the row. None where that is blank, and the rule is waived."""
        kind = RULE_KINDS.get(self.name)
        schema, quote = (kind.schema, kind.quote) if kind else (QUESTION_SCHEMA, str)

        def filled(given: Any) -> Any:
            if not isinstance(given, str):
                return [text for text in map(filled, given) if text] if isinstance(given, list) else given
            if any(inputs[name] in (None, "", []) for name in ROW_VALUE.findall(given) if name in inputs):
                return None
            if (whole := ROW_VALUE.fullmatch(given)) and whole[1] in inputs and schema.get("format") != "database":
                return inputs[whole[1]]
            return ROW_VALUE.sub(lambda it: quote(as_text(inputs[it[1]])) if it[1] in inputs else it[0], given)

        if (argument := filled(self.argument)) == self.argument:
            return argument
        try:
            return None if argument in (None, []) else read_value(argument, schema)
        except ValueError as error:
            raise InputError(f"The rule {self} cannot use this row: {error}. Mend the row.") from None


@dataclass(frozen=True)
class Rules:
    """Rules in order. `folders` are where their files may be. `replies` has the fault that a model found, by question.

    As a check, it gives the mean of their scores, or 0 if a `must` rule is broken, and all their messages.
    """

    rules: tuple[Rule, ...]
    folders: tuple[str, ...] = (".",)
    replies: dict[str, str] | None = None

    def __call__(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
        found = [(rule, verdict) for rule in self.rules if (verdict := self.verdict(rule, inputs, outputs))]
        message = " ".join(rule.message or fault for rule, (score, fault) in found if score < 1)
        if any(rule.must and score < 1 for rule, (score, _) in found):
            return 0.0, message
        return sum(score for _, (score, _) in found) / len(found) if found else 1.0, message

    def verdict(self, rule: Rule, inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str] | None:
        """One rule's score and message. None for a question that was not asked, or a function that is not here."""
        if rule.name == FUNCTION:
            return apply_check(rule.function, inputs, outputs) if rule.function else None
        # A chat's turn that only calls tools has no words for a rule to fault.
        reply = outputs.get("reply")
        only_calls = isinstance(reply, dict) and reply.get("tool_calls") and not reply.get("content")
        is_about_words = not rule.field and rule.name != "tool_schema"
        if (argument := rule.argument_for(inputs)) is None or (only_calls and is_about_words):
            return 1.0, ""
        found: str | tuple[float, str] | None
        if rule.name == QUESTION:
            found = (self.replies or {}).get(json.dumps(_question_of(rule, inputs, outputs)))
        else:
            found = RULE_KINDS[rule.name].test(Case(inputs, outputs, rule.field, self.folders), argument)
        return (float(not found), found) if isinstance(found, str) else found

    @property
    def questions(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.name == QUESTION]

    def musts(self) -> "Rules | None":
        kept = tuple(rule for rule in self.rules if rule.must)
        return replace(self, rules=kept) if kept else None

    def unasked(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> list[dict[str, str]]:
        """What a model must be shown, for each question on this answer that has no reply yet."""
        asked = [_question_of(rule, inputs, outputs) for rule in self.questions]
        return [it for it in asked if it["question"] and json.dumps(it) not in (self.replies or {})]

    def note_reply(self, shown: dict[str, str], values: Mapping[str, Any]) -> None:
        """Keep a model's reply to a question. One that cannot be read is no yes."""
        assert self.replies is not None
        fault = f'The answer to "{shown["question"]}" must be yes. {values.get("reasoning", "")}'.strip()
        self.replies[json.dumps(shown)] = "" if values.get("answer") is True else fault

    def passed(self, inputs: dict[str, Any], outputs: dict[str, Any] | None) -> list[bool | None]:
        """Whether an answer passes each rule, where that can be decided. No answer passes none."""
        verdicts = [self.verdict(rule, inputs, outputs) if outputs else (0.0, "") for rule in self.rules]
        return [verdict[0] == 1 if verdict else None for verdict in verdicts]


def _question_of(rule: Rule, inputs: dict[str, Any], outputs: dict[str, Any]) -> dict[str, str]:
    def shown(case: Case) -> str:
        parts = [(path, as_text(value)) for path, value in case.parts if not isinstance(value, dict | list)]
        return parts[0][1] if len(parts) == 1 else "\n".join(f"{path}: {text}" for path, text in parts)

    given, draft = Case({}, inputs), Case(inputs, outputs, rule.field)
    return {"input": shown(given), "draft": shown(draft), "question": rule.argument_for(inputs) or ""}


def with_replies(check: Check | None, replies: dict[str, str]) -> Check | None:
    """The check, knowing what a model said to its questions."""
    return replace(check, replies=replies) if isinstance(check, Rules) else check


def _ask_questions(job: Job, check: Check | None, outputs: dict[str, Any] | None) -> Generator[Step, Answer, None]:
    if isinstance(check, Rules) and outputs is not None:
        for shown in check.unasked(job.inputs, outputs):
            check.note_reply(shown, (yield Step("verifier", shown)).values)


def check_draft(job: Job, draft: Answer) -> Generator[Step, Answer, tuple[float, str]]:
    """A draft's score and message: by its types, and then by the job's check. Each question for a model is a step."""
    yield from _ask_questions(job, job.check, draft.outputs)
    return (0.0, draft.fault) if draft.fault else apply_check(job.check, job.inputs, draft.outputs)


def keeping_musts(job: Job, loop: Loop) -> Loop:
    """A loop whose answer is withheld unless it passes every `must` rule."""
    path = yield from loop
    if isinstance(job.check, Rules) and (musts := job.check.musts()):
        yield from _ask_questions(job, musts, path.outputs)
        passed = musts.passed(job.inputs, path.outputs)
        # It names only the rules, since their messages may quote the answer.
        if broken := [str(rule) for rule, kept in zip(musts.rules, passed, strict=True) if not kept]:
            return replace(path, withheld=f"The answer is withheld, since it does not pass {'; '.join(broken)}.")
    return path
