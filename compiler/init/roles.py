"""Which column is the label and which are inputs. Where two readings are possible, the user is asked."""

import re
from collections.abc import Iterator, Sequence

from burnish.evals.data.columns import cells_at, find_column, missing_column, paths_in, with_paths
from burnish.evals.data.times import find_time
from burnish.evals.readers import Table
from burnish.init import names
from burnish.init.columns import Column, all_columns
from burnish.init.leaks import association, holds_label, is_another_answer
from burnish.runtime.cells import is_chat
from burnish.runtime.errors import InputError

_STRONG, _DECISIVE = 0.5, 0.95  # of a column's association with the label


class Unclear(InputError):
    """The file could be several tasks. `shown` says why and lists the columns, and `flag` settles it."""

    def __init__(self, table: Table, cause: str, flag: str) -> None:
        paths = [path for name in table.columns for path in paths_in(table.rows[0].get(name), name)][:40]
        lines = [f"  {path!r:.80}: {cells_at(table.only([0]), path)[0]!r:.60}" for path in paths]
        self.shown, self.flag = "\n".join([f"{table.source}: {cause}. Its first row has:", *lines]), flag
        cure = "the right answers with --label COLUMN (or --label none), and " if flag == "--label" else ""
        super().__init__(f"{self.shown}\nName {cure}what the model reads with --input COLUMN.")


class Roles:
    """A table's `label`, `inputs` and `time`, with `notes` on what was guessed or left out."""

    def __init__(self, table: Table, label_name: str | None, input_names: Sequence[str]) -> None:
        self.table, self.notes = table, list[str]()
        self.columns = [item for item in all_columns(table) if not item.path.startswith("_burnish")]
        if not self.columns:
            raise InputError(f"{table.source} has only blank cells. Name a file with rows.")
        chosen = list(dict.fromkeys(self._named(name, "--input") for name in input_names))
        if label_name is None:
            label = self._guess_label(chosen)
        else:
            label = None if label_name == "none" else self._named(label_name, "--label")
        self.label = label and self._unwrapped(label)
        self.time = find_time(table, [item.path for item in (*chosen, label) if item], lambda note: None)
        self.inputs = self._checked(chosen) if chosen else self._guess_inputs()

    def _named(self, name: str, flag: str) -> Column:
        if not (path := find_column(with_paths(self.table, [name]), name, {})):
            raise missing_column(self.table, name, f"Name one of them after {flag}.")
        known = next((item for item in self.columns if item.path == path), None)
        return known or Column(path, path.split(".")[-1], cells_at(self.table, path))

    def _parts(self, column: Column) -> list[Column]:
        return [item for item in self.columns if item.path == f"{column.path}.{item.name}"]

    def _holders(self, column: Column) -> list[Column]:
        """The column, and those that it lies inside."""
        return [item for item in self.columns if column.is_inside(item)]

    def _is_bookkeeping(self, column: Column) -> bool:
        is_fixed = len(set(column.texts)) == 1 and not column.words and not column.options
        return is_fixed or any(item.is_named(names.BOOKKEEPING) and item.words < 3 for item in self._holders(column))

    def _guess_label(self, chosen: list[Column]) -> Column | None:
        free = [c for c in self.columns if not any(c.is_inside(own) or own.is_inside(c) for own in chosen)]
        free = [c for c in free if not (c.options or c.turn in ("system", "user"))]
        useful = [item for item in free if not self._is_bookkeeping(item)]
        found = [item for item in free if item.is_named(names.TRUTH, names.LABEL)] or self._likely_labels(useful)
        if not found and any(item.is_named("question|utterance") for item in self.columns):
            found = [item for item in useful if item.is_sql]
        found = [item for item in found if not any(item is not other and item.is_inside(other) for other in found)]
        if not found:
            self._refuse_missing_header()
            return self._label_by_shape(useful, bool(chosen))
        pairs = set(zip(*(item.texts for item in found), strict=True))
        if len(found) > 1 and not all(item.recurs and len(set(item.texts)) == len(pairs) for item in found):
            raise Unclear(self.table, f"the label could be {' or '.join(item.path for item in found)}", "--label")
        return max(found, key=lambda item: item.words)  # a class's name, and not its number

    def _likely_labels(self, useful: list[Column]) -> list[Column]:
        """The columns that are named like a label, and a chat's closing turn."""
        replies = [c for c in useful if c.turn and 2 * len(c.given) > len(c.cells) and "rejected" not in c.path]
        depth = min((item.path.count(".") for item in self.columns if item.is_text), default=0)
        outer = [item for item in useful if item.path.count(".") <= depth]
        found = [c for c in useful if c.is_named(names.ANSWER) or (c.is_named(names.CLASS) and c in outer)]
        if answers := [item for item in found if item.is_named("answers?")]:
            rivals = [item for item in found if item not in answers and not item.is_named(names.CLASS, "solution")]
            return answers + [item for item in rivals if not any(answer.is_inside(item) for answer in answers)]
        verdicts = [c for c in useful if replies and c.recurs and not (c.is_text or c.turn or c.is_named(names.SYSTEM))]
        return list(dict.fromkeys(found + replies + [item for item in verdicts if len(set(item.texts)) > 1]))

    def _refuse_missing_header(self) -> None:
        for column in (item for item in self.columns if item.name == item.path):
            name = column.name.casefold()
            is_number = not column.words and re.fullmatch(r"-?[\d.,]+", name)
            is_sentence = (3 if name.endswith((".", "?", "!")) else 5) <= len(name.split()) <= 2 * column.words
            if name in column.texts or is_number or is_sentence:
                raise InputError(
                    f"{self.table.source} seems to have no header: {column.name!r:.60} reads like the cells below it. "
                    "Add a first line with the names of the columns. If it is one, pass --label."
                )

    def _label_by_shape(self, useful: list[Column], has_inputs: bool) -> Column | None:
        """With no name to go by: the one column that is no text, or the second of two texts."""
        outer = [item for item in useful if item.name == item.path]
        if len(outer) == 1 and not has_inputs and outer[0].holds(dict):  # everything is in one object
            outer = [item for item in self._parts(outer[0]) if item in useful]
        rest = [item for item in outer if not (item.is_named(names.INPUT, names.SYSTEM) or is_chat(item.given[0]))]
        if not rest or len(outer) + has_inputs == 1:
            return None
        if len(rest) == len(outer) == 2 and not has_inputs:
            rest = [item for item in rest if not item.is_text] or rest[1:]
        is_second = rest == outer[-1:] and len(outer) + has_inputs == 2 and rest[0].words <= 3 * outer[0].words
        is_clear = len(rest) == 1 and (is_second or not rest[0].is_text)
        if not is_clear or rest[0].is_named(names.HINDSIGHT, "date|(?:date)?time") or _holds_rows(rest[0]):
            raise Unclear(self.table, "no column is clearly the label", "--label")
        self.notes.append(f"{rest[0].path} is taken for the label. If it is not, pass --label.")
        return rest[0]

    def _unwrapped(self, label: Column) -> Column:
        """The answer itself, where an object only carries it: `{"answer": ...}`, or SQuAD's and TriviaQA's forms."""
        parts = self._parts(label)
        first = next((value[0] if isinstance(value, list) else value for value in label.given if value), None)
        if isinstance(first, dict) and (label.is_named(names.ACCEPTED) or first.keys() & {"aliases", "answer_start"}):
            for path in (f"{label.path}.{key}" for key in ("aliases", "text", "answer") if key in first):
                return Column(path, "answers", cells_at(self.table, path))
        if len(parts) == 1 and not label.turn and label.is_named(names.TRUTH, "outputs?|answer|reference|expectations"):
            return self._unwrapped(parts[0])
        return next((item for item in parts if item.turn == "assistant"), label)

    def _is_judged(self, answer: Column) -> bool:
        """Whether an answer is a fair input, since the label is a verdict on it."""
        label = self.label
        if label is None or label.turn or label.is_named(names.TRUTH, names.ANSWER):
            return False
        return not label.is_text and not is_another_answer(answer, label)

    def _checked(self, chosen: list[Column]) -> list[Column]:
        """The inputs that the user named. A chat stands for its turns."""
        inputs = []
        for column in chosen:
            turns = [part for part in self._parts(column) if part.turn]
            inputs += [item for item in turns if item.turn != "assistant" or self._is_judged(item)] or [column]
        if not (label := self.label):
            return inputs
        for item in inputs:
            if item.is_inside(label) or label.is_inside(item) or item.texts == label.texts:
                raise InputError(f'The input "{item.path}" would show the model its label. Name another with --input.')
            if holds_label(item, label, inputs) or (not item.is_text and association(item, label) > _DECISIVE):
                self.notes.append(f"{item.path} seems to give the label away. If it does, the score means nothing.")
        return inputs

    def _guess_inputs(self) -> list[Column]:
        label, offered = self.label, [item for item in self.columns if not self._parts(item) and item.path != self.time]
        if label:
            beside = [c for c in self._holders(label) if c.is_named(names.TRUTH, names.LABEL, names.ANSWER)]
            asked = [item for item in offered if label.turn and item.turn in ("system", "user")]
            hidden = [c for c in offered if label.is_inside(c) or any(map(c.is_inside, [label, *beside]))]
            offered = [item for item in offered if item in asked or item not in hidden]
        if len(offered) == 1 and not _holds_rows(offered[0]):
            return self._checked(offered)
        reasons = {item: self._why_left_out(item, offered) for item in offered}
        reasons |= dict.fromkeys(
            self._giving_away([item for item in offered if not reasons[item]]), "gives the label away"
        )
        if all(reasons.values()):
            raise Unclear(self.table, "there is no column for the model to read but its label", "--input")
        if left_out := [f"{item.path} {reason}" for item, reason in reasons.items() if reason]:
            self.notes.append(f"Not given to the model: {'; '.join(left_out)}. Choose with --input.")
        return [item for item in offered if not reasons[item]]

    def _giving_away(self, inputs: list[Column]) -> Iterator[Column]:
        """The columns beside the main text from which the label can be told without reading it."""
        texts = [item for item in inputs if item.is_text]
        if not (self.label and texts):
            return
        main = max(texts, key=lambda item: (item.is_named(names.INPUT), len("".join(set(item.texts)))))
        for item in inputs:
            is_asked = item.words > 1 and item.is_named(names.INPUT, names.SYSTEM)
            if item is main or is_asked or item.turn or item.options or item.is_named(names.OPTION):
                continue
            tie = association(item, self.label)
            if tie > (_DECISIVE if item.words else _STRONG) or is_another_answer(item, self.label):
                yield item
            elif tie > _STRONG:
                raise Unclear(self.table, f"{item.path} tells much of the label, and may be no fair input", "--input")

    def _why_left_out(self, column: Column, offered: list[Column]) -> str | None:
        """Why a column should be no input, if there is a reason."""
        asked = next((item for item in offered if item.turn == "user"), None)
        if asked and column.turn and column.path.rpartition(".")[0] == asked.path.rpartition(".")[0]:
            return "is an earlier answer" if column.turn == "assistant" and not self._is_judged(column) else None
        if asked and column.is_named(names.SYSTEM):
            return None
        if asked and (column.turn or not column.is_text or column.texts[0] in asked.texts[0]):
            return "is not part of the chat"
        if self._is_bookkeeping(column):
            return "is bookkeeping"
        if column.options or column.is_named(names.OPTION):
            return None
        if self.label and holds_label(column, self.label, offered):
            return "holds the label"
        is_answer = any(item.is_named(names.OTHER_ANSWER) for item in self._holders(column))
        if _holds_rows(column) or any(item.is_named(names.HINDSIGHT) for item in self._holders(column)):
            return "may give the label away"
        return "is another answer" if is_answer and not self._is_judged(column) else None


def _holds_rows(column: Column) -> bool:
    """Whether each cell lists several questions or annotations, with answers of their own."""
    keys = re.findall(r'"(\w+)": ', "".join(column.texts[:20])) if column.holds(list) else []
    return any(re.fullmatch(f"{names.TRUTH}|answers?|questions?|result", key) for key in keys)
