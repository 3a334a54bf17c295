"""A linear classifier as data. It holds hashes of features and their weights, and no row."""

import base64
import bisect
import math
import sys
import zlib
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from burnish.runtime.embeddings import encoder_named
from burnish.runtime.wording import compared_texts, features_of

LIKELY_CLASSES = 10


def hashes_and_text(inputs: Sequence[Any]) -> tuple[list[int], str]:
    """The hashes of a row's features, and the text that an encoder reads."""
    texts = compared_texts(inputs)
    return [zlib.crc32(feature.encode("utf-8", "replace")) for feature in features_of(texts)], " ".join(texts)


def classes_of(value: Any) -> list[Any]:
    """The classes of an answer. Each label in a list is one, and so is an empty list."""
    return [[label] for label in value] if isinstance(value, list) and value else [value]


def _unpacked(kind: str, text: str) -> "array[int]":
    try:
        numbers = array(kind, zlib.decompress(base64.b64decode(text)))
    except zlib.error as error:
        raise ValueError(f"the weights cannot be read: {error}") from None
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers


class Decision(NamedTuple):
    """`lead` is how far the scores are from giving other outputs. `likely` has each output's best few classes."""

    outputs: dict[str, Any]
    lead: float
    likely: dict[str, list[Any]]


def decide(classes: Mapping[str, list[Any]], scores: Sequence[float], bar: float) -> Decision:
    """Each output's best class. Where that is a list of one label, the others that score over `bar` join it."""
    outputs, leads, likely, rest = {}, [], {}, iter(scores)
    for name, values in classes.items():
        ranked = sorted(zip(values, rest, strict=False), key=lambda pair: -pair[1])
        (best, top), others = ranked[0], ranked[1:]
        if isinstance(best, list) and best:
            labels = [(value, score) for value, score in others if isinstance(value, list) and value]
            chosen = [best, *(value for value, score in labels if score > bar)]
            outputs[name] = [value[0] for value in values if value in chosen]
            leads += [top - bar, *(abs(score - bar) for _, score in others)]
        else:
            outputs[name], likely[name] = best, [value for value, _ in ranked[:LIKELY_CLASSES]]
            leads += [top - score for _, score in others[:1]]
    return Decision(outputs, min(leads, default=0.0), likely)


@dataclass(frozen=True)
class Weights:
    """A score for each of each output's `classes`, which are numbered in that order.

    `hashes`, `owners` and `values` are packed columns: a feature, a class, and their weight in units of `unit`.
    For the encoder `embeddings`, `meanings` has each class's weights, and `centres` its mean direction.
    `learned` has a checksum of each train row's wording, so that no evaluation counts those rows.
    The rest was set on held-out rows: a query whose familiarity is not over `floor` is like no train row, and
    `slope` and `offset` turn a lead into the odds of being right.
    """

    classes: dict[str, list[Any]]
    biases: list[float] = field(repr=False)
    unit: float
    hashes: str = field(repr=False)
    owners: str = field(repr=False)
    values: str = field(repr=False)
    meanings: str = field(repr=False)
    centres: str = field(repr=False)
    learned: str = field(repr=False)
    embeddings: str = ""
    bar: float = 0.0
    floor: float = 0.0
    slope: float = 0.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        hashes, owners, values, meanings, centres, _ = self._columns
        count = sum(map(len, self.classes.values()))
        agree = len(hashes) == len(owners) == len(values) and max(owners, default=0) < count == len(self.biases)
        if not (agree and all(self.classes.values())) or len(meanings) % count or len(meanings) != len(centres):
            raise ValueError("the weights do not fit the classes")

    def __deepcopy__(self, _: object) -> "Weights":
        return self

    @cached_property
    def _columns(self) -> list["array[int]"]:
        packed = self.hashes, self.owners, self.values, self.meanings, self.centres, self.learned
        return list(map(_unpacked, "IIbbbQ", packed))

    def has_learned(self, inputs: Sequence[Any]) -> bool:
        checksums, own = self._columns[-1], sum(hashes_and_text(inputs)[0])
        return bisect.bisect_left(checksums, own) < bisect.bisect_right(checksums, own)

    def scores(self, inputs: Sequence[Any]) -> tuple[list[float], float]:
        """Each class's score, and the query's familiarity: its best score, or its best cosine to a class's centre."""
        (hashes, owners, values, meanings, centres, _), (found, text) = self._columns, hashes_and_text(inputs)
        if not found:
            return self.biases, -math.inf
        sums = [0] * len(self.biases)  # whole numbers, which are the same on any machine
        for feature in found:
            start, end = bisect.bisect_left(hashes, feature), bisect.bisect_right(hashes, feature)
            for owner, value in zip(owners[start:end], values[start:end], strict=True):
                sums[owner] += value
        scale = self.unit / math.sqrt(len(found))
        scores = [bias + scale * total for bias, total in zip(self.biases, sums, strict=True)]
        if not self.embeddings:
            return scores, max(scores)
        vector = encoder_named(self.embeddings)([text])[0]
        added, cosines = (vector @ memoryview(it).cast("b", (len(vector), len(sums))) for it in (meanings, centres))
        nearest = float(cosines.max() / 127)  # where rows are few, a class's centre steadies its score
        return (added * self.unit + cosines / 127 - nearest + scores).tolist(), nearest

    def confidence(self, lead: float) -> float:
        """The share of held-out rows with such a lead that were answered rightly."""
        return 0.5 + 0.5 * math.tanh((self.slope * lead + self.offset) / 2)
