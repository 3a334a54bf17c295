"""A cascade that is built by hand, as a DSPy module."""

import asyncio

import dspy
import pytest

import burnish
from burnish.evals.evaluator import Evaluator
from support.endpoint import Raw
from support.worlds import world

SIGNATURE = "question -> answer"


def valid(inputs, outputs):
    return outputs["answer"].startswith("code-")


@pytest.fixture
def models(serve):
    """The small model misses every odd item, and as a critic or verifier passes everything."""
    endpoint = serve(
        world(
            lambda seen: seen.body["model"] == "large" or seen.item % 2 == 0,
            critic=lambda seen: "Feedback: Fine.\nScore: 10",
            verifier=lambda seen: "yes",
        )
    )
    return [{"task": burnish.lm(name, base_url=endpoint.url)} for name in ("small", "large")]


def cascade(models, first=burnish.Direct, **settings):
    stages = [first(SIGNATURE, lms=models[0], **settings), burnish.Direct(SIGNATURE, lms=models[1])]
    return burnish.Cascade(SIGNATURE, stages=stages, check=valid)


@pytest.mark.parametrize("first", [burnish.SelfRefine, burnish.ProRefine])
def test_an_answer_that_fails_the_check_is_in_doubt_whatever_a_model_said_of_it(models, first):
    program = cascade(models, first)
    for answer in (program, lambda **inputs: asyncio.run(program.acall(**inputs))):
        assert answer(question="item 2").trajectory.stopped == "accepted"
        assert answer(question="item 3").answer == "code-21"


def test_an_optimizer_does_not_teach_a_stage_its_overruled_answers(models):
    rows = [dspy.Example(question=f"item {i}", answer=f"code-{7 * i}").with_inputs("question") for i in range(4)]
    teach = dspy.BootstrapFewShot(lambda row, said, trace=None: row.answer == said.answer, max_labeled_demos=0)
    taught = teach.compile(cascade(models), trainset=rows)
    demos = [[demo.answer for demo in step.demos] for step in taught.predictors()]
    assert demos == [["code-0", "code-14"], ["code-7", "code-21"]]


def test_saving_keeps_each_stages_settings_and_demos(models, tmp_path):
    program = cascade(models, burnish.SelfRefine, iterations=2)
    program.short, program.stages[1].draft_step.demos = 9, [dspy.Example(question="item 1", answer="code-7")]
    program.save(tmp_path / "state.json")
    loaded = cascade(models, burnish.SelfRefine, iterations=1)
    loaded.load(tmp_path / "state.json")
    assert (loaded.short, loaded.stages[0].iterations, len(loaded.stages[1].draft_step.demos)) == (9, 2, 1)


def test_a_stage_with_no_model_uses_the_cascades(models):
    stages = [burnish.Direct(SIGNATURE, lms=models[0]), burnish.Direct(SIGNATURE)]
    said = burnish.Cascade(SIGNATURE, stages=stages, check=valid, lms=models[1])(question="item 3")
    assert (said.answer, said.trajectory.stopped) == ("code-21", "escalated")


def test_more_agreement_than_there_are_stages_is_refused():
    with pytest.raises(burnish.InputError, match="every query would be escalated"):
        burnish.Cascade(SIGNATURE, stages=[burnish.Direct(SIGNATURE)] * 2, agree=2)


def test_a_loop_around_a_cascade_runs_all_of_it(models):
    loop = burnish.SelfRefine(cascade(models), check=valid, critic="check")
    said = loop(question="item 3")
    assert (said.answer, len(said.trajectory.rounds), len(said.trajectory.calls)) == ("code-21", 1, 2)


def test_a_pool_is_for_a_stage_and_not_for_the_cascade(models):
    with pytest.raises(burnish.InputError, match="Give it to a stage"):
        cascade(models).with_pool([{"question": "item 1", "answer": "code-7"}], 1)


def test_a_cheap_stage_that_is_down_sends_the_query_on_but_pauses_a_measurement(serve):
    down = burnish.lm("mini", base_url=serve(lambda body: Raw(401, "No.")).url)
    large = burnish.lm("large", base_url=serve(lambda body: "code-7").url)
    stages = [burnish.Direct("question -> answer", lms={"task": lm}) for lm in (down, large)]
    cascade = burnish.Cascade("question -> answer", stages=stages)
    found = cascade(question="item 1")
    assert (found.answer, found.trajectory.stopped) == ("code-7", "escalated")
    assert [call.problem for call in found.trajectory.calls] == ["outage", None]
    with pytest.raises(burnish.Outage, match="refused the key"):
        Evaluator(lambda row, said: 1).table([cascade], [dspy.Example(question="item 1").with_inputs("question")])
    with pytest.raises(burnish.ModelError):
        burnish.Cascade("question -> answer", stages=stages[::-1], check=lambda *_: False)(question="item 1")


def test_a_cascade_may_be_a_stage(serve):
    lms = {name: burnish.lm(name, base_url=serve(lambda body: body["model"]).url) for name in "abc"}
    a, b, c = (burnish.Direct("question -> answer", lms={"task": lm}) for lm in lms.values())
    options = {"check": lambda inputs, outputs: outputs["answer"] == inputs["question"]}
    inner = burnish.Cascade("question -> answer", stages=[a, b], **options)
    outer = burnish.Cascade("question -> answer", stages=[inner, c], **options)
    found = [outer(question=name) for name in "abc"]
    assert [(it.answer, len(it.trajectory.calls)) for it in found] == [("a", 1), ("b", 2), ("c", 3)]
