"""`data.group` through compile, eval and ablate, on a model whose gain comes and goes by document."""

import csv
import re

import pytest

import burnish
from burnish.ab import read_blind_sheet, write_blind_sheet
from burnish.evals.data.splits import cluster_of
from burnish.run.record import record_task
from burnish.task.loaded import LoadedTask
from support.worlds import cli, world, write_task

SEARCH = {"programs": ["self_refine"], "iterations": [1], "critic": ["check"], "optimizers": [], "samples": [2]}
EACH = 8


@pytest.fixture
def task(serve, tmp_path):
    """`task(documents, knows, **data)` has 8 questions on each document."""

    def write(documents, knows, **data):
        path = write_task(tmp_path, serve(world(knows)).url, search=SEARCH, data={"path": "rows.csv", **data})
        rows = [(f"item {i}", f"code-{i * 7}", f"d{i // EACH}") for i in range(documents * EACH)]
        with (tmp_path / "rows.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([("question", "answer", "document"), *rows])
        return path

    return write


def after_feedback(seen):
    return bool(seen.feedback)


def test_four_documents_cannot_give_improved(task, tmp_path):
    assert burnish.compile(task(10, after_feedback), tmp_path / "rows")["verdict"] == "improved"
    printed = cli("compile", task(10, after_feedback, group="document"), "--out", tmp_path / "groups").stdout
    assert "Verdict: inconclusive" in printed and "On 32 test rows in 4 groups:" in printed
    assert "test rows from about 6 groups would settle it, not 4" in printed


def test_a_gain_on_enough_documents_is_found(task, tmp_path):
    result = burnish.compile(task(16, after_feedback, group="document"), tmp_path / "run")
    assert (result["verdict"], result["test"]["groups"], result["test"]["n"]) == ("improved", 7, 56)


def test_an_ablation_weighs_groups(task, tmp_path):
    def cell(**data):
        return burnish.ablate(task(10, after_feedback, **data), ["iterations"], tmp_path / f"run{len(data)}")["cells"][
            -1
        ]

    alone, grouped = cell(), cell(group="document")
    assert alone["difference"] == grouped["difference"] == 1 and (alone["groups"], grouped["groups"]) == (None, 4)
    assert alone["p_holm"] < 0.05 < grouped["p_holm"]


def test_eval_weighs_groups_and_says_when_it_cannot(task, tmp_path, caplog):
    path = task(10, lambda seen: seen.item // EACH % 2, group="document")
    grouped = burnish.evaluate(path, tmp_path / "rows.csv")
    assert "have no document" not in caplog.text
    rows = [row for rows in LoadedTask(burnish.read_task(path)).splits.named().values() for row in rows]
    alone = burnish.evaluate(path, [{"question": row.question, "answer": row.answer} for row in rows])
    assert "These rows have no document" in caplog.text
    assert grouped["score"] == alone["score"] == 0.5
    assert grouped["interval"][0] < 0.25 and alone["interval"][0] > 0.35


@pytest.mark.parametrize("folder", ["task", ".", "elsewhere"])
def test_a_warning_names_a_file_as_the_task_does(tmp_path, monkeypatch, folder):
    path = write_task(tmp_path / "task", "http://127.0.0.1:9/v1", data={"path": "../rows.csv", "skip_unlabelled": True})
    rows = [f"item {i},code\n" for i in range(100)]
    (tmp_path / "rows.csv").write_text("question,answer\nunlabelled,\n" + "".join(rows))
    (tmp_path / folder).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / folder)
    notes = LoadedTask(burnish.read_task(path)).splits.notes
    assert [set(re.findall(r"\S*rows.csv", note)) for note in notes] == [{"../rows.csv"}]


def test_a_fingerprint_outlasts_what_is_found_in_the_rows(tmp_path):
    path = write_task(tmp_path, "http://127.0.0.1:9/v1")
    rows = [
        " ".join(f"{word}{i % 25}" for word in "abcdefgh") + f" {i},code,2025-01-{i % 28 + 1:02}\n" for i in range(100)
    ]
    (tmp_path / "rows.csv").write_text("question,answer,date\n" + "".join(rows))
    record = record_task(loaded := LoadedTask(burnish.read_task(path)))
    assert len(set(map(cluster_of, loaded.splits.test))) == 10
    assert record["fingerprint"] == "7b992c385749e1f3"  # as the last release gives it


@pytest.mark.parametrize(("documents", "verdict"), [(10, "inconclusive"), (16, "improved")])
def test_peoples_votes_weigh_groups(task, tmp_path, documents, verdict):
    run, sheet = tmp_path / "run", tmp_path / "blind.csv"
    burnish.compile(task(documents, after_feedback, group="document"), run)
    write_blind_sheet(run, sheet)
    with sheet.open(newline="", encoding="utf-8-sig") as stream:
        header, *rows = csv.reader(stream)
    with sheet.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *([*row[:-1], "A" if "code" in row[-3] else "B"] for row in rows)])
    found = read_blind_sheet(run, sheet)[1]
    assert (found.difference, found.verdict) == (1, verdict)
    assert ("The votes come from 4 groups" in str(found.warnings)) == (documents == 10)
