"""The words of a text, in any script."""

import unicodedata

import regex

from burnish.runtime.answers import normal_text

# These scripts put no space between words, so each character stands alone, with its vowel and tone marks.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー"
_LETTER = rf"[\w--[{_UNSPACED}]]"
_TOKEN = regex.compile(
    rf"(?<!{_LETTER})-?\d+(?:[.,]\d+)*{_LETTER}*|[\w&&[{_UNSPACED}]]\p{{M}}*|{_LETTER}+[+#]*|\p{{So}}", regex.V1
)
_ARTICLES = frozenset({"a", "an", "the"})


def words_of(text: str) -> list[str]:
    """The words, without case, punctuation or the English articles. Signs, decimals and emoji are kept."""
    plain = regex.sub("['’°®©™\ufe0f\u200c\u200d]", "", normal_text(text))
    narrow = regex.sub(r"[\uff01-\uffef]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), plain)
    tokens: list[str] = _TOKEN.findall(narrow)
    return [token for token in tokens if token not in _ARTICLES] or tokens
