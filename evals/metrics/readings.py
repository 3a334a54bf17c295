"""The parts of a text that a metric may take for its answer."""

import re

from burnish.runtime.replies.answers import standing_text, stated_answer
from burnish.runtime.replies.markup import last_boxed, unfenced

_EXPLANATION = r"\W*(?:[A-Z][a-z' ]\S* ?\S+ \S|Explanation|Confidence|Source|Note\b|[^\x00-\x7f]{4})"
_MATH = r"\$\$?([^$]+)\$\$?|\\\((.+)\\\)|\\\[(.+)\\\]"


def readings(text: str) -> list[str]:
    """The whole text, and the one answer that it gives: in a box, in a statement, in a fence or on its first line."""
    whole, text = text, standing_text(text)
    found = [whole, unfenced(text.strip(), is_code=True)]
    if (boxed := last_boxed(text)) is not None:
        found.append(f"${boxed}$")
    elif stated := stated_answer(text):
        line = stated.partition("\n")[0]
        found += [stated, *_before_explanation(stated, r"\s*\n"), *_before_explanation(line, r"(?<=[.。])\s")]
        found += _before_reason(line)
    else:
        found += [text.removeprefix("A: "), *_before_reason(text.strip())]
        found += _before_explanation(text.strip(), r"\s*\n\s*\n|\s*\n(?=\W*[A-Z][a-z]+\W{0,2}:|[^\n]*[.!](?:\n|$))")
    return list(dict.fromkeys(found))


def _before_explanation(text: str, gap: str) -> list[str]:
    """`text` up to the first `gap`, if sentences follow."""
    head, *rest = re.split(gap, text[:5000], maxsplit=1)
    explains = rest and re.match(_EXPLANATION, rest[0])
    return [head] if explains and "\n" not in head else []


def _before_reason(text: str) -> list[str]:
    """The "Lisbon" of "Lisbon, because ..." and of "Lisbon, the capital of ..."."""
    found = re.match(r"([^\n]{1,200}?)(?:,? (?:because|since)|, (?:which|as|the \w+(?: \w+)? (?:of|in))) ", text)
    return [found[1]] if found and not re.search(r"\b(?:but|or)\b", text[found.end() :]) else []


def inside_math(text: str) -> str | None:
    """What is between the LaTeX delimiters that `text` is wrapped in, with no commands that only set type."""
    if text.strip("$ ").startswith("\\boxed") and (boxed := last_boxed(text)):
        text = f"${boxed}$"
    found = re.fullmatch(_MATH, text.strip().removesuffix("."), re.DOTALL)
    if not found:
        return None
    inside = re.sub(r"\\(?:text[a-z]{0,2}|math(?:rm|bf)|mbox)\{([^{}]*)\}", r"\1", found[found.lastindex or 0])
    return inside.strip()


def compact_math(text: str) -> str:
    """A formula without the spacing and sizing that leave it the same."""
    text = re.sub(r"\\[dt]frac", r"\\frac", text)
    return re.sub(r"\\(?:left|right|displaystyle)(?![a-z])|\\[,;! ]|(?<!\w)\s+|\s+(?!\w)", "", text)


def as_latex(formula: str) -> str:
    """A formula as typed, such as `2*sqrt(3)` or `2√3`, in LaTeX."""
    formula = re.sub(r"(?<![\\a-z])(?=(?:sqrt|pi|log|ln|exp|sin|cos|tan)(?![a-z]))", r"\\", formula)
    for mark, command in {"√": r"\sqrt", "π": r"\pi ", "∞": r"\infty ", "²": "^2", "³": "^3", "**": "^"}.items():
        formula = formula.replace(mark, command)
    return re.sub(r"\\sqrt ?(?:\(([^()]*)\)|(\d+(?:\.\d+)?))", lambda m: rf"\sqrt{{{m[1] or m[2]}}}", formula)
