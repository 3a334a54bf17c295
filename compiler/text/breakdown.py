"""Results by class and by field. The report shows them all, and the terminal the weakest."""

from collections.abc import Iterator

from burnish.evals.diagnosis.breakdown import Breakdown, Tally
from burnish.text.tables import Table, one_line

_WIDEST_NAME = 36
_MOST_ROWS, _MOST_CONFUSIONS = 8, 3  # on the terminal


def _table(kind: str, tallies: list[Tally], baseline: list[Tally], most: int | None) -> Table:
    if most and len(tallies) > most:
        tallies = sorted(tallies, key=lambda item: 2 * item.right - item.support - item.predicted)[:most]
    before = {item.name: f"{item.recall:.0%}" for item in baseline if item.support}
    table = [[kind, "labels", "recall", "precision", "F1", "baseline's recall"]]
    for item in tallies:
        recall = f"{item.recall:.0%}" if item.support else "-"
        precision = f"{item.precision:.0%}" if item.predicted else "-"
        table.append([item.name, f"{item.support:,}", recall, precision, f"{item.f1:.0%}", before.get(item.name, "-")])
    return table if before else [row[:-1] for row in table]


def breakdown_parts(
    winner: Breakdown | None, baseline: Breakdown | None, most: int | None = None
) -> Iterator[tuple[str, Table, list[str]]]:
    """A heading, a table of at `most` so many rows, and notes: for each field of classes, and then for all fields."""

    def was(score: float | None) -> str:
        return "" if score is None else f" (baseline {score:.1%})"

    def left_out(tallies: list[Tally], kinds: str) -> list[str]:
        is_cut = most and len(tallies) > most
        return [f"These {most} of {len(tallies):,} {kinds} have the most errors."] if is_cut else []

    for group in winner.by_class if winner else ():
        old = next((item for item in baseline.by_class if item.field == group.field), None) if baseline else None
        notes, confused = left_out(group.classes, "classes"), []
        for item in group.confusions[: _MOST_CONFUSIONS if most else None]:
            given = "got no answer" if item.predicted is None else f"as {one_line(item.predicted, _WIDEST_NAME)}"
            confused.append(f"{one_line(item.label, _WIDEST_NAME)} {given} ({item.count})")
        notes += [f"Most confused: {'; '.join(confused)}."] if confused else []
        heading = f"By class of {group.field}: macro-F1 {group.macro_f1:.1%}{was(old.macro_f1 if old else None)}."
        if winner and winner.unwanted_calls is not None:
            before = was(baseline.unwanted_calls if baseline else None)
            heading += f" Calls where none was wanted: {winner.unwanted_calls:.1%}{before}."
        yield heading, _table("class", group.classes, old.classes if old else [], most), notes
    if winner and winner.field_f1 is not None:
        heading = f"By field: F1 {winner.field_f1:.1%}{was(baseline.field_f1 if baseline else None)}."
        table = _table("field", winner.by_field, baseline.by_field if baseline else [], most)
        yield heading, table, left_out(winner.by_field, "fields")


def breakdown_lines(winner: Breakdown | None, baseline: Breakdown | None = None) -> list[str]:
    """For the terminal. Beside a table of fields, a field's classes get only their heading."""
    lines = []
    for heading, table, notes in breakdown_parts(winner, baseline, _MOST_ROWS):
        lines.append(heading)
        if table[0][0] == "field" or not (winner and winner.by_field) or heading.startswith("By class of tool:"):
            rows = [(one_line(name, _WIDEST_NAME), map(str.rjust, row, (8, 8, 11, 6, 19))) for name, *row in table]
            width = max(len(name) for name, _ in rows)
            lines += [f"  {name:<{width}}{''.join(figures)}" for name, figures in rows]
            lines += [f"  {note}" for note in notes]
    return lines
