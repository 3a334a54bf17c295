"""The benchmarks as tasks: their rows, their splits and the folders that they write."""

import json
import runpy
from pathlib import Path

import pytest
import yaml

from burnish.evals.benchmarks import sources
from burnish.evals.benchmarks.catalog import BENCHMARKS, find
from burnish.evals.readers import read_table
from burnish.runtime.errors import InputError

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public benchmark files are absent")
PUBLIC = ["object_counting", "word_sorting", "gsm8k", "svamp", "aqua", "math"]
OFFLINE = [name for name in BENCHMARKS if name not in PUBLIC]


def sizes(splits):
    return tuple(len(splits[split]) for split in ("train", "validation", "test"))


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("name", [*OFFLINE, *(pytest.param(name, marks=needs_data) for name in PUBLIC)])
def test_a_written_task_is_whole(tmp_path, name):
    path = find(name).write(tmp_path, DATA if name in PUBLIC else None, limit=3)
    task = yaml.safe_load(path.read_text())
    assert path.read_text().startswith("# ")
    assert {**task, "data": None} == {**find(name).settings(), "data": None}
    assert bool(task.get("aspects")) == (find(name).paper == "self_refine")
    inputs = task["signature"].partition(" ->")[0].split(", ")
    for file in task["data"].values():
        rows = read_table(tmp_path / file).rows
        assert len(rows) == 3
        assert all(row[field] for row in rows for field in inputs)
    for reference in (task["metric"], task.get("check", "")):
        file, _, function = reference.partition(":")
        assert not function or callable(runpy.run_path(str(tmp_path / file))[function])


def test_models_and_seed_replace_their_sections(tmp_path):
    models = {"task": {"model": r"C:\1\model", "max_tokens": 9}, "judge": "openai/judge"}
    task = yaml.safe_load(find("acronym").write(tmp_path, seed=7, models=models).read_text())
    assert (task["models"], task["seed"], task["search"]) == (models, 7, find("acronym").settings()["search"])


@pytest.mark.parametrize("name", [name for name in OFFLINE if find(name).paper == "self_refine"])
def test_shipped_rows_are_marked_distinct_and_split_the_same_for_every_seed(name):
    splits, reshuffled = find(name).rows(None), find(name).rows(None, seed=1)
    rows = [row for split in splits.values() for row in split]
    assert len({next(iter(row.values())) for row in rows}) == len(rows) >= 40
    assert len(splits["test"]) >= 24
    assert {row["source"] for row in rows} == {"model-written"}
    assert splits["test"] != reshuffled["test"]
    assert sorted(splits["test"], key=str) == sorted(reshuffled["test"], key=str)


@needs_data
@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("object_counting", "bbh/object_counting.json", (50, 100, 100)),
        ("word_sorting", "bbh/word_sorting.json", (50, 100, 100)),
        ("gsm8k", "gsm8k/train.jsonl", (200, 300, 1319)),
        ("svamp", "svamp/SVAMP.json", (0, 0, 1000)),
        ("aqua", "aqua/test.json", (54, 200, 254)),
        ("constrained_generation", "commongen_hard/commongen_hard.jsonl", (20, 100, 200)),
    ],
)
def test_the_papers_splits_come_from_a_file_or_its_folder(name, file, expected):
    splits = find(name).rows(DATA / file)
    assert sizes(splits) == expected
    assert splits == find(name).rows((DATA / file).parent)


@needs_data
def test_big_bench_hard_tests_on_its_last_rows_and_keeps_the_canary():
    original = json.loads((DATA / "bbh/word_sorting.json").read_text())
    test = find("word_sorting").rows(DATA)["test"]
    assert {row["question"] for row in test} == {row["input"] for row in original["examples"][150:]}
    assert {row["canary"] for row in test} == {original["canary"]}


def test_hub_splits_are_joined_for_svamp(monkeypatch, tmp_path):
    tables = {
        split: read_table(write_rows(tmp_path / "x.jsonl", {"Body": body, "Question": "How many?", "Answer": 2.0}))
        for split, body in (("train", "Two cats."), ("test", "If two sit"))
    }
    monkeypatch.setattr(sources, "read_hub", lambda hub_id, config: tables)
    assert sorted(find("svamp").rows(None)["test"], key=str) == [
        {"question": "If two sit, How many?", "answer": "2"},
        {"question": "Two cats. How many?", "answer": "2"},
    ]


def test_a_test_question_is_never_trained_on(tmp_path):
    first, second = ({"question": question, "answer": "So.\n#### -1,200"} for question in "ab")
    write_rows(tmp_path / "train.jsonl", first, second)
    write_rows(tmp_path / "test.jsonl", first)
    splits = find("gsm8k").rows(tmp_path)
    assert (splits["train"], sizes(splits)) == ([{"question": "b", "answer": "-1200"}], (1, 0, 1))


@pytest.mark.parametrize(
    ("name", "file", "text", "row"),
    [
        ("acronym", "a.tsv", "Acronym\tTitle\nSUN\tSolar, Use Now\n", {"title": "Solar, Use Now"}),
        (
            "dialogue",
            "fed.json",
            '[{"context": "User: Hi", "response": "Hello"}, {"context": "User: Hi"}]',
            {"context": "User: Hi"},
        ),
        (
            "sentiment_reversal",
            "yelp.jsonl",
            '{"review": "Fine.", "sentiment": "Positive", "target_sentiment": "Very negative"}',
            {"review": "Fine.", "target_sentiment": "very negative"},
        ),
    ],
)
def test_original_rows_are_all_kept_for_testing(tmp_path, name, file, text, row):
    (tmp_path / file).write_text(text)
    splits = find(name).rows(tmp_path)
    assert (splits["test"], splits["train"]) == ([row], find(name).rows(None)["train"])


def test_pie_needs_its_test_cases(tmp_path, caplog):
    rows = [{"input": f"print(input()) # {name}", "target": "", "problem_id": name} for name in ("p1", "p2")]
    path = write_rows(tmp_path / "pie.jsonl", *rows)
    with pytest.raises(InputError, match="public_test_cases/PROBLEM_ID"):
        find("code_optimization").rows(path)
    (cases := tmp_path / "public_test_cases" / "p1").mkdir(parents=True)
    (cases / "input.0.txt").write_text("7\n")
    (cases / "output.0.txt").write_text("7\n")
    [row] = find("code_optimization").rows(path)["test"]
    assert row["tests"] == [{"case": "stdin:\n7\n", "expected": "7\n"}]
    assert "left out 1 rows" in caplog.text


def test_mistakes_are_explained(tmp_path):
    wrong = write_rows(tmp_path / "x.jsonl", {"review": "Meh.", "target_sentiment": "Neutral"})
    for attempt, message in [
        (lambda: find("gsm"), "Choose from: object_counting"),
        (lambda: find("gsm8k").rows(tmp_path / "absent"), "absent does not exist"),
        (lambda: find("svamp").rows(tmp_path), "holds no SVAMP.json"),
        (lambda: find("gsm8k").rows(wrong), r'x.jsonl:1: there is no column "answer" \(found: review'),
        (lambda: find("sentiment_reversal").rows(wrong), "x.jsonl:1: .*neither positive nor negative"),
        (lambda: find("toy_story").rows(wrong), "Leave out --data"),
        (lambda: find("acronym").write(wrong), "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
