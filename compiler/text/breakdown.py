"""Results by class and by field, in a few lines for the terminal. result.json has all of them."""

from burnish.evals.diagnosis.breakdown import Breakdown, Classes, LostClass, Tally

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


def lost_warning(lost: list[LostClass]) -> str:
    """What to tell someone who is about to use the winner. Empty if no class was lost."""
    falls = [
        f'"{_shown(item.name)}" fell from {item.baseline} of {item.support} to {item.winner} of {item.support}'
        + ", though the baseline gave that answer to many other rows too" * item.by_guessing
        for item in lost[:_MOST_CONFUSIONS]
    ]
    falls += [f"and {len(lost) - len(falls)} more"] if len(lost) > len(falls) else []
    what = "a class" if len(lost) == 1 else f"{len(lost)} classes"
    return f"The winner finds far less of {what} than the baseline does: {'; '.join(falls)}." if lost else ""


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


def _table(one: str, many: str, tallies: list[Tally], baseline: list[Tally]) -> list[str]:
    before = {item.name: item.recall for item in baseline if item.support}
    shown = tallies
    if len(tallies) > _MOST_ROWS:
        shown = sorted(tallies, key=lambda item: 2 * item.right - item.support - item.predicted)[:_MOST_ROWS]
    width = max(len(one), *(len(_shown(item.name)) for item in shown))
    lines = [f"  {one:<{width}}  labels  recall  precision    F1" + ("  baseline's recall" if before else "")]
    for item in shown:
        recall = f"{item.recall:.0%}" if item.support else "-"
        precision = f"{item.precision:.0%}" if item.predicted else "-"
        was = f"{before[item.name]:>19.0%}" if item.name in before else ""
        lines.append(f"  {_shown(item.name):<{width}}{item.support:>8,}{recall:>8}{precision:>11}{item.f1:>6.0%}{was}")
    if len(shown) < len(tallies):
        lines.append(f"  These {len(shown)} of {len(tallies):,} {many} have the most errors.")
    return lines
