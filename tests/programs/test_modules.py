"""The programs as DSPy modules, over HTTP."""

import asyncio
import copy
import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import dspy
import pydantic
import pytest
from dspy.utils import DummyLM
from dspy.utils.callback import BaseCallback

import burnish
from support.endpoint import Raw
from support.worlds import Seen, two_hints, world

CODE = dspy.Signature("question -> answer", "Give the code.")
KEY = "sk-test-0123456789"


def valid(inputs, outputs):
    return outputs["answer"] == f"code-{int(inputs['question'].split()[1]) * 7}", "Multiply by seven."


def on(endpoint, kind="burnish"):
    if kind == "burnish":
        return burnish.lm("sim", base_url=endpoint.url, max_tokens=60)
    return dspy.LM(f"{kind}/sim", api_base=endpoint.url, api_key=KEY, max_tokens=60, model_type="chat", num_retries=0)


class Engine:
    """A model in this process, which keeps nothing."""

    def complete(self, request):
        message = dspy.lm15.Message.assistant("code-7" if len(request.messages) > 1 else "miss")
        return dspy.lm15.Response(None, request.model, message, "stop", dspy.lm15.Usage(5, 1))


@pytest.fixture(autouse=True)
def no_price_download(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")


@pytest.mark.parametrize("kind", ["burnish", "hosted_vllm", "openai"])
def test_prorefine_caps_its_drafts_on_the_wire_with_one_request_each(serve, kind, caplog):
    endpoint = serve(world(None, task=lambda seen: "word " * 50))
    prediction = burnish.ProRefine(CODE, k=5, lms={"task": on(endpoint, kind)})(question="item 1")
    drafts = [body for body in endpoint.requests if Seen(body).role == "task"]
    assert [body.get("max_tokens") or body["max_completion_tokens"] for body in drafts] == [5, 10, 15, 60]
    assert len(prediction.answer.split()) == 50 and not caplog.records
    if kind == "burnish":  # the ledger answers a repeated request
        assert prediction.trajectory.tokens >= endpoint.bill["tokens"]
    else:
        assert prediction.trajectory.tokens == endpoint.bill["tokens"]


@pytest.mark.parametrize("kind", ["burnish", "hosted_vllm"])
def test_cost_is_the_same_on_a_second_call_and_usage_is_tracked(serve, kind):
    endpoint = serve(world(two_hints))
    program = burnish.SelfRefine(CODE)
    program.set_lm(on(endpoint, kind))
    with dspy.track_usage() as tracker:
        first = program(question="item 1")
    (usage,) = tracker.get_total_tokens().values()
    assert first.trajectory.tokens == endpoint.bill["tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    assert first.answer == "code-7" and program(question="item 1").trajectory == first.trajectory


def test_the_critic_is_asked_for_a_number_after_every_aspect(serve):
    endpoint = serve(lambda *_: "Feedback: Fine.\nEase: 5 (All 2 words are short.)\nRing: 4 (It rings.)")
    lms = {"task": on(endpoint)}
    program = burnish.SelfRefine(CODE, aspects={"ease": "Name the hard words.", "ring": ""}, scale=5, lms=lms)
    [first] = program(question="Item 1").trajectory.rounds
    assert 'then "Ease:" and 0 to 5, then "Ring:" and 0 to 5. A score is a number' in Seen(endpoint.requests[1]).last
    assert (first.score, first.passed) == (0.9, True)


def test_two_endpoints_with_one_model_name_share_no_reply(serve):
    lms = [on(serve(lambda body, text=text: text), "hosted_vllm") for text in ("one", "two")]
    assert [burnish.Direct(CODE, lms={"task": lm})(question="x").answer for lm in lms] == ["one", "two"]


def test_each_role_goes_to_its_own_model(serve):
    task, critic = serve(world(two_hints)), serve(world(two_hints))
    burnish.SelfRefine(CODE, lms={"task": on(task), "feedback": on(critic)})(question="item 1")
    assert [{Seen(body).role for body in end.requests} for end in (task, critic)] == [{"task"}, {"critic"}]


def test_dummy_lm_and_a_custom_engine_work():
    with dspy.context(lm=dspy.LM("mine/x", engine=Engine())):
        assert burnish.SelfRefine(CODE, check=valid)(question="item 1").answer == "code-7"
    with dspy.context(lm=DummyLM([{"answer": "miss"}, {"answer": "code-7"}])):
        assert burnish.SelfRefine(CODE, check=valid, iterations=1)(question="item 1").answer == "code-7"


class Place(pydantic.BaseModel):
    city: str
    zip: str | None = None


class Person(pydantic.BaseModel):
    title: str
    homes: list[Place]


class Extract(dspy.Signature):
    """Extract."""

    text: str = dspy.InputField()
    known: list[int] = dspy.InputField(default=[1])
    count: int = dspy.OutputField()
    share: float = dspy.OutputField()
    sure: bool = dspy.OutputField()
    kind: Literal["a", "b"] = dspy.OutputField()
    tags: list[str] = dspy.OutputField()
    person: Person = dspy.OutputField()
    age: int | None = dspy.OutputField()


def test_typed_outputs_come_back_as_their_types_and_may_be_demos(serve):
    person = '{"title": "Dr", "homes": [{"city": "Oslo", "zip": "007"}]}'
    endpoint = serve(lambda body: f"Count: 3\nShare: 1/4\nSure: Yes\nKind: B\nTags: x, y\nPerson: {person}\nAge: none")
    expected = {"count": 3, "share": 0.25, "sure": True, "kind": "b", "tags": ["x", "y"], "age": None}
    expected["person"] = Person.model_validate_json(person)
    program = burnish.Direct(Extract, lms={"task": on(endpoint)}, demos={"draft": [dict(expected, text="", known=[])]})
    assert dict(program(text="hi").without("trajectory").items()) == expected
    system, _, demo, question = (message["content"] for message in endpoint.requests[0]["messages"])
    assert '"title":{"type":"string"}' in system and demo.endswith("Age: null") and question == "Text: hi\nKnown: [1]"


@pytest.mark.parametrize("reply", ["I cannot say.", "{count}"])
def test_an_unreadable_reply_is_an_outcome_and_no_second_request(serve, reply):
    endpoint = serve(lambda body: reply)
    prediction = burnish.Direct("text -> count: int", lms={"task": on(endpoint, "hosted_vllm")})(text="hi")
    path = prediction.trajectory
    assert (prediction.count, path.rounds[0].draft, path.calls[0].problem) == (None, reply, "unparseable")
    assert len(endpoint.requests) == 1


def test_the_adapter_serves_any_predictor(serve):
    endpoint = serve(lambda body: "3 and 4 make 7" if "sum" in str(body) else "No idea")
    with dspy.context(lm=on(endpoint), adapter=burnish.PlainAdapter()):
        assert dspy.ChainOfThought("question -> total: int")(question="sum").total == 7
        with pytest.raises(dspy.utils.exceptions.AdapterParseError):
            dspy.Predict("question -> total: int")(question="other")
    assert len(endpoint.requests) == 2


def test_a_refused_key_is_an_error_and_no_empty_answer(serve):
    with pytest.raises(burnish.ModelError):
        burnish.SelfRefine(CODE, lms={"task": on(serve(lambda body: Raw(401, "bad key")))})(question="item 1")


def test_a_predictors_cap_holds_for_its_rewrites(serve):
    endpoint = serve(world(two_hints))
    burnish.SelfRefine(dspy.Predict(CODE, max_tokens=9), check=valid, lms={"task": on(endpoint)})(question="item 1")
    assert [body["max_tokens"] for body in endpoint.requests] == [9, 9, 9]


def test_demos_reach_the_critic_and_the_rewriter(serve):
    endpoint = serve(world(two_hints))
    demo = {"question": "item 2", "draft": "x", "feedback": "Too short.", "score": 1, "answer": "code-14"}
    burnish.SelfRefine(CODE, demos={"feedback": [demo], "refine": [demo]}, lms={"task": on(endpoint)})(
        question="item 1"
    )
    draft, critic, rewrite = ([m["content"] for m in body["messages"]] for body in endpoint.requests[:3])
    assert len(draft) == 2 and critic[2] == "Feedback: Too short.\nScore: 1"
    assert rewrite[1:5] == ["Question: item 2", "x", "Too short. Write a better answer.", "code-14"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: burnish.Direct("config -> answer"), 'field named "config"'),
        (lambda: burnish.Direct("a -> values"), 'field named "values"'),
        (lambda: burnish.Direct("question"), "cannot be read"),
        (lambda: burnish.Direct(CODE)(query="x"), "Missing input: question"),
        (lambda: burnish.Direct(CODE, lms={"critic": None}), 'lms has "critic"'),
        (lambda: burnish.Direct(CODE, demos={"task": []}), 'demos has "task"'),
        (lambda: burnish.Direct(CODE, demos={"draft": [{"question": "x"}]}), "lacks: answer"),
        (lambda: burnish.BestOfN(CODE), "needs a check"),
        (lambda: burnish.ProRefine(CODE, k=0), "The setting k cannot be 0"),
        (lambda: burnish.ProRefine(CODE, rounds=2), "The settings are: iterations, k"),
        (lambda: burnish.ProRefine(CODE, gate="oracle")(question="x"), "only in an ablation"),
        (lambda: burnish.SelfRefine(CODE, aspects={"draft": ""}), 'cannot be called "draft"'),
        (lambda: burnish.SelfQuestioning(CODE), 'no input "context"'),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(burnish.InputError, match=message):
        make()


def test_a_refused_setting_changes_nothing():
    program = burnish.SelfRefine(CODE)
    with pytest.raises(burnish.InputError, match="needs a check"):
        program.critic = "check"
    assert program.critic == "model" and "feedback" in program.steps()


def test_acall_batch_and_callbacks(serve):
    class Log(BaseCallback):
        def on_module_start(self, call_id, instance, inputs):
            seen.append(type(instance).__name__)

        def on_lm_start(self, call_id, instance, inputs):
            seen.append("lm")

    seen, program = [], burnish.SelfRefine(CODE, check=valid)
    with dspy.context(lm=on(serve(world(two_hints)))):
        rows = [dspy.Example(question=f"item {i}").with_inputs("question") for i in range(4)]
        batch = program.batch(rows, num_threads=2, disable_progress_bar=True)
        with dspy.context(callbacks=[Log()]):
            awaited = asyncio.run(program.acall(question="item 1"))
    assert [item.answer for item in batch] == ["code-0", "code-7", "code-14", "code-21"]
    assert awaited.trajectory == batch[1].trajectory and seen == ["SelfRefine", *["Predict", "lm"] * 3]


def test_a_copy_shares_its_models_and_nothing_that_is_tuned():
    program, lm = burnish.SelfRefine(CODE, history=2), dspy.LM("mine/x", engine=Engine())
    program.set_lm(lm)
    for twin in (copy.deepcopy(program), program.deepcopy()):
        twin.iterations, twin.history = 9, 1
        twin.draft_step.demos.append("demo")
        assert twin.draft_step.lm is lm and twin.settings.values["history"] == 1
    assert (program.iterations, program.settings.values["history"], program.draft_step.demos) == (2, 2, [])


def test_the_trace_holds_the_returned_draft_and_no_probe(serve):
    lms = {"task": on(serve(world(None, task=lambda seen: "word " * 50)))}
    with dspy.context(trace=(trace := [])):
        program = burnish.ProRefine(CODE, k=5, lms=lms)
        program(question="item 1")
    assert [len(out.answer.split()) for step, _, out in trace if step is program.draft_step] == [50]
    assert "cut off here" not in str([inputs for _, inputs, _ in trace])


class Parent(dspy.Module):
    def __init__(self, **settings):
        self.inner = burnish.ProRefine(CODE, **settings)


NEW_PROCESS = """
import json, sys, dspy, burnish
alone, parent = burnish.SelfRefine("question -> answer"), dspy.Module()
parent.inner = burnish.ProRefine("question -> answer")
alone.load(sys.argv[1] + "/alone.json")
parent.load(sys.argv[1] + "/parent.json")
whole = dspy.load(sys.argv[1] + "/whole", allow_pickle=True)
print(json.dumps([
    alone.iterations, alone.feedback, alone.signature.instructions, alone.prompts()["refine"].max_tokens,
    parent.inner.k, parent.inner.verifier_step.signature.instructions,
    whole.feedback, whole.history, whole.lm_for("feedback"), whole.settings._owner is whole,
]))
"""


def test_settings_survive_into_a_new_process_and_no_key_is_saved(serve, tmp_path):
    endpoint = serve(world(two_hints))
    alone = burnish.SelfRefine(CODE, iterations=4, feedback="none", lms={"feedback": on(endpoint, "hosted_vllm")})
    alone.draft_step.lm, alone.refine_step.lm = on(endpoint, "hosted_vllm"), on(endpoint)
    alone(question="item 1")
    alone.draft_step.config["max_tokens"] = 9
    parent = Parent(k=7, gate="verifier")
    parent.inner.verifier_step.signature = parent.inner.verifier_step.signature.with_instructions("Tuned.")
    alone.save(tmp_path / "alone.json")
    alone.save(tmp_path / "whole", save_program=True)
    parent.save(tmp_path / "parent.json")
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*.*"))
    assert alone.draft_step.lm is not None and alone.lms
    done = subprocess.run([sys.executable, "-c", NEW_PROCESS, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [4, "none", "Give the code.", 9, 7, "Tuned.", "none", [], None, True]


def test_call_1000_is_like_call_1_from_16_threads_with_flat_memory():
    program = burnish.SelfRefine(CODE, check=valid, lms={"task": dspy.LM("mine/x", engine=Engine())})
    first = program(question="item 1").trajectory

    def objects_after(calls):
        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(lambda _: program(question="item 1").trajectory == first, range(calls)))
        gc.collect()
        return len(gc.get_objects())

    assert -objects_after(100) + objects_after(900) < 300
