"""Signs that rows come in groups which the task does not name, and so are less evidence than they seem."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from burnish.evals.data.rows import inputs_of, where
from burnish.runtime.prompts import as_text

_ROWS_A_VALUE = 4  # an input has few values when each is shared by this many different rows, on average
_PROBES = 200  # the test rows that are compared with every other row
_COMPARED_CHARS = 1000
_FEWEST_WORDS = 4
_ALIKE = 0.8  # the share of two rows' words that they have in common
_NOTABLE = 0.05  # the share of test rows with a near-duplicate that is worth a warning
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s!-/:-@\[-`{{-~\u2010-\u205e\u3000-\u303f\uff01-\uff0f{_UNSPACED}]+")


def overlap_warning(test: Sequence[Any], others: Sequence[Any]) -> str | None:
    inputs = [{name: as_text(value) for name, value in inputs_of(row).items()} for row in (*test, *others)]
    distinct = list({tuple(row.items()): row for row in inputs}.values())
    for name in distinct[0] if distinct else ():
        values = {row.get(name, "") for row in distinct} - {""}
        # A short word, such as a language or a tone, is a setting and no source of rows.
        is_setting = all(len(value) < 20 and not re.search(r"\D\d", value) for value in values)
        if not is_setting and 1 < len(values) <= sum(bool(row.get(name)) for row in distinct) / _ROWS_A_VALUE:
            return (
                f"The input {name} has only {len(values):,} values in {len(distinct):,} rows. If rows that share one "
                f"rise and fall together, the verdict is surer than it should be. Set data.group: {name}."
            )
    texts = [" ".join(value[:_COMPARED_CHARS] for value in row.values()).casefold() for row in inputs]
    probes = texts[: min(len(test), _PROBES)]
    pairs = _near_duplicates(probes, texts[len(test) :])
    if len(pairs) < max(2, _NOTABLE * len(probes)):
        return None
    ours, theirs = pairs[0]
    return (
        f"About {len(pairs) / len(probes):.0%} of the test rows have a near-duplicate in another split, as "
        f"{where(test[ours])} has in {where(others[theirs])}. That can flatter the verdict. "
        "If such rows share a template or a source, name its column in data.group."
    )


def _near_duplicates(probes: Sequence[str], others: Sequence[str]) -> list[tuple[int, int]]:
    """The index of each probe that has one, with the index of its nearest other."""
    from scipy.sparse import csr_array

    if not (probes and others):
        return []
    words = [set(_WORD.findall(text)) for text in probes]
    counts = Counter(word for own in words for word in own)
    # What nearly all rows say is the task's own wording, and ties none of them to another.
    everywhere = {word for word, count in counts.items() if count > 0.9 * len(probes)}
    number = {word: index for index, word in enumerate(counts)}

    def matrix(texts: Sequence[str]) -> tuple[Any, Any]:
        sizes, columns, ends = [], [], [0]
        for text in texts:
            sizes.append(len(own := set(_WORD.findall(text)) - everywhere))
            columns += [number[word] for word in own if word in number]
            ends.append(len(columns))
        return csr_array((np.ones(len(columns), np.float32), columns, ends), (len(texts), len(number))), np.array(sizes)

    (ours, our_sizes), (theirs, their_sizes) = matrix(probes), matrix(others)
    by_word, pairs = theirs.T.tocsr(), []
    for index in np.flatnonzero(our_sizes >= _FEWEST_WORDS):
        alike = 2 * (ours[[index]] @ by_word).toarray()[0] / (our_sizes[index] + their_sizes)
        if alike.max() >= _ALIKE - 1e-6:
            pairs.append((int(index), int(alike.argmax())))
    return pairs
