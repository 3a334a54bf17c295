import csv
import json

import numpy as np
import pytest
from scipy.stats import binomtest

from burnish.evals.data.spreadsheets import write_csv
from burnish.evals.judges.blind_ab import VOTE_COLUMN, Pair, ask_vote, judge_pairs, read_sheet, write_sheet
from burnish.runtime.errors import InputError, Outage

# The refined output is the good one in seven pairs and the poor one in three; two more pairs are identical.
PAIRS = [
    *(Pair(n, f"café {n}", "poor", "good,\nreally") for n in range(7)),
    *(Pair(n, f"café {n}", "good", "=poor") for n in range(7, 10)),
    *(Pair(n, "input", "same", " same\n") for n in (10, 11)),
]


def fair_judge(messages):
    return "A" if "Output A:\ngood" in messages[-1]["content"] else "B"


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def filled_in(path):
    write_sheet(PAIRS, path)
    header, *rows = cells(path)
    return header, [[*row[:4], " a" if "good" in row[2] else "B"] for row in rows]


def save(path, rows, encoding="utf-8", delimiter=","):
    with path.open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows(rows)


def test_each_differing_pair_is_asked_in_both_orders_without_names():
    asked = []
    result = judge_pairs(PAIRS, "Be good.", lambda messages: asked.append(messages) or fair_judge(messages), "fair")
    assert (result.wins, result.losses, result.ties, result.identical) == (7, 3, 2, 2)
    assert len({json.dumps(messages) for messages in asked}) == len(asked) == 20
    assert all("Be good." in str(messages) and "refined" not in str(messages) for messages in asked)
    report = result.model_dump(mode="json")
    assert (report["win_rate"], report["order_bias"]) == (7 / 12, 0.5)
    assert report["win_interval"] == pytest.approx(list(binomtest(7, 12).proportion_ci(method="wilson")))


def test_a_judge_that_always_says_a_yields_ties_and_full_bias():
    result = judge_pairs(PAIRS, "", lambda messages: "A", "")
    assert (result.wins, result.losses, result.inconsistent, result.order_bias) == (0, 0, 10, 1.0)


def test_a_vote_and_a_tie_add_up_to_that_vote():
    result = judge_pairs(PAIRS, "", lambda messages: fair_judge(messages).replace("B", "tie"), "")
    assert (result.wins, result.losses, result.inconsistent) == (7, 3, 0)


def test_unreadable_votes_are_counted_and_are_not_ties():
    result = judge_pairs(PAIRS[:10], "", lambda messages: fair_judge(messages).replace("B", "Hard to say."), "")
    assert (result.unparseable, result.unjudged, result.ties, result.n) == (10, 10, 0, 0)
    assert result.win_rate is None


def test_an_outage_is_no_vote():
    def ask(messages):
        raise Outage("down")

    with pytest.raises(Outage):
        judge_pairs(PAIRS, "", ask, "")


@pytest.mark.parametrize(
    ("reply", "vote"),
    [
        ("A", "A"),
        ("**b**.", "B"),
        ("Tie", "tie"),
        ("Output B", "B"),
        ("B\n\nA is too long.", "B"),
        ("A. It is shorter.", "A"),
        ("Output A is better than Output B.", "A"),
        ("A good reply is specific. Verdict: B", "B"),
        ("The better output is A because it helps.", "A"),
        ("It's a tie.", "tie"),
        ("A good question!", None),
        ("A, B or tie", None),
        ("The answer is A or B.", None),
        ("Neither A nor B is better.", None),
        ("A is better at tone, and B is better at facts.", None),
        ("Output A: some repeated text", None),
        ("", None),
    ],
)
def test_votes_are_read_from_prose(reply, vote):
    assert ask_vote(lambda messages: reply, "", "", "", "") == vote


def test_the_sheet_hides_the_key_and_balances_the_places(tmp_path):
    write_sheet(PAIRS, tmp_path / "sheet.csv")
    header, *rows = cells(tmp_path / "sheet.csv")
    assert header == ["item", "input", "A", "B", VOTE_COLUMN]
    assert len(rows) == 10
    assert sum(row[2] in ("good,\nreally", "'=poor") for row in rows) == 5
    assert [row[1] for row in rows] != [pair.input_text for pair in PAIRS[:10]]


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_a_sheet_is_read_back_as_spreadsheets_save_it(tmp_path, encoding, delimiter):
    header, rows = filled_in(path := tmp_path / "sheet.csv")
    save(path, [header, *reversed(rows), [""] * 5], encoding, delimiter)
    result = read_sheet(PAIRS[::-1], path)
    assert (result.wins, result.losses, result.ties, result.unjudged) == (7, 3, 2, 0)


def test_a_half_done_sheet_leaves_the_rest_unjudged(tmp_path):
    header, rows = filled_in(path := tmp_path / "sheet.csv")
    save(path, [header, [*rows[0][:4], "TIE"], [*rows[1][:4], ""]])
    result = read_sheet(PAIRS, path)
    assert (result.ties, result.unjudged) == (3, 9)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, rows: [header, [*rows[0][:4], "both"]], r'sheet.csv:2: "both" is no vote'),
        (lambda header, rows: [header, rows[0], rows[0]], "judged twice"),
        (lambda header, rows: [header, [*rows[0][:4], ""]], "has no votes"),
        (lambda header, rows: [header[:4], rows[0][:4]], 'no column "better'),
    ],
)
def test_a_faulty_sheet_is_explained(tmp_path, edit, message):
    save(path := tmp_path / "sheet.csv", edit(*filled_in(path)))
    with pytest.raises(InputError, match=message):
        read_sheet(PAIRS, path)


def test_another_run_cannot_unblind_a_sheet_wrongly(tmp_path):
    header, rows = filled_in(path := tmp_path / "sheet.csv")
    save(path, [header, *rows])
    with pytest.raises(InputError, match="the run that wrote it"):
        read_sheet([*PAIRS, Pair(99, "x", "y", "z")], path)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+1", "-1", "@x", " =1", "\t1"]
    rows = [*([text, -0.5] for text in texts), [None, np.int64(-2)], ["a;=1", np.float64(0.25)]]
    write_csv(path := tmp_path / "table.csv", ["=text", "n"], rows)
    assert path.read_text().splitlines() == [
        '"\'=text","n"',
        *(f'"\'{text}",-0.5' for text in texts),
        '"",-2',
        '"a;=1",0.25',
    ]
