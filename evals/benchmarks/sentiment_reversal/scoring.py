"""Sentiment reversal: a classifier hears the target sentiment, in a review of the same things."""

import re
from difflib import SequenceMatcher
from typing import Any

from burnish.evals.benchmarks import sentiment
from burnish.evals.metrics import coverage

LEAST_TOPIC_KEPT = 0.2  # low, because the words that carry the sentiment have to go
_FUNCTION_WORD = re.compile(
    r"about|been|could|even|ever|from|have|here|just|than|that|the\w+|this|very|were|with|would"
)


def reversed_sentiment(example: Any, prediction: Any, trace: object = None) -> float:
    inputs = {"review": example.review, "target_sentiment": example.target_sentiment}
    return reads_as_target(inputs, {"rewrite": prediction.rewrite})[0]


def reads_as_target(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    rewrite = str(outputs["rewrite"])
    target = "positive" if "positive" in inputs["target_sentiment"].lower() else "negative"
    before, after = _words(inputs["review"]), _words(rewrite)
    if SequenceMatcher(None, before, after, autojunk=False).find_longest_match().size >= 0.9 * len(before):
        return 0.0, f"This repeats the review. Change each opinion in it to a {target} one."
    topic = [word for word in dict.fromkeys(before) if len(word) > 3 and not _FUNCTION_WORD.fullmatch(word)]
    if len(after) < len(before) / 3 or coverage(topic, rewrite) < LEAST_TOPIC_KEPT:
        return (
            0.0,
            "This leaves out what the review is about. Write about the same things, at a similar length.",
        )
    if (heard := sentiment.polarity(rewrite)) != target:
        return 0.0, f"This still reads as {heard}. Replace every {heard} phrase with a {target} one."
    return 1.0, f"This reads as {target}."


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())
