"""Words for thousands and millions in other languages, from Babel's locale data."""

import functools

import babel
import regex

# Where two languages give one word different sizes, as with "billion", the earlier one decides.
_LANGUAGES = "en es pt fr de it nl sv pl cs ru uk tr id vi ar hi th"


@functools.cache
def _exponents() -> dict[str, str]:
    exponents: dict[str, str] = {}
    for language in _LANGUAGES.split():
        for forms in babel.Locale(language).compact_decimal_formats["long"].values():
            for size, form in forms.items():
                word, power = form.pattern.lstrip("0").lower(), len(size) - form.pattern.count("0")
                exponents.setdefault(word, f"e{power}")
    return exponents


def with_exponents(text: str) -> str:
    """`text` with "2,5 Millionen" and "3 тысячи" respelled as 2,5e6 and 3e3."""
    return str(regex.sub(r"(?<=\d) \w{3,}", lambda word: _exponents().get(word[0].lower(), word[0]), text))
