"""The linear classifier: what it learns, what it doubts, and what it stores."""

import csv
import json
import random
from pathlib import Path
from statistics import fmean

import dspy
import pytest

import burnish
from burnish.programs.saved import restore_program, save_program, validate_program
from burnish.run.opened import rows_unseen
from burnish.runtime.errors import InputError
from burnish.runtime.standalone import Standalone
from support.topics import FOREIGN, TOPICS, message, topic_rows

BANKING = Path(__file__).parents[3] / "shared" / "data" / "banking77" / "train.csv"
SIGNATURE = "text -> topic"
ROWS = topic_rows(360)


@pytest.fixture(scope="module")
def fitted():
    return burnish.Classifier(SIGNATURE, rows=ROWS)


def result(program, **inputs):
    return Standalone(program.plan(), {}, {}).run(inputs, None, None)


def test_it_answers_new_rows_with_no_model_and_is_less_sure_of_a_mixed_one(fitted):
    assert all(result(fitted, text=row["text"]) == {"topic": row["topic"]} for row in topic_rows(40, seed=1))
    clear, mixed = (fitted(text=text).trajectory for text in ("refund money", "refund money parcel courier"))
    assert not clear.calls and mixed.answer.score < 0.7 < clear.answer.score
    assert set(mixed.likely["topic"][:2]) == {"refund", "parcel"}


@pytest.mark.parametrize("kind", ["classifier", "lookup"])
def test_a_query_like_no_row_is_marked_even_where_one_class_is_nearly_all(kind):
    draw = random.Random(0)
    rows = [{"text": message(draw, topic), "topic": topic} for topic in ["refund"] * 190 + ["parcel"] * 10]
    program = burnish.Classifier(SIGNATURE, rows=rows) if kind == "classifier" else burnish.Lookup(SIGNATURE, pool=rows)
    assert [text for text in FOREIGN if "_unsure" not in result(program, text=text)] == []
    usual = [result(program, text=message(draw, topic)) for topic in ("refund", "parcel") * 10]
    assert usual == [{"topic": "refund"}, {"topic": "parcel"}] * 10


def test_a_row_may_have_several_labels_or_none_and_several_outputs():
    def rows(count, seed):
        draw, found = random.Random(seed), []
        for _ in range(count):
            tags, urgent = sorted(draw.sample(list(TOPICS)[:5], draw.randrange(3))), draw.random() < 0.3
            text = " ".join([message(draw, *tags), "hurry" if urgent else "whenever"])
            found.append({"text": text, "tags": tags, "urgent": urgent})
        return found

    program = burnish.Classifier("text -> tags: list[str], urgent: bool", rows=rows(400, 0))
    answers = [(program(text=row["text"]), row) for row in rows(100, 1)]
    assert fmean((sorted(said.tags), said.urgent) == (row["tags"], row["urgent"]) for said, row in answers) >= 0.95


@pytest.mark.parametrize("texts", [["one"], ["same", "same"], ["", "?"], ["\ud800 odd", "long " * 5000]])
def test_rows_that_teach_next_to_nothing_still_give_a_program(texts):
    program = burnish.Classifier(SIGNATURE, rows=[{"text": text, "topic": str(n)} for n, text in enumerate(texts)])
    assert result(program, text="unheard of")["_unsure"]


def test_it_is_stored_without_any_row_and_answers_the_same_when_loaded(fitted, tmp_path):
    text = json.dumps(save_program(fitted, "name").model_dump(mode="json"))
    assert "courier" not in text and "please" not in text
    assert burnish.Classifier(SIGNATURE, rows=ROWS).layout == fitted.layout
    fitted.save(tmp_path / "state.json")
    (from_state := burnish.Classifier(SIGNATURE)).load(tmp_path / "state.json")
    for loaded in (restore_program(validate_program(json.loads(text), "file"), "file"), from_state):
        assert loaded(text="my parcel").trajectory == fitted(text="my parcel").trajectory


@pytest.mark.parametrize("damage", [{"values": "AAAA"}, {"hashes": "é"}, {"biases": [0.0]}, {"classes": {}}])
def test_damaged_weights_are_named(fitted, damage):
    document = save_program(fitted, "name").model_dump(mode="json")
    document["prompts"]["draft"]["weights"] |= damage
    with pytest.raises(InputError, match=r"file is damaged \(prompts.draft.weights"):
        validate_program(document, "file")


def test_one_that_was_given_no_rows_says_so():
    with pytest.raises(InputError, match="Pass rows="):
        burnish.Classifier(SIGNATURE)(text="refund")


def test_no_evaluation_counts_the_rows_that_it_was_fitted_on(fitted):
    rows = [dspy.Example(text=text).with_inputs("text") for text in (ROWS[0]["text"].upper(), "a new refund")]
    assert rows_unseen(fitted, rows) == rows[1:]


def test_a_cascade_offers_the_model_the_likeliest_classes_and_all_for_a_foreign_query(fitted, serve):
    endpoint = serve(lambda body: json.dumps({"topic": "login"}))
    signature, lm = f"text -> topic: Literal{list(TOPICS)}", burnish.lm("sim", base_url=endpoint.url)
    stages = [burnish.Classifier(signature, rows=ROWS), burnish.Direct(signature)]
    cascade = burnish.Cascade(signature, stages=stages, agree=2, share=0.7, offer=2, lms={"task": lm})
    answers = [
        result.topic
        for result in (cascade(text=text) for text in ("refund money", "refund money parcel courier", FOREIGN[-1]))
    ]
    assert answers == ["refund", "login", "login"]
    schemas = [body["response_format"]["json_schema"]["schema"] for body in endpoint.requests]
    assert [set(schema["properties"]["topic"]["enum"]) for schema in schemas] == [{"refund", "parcel"}, set(TOPICS)]


@pytest.mark.skipif(not BANKING.exists(), reason="needs Banking77")
def test_its_confidence_holds_on_other_banking77_train_rows():
    with BANKING.open(encoding="utf-8", newline="") as stream:
        rows = random.Random(0).sample(list(csv.DictReader(stream)), 1900)
    program = burnish.Classifier("text -> category", rows=rows[:1500])
    said = [(program(text=row["text"]).trajectory.answer, row["category"]) for row in rows[1500:]]
    scored = [(answer.score, answer.outputs["category"] == label) for answer, label in said]
    assert fmean(right for _, right in scored) > 0.74
    assert fmean(right for score, right in scored if score >= 0.9) > 0.93
    assert fmean(right for score, right in scored if score < 0.5) < 0.5
