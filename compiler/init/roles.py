"""Which column is the label and which are inputs. A column that gives the label away is never an input."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from burnish.evals.readers import Table
from burnish.init.columns import Column, all_columns, named_column, plain_text
from burnish.runtime.errors import InputError

# The likeliest name for a label comes first.
_LABELS = (
    r"label_(?:text|name)", r"labels?", r"(?:final|correct|right|gold|true|expected|reference)_(?:answers?|label)",
    r"answer_?key", r"answers?", r"targets?", r"(?:expected_)?outputs?", r"category|class|intent", r"expected.*",
    r"gold.*|ground_?truths?|ideal|correct(?:_option|_choice)?", r"sentiment", r"summary|highlights",
    r"completion|response|chosen", r"references?", r"solution", r"translation", r"tags|slots|entities",
    r"(?:.*_)?(?:labels?|answers?|class|category)|(?:answer|label)_(?:index|idx|id)",
)  # fmt: skip
_BOOKKEEPING = re.compile(
    r"(?:.*_)?(?:id|idx|index|uuid|guid|timestamp)|[qu]id|source|split|subset|fold|canary|meta(?:data)?"
    r"|(?:created|updated)(?:_at)?|unnamed:?_\d+|"
)
_WRITTEN_WITH_LABEL = re.compile(
    r"(?:.*_)?(?:labels?|gold|golden|truth|ideal|expected|correct|incorrect|rationale|explanation|reasoning|solution"
    r"|equation|cot|predicted|predictions?|pred|chosen|rejected|annotators?|annotations?)(?:_.*)?|exp|models|judges"
)
_OTHER_ANSWER = re.compile(r"(?:.*_)?(?:(?:answer|output|response|completion|reference)s?|summary|reply)(?:_.*|\d+)?")
_WRAPPERS = re.compile(r"(?:expected_|reference_)?outputs?|expected|expectations|reference|ideal|answer")
_NEARLY_ALL = 0.9
_SHORT = 80  # the longest name of a class
_COMPARED_ROWS = 2000


@dataclass(frozen=True)
class Roles:
    """`left_out` has the reason for each column that was kept from the model."""

    inputs: list[Column]
    label: Column | None
    left_out: dict[str, str]


def assign_roles(table: Table, label_name: str | None, input_names: Sequence[str]) -> Roles:
    columns = all_columns(table)
    if not columns:
        raise InputError(f"{table.source} has only blank cells. Name a file with rows.")
    chosen = list(dict.fromkeys(named_column(table, columns, name, "--input") for name in input_names))
    free = [item for item in columns if not any(item.is_inside(own) or own.is_inside(item) for own in chosen)]
    label = named_column(table, columns, label_name, "--label") if label_name else _guess_label(free, bool(chosen))
    label = label and _unwrapped(label, columns)
    if chosen:
        chosen = [part for item in chosen for part in _turns_asked(item, columns)]
        if held := next((item for item in chosen if label and (item.is_inside(label) or label.is_inside(item))), None):
            raise InputError(f'--input "{held.path}" would show the model its label. Name another column.')
        return Roles(chosen, label, {})

    offered = [item for item in _innermost(columns) if not (label and _shares_cell(item, label, columns))]
    reasons = {item: _fault(item, label, offered, columns) for item in offered}
    if all(reasons.values()):  # a name or a coincidence must not cost a task its only input
        honest = [item for item in offered if not (label and _repeats(item, label, offered, share=1))]
        if not honest:
            raise InputError(
                f"{table.source} has no column for the model to read but its label. Name them with --input and --label."
            )
        reasons[max(honest, key=lambda item: len(set(item.texts)) * sum(map(len, item.texts)))] = None
    left_out = {item.path: reason for item, reason in reasons.items() if reason}
    return Roles([item for item in offered if not reasons[item]], label, left_out)


def _innermost(columns: list[Column]) -> list[Column]:
    outer = {
        item.path[: dot.start()] for item in columns for dot in re.finditer(r"\.", item.path) if item.name != item.path
    }
    return [item for item in columns if item.path not in outer]


def _turns_asked(column: Column, columns: list[Column]) -> list[Column]:
    """A whole chat would bring its last turn along."""
    turns = [item for item in columns if item.turn and item.path == f"{column.path}.{item.turn}"]
    return [item for item in turns if item.turn != "assistant"] if turns else [column]


def _is_bookkeeping(column: Column, columns: list[Column]) -> bool:
    if column.key == "source" and any(item.key == "target" for item in columns):
        return False
    return any(_BOOKKEEPING.fullmatch(item.key) for item in columns if column.is_inside(item))


def _guess_label(columns: list[Column], has_inputs: bool) -> Column | None:
    """A chat's last turn; else the column with the likeliest name; else the last."""
    if reply := next((c for c in columns if c.turn == "assistant" and 2 * len(c.given) > len(c.cells)), None):
        return reply
    chats = {item.path.rpartition(".")[0] for item in columns if item.turn}
    plain = [item for item in columns if not (item.turn or item.options or item.path in chats)]
    if len(_innermost(columns)) + has_inputs < 2:
        return None
    for pattern in _LABELS:
        if found := [item for item in plain if re.fullmatch(pattern, item.key)]:
            return max(found, key=lambda item: (not _is_bookkeeping(item, columns), -item.path.count(".")))
    useful = [item for item in plain if not _is_bookkeeping(item, columns)]
    outer = [item for item in useful if item.name == item.path]
    if len(outer) == 1 and not (has_inputs or chats):  # everything is in one object
        outer = [item for item in useful if item.path == f"{outer[0].path}.{item.name}"]
    return outer[-1] if len(outer) + (has_inputs or bool(chats)) > 1 else None


def _unwrapped(label: Column, columns: list[Column]) -> Column:
    """The answer itself, where an object only carries it: `{"answer": ...}`, or SQuAD's and TriviaQA's forms."""
    parts = {item.name: item for item in columns if item.path == f"{label.path}.{item.name}"}
    inner = parts.get("aliases") or (parts.get("text") if "answer_start" in parts else None)
    if inner and re.search("answer", label.key):
        return Column(inner.path, "answers", inner.cells)
    if len(parts) == 1 and not label.turn and _WRAPPERS.fullmatch(label.key):
        return _unwrapped(next(iter(parts.values())), columns)
    return next((item for item in parts.values() if item.turn == "assistant"), label)


def _shares_cell(column: Column, label: Column, columns: list[Column]) -> bool:
    """Whether a column is part of the label, or lies beside it in an object of answers."""
    holders = [item for item in columns if label.is_inside(item) and any(re.fullmatch(p, item.key) for p in _LABELS)]
    if column.turn in ("system", "user") and label.turn:
        return False
    return label.is_inside(column) or any(map(column.is_inside, [label, *holders]))


def _fault(column: Column, label: Column | None, offered: list[Column], columns: list[Column]) -> str | None:
    """Why a column should be no input."""
    if asked := next((item for item in offered if item.turn == "user"), None):
        in_chat = column.turn and column.path.rpartition(".")[0] == asked.path.rpartition(".")[0]
        return None if in_chat else "is not part of the chat"
    if _is_bookkeeping(column, columns):
        return "is bookkeeping"
    if label is None or column.options:
        return None
    if _repeats(column, label, offered, _NEARLY_ALL):
        return "holds the label"
    if _is_code_for(column, label):
        return "gives the label away"
    # An answer is a fair input where the label is a verdict on it.
    is_open = 2 * len(set(label.texts)) > len(label.texts)
    names = [item.key for item in columns if column.is_inside(item)]
    if any(_WRITTEN_WITH_LABEL.fullmatch(key) or (is_open and _OTHER_ANSWER.fullmatch(key)) for key in names):
        return "may give the label away"
    return None


def _sample(label: Column) -> list[int]:
    """Labelled rows from all over the file, which may be sorted."""
    rows = [row for row, text in enumerate(label.texts) if text]
    return rows[:: len(rows) // _COMPARED_ROWS + 1]


def _repeats(column: Column, label: Column, offered: list[Column], share: float) -> bool:
    """Whether a column's cells are the label or the right option, end with it, or join it to another column."""
    options = next((item.options for item in offered if item.options), None)

    def holds(row: int) -> bool:
        text, value = column.texts[row], label.values[row]
        answers = {label.texts[row], *map(plain_text, value if isinstance(value, list) else ())} - {""}
        if text in answers or (options and text in {plain_text(option) for _, option in options[row]}):
            return True
        if share == 1 or not (found := [answer for answer in answers if answer in text]):
            return False
        others = (item.texts[row] for item in offered if item is not column)
        return any(len(other) > 15 and other in text for other in others) or any(
            re.search(rf"(?<!\w){re.escape(answer[-200:])}\W{{0,3}}$", text[-204:]) for answer in found
        )

    rows = [row for row in _sample(label) if column.texts[row]]
    return bool(rows) and sum(map(holds, rows)) >= share * len(rows)


def _is_code_for(column: Column, label: Column) -> bool:
    """Whether short values recur, each with one label, as a class's number or a subclass does."""
    by_value: dict[str, Counter[str]] = defaultdict(Counter)
    for row in _sample(label):
        by_value[column.texts[row]][label.texts[row]] += 1
    rows = sum(map(Counter.total, by_value.values()))
    if max(map(len, by_value), default=0) > _SHORT or 3 * len(by_value) > rows:
        return False
    missed = sum(labels.total() - max(labels.values()) for labels in by_value.values())
    missed_blind = rows - max(sum(by_value.values(), Counter[str]()).values(), default=0)
    return missed < (1 - _NEARLY_ALL) / 2 * missed_blind
