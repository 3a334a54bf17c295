"""Telling a gain in knowledge from one in format, which a line in the prompt would give for nothing."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Outcome
from burnish.evals.metrics.compare import number
from burnish.evals.metrics.labels import accepted_answers
from burnish.evals.metrics.scorers import choice_options
from burnish.evals.metrics.words import words_of
from burnish.runtime.prompts import Field, as_text, output_text
from burnish.runtime.replies.answers import is_doubted
from burnish.runtime.replies.choices import final_choice
from burnish.signatures.fields import fields_of


class FormatGain(BaseModel):
    """The winner did better on `gained` rows. On some, the baseline's reply `held` the answer or was `unreadable`.

    `share` is the part of the net gain that those rows make up.
    """

    extent: Literal["only", "mostly"]
    share: float
    gained: int
    held: int
    unreadable: int

    @property
    def warning(self) -> str:
        causes = [f"held the right answer in other words on {self.held}"] if self.held else []
        causes += [f"could not be read on {self.unreadable}"] if self.unreadable else []
        return (
            f"The gain is {self.extent} one of format. Of the {self.gained} rows where the winner did better, the "
            f"baseline's reply {' and '.join(causes)}. Say in the prompt what form the answer takes, and compile again."
        )


def format_gain(
    signature: Any, rows: Sequence[Any], baseline: Sequence[Outcome], winner: Sequence[Outcome]
) -> FormatGain | None:
    """How much of the winner's gain on `rows` is one of format. None if there is no gain, or that is half or less."""
    gain = sum(new.score - old.score for old, new in zip(baseline, winner, strict=True))
    if gain <= 1e-9:
        return None
    fields = [item for item in fields_of(signature)[1] if item.name != "reasoning"]
    options = {item.name: choice_options(item, list(rows)) for item in fields}
    by_format, causes = 0.0, []
    for row, old, new in zip(rows, baseline, winner, strict=True):
        if old.score != new.score:
            worse, better = sorted((old, new), key=lambda outcome: outcome.score)
            cause = _cause(fields, options, row, worse, better)
            by_format += new.score - old.score if cause else 0  # the winner's own slips of format count against it
            causes += [cause] if better is new else []
    if by_format <= gain / 2:
        return None
    return FormatGain(
        extent="only" if by_format >= gain - 1e-9 and all(causes) else "mostly",
        share=min(by_format / gain, 1.0),
        gained=len(causes),
        held=causes.count("held"),
        unreadable=causes.count("unreadable"),
    )


def _cause(fields: list[Field], options: dict[str, list[str]], row: Any, worse: Outcome, better: Outcome) -> str:
    """Why one outcome lost to the other, if the cause is one of format."""
    if worse.outputs is None:
        path = worse.trajectory
        # A reply that was empty, refused or never sent has no format.
        return "unreadable" if path is None or path.rounds[path.chosen].draft.strip() else ""
    if worse.outputs == better.outputs:  # the metric looks at more than the answer, such as an agent's steps
        return ""
    wanted = {item.name: accepted_answers(row[item.name], item) for item in fields if item.name in row}
    wanted = wanted or {item.name: [(better.outputs or {}).get(item.name)] for item in fields}
    asked = [as_text(value) for value in inputs_of(row).values()]
    replies = {item.name: output_text([item], worse.outputs) for item in fields if item.name in worse.outputs}
    held = all(
        any(_holds(replies.get(name, ""), answer, options[name], asked) for answer in answers)
        for name, answers in wanted.items()
    )
    return "held" if held else ""


def _holds(reply: str, answer: Any, options: list[str], asked: list[str]) -> bool:
    """Whether a reply names `answer` and no other, among other words. This earns no score, so a mention will do."""
    if answer is None or isinstance(answer, dict | list):  # a value with the right parts in the wrong places is wrong
        return False
    text = as_text(answer)
    for given in asked:  # a reply that copies its input holds whatever that does
        reply = reply.replace(given, " ") if len(given) > len(text) else reply
    words = words_of(text)
    if len(words) == 1 and words[0].lstrip("-").replace(",", "").replace(".", "").isdecimal():
        return number(text, reply) == 1
    if len(text) == 1 and text.isascii():
        return final_choice(reply) == text.upper()
    named = {
        option
        for option in (options if text in options else [text])
        for found in re.finditer(rf"(?i)(?<!\w){re.escape(option)}(?!\w)", reply)
        if not is_doubted(reply, found.start()) and (option == text or option.lower() not in text.lower())
    }
    return bool(words) and named == {text}
