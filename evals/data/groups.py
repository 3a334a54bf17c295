"""Finding the rows that are one piece of evidence: near-duplicates, and rows that share a document."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from burnish.evals.data.rows import identity, inputs_of, plain_text

Numbers = NDArray[np.intp]

_ALIKE = (0.7, 0.8, 0.9)  # the share of two rows' words that they have in common; stricter inside a template
_LIKE_MIDDLE = 0.75  # copies of one message that are just alike enough have 0.82
_LEAST_SHARED = 2.5  # in words that are rare enough to count in full
_TEMPLATE_SHARE, _TEMPLATE_ROWS = 0.1, 5  # a family that is larger than both is the task's own wording
_BANDS, _HASHES = 20, 3  # two rows that are just alike enough are compared 97 times in 100
_SETTING = re.compile(r"system.*|instructions?|choices|options|tools")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2010-\u205e\u3000-\u303f\uff01-\uff0f{_UNSPACED}]+")


def find_groups(rows: Sequence[Any]) -> tuple[str | None, list[str | None]]:
    """The input that rows share, if there is one, and for each row with near-duplicates the name of its family."""
    keys = list(map(identity, rows))
    distinct = dict(sorted(dict(zip(keys, rows, strict=True)).items()))
    inputs = [{name: plain_text(value) for name, value in inputs_of(row).items()} for row in distinct.values()]
    recurring = _recurring(inputs)
    settings = {name for name, values in recurring.items() if _is_setting(name, values)}
    shared = max(sorted(recurring.keys() - settings), key=lambda name: sum(map(len, recurring[name])), default=None)

    texts = [" ".join(text for name, text in row.items() if name not in settings) for row in inputs]
    largest = max(_TEMPLATE_SHARE * len(texts), _TEMPLATE_ROWS)
    families = _families([set(_WORD.findall(text)) for text in texts], _ALIKE, largest).tolist()
    sizes, names = Counter(families), dict[int, str]()
    for key, family in zip(distinct, families, strict=True):
        if sizes[family] > 1 and family not in names:
            names[family] = f"like {hashlib.sha256(key.encode()).hexdigest()[:12]}"
    if shared:  # messages that recur under many of its values are the stronger tie
        under = Counter(family for family, _ in set(zip(families, (row.get(shared) for row in inputs), strict=True)))
        shared = None if 2 * sum(under[family] > 1 for family in families) > len(families) else shared
    family_of = dict(zip(distinct, map(names.get, families), strict=True))
    return shared, [family_of[key] for key in keys]


def _recurring(inputs: list[dict[str, str]]) -> dict[str, set[str]]:
    """The values of each input in which a value comes twice or more, on average."""
    names = {name for row in inputs for name in row}
    filled = {name: [row[name] for row in inputs if row.get(name)] for name in names}
    return {name: set(cells) for name, cells in filled.items() if 0 < 2 * len(set(cells)) <= len(cells)}


def _is_setting(name: str, values: set[str]) -> bool:
    """A system prompt, an amount or a short word, such as a language, is no source of rows."""
    is_short = all(len(value) < 20 and not re.search(r"[^\W\d]\W?\d", value) for value in values)
    return len(values) == 1 or is_short or bool(_SETTING.fullmatch(name))


def _families(rows: list[set[str]], alike: Sequence[float], largest: float) -> Numbers:
    """A number for each row's words, which near-duplicates share.

    A family of more than `largest` rows is a template, which the next queries will use too. One whose rows are not
    like its middle is a chain of paraphrases. Their rows are compared again, where what they share counts for nothing.
    """
    families = _joined(rows, alike[0]) if alike else np.arange(len(rows))
    for family in np.flatnonzero(np.bincount(families) > _TEMPLATE_ROWS):
        members = np.flatnonzero(families == family)
        if len(members) <= largest and _likeness([rows[index] for index in members]) >= _LIKE_MIDDLE:
            continue
        families[members] = families.max() + 1 + _families([rows[index] for index in members], alike[1:], largest)
    return families


def _likeness(rows: list[set[str]]) -> float:
    """The mean share of its words that a row has in common with their middle: the words that most of them have."""
    middle = {word for word, count in Counter(word for row in rows for word in row).items() if 2 * count > len(rows)}
    return fmean(2 * len(row & middle) / (len(row) + len(middle)) for row in rows)


def _joined(rows: list[set[str]], alike: float) -> Numbers:
    """Join rows that share enough words. A word counts in full up to a tenth of the rows, and not at all over half."""
    counts = Counter(word for row in rows for word in row)
    words = sorted(word for word, count in counts.items() if 2 * count <= len(rows))
    weights = np.minimum(1, np.log10(len(rows) / np.array([counts[word] for word in words])))
    number = {word: index for index, word in enumerate(words)}
    own = [sorted(number[word] for word in row if word in number) for row in rows]
    places = np.flatnonzero([len(row) >= _LEAST_SHARED for row in own])
    if len(places) < 2:
        return np.arange(len(rows))
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    columns = np.array([word for place in places for word in own[place]])
    ends = np.cumsum([0, *(len(own[place]) for place in places)])
    matrix = csr_array((np.ones(len(columns)), columns, ends), shape=(len(places), len(words)))
    sizes, pairs = matrix @ weights, []
    for order, is_same in _buckets(matrix, weights):
        left, right = order[:-1][is_same], order[1:][is_same]
        common = matrix[left].multiply(matrix[right]) @ weights + 1e-6
        is_near = (2 * common >= alike * (sizes[left] + sizes[right])) & (common >= _LEAST_SHARED)
        pairs.append(places[np.stack([left[is_near], right[is_near]])])
    links = np.hstack(pairs)
    graph = csr_array((np.ones(links.shape[1]), tuple(links)), shape=(len(rows), len(rows)))
    return connected_components(graph, directed=False)[1].astype(np.intp)  # type: ignore[no-any-return]


def _buckets(matrix: Any, weights: Any) -> list[tuple[Numbers, Any]]:
    """MinHash: orders in which alike rows are likely to be neighbours, and which neighbours have one hash."""
    random = np.random.default_rng(0)

    def band() -> Any:
        draws = random.exponential(size=(_HASHES, len(weights))) / weights
        return sum(np.minimum.reduceat(each[matrix.indices], matrix.indptr[:-1]) for each in draws)

    bands = [band() for _ in range(_BANDS)]
    orders = [np.lexsort((bands[index - 1], bands[index])) for index in range(_BANDS)]
    return [(order, np.diff(hashes[order]) == 0) for order, hashes in zip(orders, bands, strict=True)]
