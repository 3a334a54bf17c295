"""The tokenizer of a network trained from scratch: words, and the stock phrases of its training rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Protocol

from burnish.models.trained.notes import Passage

CONTROLS = ("<begin>", "<plain>", "<read>", "<note>", "</note>", "<question>", "<answer>", "<end>")
_UNKNOWN = " <unknown>"
_WORD = r" ?\w+| ?[^\w\s]+"
_LARGEST = 8000
# Pairs that are rarer, or whose second word is more of a surprise, tend to hold a name or a value. Those must
# stay tokens of their own, or the network has to learn each of them twice.
_PHRASE_SHARE = 0.012
_PHRASE_ODDS = 0.2


class Tokenizer(Protocol):
    """Text is encoded as if it followed a space, so a context reads the same whole as in pieces."""

    def __len__(self) -> int: ...

    def control(self, name: str) -> int:
        """The token of one of `CONTROLS`. No text encodes to it."""

    def encode(self, text: str) -> list[int]: ...

    def decode(self, tokens: Sequence[int]) -> str: ...


class Vocabulary:
    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._ids = {token: index for index, token in enumerate(tokens)}
        phrases = [token for token in tokens[len(CONTROLS) + 1 :] if not re.fullmatch(_WORD, token)]
        patterns = [
            re.escape(phrase) + (r"(?!\w)" if re.search(r"\w$", phrase) else r"(?![^\w\s])")
            for phrase in sorted(phrases, key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join([*patterns, _WORD]))

    @classmethod
    def learn(cls, passages: Sequence[Passage]) -> "Vocabulary":
        texts = Counter(chain.from_iterable((*p.pieces, *p.notes, p.question, p.answer) for p in passages))
        words: Counter[str] = Counter()
        for text, count in texts.items():
            for word in re.findall(_WORD, f" {text}"):
                words[word] += count
        common = [word for word, _ in words.most_common(_LARGEST)]
        return cls([*CONTROLS, _UNKNOWN, *common, *_phrases(passages[:500])])

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def closes(self) -> list[bool]:
        """Of each token, whether it ends a sentence."""
        return [token in ("</note>", "<answer>") or token[-1] in ".;?!" for token in self.tokens]

    def control(self, name: str) -> int:
        return self._ids[name]

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(token, len(CONTROLS)) for token in self._pattern.findall(f" {text}")]

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self.tokens[token] for token in tokens if token >= len(CONTROLS)).strip()


def _phrases(passages: Sequence[Passage]) -> list[str]:
    """Byte-pair encoding over words. A word that borders a note stays alone, so no phrase hides that."""
    pieces = [re.findall(_WORD, f" {piece}") for passage in passages for piece in passage.pieces if piece]
    notes = [re.findall(_WORD, f" {note}") for passage in passages for note in passage.notes]
    alone = {words[-1] for words in pieces + notes} | {words[0] for words in notes}
    texts = Counter(map(tuple, pieces + notes))
    enough = max(20, _PHRASE_SHARE * sum(len(words) * count for words, count in texts.items()))
    phrases: list[str] = []
    while True:
        pairs: Counter[tuple[str, str]] = Counter()
        firsts: Counter[str] = Counter()
        for words, count in texts.items():
            for pair in pairwise(words):
                firsts[pair[0]] += count
                pairs[pair] += count * alone.isdisjoint(pair)
        stock = (pair for pair, n in pairs.most_common() if n >= max(enough, _PHRASE_ODDS * firsts[pair[0]]))
        if (best := next(stock, None)) is None:
            used = set(chain.from_iterable(texts))
            return [phrase for phrase in dict.fromkeys(phrases) if phrase in used]
        phrases.append("".join(best))
        texts = Counter({_merged(words, best): count for words, count in texts.items()})


def _merged(words: Sequence[str], pair: tuple[str, str]) -> tuple[str, ...]:
    merged: list[str] = []
    for word in words:
        if merged and (merged[-1], word) == pair:
            merged[-1] += word
        else:
            merged.append(word)
    return tuple(merged)
