"""A model's vote for the better of two outputs."""

import re
from collections.abc import Callable, Sequence
from typing import cast

from burnish.evals.judges.pairs import Pair, Preference, Vote, count_votes
from burnish.evals.parallel import map_threads
from burnish.runtime.messages import Message
from burnish.runtime.replies.choices import final_choice

Ask = Callable[[list[Message]], str]
_INSTRUCTION = (
    "Two outputs were written for the same task and input. Say which one does the task better. "
    "Their order and length do not matter. Reply with one word: A, B or tie."
)


def ask_vote(ask: Ask, criteria: str, input_text: str, first: str, second: str) -> Vote | None:
    """The judge's vote, or None if it gives none or hedges."""
    shown = f"Task: {criteria}\n\nInput:\n{input_text}\n\nOutput A:\n{first}\n\nOutput B:\n{second}"
    question = f"{shown}\n\nWhich output is better? Reply A, B or tie."
    reply = ask([{"role": "system", "content": _INSTRUCTION}, {"role": "user", "content": question}])
    reply = re.sub(r"(?i)\b(?:output|response) (?=[AB]\b(?!:))", "", reply)
    return cast(Vote | None, final_choice(reply, ("A", "B", "tie")))


def judge_pairs(pairs: Sequence[Pair], criteria: str, ask: Ask, judge: str, concurrency: int = 8) -> Preference:
    """Ask about each pair in both orders, so that a judge who always names the same place yields ties."""

    def both_orders(pair: Pair) -> list[tuple[Vote | None, Vote]]:
        refined_first = ask_vote(ask, criteria, pair.input_text, pair.refined, pair.plain)
        return [(refined_first, "A"), (ask_vote(ask, criteria, pair.input_text, pair.plain, pair.refined), "B")]

    different = [pair for pair in pairs if not pair.identical]
    votes = map_threads(both_orders, different, max(1, concurrency))
    return count_votes(pairs, {pair.id: two for pair, two in zip(different, votes, strict=True)}, judge)
