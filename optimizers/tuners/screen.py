"""Deciding whether a model's proposed instruction is fit to try."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from burnish.evals.data.rows import inputs_of
from burnish.runtime.loop import Answer
from burnish.runtime.messages import estimate_tokens
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import to_plain

_QUOTE = 5  # this many words in a row are a quotation


def _words(value: Any) -> list[str]:
    return re.findall(r"\w+(?:[.-]\w+)*", as_text(to_plain(value)).casefold())


def _spaced(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


class Screen:
    """Turns away proposals that are cut off, empty, too long, or that copy a row's text or answer.

    Text that many rows share, such as a class name, or that the instruction already has, belongs to the task.
    """

    def __init__(self, rows: Sequence[Any], instruction: str, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self.rejected: list[tuple[str, str]] = []
        self._inputs = [{word for value in inputs_of(row).values() for word in _words(value)} for row in rows]
        phrases: Counter[str] = Counter()
        for row in rows:
            own = set()
            for words in map(_words, row.values()):
                own |= {_spaced(words[i : i + _QUOTE]) for i in range(max(len(words) - _QUOTE + 1, 1)) if words}
                own |= {f" {word} " for word in words if len(word) > 3 and re.search(r"\d", word)}
            phrases.update(own)
        known = _spaced(_words(instruction))
        common = max(3, len(rows) // 10)
        self._phrases = [
            text for text, count in phrases.items() if count < common and text not in known and text != " a "
        ]
        self._known = set(known.split())

    def fault(self, text: str) -> str | None:
        words = _words(text)
        if not words:
            return "empty"
        if estimate_tokens(text) > self._max_tokens:
            return "too long"
        spaced, new = _spaced(words), set(words) - self._known
        if any(phrase in spaced for phrase in self._phrases):
            return "copies a row"
        if any(len(new & given) >= max(3, 0.6 * len(given)) for given in self._inputs):
            return "copies a row"
        return None

    def allows(self, text: str) -> bool:
        if fault := self.fault(text):
            self.rejected.append((fault, text))
        return fault is None

    def read(self, answer: Answer) -> str | None:
        """The text of a one-output answer, unless it is cut off or unreadable."""
        if answer.problem:
            self.rejected.append((answer.problem.replace("_", " "), answer.text))
            return None
        return str(next(iter(answer.values.values())))
