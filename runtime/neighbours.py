"""A pool of answered rows, and which of them are nearest to a query."""

import hashlib
import heapq
import json
import math
import operator
import threading
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from burnish.runtime.embeddings import Meanings
from burnish.runtime.wording import compared_texts, features_of

_SAMPLED_ROWS = 40
_PRIOR_ROWS = 4  # a feature is taken to have been seen in this many more rows, with labels as common as they are


def _sameness(values: Iterable[Any]) -> str:
    """Equal for two rows whose inputs differ only by case and spacing."""
    return json.dumps([" ".join(v.casefold().split()) if isinstance(v, str) else v for v in values], sort_keys=True)


def few_labels(distinct: int, rows: int) -> bool:
    """Whether so many distinct answers in so many rows are classes, and not each row's own."""
    return 0 < distinct <= min(rows / 3, 5 * math.sqrt(rows))


class _Wordings:
    """Rows by feature. Weights are whole numbers, so that their sums are the same in any order, on any machine."""

    vote_power = 6

    def __init__(self, rows: Sequence[list[str]], labels: list[str]) -> None:
        postings: dict[str, list[int]] = defaultdict(list)
        for number, texts in enumerate(rows):
            for feature in features_of(texts):
                postings[feature].append(number)
        self.labels, self.classes = labels, Counter(labels)
        # Packed, since a large pool's lists would not stay in the processor's cache.
        self.postings = {feature: (self._weight(found), array("I", found)) for feature, found in postings.items()}
        sizes = [1] * len(labels)
        for weight, holders in self.postings.values():
            for number in holders:
                sizes[number] += weight
        self.scales = [1 / math.sqrt(size) for size in sizes]

    def _weight(self, rows: list[int]) -> int:
        """A feature's rarity. Among classes, mostly how far its rows' labels diverge from the pool's."""
        rarity = math.log((len(self.labels) + 1) / (len(rows) + 0.5))
        if not few_labels(len(self.classes), len(self.labels)):
            return round(1000 * rarity * rarity) + 1
        doubt = _PRIOR_ROWS / (len(rows) + _PRIOR_ROWS)
        divergence, unseen = 0.0, 1.0
        for label, count in Counter(map(self.labels.__getitem__, rows)).items():
            usual = self.classes[label] / len(self.labels)
            share = (1 - doubt) * count / len(rows) + doubt * usual
            divergence += share * math.log(share / usual)
            unseen -= usual
        return round(1000 * (divergence + unseen * doubt * math.log(doubt) + 0.02 * rarity)) + 1

    def likeness(self, texts: Sequence[str]) -> list[float]:
        known = [self.postings[feature] for feature in features_of(texts) if feature in self.postings]
        shared, steps = [0] * len(self.labels), 130_000 + 2 * len(self.labels)
        # The commonest features cost the most and tell the least, so a long query does without them.
        for weight, rows in sorted(known, key=lambda entry: len(entry[1])):
            if (steps := steps - len(rows)) < 0:
                break
            for number in rows:
                shared[number] += weight
        return list(map(operator.mul, shared, self.scales))


class _Index:
    def __init__(self, pool: "Pool") -> None:
        self.inputs = pool.inputs
        self.rows: list[dict[str, Any]] = []  # one of each set of copies
        self.labels: list[str] = []
        self.copies: Counter[int] = Counter()
        self.same: dict[str, dict[str, int]] = {}
        texts = []
        for row in pool.rows:
            inputs, label = [row[name] for name in pool.inputs], pool.label(row)
            number = self.same.setdefault(_sameness(inputs), {}).setdefault(label, len(self.rows))
            self.copies[number] += 1
            if number == len(self.rows):
                self.rows.append(row)
                self.labels.append(label)
                texts.append(compared_texts(inputs))
        self.has_classes = few_labels(len(set(self.labels)), len(self.rows))
        encoder = pool.embeddings
        self.by = Meanings(encoder, list(map(" ".join, texts))) if encoder else _Wordings(texts, self.labels)

    def search(self, inputs: list[Any], count: int, without: Iterable[int] = ()) -> list[tuple[float, int]]:
        """The nearest rows, nearest first, as a likeness and a row's number. The earlier row wins a tie."""
        likeness = self.by.likeness(compared_texts(inputs))
        for number in without:
            likeness[number] = -1
        nearest = heapq.nlargest(count, range(len(likeness)), key=likeness.__getitem__)
        return [(likeness[number], number) for number in nearest if likeness[number] >= 0]

    def familiarity(self, inputs: list[Any], likeness: float) -> float:
        """A query's likeness to its nearest row, on a scale that is the same for a long query as for a short one."""
        size = len(features_of(compared_texts(inputs)))
        return size and likeness / (math.sqrt(size) if isinstance(self.by, _Wordings) else 1)

    @cached_property
    def floor(self) -> float:
        """Half of a usual row's familiarity among the others. A query that has no more is like no row."""
        found = []
        for number in range(0, len(self.rows), math.ceil(len(self.rows) / _SAMPLED_ROWS)):
            inputs = [self.rows[number][name] for name in self.inputs]
            found += [self.familiarity(inputs, likeness) for likeness, _ in self.search(inputs, 1, [number])]
        return sorted(found)[len(found) // 2] / 2 if found else 0.0


_POOLS: "weakref.WeakValueDictionary[str, Pool]" = weakref.WeakValueDictionary()
_INDEX_LOCK = threading.Lock()


@dataclass(frozen=True)
class Pool:
    """Rows that hold the named inputs and outputs. It never changes, so copies and equal pools share one index.

    Rows are compared by their wording, or by their meaning if `embeddings` names a sentence encoder.
    """

    inputs: list[str]
    outputs: list[str]
    rows: list[dict[str, Any]]
    embeddings: str = ""

    def __deepcopy__(self, _: object) -> "Pool":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, (self.inputs, self.outputs, self.rows, self.embeddings)

    def __repr__(self) -> str:
        return f"Pool({len(self.rows)} rows)"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.__reduce__()[1]).encode()).hexdigest()[:16]

    def shared(self) -> "Pool":
        """The one pool in this process that has these rows."""
        return _POOLS.setdefault(self.digest, self)

    @cached_property
    def _own_index(self) -> _Index:
        return _Index(self)

    @cached_property
    def index(self) -> _Index:
        with _INDEX_LOCK:  # the first queries come together, and one of them builds it
            return self.shared()._own_index

    def label(self, row: Mapping[str, Any]) -> str:
        return json.dumps([row[name] for name in self.outputs], sort_keys=True)

    def nearest(self, query: Mapping[str, Any], count: int) -> list[tuple[float, dict[str, Any]]]:
        """Rows with their likeness, nearest first. The query itself, and any duplicate of it, is left out."""
        inputs = [query.get(name) for name in self.inputs]
        found = self.index.search(inputs, count, self.index.same.get(_sameness(inputs), {}).values())
        return [(likeness, self.index.rows[number]) for likeness, number in found]

    def vote(self, query: Mapping[str, Any], count: int) -> tuple[dict[str, Any], float]:
        """The outputs that the nearest rows vote for, and their share of the vote. A nearer row counts for more.

        The share is 0 for a query that is like no row.
        """
        index, inputs = self.index, [query.get(name) for name in self.inputs]
        known = [(1.0, number) for number in index.same.get(_sameness(inputs), {}).values()]
        found = known or [pair for pair in index.search(inputs, count) if pair[0]]
        votes: Counter[str] = Counter()
        for likeness, number in found:
            weight = round(1000 * likeness / found[0][0]) ** index.by.vote_power
            votes[index.labels[number]] += index.copies[number] * weight
        label = (votes or Counter(index.labels)).most_common(1)[0][0]
        row = index.rows[index.labels.index(label)]
        is_familiar = known or (found and index.familiarity(inputs, found[0][0]) > index.floor)
        return {name: row[name] for name in self.outputs}, votes[label] / votes.total() if is_familiar else 0.0
