"""Demos chosen for each query, the vote that needs no model, and closed answers."""

import enum
import json
from typing import Literal

import cloudpickle
import dspy
import pydantic
import pytest

import burnish
from burnish.programs.method import TaskTraits
from burnish.programs.methods import Lookup
from burnish.programs.saved import dump_sharing_pool, restore_program, save_program, validate_program

SIGNATURE = "text -> label: Literal['card', 'rate', 'loan']"
WORDS = {"card": "lost card", "rate": "euro rate", "loan": "home loan"}
ROWS = [{"text": f"{words} {i}", "label": label} for i in range(4) for label, words in WORDS.items()]


def never(inputs, outputs):
    return False, "Think again."


@pytest.fixture
def model(serve):
    endpoint = serve(lambda body: '{"label": "card"}')
    return endpoint, {"task": burnish.lm("sim", base_url=endpoint.url)}


def said(body, role):
    return [message["content"] for message in body["messages"] if message["role"] == role]


def schema_of(body):
    return body["response_format"]["json_schema"]["schema"] if "response_format" in body else None


def test_each_query_gets_its_own_demos_with_the_nearest_last(model):
    endpoint, lms = model
    plain = burnish.Direct(SIGNATURE, lms=lms)
    program = plain.with_pool(ROWS, 2)
    assert program(text="the euro rate 3").label == "card"
    program(text="home loan 1")
    plain(text="no demos")
    first, own, bare = endpoint.requests
    assert said(first, "user")[1:] == ["Text: euro rate 3", "Text: the euro rate 3"]
    assert said(first, "assistant") == ['{"label": "rate"}'] * 2
    assert said(own, "user").count("Text: home loan 1") == 1 and len(own["messages"]) == 6
    assert len(bare["messages"]) == 2


def test_narrow_offers_only_the_neighbours_labels_unless_they_share_nothing(model):
    endpoint, lms = model
    program = burnish.Direct(SIGNATURE, lms=lms).with_pool(ROWS, 2, narrow=True)
    program(text="euro rate")
    program(text="???")
    near, far = endpoint.requests
    assert schema_of(near)["properties"]["label"]["enum"] == ["rate"] and said(near, "system")[0].endswith("of: rate")
    assert schema_of(far)["properties"]["label"]["enum"] == ["card", "rate", "loan"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (burnish.Direct, {}),
        (burnish.ChainOfThought, {}),
        (burnish.BestOfN, {"check": never}),
        (burnish.Vote, {}),
        (burnish.SelfRefine, {"check": never}),
        (burnish.ProRefine, {"k": 1, "iterations": 1}),
        (burnish.Scratchpad, {"context": "text"}),
        (burnish.SelfQuestioning, {"context": "text"}),
    ],
)
def test_a_pool_composes_with_every_method_and_is_saved(model, serve, kind, options):
    endpoint, lms = model
    program = kind(burnish.Direct(SIGNATURE, lms=lms).with_pool(ROWS, 3, narrow=True), **options)
    assert program(text="a lost card").label == "card"
    drafts = [body for body in endpoint.requests if "one of:" in body["messages"][0]["content"]]
    assert drafts and all(sum("Text: lost card " in text for text in said(body, "user")) == 3 for body in drafts)

    other = serve(endpoint.script)
    saved = validate_program(json.loads(save_program(program, "name").model_dump_json()), "file")
    lms = {"task": burnish.lm("sim", base_url=other.url)}
    restore_program(saved, "file", lms=lms, check=options.get("check"))(text="a lost card")
    assert other.requests == endpoint.requests


def test_dspys_own_state_and_pickles_keep_the_pool(tmp_path):
    program = burnish.Direct(SIGNATURE).with_pool(ROWS, 2, narrow=True)
    program.save(tmp_path / "state.json")
    (fresh := burnish.Direct(SIGNATURE)).load(tmp_path / "state.json")
    assert fresh.prompts() == cloudpickle.loads(cloudpickle.dumps(program)).prompts() == program.prompts()


def test_programs_share_one_pool_in_memory_and_on_disk():
    plain, pools = burnish.Direct(SIGNATURE), {}
    programs = [plain.with_pool(ROWS, 2), burnish.Vote(plain.with_pool(ROWS, 4)).deepcopy(), Lookup(plain, pool=ROWS)]
    assert len({id(program.layout.pool) for program in programs}) == 1
    stored = [dump_sharing_pool(save_program(program, "name"), pools) for program in programs]
    assert list(pools.values()) == [ROWS] and "lost card" not in json.dumps(stored)
    read = [validate_program(document, "file", pools).prompts["draft"].pool for document in stored]
    assert all(pool.rows == ROWS and pool.index is programs[0].layout.pool.index for pool in read)
    with pytest.raises(burnish.InputError, match="file is damaged"):
        validate_program(stored[0], "file", {})


@pytest.mark.parametrize(
    ("rows", "shots", "message"), [([{"text": "a"}], 1, "has all of: text, label"), (ROWS, 0, "shots cannot be 0")]
)
def test_a_pool_that_cannot_serve_is_refused(rows, shots, message):
    with pytest.raises(burnish.InputError, match=message):
        burnish.Direct(SIGNATURE).with_pool(rows, shots)


def test_lookup_answers_with_no_model_and_scores_its_share_of_the_vote():
    saved = save_program(Lookup(SIGNATURE, pool=ROWS, neighbours=4), "name")
    prediction = restore_program(saved, "file")(text="which euro rate?")
    assert (prediction.label, prediction.trajectory.calls, prediction.trajectory.rounds[0].score) == ("rate", [], 1)


def test_the_classifier_takes_part_by_default_only_in_classification():
    text, own_answers = dspy.Signature("text -> label"), [{"text": str(i), "label": str(i)} for i in range(12)]
    assert burnish.Classifier.by_default(TaskTraits(text, train=ROWS))
    assert not Lookup.by_default(TaskTraits(text, train=ROWS))
    assert not burnish.Classifier.by_default(TaskTraits(text, train=own_answers))
    assert "labels" in Lookup.unfit(TaskTraits(dspy.Signature(SIGNATURE), train=[{"text": "a"}]))


class Mood(enum.Enum):
    GLAD = "label"
    SAD = "sad"


class Order(pydantic.BaseModel):
    mood: Mood


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (Literal["label", "other"], '{"label": "other"}', "other"),
        (Literal["label", "other"], "other", "other"),  # from a server that cannot constrain
        (Literal[1, 2], '{"label": 2}', 2),
        (Mood, '{"label": "sad"}', Mood.SAD),
        (Mood | None, '{"label": null}', None),
        (bool, '```json\n{"label": false}\n```', False),
        (list[Mood], '{"label": ["sad"]}', [Mood.SAD]),
        (Order, '{"mood": "sad"}', Order(mood=Mood.SAD)),
    ],
)
def test_a_closed_answer_is_constrained_by_a_schema_with_an_object_at_its_root(serve, kind, reply, value):
    import jsonschema

    endpoint = serve(lambda body: reply)
    signature = dspy.Signature("text -> label").with_updated_fields("label", type_=kind)
    prediction = burnish.Direct(signature, lms={"task": burnish.lm("sim", base_url=endpoint.url)})(text="x")
    assert prediction.label == value and prediction.trajectory.outputs is not None
    schema, key = schema_of(endpoint.requests[0]), "mood" if kind is Order else "label"
    assert schema["type"] == "object" and not jsonschema.Draft202012Validator(schema).is_valid({key: "no such"})


def test_reasoning_comes_before_a_closed_answer_and_open_answers_are_free(model):
    endpoint, lms = model
    burnish.ChainOfThought(SIGNATURE, lms=lms)(text="x")
    burnish.Direct("text -> label: int", lms=lms)(text="x")
    assert list(schema_of(endpoint.requests[0])["properties"]) == ["reasoning", "label"]
    assert schema_of(endpoint.requests[1]) is None


def test_a_program_of_format_1_sends_what_it_sent(model):
    endpoint, lms = model
    document = save_program(burnish.Direct(SIGNATURE, demos={"draft": ROWS[:1]}), "name").model_dump(mode="json")
    known = ("instruction", "inputs", "outputs", "demos", "max_tokens", "temperature", "model")
    document |= {"format": 1, "prompts": {"draft": {key: document["prompts"]["draft"][key] for key in known}}}
    restore_program(validate_program(document, "file"), "file", lms=lms)(text="x")
    assert schema_of(endpoint.requests[0]) is None and said(endpoint.requests[0], "assistant") == ["card"]
