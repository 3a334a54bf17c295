"""The classifier in a compile: alone, in a cascade, and taught by the task model."""

import json
import random

import pytest

import burnish
from burnish.check import preflight, preflight_text
from support.exports import same_as_run, write_rows
from support.topics import FOREIGN, TOPICS, message
from support.worlds import SMALL, two_hints, world, write_task

TOPIC_OF = {word: topic for topic, words in TOPICS.items() for word in words}


def first_topic(body):
    """A model that knows what no linear one can: where a message has two topics, the first counts."""
    words = body["messages"][-1]["content"].split()
    return next((TOPIC_OF[word] for word in words if word in TOPIC_OF), "refund")


def topic_task(folder, url, rows, *, labels, **changes):
    draw = random.Random(0)
    texts = [message(draw, *draw.sample(list(TOPICS), 1 + (draw.random() < 0.2))) for _ in range(rows)]
    answers = [{"answer": first_topic({"messages": [{"content": text}]})} if labels else {} for text in texts]
    write_rows(
        folder / "rows.jsonl", [{"question": text} | answer for text, answer in zip(texts, answers, strict=True)]
    )
    data = {"path": "rows.jsonl", "group": "none", "split": {"train": 0.5, "validation": 0.25}}
    search = {"programs": ["classifier", "cascade"], "optimizers": []}
    return write_task(folder, url, check=False, data=data, search=search, margin=0.05, **changes)


@pytest.mark.parametrize("labels", [True, False])
def test_the_hard_and_the_foreign_queries_go_to_the_model_also_in_the_export(serve, tmp_path, labels):
    endpoint, run = serve(first_topic), tmp_path / "run"
    result = burnish.compile(topic_task(tmp_path, endpoint.url, 600, labels=labels), run)
    assert (result["verdict"], result["winner"]["stages"][0]["id"]) == ("as_good", "classifier")
    assert result["test"]["winner"] >= 0.98 and 0.1 < result["test"]["escalated"] < 0.4

    rows = [{"question": text} for text in ("please refund my money", *FOREIGN[1:])]
    answers, sent = same_as_run(run, endpoint, rows, tmp_path)
    assert answers == [{"answer": "refund"}] * len(rows) and len(sent) == len(rows) - 1
    answers, sent = same_as_run(run, endpoint, rows, tmp_path, "classifier")
    assert not sent and ["_unsure" in answer for answer in answers] == [False, True, True, True, True]
    assert [file.name for file in tmp_path.glob("p*")] == ["p.py"] and "courier" not in (tmp_path / "p.py").read_text()


def test_answers_that_are_no_classes_are_not_paid_for_on_every_train_row(serve, tmp_path):
    endpoint = serve(lambda body: body["messages"][-1]["content"].removeprefix("Question: "))
    result = burnish.compile(topic_task(tmp_path, endpoint.url, 600, labels=False), tmp_path / "run")
    assert "classifier" not in json.dumps(result["candidates"]) and result["spent"]["calls"] < 300


def test_teaching_leaves_most_of_a_tight_budget_for_the_search_and_the_test(serve, tmp_path):
    task = topic_task(tmp_path, serve(first_topic).url, 800, labels=False, budget={"calls": 400})
    result = burnish.compile(task, tmp_path / "run")
    assert "classifier" in [item["id"] for item in result["candidates"]] and result["test"]["n"] >= 50


def test_check_says_about_what_the_compile_then_spends_and_whether_the_cap_binds(serve, tmp_path):
    url = serve(world(two_hints)).url
    found = preflight(task := write_task(tmp_path, url, search=SMALL))
    spent = burnish.compile(task, tmp_path / "run")["spent"]
    assert 1 / 3 < found["likely"]["calls"] / spent["calls"] < 3
    assert not found["cap_binds"] and "No cap is likely to bind" in preflight_text(found, task)
    found = preflight(write_task(tmp_path, url, search=SMALL, budget={"calls": 150}))
    assert (found["likely"]["calls"], found["cap_binds"]) == (150, ["calls"])
    assert "The cap on calls will likely bind" in preflight_text(found, task)
