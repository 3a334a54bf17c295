"""Training batches: a function of the seed and the step alone, so a resumed run sees the same ones."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from burnish.models.trained.layout import IGNORED, Layout
from burnish.models.trained.notes import Passage

Tokens = NDArray[np.int32]
_NEIGHBOURS = 0.02  # a batch is drawn from this share of the examples, next to each other by length
_FIRST_SHARE = 0.1
_RAMP = 0.3  # the share of the budget over which the longer examples join
_MOST_PLAIN = 0.1  # of a batch's tokens. A row without notes teaches one answer, and one with them teaches every step


class Batches:
    """Short examples come first, having less in them to search. After that every token of a kind is as likely."""

    def __init__(self, layout: Layout, passages: Sequence[Passage], plain: Sequence[bool], window: int) -> None:
        groups: dict[bool, list[Tokens]] = {}
        for passage, bare in zip(passages, plain, strict=True):
            example = np.array(layout.example(passage, plain=bare), dtype=np.int32)
            groups.setdefault(bare, []).extend(_cut(example, window))
        self._groups = [sorted(group, key=np.size) for group in groups.values()]
        self._totals = [np.cumsum([example.shape[1] for example in group]) for group in self._groups]
        self.tokens = sum(int(totals[-1]) for totals in self._totals)
        bare_tokens = sum(int(totals[-1]) for bare, totals in zip(groups, self._totals, strict=True) if bare)
        plain_share = min(bare_tokens / self.tokens, _MOST_PLAIN if False in groups else 1)
        self._shares = [plain_share if bare else 1 - plain_share for bare in groups]

    def draw(self, rng: np.random.Generator, tokens: int, progress: float) -> list[tuple[Tokens, int]]:
        """About `tokens` tokens, as [inputs and targets, rows, time] arrays with their unpadded sizes.

        Rows with and without notes differ in length, so each kind has its own array.
        """
        parts = []
        in_play = min(1, _FIRST_SHARE + progress / _RAMP)
        for group, totals, share in zip(self._groups, self._totals, self._shares, strict=True):
            middle = int(totals.searchsorted(int(rng.random() * in_play * totals[-1])))
            count = max(1, round(tokens * share / group[middle].shape[1]))
            reach = max(count, int(len(group) * _NEIGHBOURS / 2))
            near = group[max(0, middle - reach) : middle + reach + 1]
            chosen = [near[index] for index in rng.choice(len(near), min(count, len(near)), replace=False)]
            parts.append((_padded(chosen), sum(example.shape[1] for example in chosen)))
        return parts


def _cut(example: Tokens, window: int) -> Iterator[Tokens]:
    """Overlapping windows that each keep the opening marker. Every target is taught exactly once."""
    length, end, taught = example.shape[1], window, 0
    while taught < length:
        end = min(end, length)
        first = max(0, end - window)
        piece = example[:, first:end].copy()
        piece[0, 0] = example[0, 0]
        piece[1, : taught - first] = IGNORED
        if (piece[1] != IGNORED).any():
            yield piece
        taught, end = end, end + window // 2


def _padded(examples: Sequence[Tokens]) -> Tokens:
    time = max(example.shape[1] for example in examples)
    batch = np.zeros((2, len(examples), time), dtype=np.int32)  # 0 is the network's PADDING
    batch[1] = IGNORED
    for row, example in enumerate(examples):
        batch[:, row, : example.shape[1]] = example
    return batch
