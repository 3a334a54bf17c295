"""Whether a column gives the label away, judged from the rows and not by its name."""

import re
from collections import Counter

import numpy as np

from burnish.evals.data.rows import plain_text
from burnish.init import names
from burnish.init.columns import Column

_COMPARED_ROWS = 2000
_NEARLY_ALL = 0.9
_LUCK = 0.005


def _sample(column: Column) -> range:
    """Rows from all over the file, which may be sorted."""
    return range(0, len(column.cells), len(column.cells) // _COMPARED_ROWS + 1)


def holds_label(column: Column, label: Column, others: list[Column]) -> bool:
    """Whether cells are the label or an option, end with the label, join it to another column, or name its class."""
    options = next((item.options for item in others if item.options), None)
    classes = set(label.texts) if label.recurs and not column.is_named(names.INPUT) else set()

    def holds(row: int) -> bool:
        text, value = column.texts[row], label.values[row]
        answers = {label.texts[row], *map(plain_text, value if isinstance(value, list) else ())} - {""}
        if text in answers or (options and text in {plain_text(option) for _, option in options[row]}):
            return True
        if not (found := [answer[-200:] for answer in answers if answer in text]):
            return False
        if classes and len(found[0]) > 2 and not all(name in text for name in classes):
            return True
        if any(len(item.texts[row]) > 15 and item.texts[row] in text for item in others if item is not column):
            return True
        ends = (re.search(rf"(?<!\w){re.escape(answer)}\W{{0,3}}$", text[-204:]) for answer in found)
        return not column.is_named(names.PASSAGE) and any(ends)

    rows = [row for row in _sample(label) if column.texts[row] and label.texts[row]]
    return bool(rows) and sum(map(holds, rows)) >= _NEARLY_ALL * len(rows)


def is_another_answer(column: Column, label: Column) -> bool:
    """Whether cells take the label's values, as a prediction, a second rater or a sister of a 0/1 label does."""
    pairs = [(column.texts[row], label.texts[row]) for row in _sample(label) if column.texts[row]]
    if not label.recurs:
        return 4 * sum(text == answer for text, answer in pairs) > len(pairs)
    classes = set(label.texts)
    return sum(text in classes for text, _ in pairs) > _NEARLY_ALL * len(pairs)


def _kinds(column: Column) -> list[str]:
    """Each row's value, with all those that come once as one, and a measurement by its fifth of the rows."""
    texts = [column.texts[row] for row in _sample(column)]
    if not column.recurs and all(re.fullmatch(r"-?\d+(?:\.\d+)?(?:e-?\d+)?", text) for text in texts):
        numbers = np.array(texts, dtype=float)
        return [str(part) for part in np.searchsorted(np.quantile(numbers, [0.2, 0.4, 0.6, 0.8]), numbers)]
    counts = Counter(texts)
    return [text if counts[text] > 1 or not text else "once" for text in texts]


def association(column: Column, label: Column) -> float:
    """Cramér's V: 1 where either column settles the other, and 0 where luck explains their tie."""
    kinds = _kinds(column), _kinds(label)
    if (fewest := min(len(set(each)) for each in kinds)) < 2:
        return 0.0
    from scipy.stats.contingency import chi2_contingency, crosstab

    test = chi2_contingency(crosstab(*(np.array(each, dtype=object) for each in kinds)).count, correction=False)
    return float(np.sqrt(test.statistic / len(kinds[0]) / (fewest - 1))) if test.pvalue < _LUCK else 0.0
