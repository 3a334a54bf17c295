"""The words of a text, in any script."""

import regex

from burnish.runtime.replies.answers import normal_text

# These scripts put no space between words. In the first, a character means something by itself.
_BY_CHARACTER = r"[\w&&[\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}ー]]"
_BY_RUN = r"[[\p{L}\p{M}]&&[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_LETTER = rf"[\w--{_BY_CHARACTER}--{_BY_RUN}]"
_TOKEN = regex.compile(
    rf"(?<!{_LETTER})-?\d+(?:[.,]\d+)*{_LETTER}*|{_BY_CHARACTER}\p{{M}}*|({_BY_RUN}+)|{_LETTER}+[+#]*|\p{{So}}",
    regex.V1,
)
_RUN_LENGTH = 3
_ARTICLES = frozenset({"a", "an", "the"})


def words_of(text: str) -> list[str]:
    """The words, without case, punctuation or the English articles. Signs, decimals and emoji are kept."""
    plain = regex.sub("['’°®©™\ufe0f\u200c\u200d]", "", normal_text(text))
    tokens = [one for found in _TOKEN.finditer(plain) for one in (_runs(found[0]) if found[1] else [found[0]])]
    return [token for token in tokens if token not in _ARTICLES] or tokens


def _runs(text: str) -> list[str]:
    """Each run of three letters, with their marks. Different words share letters, but seldom so many in a row."""
    letters = regex.findall(r".\p{M}*", text)
    return ["".join(letters[start : start + _RUN_LENGTH]) for start in range(max(len(letters) - _RUN_LENGTH, 0) + 1)]
