"""The files that people have: chats, nested columns, several files, accepted answers, options, the hub's splits."""

import json
from typing import Literal

import dspy
import pytest

import burnish
from burnish.evals.data import parts
from burnish.evals.data.rows import make_rows, open_table
from burnish.evals.data.splits import digest, load_splits
from burnish.runtime.cells import cell_at
from burnish.signatures.schemas import with_schema

PLAIN = dspy.Signature("question -> answer")


def chat(*turns):
    return {"m": [{"role": role, "content": content} for role, content in turns]}


ONE = chat(("developer", "Be brief."), ("user", [{"type": "text", "text": "Hi"}]), ("assistant", "Hello"))
TWO = chat(("user", "Hi"), ("assistant", "Hello"), ("user", "2+2?"), ("assistant", "4"))


@pytest.mark.parametrize(
    ("row", "path", "value"),
    [
        ({"Inputs": {"The Question": "q"}}, "inputs.the_question", "q"),
        ({"inputs": '{"question": "007"}'}, "inputs.question", "007"),
        ({"a.b": {"c.d": 1}}, "a.b.c.d", 1),
        ({"turns": ["x", "y"]}, "turns.1", "y"),
        ({"turns": ["x"]}, "turns.1", None),
        ({"answers": [{"text": "x"}, {"text": "y"}]}, "answers.text", ["x", "y"]),
        ({"answers": '["x", "y"]'}, "answers.list", ["x", "y"]),
        ({"a": "[1]"}, "a", "[1]"),
        ({"a": 1}, "list", None),
        (ONE, "m.system", "Be brief."),
        (ONE, "m.user", "Hi"),
        (ONE, "m.assistant", "Hello"),
        (TWO, "m.user", "User: Hi\n\nAssistant: Hello\n\nUser: 2+2?"),
        (TWO, "m.assistant", "4"),
        ({"m": TWO["m"][:3]}, "m.user", "User: Hi\n\nAssistant: Hello\n\nUser: 2+2?"),
        ({"m": TWO["m"][:3]}, "m.assistant", None),
        ({"m": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]}, "m.assistant", "Yo"),
        ({"m": [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Yo"}]}, "m.assistant", "Yo"),
        ({"m": [{"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Yo"}]}]}, "m.assistant", "Yo"),
        (chat(("assistant", [{"type": "thinking"}, {"type": "text", "value": "Yo"}])), "m.assistant", "Yo"),
        ({"people": [{"role": "CEO", "name": "Al"}]}, "people.name", ["Al"]),
        ({"a": "['x', 'y']"}, "a.1", "y"),
        ({"a": "['x' 'y']"}, "a.0", None),
        ({"c": ["red", 7]}, "c.lettered", "A. red\nB. 7"),
        ({"c": ["A)red", "B) blue"]}, "c.lettered", "A. red\nB. blue"),
        ({"c": ["A. Smith", "Jones"]}, "c.lettered", "A. A. Smith\nB. Jones"),
        ({"c": {"text": ["red", "blue"], "label": ["1", "2"]}}, "c.lettered", "1. red\n2. blue"),
        ({"c": {"A": "red", "B": "blue"}}, "c.lettered", "A. red\nB. blue"),
        ({"a": 0}, "a.letter_from_0", "A"),
        ({"a": "2"}, "a.letter_from_1", "B"),
    ],
)
def test_a_path_leads_to_its_value(row, path, value):
    assert cell_at(row, path) == value


def rows_of(rows, signature=PLAIN, **mapping):
    return make_rows(open_table(rows, None, []), signature, mapping, labels=True, exact=True)


def test_only_the_mapped_part_of_a_column_is_an_input():
    (row,) = rows_of([ONE], question="m.user", answer="m.assistant")
    assert (row.inputs().toDict(), row.answer) == ({"question": "Hi"}, "Hello")


@pytest.mark.parametrize(
    ("row", "mapping", "message"),
    [
        (ONE, {}, r'no column "question" \(found: m, m.system, m.user, m.assistant\)'),
        ({"in": {"q": 1}, "answer": 1}, {"question": "in.text"}, r'no column "in.text" \(found: in, in.q, answer\)'),
        (chat(("user", [{"type": "image_url"}])), {"question": "m.user"}, 'rows:1: "m.user" has a turn with an image'),
        ({"question": "q", "a": 0}, {"answer": "a.letter_from_1"}, 'has "0", which is no position counted from 1'),
    ],
)
def test_a_path_that_leads_nowhere_says_what_is_there(row, mapping, message):
    with pytest.raises(burnish.InputError, match=message):
        rows_of([row], **mapping)


@pytest.mark.parametrize(
    ("kind", "cell", "label", "shown"),
    [
        (str, ["Paris", " ", 75], ["Paris", "75"], "Paris"),
        (int, ["4", 5], [4, 5], 4),
        (Literal["bug", "other"], ["Other", "bug"], ["other", "bug"], "other"),
        (list[str], ["a", "b"], ["a", "b"], ["a", "b"]),
    ],
)
def test_a_list_for_a_single_output_is_its_accepted_answers(kind, cell, label, shown):
    signature = dspy.Signature({"question": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())})
    (row,) = rows_of([{"question": "q", "answer": cell}], signature)
    program = burnish.Direct(signature).with_pool([row], 1)
    program.draft_step.demos = [row]
    prompt = program.prompts()["draft"]
    assert row.answer == label and prompt.demos == prompt.pool.rows == [{"question": "q", "answer": shown}]


@pytest.mark.parametrize(
    "cell", ["a b|C", "a b; c", "c,a b", "['a b', 'c']", "['a b' 'c']", "{a b,c}", {"choices": ["a b", "c"]}]
)
def test_several_labels_in_a_cell_are_a_list(cell):
    rows = [{"question": "q", "answer": answer} for answer in (cell, "x, y", "")]
    signature = dspy.Signature("question -> answer: list[Literal['a b', 'c', 'x, y']]")
    assert [sorted(row.answer) for row in rows_of(rows, signature)] == [["a b", "c"], ["x, y"], []]


def test_a_label_keeps_all_its_keys_or_is_refused():
    signature = with_schema(PLAIN, "answer", {"type": "object", "properties": {"a": {"type": "integer"}}})
    assert rows_of([{"question": "q", "answer": {"a": 1, "b": None}}], signature)[0].answer["a"] == 1
    with pytest.raises(burnish.InputError, match=r"rows:1: the label has keys that the schema of answer lacks \(b, c"):
        rows_of([{"question": "q", "answer": '{"a": 1, "b": 2, "c": 3}'}], signature)


def items(numbers, answer="a"):
    return [{"question": f"item {i}", "answer": answer} for i in numbers]


def split(**data):
    return load_splits(
        burnish.Task(signature="question -> answer", data=data, models={"task": "a/b"}), PLAIN, labels=True
    )


def sizes(splits):
    return [len(rows) for rows in splits.named().values()]


def test_the_splits_of_stored_runs_stay_as_they_were():
    rows = items(range(30)) + items(range(25, 40), ["é", "b"])
    assert [digest(part) for part in split(path=rows).named().values()] == [
        "5e1fc6861171e4e5",
        "7e026b2f3cf03718",
        "98b69965c7228854",
    ]
    assert [digest(part) for part in split(train=rows, test=items(range(38, 50))).named().values()] == [
        "1cb92393f92a07bf",
        "a8bf49ab50e694c8",
        "9ba24cbdb41b7735",
    ]


def test_lists_and_patterns_name_several_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, numbers in {"a-1": range(10), "a-2": range(10, 30), "b[1]": range(30, 37)}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(items(numbers)))
    assert sizes(split(train="a-*.json", test="b[1].json")) == [10, 20, 7]
    assert digest(split(path=["a-2.json", "*.json"]).test) == digest(split(path=items(range(37))).test)
    with pytest.raises(burnish.InputError, match=r"data.path: there is no file c-\*.json"):
        split(path=["a-1.json", "c-*.json"])


def test_a_limit_is_a_seeded_sample_and_the_spare_train_rows_stay_train():
    by_label = items(range(1000, 1100), "a") + items(range(1100, 1200), "b")
    splits = split(train=items(range(300)), test=by_label, limit={"validation": 20, "test": 50})
    assert sizes(splits) == [280, 20, 50] and 15 < sum(row.answer == "a" for row in splits.test) < 35
    assert not {row.question for row in splits.train} & {row.question for row in splits.validation + splits.test}
    assert sizes(split(path=items(range(300)), limit={"validation": 20, "test": 50})) == [230, 20, 50]
    assert sizes(split(path=items(range(300)), limit={"train": 7, "test": 999})) == [7, 120, 120]
    assert sizes(split(train=items(range(9)), validation=by_label, limit={"validation": 20})) == [9, 20, 100]


def test_unlabelled_rows_are_skipped_only_when_asked():
    rows = items(range(20)) + items([20], " ") + items([21], [])
    with pytest.raises(burnish.InputError, match='rows:21: "answer" is empty'):
        split(path=rows)
    splits = split(path=rows, skip_unlabelled=True)
    assert (sum(sizes(splits)), splits.notes) == (20, ["2 rows of rows have no label, and were left out."])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder laid out as the hub's data sets are."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")

    def make(**splits):
        (folder := tmp_path / "set").mkdir()
        for name, rows in splits.items():
            (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        files = [{"split": name, "path": f"{name}.jsonl"} for name in splits]
        card = json.dumps({"configs": [{"config_name": "default", "data_files": files}]})
        (folder / "README.md").write_text(f"---\n{card}\n---\n")
        return str(folder)

    return make


def test_the_hubs_held_out_splits_are_never_pooled_with_train(hub):
    name = hub(train_sft=items(range(30)), validation_matched=items(range(30, 40)), test_sft=items(range(40, 47)))
    splits = split(hub=name)
    assert sizes(splits) == [30, 10, 7]
    assert "using train_sft as train, validation_matched as validation, test_sft as test" in splits.notes[0]
    assert sizes(split(hub=name, train="train_sft", test=["validation_matched", "test_sft"])) == [10, 20, 17]
    with pytest.raises(burnish.InputError, match=r'data.test has "test". Name a split of .*: train_sft, '):
        split(hub=name, test="test")


@pytest.mark.parametrize(("given", "withheld"), [("a", ""), (1, -1)])
def test_a_hub_split_with_withheld_labels_is_left_out(hub, given, withheld):
    name = hub(train=items(range(30), given), validation=items(range(30, 50), given), test=items([50, 51], withheld))
    splits = split(hub=name)
    assert (sizes(splits), splits.notes) == ([30, 10, 10], [f"{name}[test] has no labels, and was left out."])


@pytest.mark.parametrize(
    ("name", "meant"), [("dev-2024", "validation"), ("train_test", "test"), ("contest", None), ("Train", "train")]
)
def test_what_a_splits_name_stands_for(name, meant):
    assert parts.split_named(name) == meant
