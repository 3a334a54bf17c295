"""`burnish init` on the files that people have. Each task is put through `check`."""

import csv
import json
import random
import re
import sys
from functools import partial

import pytest

import burnish
from burnish.check import preflight
from burnish.commands.compiling import init
from burnish.init import write_task
from burnish.init.roles import Unclear
from burnish.programs.layout import answered_rows
from burnish.task.loaded import LoadedTask
from support.worlds import cli

COLOURS = ["red", "blue", "green", "grey"]


def save(path, rows):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path
    with path.open("w", newline="", encoding="utf-8") as stream:
        cells = ([json.dumps(v) if isinstance(v, list | dict) else v for v in row.values()] for row in rows)
        csv.writer(stream).writerows([rows[0], *cells])
    return path


@pytest.fixture
def start(serve, tmp_path):
    """`start(row)` writes rows and a task for them, and gives the loaded task and what `check` found."""
    endpoint = serve(lambda body: "")

    def run(row, count=40, file="rows.jsonl", **options):
        data = save(tmp_path / file, [row(i) for i in range(count)])
        write_task(data, tmp_path / "task.yaml", model="sim", base_url=endpoint.url, force=True, **options)
        return LoadedTask(burnish.read_task(tmp_path / "task.yaml")), preflight(tmp_path / "task.yaml")

    yield run
    assert not endpoint.requests


def rows_of(loaded):
    return [row for rows in loaded.splits.named().values() for row in rows]


def chat(*turns):
    return [{"role": role, "content": text} for role, text in zip(turns[::2], turns[1::2], strict=True)]


def ask(i):
    return f"what goes with item {i} today"


def gold(i):
    return f"GOLD{i * 7}x"


GIVE_AWAYS = {
    "chat": (lambda i: {"messages": chat("user", ask(i), "assistant", gold(i))}, "message -> answer"),
    "sharegpt": (
        lambda i: {"id": i, "conversations": [{"from": "human", "value": ask(i)}, {"from": "gpt", "value": gold(i)}]},
        "message -> answer",
    ),
    "preferences": (
        lambda i: {
            "prompt": ask(i),
            "chosen": chat("user", ask(i), "assistant", gold(i)),
            "rejected": chat("user", ask(i), "assistant", f"not {gold(i)}"),
        },
        "message -> answer",
    ),
    "two chats": (
        lambda i: {"prompt": chat("user", ask(i)), "completion": chat("assistant", gold(i))},
        "message -> answer",
    ),
    "openai evals": (lambda i: {"input": chat("user", ask(i)), "ideal": [gold(i), "x"]}, "message -> answer"),
    "langsmith": (
        lambda i: {"inputs": {"question": ask(i)}, "outputs": {"answer": gold(i)}, "metadata": {"note": gold(i)}},
        "question -> answer",
    ),
    "one object": (lambda i: {"item": {"ask": ask(i), "said": gold(i)}}, "ask -> said"),
    "label inside": (lambda i: {"id": i, "data": {"answer": gold(i), "question": ask(i)}}, "question -> answer"),
    "beside the label": (
        lambda i: {"question": ask(i), "outputs": {"answer": gold(i), "why": f"{gold(i)} fits it"}},
        "question -> answer",
    ),
    "alpaca": (
        lambda i: {"instruction": ask(i), "input": "", "output": gold(i), "text": f"Q: {ask(i)} A: {gold(i)} </s> end"},
        "instruction -> output",
    ),
    "source and target": (lambda i: {"source": ask(i), "target": gold(i)}, "source -> target"),
    "label first": (lambda i: {"Gold Answer": gold(i), "Question": ask(i)}, "question -> gold_answer"),
    "a copy": (lambda i: {"question": ask(i), "v2": gold(i).lower(), "answer": gold(i)}, "question -> answer"),
    "worked out": (
        lambda i: {"problem": ask(i), "steps": f"So it is {gold(i)}.", "rationale": "GOLD", "answer": gold(i)},
        "problem -> answer",
    ),
    "other answers": (
        lambda i: {"question": ask(i), "long_answer": f"{gold(i)} is it", "answer": gold(i)},
        "question -> answer",
    ),
    "recorded replies": (
        lambda i: {"question": ask(i), "answer": gold(i), "models": {"big": {"said": f"{gold(i)} it is, I think"}}},
        "question -> answer",
    ),
    "a logged answer": (
        lambda i: {"question": ask(i), "answer": "GOLD?", "ground_truth": gold(i)},
        "question -> ground_truth",
    ),
    "a logged answer under any name": (
        lambda i: {"question": ask(i), "v1": gold(i - i % 2), "answer": gold(i)},
        "question -> answer",
    ),
    "a logged turn": (
        lambda i: {"messages": chat("user", ask(i), "assistant", f"GOLD {i}?"), "expected": gold(i)},
        "message -> expected",
    ),
    "spans": (
        lambda i: {"question": ask(i), "answers": [{"text": gold(i), "answer_start": 0}] * 3},
        "question -> answer",
    ),
    "squad": (
        lambda i: {"question": ask(i), "answers": {"text": [gold(i), "x"], "answer_start": [0, 1]}},
        "question -> answer",
    ),
    "trivia": (
        lambda i: {"question": ask(i), "answer": {"value": gold(i), "aliases": [gold(i), "x"]}},
        "question -> answer",
    ),
}


@pytest.mark.parametrize("file", ["rows.jsonl", "rows.csv"])
@pytest.mark.parametrize("shape", GIVE_AWAYS)
def test_the_label_is_found_and_never_sent(start, shape, file):
    row, signature = GIVE_AWAYS[shape]
    loaded, found = start(row, file=file)
    assert loaded.task.signature == signature
    assert "gold" not in json.dumps(found["prompt"][-1]).lower()
    pairs = {tuple(demo.values()) for demo in answered_rows(loaded.signature, rows_of(loaded)).rows}
    assert pairs == {(ask(i), gold(i)) for i in range(40)}


@pytest.mark.parametrize(
    ("row", "signature"),
    [
        (
            lambda i: {"text": ask(i), "label": i % 2, "label_text": COLOURS[i % 2]},
            "text -> label_text: Literal['blue', 'red']",
        ),
        (
            lambda i: {"text": ask(i), "queue": f"q{i % 4}", "label": COLOURS[i % 2]},
            "text -> label: Literal['blue', 'red']",
        ),
        (
            lambda i: {"text": ask(i), "lang": f"l{i % 3}", "label": COLOURS[i % 2]},
            "text, lang -> label: Literal['blue', 'red']",
        ),
        (lambda i: {"question": ask(i), "answer": gold(i), "label": i % 2}, "question, answer -> label: Literal[0, 1]"),
        (
            lambda i: {"context": f"It is {gold(i)} or so, they say.", "question": ask(i), "answer": gold(i)},
            "context, question -> answer",
        ),
        (
            lambda i: {"text": ask(i), "label": ["Yes", "No", "Yes", "no ", "No"][i % 5]},
            "text -> label: Literal['No', 'Yes']",
        ),
        (lambda i: {"text": ask(i), "tags": COLOURS[: i % 3]}, "text -> tags: list[Literal['blue', 'red']]"),
        (
            lambda i: {"text": ask(i), "note": None if i % 2 else f"n{i}", "label": i % 3 == 0},
            "text, note: str | None -> label: bool",
        ),
        (
            lambda i: {"text": ask(i), "label": "n" if i % 20 else "y", "lang": f"l{i % 3}"},
            "text, lang -> label: Literal['n', 'y']",
        ),
    ],
)
def test_fair_inputs_stay_and_labels_get_their_type(start, row, signature):
    assert start(row)[0].task.signature == signature


def colour(i):
    return COLOURS[i % 3]


def tags(i):
    return [COLOURS[i % 3], COLOURS[(i + 1) % 3]][: 1 + i % 2]


TAGS = "list[Literal['blue', 'green', 'red']]"


@pytest.mark.parametrize(
    "side",
    [
        lambda i: {f"is_{name}": int(name == colour(i)) for name in COLOURS[:3]},
        lambda i: {f"v{n}": 3 - i % 2 if n == i % 3 else i % 2 * (n == (i + 1) % 3) for n in range(3)},
        lambda i: {"p": i % 3 + i / 100},
        lambda i: {"second": colour(i + (i % 4 == 0))},
        lambda i: {"file": f"{colour(i)}/{i}.txt"},
        lambda i: {"remark": f"passed on to desk {i}" if i % 3 == 0 else ""},
        lambda i: {"canned": f"We have passed this on to our desk number {i % 3} for you"},
    ],
)
def test_a_column_that_tells_the_label_is_found_from_the_rows(start, side, caplog):
    loaded, _ = start(lambda i: {"text": ask(i), **side(i), "size": i // 3 % 5, "label": colour(i)}, 60)
    assert list(loaded.signature.input_fields) == ["text", "size"] and "Not given to the model" in caplog.text


@pytest.mark.parametrize(
    ("row", "flag"),
    [
        (lambda i: {"text": ask(i), "rude": i % 2, "spam": i // 2 % 2}, "--label"),
        (lambda i: {"text": ask(i), "category": colour(i), "output": colour(i // 2)}, "--label"),
        (lambda i: {"prompt": ask(i), "response": gold(i), "rating": i % 5}, "--label"),
        (lambda i: {"reference": gold(i), "body": ask(i), "category": colour(i)}, "--label"),
        (lambda i: {"question": ask(i), "answer": gold(i), "gold_sql": gold(i + 1)}, "--label"),
        (lambda i: {"en": ask(i), "de": ask(i + 1), "field": colour(i)}, "--label"),
        (lambda i: {"messages": chat("user", ask(i), "assistant", gold(i)), "quality": colour(i)}, "--label"),
        (lambda i: {"title": gold(i), "paragraphs": [{"qas": [{"question": ask(i), "answers": []}]}]}, "--label"),
        (lambda i: {"data": {"text": ask(i)}, "annotations": [{"result": [colour(i)], "lead_time": i}]}, "--label"),
        (lambda i: {"text": ask(i), "desk": f"d{(i + (i % 7 == 0)) % 3}", "label": colour(i)}, "--input"),
    ],
)
def test_a_file_that_could_be_two_tasks_gets_a_question(start, row, flag):
    with pytest.raises(Unclear, match=f"(?s)Its first row has:.*what goes with item 0.*{flag} COLUMN") as caught:
        start(row)
    assert caught.value.flag == flag


def test_a_terminal_is_asked(tmp_path, monkeypatch, capsys):
    data = save(tmp_path / "rows.csv", [{"text": ask(i), "rude": i % 2, "spam": i // 2 % 2} for i in range(40)])
    monkeypatch.setattr("typer.prompt", lambda *_, **__: "spam")
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    init([data], tmp_path / "task.yaml")
    assert "'rude': '0'" in capsys.readouterr().err
    assert burnish.read_task(tmp_path / "task.yaml").signature == "text -> spam"


@pytest.mark.parametrize("second", [colour, str, gold])
def test_a_first_line_that_is_a_row_is_no_header(tmp_path, second):
    (tmp_path / "rows.tsv").write_text("".join(f"{ask(i)}\t{second(i)}\n" for i in range(30)))
    with pytest.raises(burnish.InputError, match="seems to have no header"):
        write_task(tmp_path / "rows.tsv", tmp_path / "task.yaml")


def test_assertions_are_no_answers(start):
    with pytest.raises(burnish.InputError, match="holds assertions"):
        start(lambda i: {"text": ask(i), "__expected": f"icontains: {gold(i)}"})


@pytest.mark.parametrize(
    ("name", "label", "kind", "metric"),
    [
        ("tags", tags, TAGS, "f1"),
        ("topic", lambda i: "|".join(tags(i)), TAGS, "f1"),
        ("tags", lambda i: " ".join(tags(i)), TAGS, "f1"),
        ("label", lambda i: str(tags(i)), TAGS, "f1"),
        ("label", lambda i: {"choices": tags(i)} if i % 2 else colour(i), TAGS, "f1"),
        ("label", lambda i: ["No", "Yes, all", "Yes, some"][i % 3], "Literal['No', 'Yes, all', 'Yes, some']", None),
        ("label", lambda i: ["Mb", "MB", "kB"][i % 3], "Literal['MB', 'Mb', 'kB']", None),
        ("answer", lambda i: f"{i % 7},5", "", "number"),
        ("answer", lambda i: gold(i // 2), "", None),
        ("answer", lambda i: [i, i + 9], "", None),
        ("answer", lambda i: [gold(i), gold(i + 1)], "list[str]", None),
    ],
)
def test_the_labels_decide_the_type_and_the_metric(start, name, label, kind, metric):
    loaded, _ = start(lambda i: {"text": ask(i), name: label(i)}, file="rows.csv")
    assert (loaded.task.signature.partition(": ")[2], loaded.task.metric) == (kind, metric or "exact_match")
    assert ".list" not in str(loaded.task.data.columns)


@pytest.mark.parametrize(
    "row",
    [
        lambda i: {"answers": {"text": [gold(i)][: i % 3], "answer_start": [0][: i % 3]}},
        lambda i: {"possible": i % 3 > 0, "answer": gold(i) if i % 3 else ""},
        lambda i: {"context": f"It is {gold(i)}, or so they say.", "answer": gold(i) if i % 3 else None},
    ],
)
def test_no_answer_is_a_label(serve, tmp_path, row):
    data = save(tmp_path / "rows.jsonl", [{"question": ask(i), **row(i)} for i in range(30)])
    write_task(data, tmp_path / "task.yaml", model="sim", base_url=(endpoint := serve(lambda body: "null")).url)
    assert burnish.evaluate(tmp_path / "task.yaml", data)["score"] == pytest.approx(1 / 3)
    assert "possible" not in str(endpoint.requests).lower()


def test_a_chat_beside_a_label_is_shown_whole(start):
    loaded, _ = start(lambda i: {"messages": chat("user", ask(i), "assistant", gold(i)), "label": colour(i)})
    assert list(loaded.signature.input_fields) == ["message", "answer"]


@pytest.mark.parametrize("system", [lambda i: "Be brief.", lambda i: f"Be {i}."])
def test_a_system_prompt_may_have_a_column(start, system):
    loaded, found = start(lambda i: {"messages": chat("user", ask(i), "assistant", gold(i)), "system": system(i)})
    first = loaded.splits.validation[0]
    assert found["prompt"] == chat("system", first.system, "user", first.message)


def test_the_time_is_kept_and_no_cap_is_written(start):
    loaded, _ = start(lambda i: {"createdAt": f"2025-03-{i + 1:02}", "text": ask(i), "team": colour(i)}, 30)
    assert {row.text for row in loaded.splits.test} == set(map(ask, range(18, 30)))
    assert loaded.task.data.time == "createdAt" and loaded.task.models["task"].max_tokens is None


def test_an_encoding_serves_the_task_and_the_rows_to_score(serve, tmp_path):
    (data := tmp_path / "rows.csv").write_bytes(
        ("text,label\n" + "".join(f"{ask(i)} ś,{colour(i)}\n" for i in range(30))).encode("cp1250")
    )
    endpoint = serve(lambda body: "red")
    write_task(data, tmp_path / "task.yaml", model="sim", base_url=endpoint.url, encoding="cp1250")
    burnish.evaluate(tmp_path / "task.yaml"), burnish.evaluate(tmp_path / "task.yaml", data)
    assert {body["messages"][-1]["content"][-1] for body in endpoint.requests} == {"ś"}


def test_all_of_77_labels_are_shown(start):
    _, found = start(lambda i: {"text": ask(i), "category": f"intent_{i % 77}"}, count=400, file="rows.csv")
    assert all(f"intent_{i}" in found["prompt"][0]["content"] for i in range(77))


@pytest.mark.parametrize(
    "labels", [["a -> b", "c"], ['it\'s "x"', "a\\b", "{c}"], ["x.py:f", "a, b"], ["😀", "\x85z\u2028y"]]
)
def test_labels_stay_text(start, labels):
    loaded, _ = start(lambda i: {"text": ask(i), "label": labels[i % len(labels)]})
    assert {row.label for row in rows_of(loaded)} == {label.strip() for label in labels}


def test_a_shared_system_turn_is_the_prompt_byte_for_byte(start):
    system = '  Reply as {"a": 1}: {message}\n\n# no comment\t😀\u2028 \n'
    loaded, found = start(lambda i: {"messages": chat("system", system, "user", ask(i), "assistant", gold(i))})
    assert found["prompt"] == chat("system", system, "user", loaded.splits.validation[0].message)


def test_system_turns_that_differ_are_an_input(start):
    loaded, found = start(lambda i: {"messages": chat("system", f"Be {i}.", "user", ask(i), "assistant", gold(i))})
    first = loaded.splits.validation[0]
    assert found["prompt"] == chat("system", first.system, "user", first.message)


@pytest.mark.parametrize(
    "row",
    [
        lambda i: {"question": ask(i), "subject": "art", "choices": COLOURS, "answer": i % 4},
        lambda i: {"question": ask(i), "options": COLOURS, "label": i % 4 + 1, "right": COLOURS[i % 4]},
        lambda i: {"question": ask(i), "choices": {"text": COLOURS, "label": [*"ABCD"]}, "answerKey": "ABCD"[i % 4]},
        lambda i: {"question": ask(i), "options": dict(zip("ABCD", COLOURS, strict=True)), "answer": "abcd"[i % 4]},
    ],
)
@pytest.mark.parametrize("file", ["rows.jsonl", "rows.csv"])
def test_options_are_lettered_and_the_label_is_a_letter(start, row, file):
    loaded, found = start(row, file=file)
    assert "A. red\nB. blue\nC. green\nD. grey" in found["prompt"][-1]["content"]
    assert found["prompt"][-1]["content"].count("red") == 1 and "right" not in loaded.signature.input_fields
    (output,) = loaded.signature.output_fields
    assert {row.question: row[output] for row in rows_of(loaded)} == {ask(i): "ABCD"[i % 4] for i in range(40)}


def test_a_position_that_could_count_from_either_end_is_pointed_out(start, caplog):
    start(lambda i: {"question": ask(i), "choices": COLOURS, "answer": 1 + i % 2})
    assert "If it counts from 1, write letter_from_1." in caplog.text


def test_objects_with_no_key_in_common_get_a_schema(start):
    loaded, _ = start(lambda i: {"text": ask(i), "slots": {COLOURS[i % 4]: str(i)}})
    assert list(loaded.schemas["slots"]["properties"]) == COLOURS and loaded.task.metric == "field_f1"


def test_rows_with_no_label_are_skipped(start):
    loaded, found = start(lambda i: {"text": ask(i), "label": COLOURS[i % 2] if i % 10 else ""}, file="rows.csv")
    assert len(rows_of(loaded)) == 36 and "4 rows" in found["warnings"][0]


def test_the_user_can_name_the_columns(start):
    def row(i):
        return {"messages": chat("user", ask(i), "assistant", gold(i)), "meta": {"team": COLOURS[i % 2]}}

    loaded, _ = start(row, label="meta.team", inputs=["messages.user", "messages.assistant"])
    assert loaded.task.signature == "message, answer -> team: Literal['blue', 'red']"
    assert start(row, inputs=["messages"], label="messages")[0].task.signature == "message -> answer"
    with pytest.raises(burnish.InputError, match="would show the model its label"):
        start(row, label="meta.team", inputs=["meta"])
    with pytest.raises(
        burnish.InputError, match=r'no column "teem" \(found: .*meta.team\). Name one of them after --label'
    ):
        start(row, label="teem")


@pytest.mark.parametrize(
    ("row", "count", "message"),
    [
        (lambda i: {"text": ask(i), "label": i}, 4, "too few distinct rows"),
        (lambda i: {"text": gold(i), "label": gold(i)}, 40, "would show the model its label"),
    ],
)
def test_nothing_is_written_that_check_would_refuse(start, tmp_path, row, count, message):
    with pytest.raises(burnish.InputError, match=message):
        start(row, count)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.jsonl"]


def test_the_data_is_never_overwritten(tmp_path):
    data = save(tmp_path / "rows.csv", [{"text": ask(i)} for i in range(20)])
    with pytest.raises(burnish.InputError, match="is the data itself"):
        write_task(data, data, force=True)


def test_files_named_for_their_splits_keep_them(tmp_path):
    names = {"train-1.csv": range(30), "train-2.jsonl": range(30, 60), "test.csv": range(60, 80)}
    for name, numbers in names.items():
        save(tmp_path / name, [{"Text" if i < 30 else "text": ask(i), "label": COLOURS[i // 20]} for i in numbers])
    cli("init", *names, "--out", "new/task.yaml", "--label", "label", cwd=tmp_path)
    splits = LoadedTask(burnish.read_task(tmp_path / "new" / "task.yaml")).splits
    assert {row.label for row in splits.test} == {"grey"} and len(splits.train + splits.validation) == 60


def test_a_local_model_gets_room_for_long_rows(tmp_path):
    data = save(tmp_path / "rows.csv", [{"text": ask(i) * 300, "label": i % 2} for i in range(20)])
    write_task(data, tmp_path / "task.yaml")
    assert burnish.read_task(tmp_path / "task.yaml").models["task"].context == 4096


def test_a_large_file_is_limited_and_its_spare_rows_are_train_rows(serve, tmp_path):
    endpoint = serve(lambda body: COLOURS[len(str(body)) % 4])
    data = save(tmp_path / "rows.csv", [{"text": ask(i), "label": COLOURS[i % 4]} for i in range(1500)])
    write_task(data, tmp_path / "task.yaml", model="sim", base_url=endpoint.url)
    assert preflight(tmp_path / "task.yaml")["rows"] == {"train": 900, "validation": 200, "test": 400}


NAMES = [
    "text", "Label", "answer", "json", "fields", "instructions", "model_config", "null", "None", "2nd", "a.b", "名前",
    "x²", "__", "id", "reasoning", "options", "meta", "it's: #1", "copy", "prompt", "feedback", "draft", "context",
]  # fmt: skip
CELLS = [
    ask, gold, lambda i: i, lambda i: i / 4, lambda i: i % 2 == 0, lambda i: i % 3, lambda i: COLOURS[i % 3],
    lambda i: COLOURS[: i % 4], lambda i: [i, None], lambda i: {"a": i, "b": {"c": [i]}}, lambda i: {f"k{i}": i},
    lambda i: [{"a": i}], lambda i: [None, "", "x", 1, [], {}, [1]][i % 7], lambda i: None if i % 3 else ask(i),
    lambda i: {}, lambda i: {"a": None if i % 2 else "x"}, lambda i: chat("user", ask(i)), lambda i: f"{i:03}",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(40))
def test_check_accepts_whatever_is_written(start, seed):
    draws = random.Random(seed)
    columns = {"body": lambda i: f"Please look at case {i}, soon."} | {
        name: draws.choice(CELLS) for name in draws.sample(NAMES, draws.randint(0, 3))
    }
    run = partial(
        start, lambda i: {name: cell(i) for name, cell in columns.items()}, 30, draws.choice(["a.csv", "a.jsonl"])
    )
    try:
        _, found = run()
    except Unclear:
        _, found = run(label=list(columns)[-1], inputs=["body"])
    assert found["rows"]["test"] >= 2


@pytest.mark.parametrize("chats", [False, True])
def test_the_budget_finishes_the_search_and_the_test(serve, tmp_path, chats):
    def script(body):
        draws = random.Random(str(body))
        if body["messages"][0]["content"].startswith("Review"):
            return f"Feedback: Try {draws.random()}.\nScore: 2"
        item = int(next(iter(re.findall(r"item (\d+)", str(body))[::-1]), 0))
        return gold(item) if draws.random() < 0.5 else f"No, {draws.random()}"

    def row(i):
        if chats:
            return {"messages": chat("system", "Be brief.", "user", ask(i), "assistant", gold(i))}
        return {"inputs": {"question": ask(i)}, "outputs": {"answer": gold(i)}}

    endpoint, data = serve(script), save(tmp_path / "rows.jsonl", [row(i) for i in range(30)])
    write_task(data, tmp_path / "task.yaml", model="sim", base_url=endpoint.url)
    result = burnish.compile(tmp_path / "task.yaml", tmp_path / "run")
    assert not result["short_of_budget"] and result["test"]["n"] == 12
    assert "gold" not in json.dumps(endpoint.requests[0]).lower()
