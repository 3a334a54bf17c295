"""The features of a row's wording, by which neighbours are found and a classifier decides."""

import json
import operator
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# Not \w, which would break Hindi and Thai words at each vowel sign.
_TERM = re.compile(r"[^\s!-/:-@\[-`{-~\u2010-\u2027\u3001-\u3003\u3008-\u3011]+")
_UNSPACED = "\u0e00"  # from Thai on, a script may put no space between words
_IDEOGRAPHS = "\u2e80"
_END_CHARACTERS = 1000  # a longer input is compared by its two ends


def compared_texts(values: Iterable[Any]) -> list[str]:
    """A row's inputs as texts."""
    texts = [v if isinstance(v, str) else json.dumps(v, ensure_ascii=False, sort_keys=True) for v in values]
    end = _END_CHARACTERS
    return [f"{text[:end]} {text[-end:]}" if len(text) > 2 * end else text for text in texts]


def features_of(texts: Iterable[str]) -> dict[str, None]:
    """The words, pairs of words and runs of characters in a row's inputs, in order."""
    found: list[str] = []
    for text in texts:
        words = _TERM.findall(unicodedata.normalize("NFKC", text).casefold())
        found += map("{}+{}".format, words, words[1:])
        for word in words:
            padded = f" {word} "
            found += [f"={word}", *[padded[i : i + 3] for i in range(len(word))]]
            if not word.isascii() and max(word) >= _UNSPACED:
                found += [*map(operator.add, word, word[1:]), *[sign for sign in word if sign >= _IDEOGRAPHS]]
    return dict.fromkeys(found)
