"""Results by class and by field, in a few lines for the terminal. result.json has all of them."""

from burnish.evals.diagnosis.breakdown import Breakdown, Classes, Tally

_MOST_ROWS = 8
_MOST_CONFUSIONS = 3
_WIDEST_NAME = 36


def breakdown_lines(winner: Breakdown | None, baseline: Breakdown | None = None) -> list[str]:
    """The winner's results, beside the baseline's recall if given. Of many classes, the weakest are shown."""
    if winner is None:
        return []
    before = {group.field: group for group in baseline.by_class} if baseline else {}
    # Beside the table of fields, a field's classes get only their headline.
    most = 1 if winner.by_field else None
    lines = [line for group in winner.by_class for line in _class_lines(group, before.get(group.field))[:most]]
    if winner.field_f1 is not None:
        lines.append(f"By field: F1 {winner.field_f1:.1%}{_was(baseline.field_f1 if baseline else None)}.")
        lines += _table("field", "fields", winner.by_field, baseline.by_field if baseline else [])
    return lines


def _shown(name: str) -> str:
    """A label or a model's text, on one short line and with nothing that a terminal would obey."""
    text = "".join(mark if mark.isprintable() else " " for mark in name)
    return text if len(text) <= _WIDEST_NAME else text[: _WIDEST_NAME - 3] + "..."


def _was(score: float | None) -> str:
    return "" if score is None else f" (baseline {score:.1%})"


def _class_lines(group: Classes, before: Classes | None) -> list[str]:
    was = _was(before.macro_f1 if before else None)
    lines = [f"By class of {_shown(group.field)}: macro-F1 {group.macro_f1:.1%}{was}."]
    lines += _table("class", "classes", group.classes, before.classes if before else [])
    confusions = [
        f"{_shown(item.label)} {'got no answer' if item.predicted is None else f'as {_shown(item.predicted)}'} "
        f"({item.count})"
        for item in group.confusions[:_MOST_CONFUSIONS]
    ]
    return [*lines, f"  Most confused: {'; '.join(confusions)}."] if confusions else lines


def tally_table(kind: str, tallies: list[Tally], baseline: list[Tally]) -> list[list[str]]:
    """A header, and a row for each class or field."""
    before = {item.name: f"{item.recall:.0%}" for item in baseline if item.support}
    table = [[kind, "labels", "recall", "precision", "F1", "baseline's recall"]]
    for item in tallies:
        recall = f"{item.recall:.0%}" if item.support else "-"
        precision = f"{item.precision:.0%}" if item.predicted else "-"
        table.append([item.name, f"{item.support:,}", recall, precision, f"{item.f1:.0%}", before.get(item.name, "-")])
    return table if before else [row[:-1] for row in table]


def _table(one: str, many: str, tallies: list[Tally], baseline: list[Tally]) -> list[str]:
    shown = tallies
    if len(tallies) > _MOST_ROWS:
        shown = sorted(tallies, key=lambda item: 2 * item.right - item.support - item.predicted)[:_MOST_ROWS]
    table = tally_table(one, shown, baseline)
    width = max(len(_shown(row[0])) for row in table)
    lines = [f"  {_shown(name):<{width}}" + "".join(map(str.rjust, row, (8, 8, 11, 6, 19))) for name, *row in table]
    if len(shown) < len(tallies):
        lines.append(f"  These {len(shown)} of {len(tallies):,} {many} have the most errors.")
    return lines
