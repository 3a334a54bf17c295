"""A pool of answered rows, and which of them are nearest to a query. It works on any script, with no model."""

import hashlib
import heapq
import json
import math
import operator
import re
import threading
import unicodedata
import weakref
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

# Not \w, which would break Hindi and Thai words at each vowel sign.
_TERM = re.compile(r"[^\s!-/:-@\[-`{-~\u2010-\u2027\u3001-\u3003\u3008-\u3011]+")
_UNSPACED = "\u0e00"  # from Thai on, a script may put no space between words
_IDEOGRAPHS = "\u2e80"
_END_CHARACTERS = 1000  # a longer input is compared by its two ends
_PRIOR_ROWS = 4  # a feature is taken to have been seen in this many more rows, with labels as common as they are
_VOTE_POWER = 6


def _features(values: Iterable[Any]) -> dict[str, None]:
    """The words, pairs of words and runs of characters in a row's inputs, in order."""
    found: list[str] = []
    for value in values:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
        if len(text) > 2 * _END_CHARACTERS:
            text = f"{text[:_END_CHARACTERS]} {text[-_END_CHARACTERS:]}"
        words = _TERM.findall(unicodedata.normalize("NFKC", text).casefold())
        found += map("{}+{}".format, words, words[1:])
        for word in words:
            padded = f" {word} "
            found += [f"={word}", *[padded[i : i + 3] for i in range(len(word))]]
            if not word.isascii() and max(word) >= _UNSPACED:
                found += [*map(operator.add, word, word[1:]), *[sign for sign in word if sign >= _IDEOGRAPHS]]
    return dict.fromkeys(found)


def _sameness(values: Iterable[Any]) -> str:
    """Equal for two rows whose inputs differ only by case and spacing."""
    return json.dumps([" ".join(v.casefold().split()) if isinstance(v, str) else v for v in values], sort_keys=True)


def few_labels(distinct: int, rows: int) -> bool:
    """Whether so many distinct answers in so many rows are classes, and not each row's own."""
    return 0 < distinct <= min(rows / 3, 5 * math.sqrt(rows))


class _Index:
    """Rows by feature. Weights are whole numbers, so that their sums are the same in any order, on any machine."""

    def __init__(self, pool: "Pool") -> None:
        self.rows: list[dict[str, Any]] = []  # one of each set of copies
        self.labels: list[str] = []
        self.copies: Counter[int] = Counter()
        self.same: dict[str, dict[str, int]] = {}
        postings: dict[str, list[int]] = defaultdict(list)
        for row in pool.rows:
            inputs, label = [row[name] for name in pool.inputs], pool.label(row)
            number = self.same.setdefault(_sameness(inputs), {}).setdefault(label, len(self.rows))
            self.copies[number] += 1
            if number == len(self.rows):
                self.rows.append(row)
                self.labels.append(label)
                for feature in _features(inputs):
                    postings[feature].append(number)
        self.classes = Counter(self.labels)
        self.has_classes = few_labels(len(self.classes), len(self.rows))
        # Packed, since a large pool's lists would not stay in the processor's cache.
        self.postings = {feature: (self._weight(rows), array("I", rows)) for feature, rows in postings.items()}
        sizes = [1] * len(self.rows)
        for weight, holders in self.postings.values():
            for number in holders:
                sizes[number] += weight
        self.scales = [1 / math.sqrt(size) for size in sizes]

    def _weight(self, rows: list[int]) -> int:
        """A feature's rarity. Among classes, mostly how far its rows' labels diverge from the pool's."""
        rarity = math.log((len(self.rows) + 1) / (len(rows) + 0.5))
        if not self.has_classes:
            return round(1000 * rarity * rarity) + 1
        doubt = _PRIOR_ROWS / (len(rows) + _PRIOR_ROWS)
        divergence, unseen = 0.0, 1.0
        for label, count in Counter(map(self.labels.__getitem__, rows)).items():
            usual = self.classes[label] / len(self.rows)
            share = (1 - doubt) * count / len(rows) + doubt * usual
            divergence += share * math.log(share / usual)
            unseen -= usual
        return round(1000 * (divergence + unseen * doubt * math.log(doubt) + 0.02 * rarity)) + 1

    def search(self, inputs: list[Any], count: int, without: Iterable[int] = ()) -> list[tuple[float, int]]:
        """The nearest rows, nearest first, as a likeness and a row's number. The earlier row wins a tie."""
        known = [self.postings[feature] for feature in _features(inputs) if feature in self.postings]
        shared, steps = [0] * len(self.rows), 130_000 + 2 * len(self.rows)
        # The commonest features cost the most and tell the least, so a long query does without them.
        for weight, rows in sorted(known, key=lambda entry: len(entry[1])):
            if (steps := steps - len(rows)) < 0:
                break
            for number in rows:
                shared[number] += weight
        for number in without:
            shared[number] = -1
        likeness = list(map(operator.mul, shared, self.scales))
        nearest = heapq.nlargest(count, range(len(likeness)), key=likeness.__getitem__)
        return [(likeness[number], number) for number in nearest if likeness[number] >= 0]


_POOLS: "weakref.WeakValueDictionary[str, Pool]" = weakref.WeakValueDictionary()
_INDEX_LOCK = threading.Lock()


@dataclass(frozen=True)
class Pool:
    """Rows that hold the named inputs and outputs. It never changes, so copies and equal pools share one index."""

    inputs: list[str]
    outputs: list[str]
    rows: list[dict[str, Any]]

    def __deepcopy__(self, _: object) -> "Pool":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, (self.inputs, self.outputs, self.rows)

    def __repr__(self) -> str:
        return f"Pool({len(self.rows)} rows)"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.inputs, self.outputs, self.rows]).encode()).hexdigest()[:16]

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

        A query that is like no row gets the commonest outputs, with a share of 0.
        """
        index, inputs = self.index, [query.get(name) for name in self.inputs]
        known = [(1.0, number) for number in index.same.get(_sameness(inputs), {}).values()]
        found = known or [pair for pair in index.search(inputs, count) if pair[0]]
        votes: Counter[str] = Counter()
        for likeness, number in found:
            votes[index.labels[number]] += index.copies[number] * round(1000 * likeness / found[0][0]) ** _VOTE_POWER
        label = (votes or index.classes).most_common(1)[0][0]
        row = index.rows[index.labels.index(label)]
        return {name: row[name] for name in self.outputs}, votes[label] / (votes.total() or 1)
