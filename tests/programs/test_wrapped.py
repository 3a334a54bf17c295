"""Loops around a user's own module."""

import asyncio

import dspy
import pytest

import burnish
from burnish.answers import answer_rows
from support.endpoint import Raw
from support.worlds import CHECK, PIPELINE, world, write_task

exec(PIPELINE + CHECK, user := {})
Pipeline, valid = user["Pipeline"], user["valid"]
HEEDS = world(lambda seen: "seven" in seen.system or "Take care" in seen.system)


def on(endpoint):
    return {"task": burnish.lm("sim", base_url=endpoint.url)}


@pytest.mark.parametrize("loop", [burnish.SelfRefine, burnish.ProRefine])
def test_guidance_reaches_every_predictor_and_the_module_is_unchanged(serve, loop):
    endpoint, module = serve(HEEDS), Pipeline()
    before, program = module.dump_state(), loop(module, iterations=1, lms=on(endpoint))
    prediction = program(question="item 1")
    assert prediction.answer == "code-7" and prediction.trajectory.tokens == endpoint.bill["tokens"]
    assert asyncio.run(program.acall(question="item 1")).trajectory == prediction.trajectory
    assert module.dump_state() == before == program.module.dump_state()


def test_guidance_reaches_our_own_program_inside_a_module(serve):
    module = Pipeline()
    module.solve = burnish.Direct(module.solve)
    script = world(lambda seen: "seven" in seen.system)
    assert burnish.SelfRefine(module, check=valid, lms=on(serve(script)))(question="item 1").answer == "code-7"


def test_the_critic_falls_back_on_the_modules_own_model(serve):
    module = Pipeline()
    module.set_lm(on(serve(HEEDS))["task"])
    assert burnish.SelfRefine(module)(question="item 1").answer == "code-7"


def test_samples_of_a_module_differ(serve):
    program = burnish.BestOfN(Pipeline(), check=valid, lms=on(serve(world(lambda seen: seen.sample > 0))))
    assert [item.passed for item in program(question="item 1").trajectory.rounds] == [False, True]


def test_samples_differ_under_dspys_own_adapter(serve):
    endpoint = serve(lambda body: f"<answer>code-{7 if body.get('seed') else 1}</answer>")
    program = burnish.BestOfN(
        dspy.Predict("question -> answer"), adapter=dspy.XMLAdapter(), check=valid, lms=on(endpoint)
    )
    assert [item.passed for item in program(question="item 1").trajectory.rounds] == [False, True]


def test_a_compiled_module_stays_in_the_saved_state():
    module = Pipeline()
    module._compiled = True
    assert {"module.plan", "module.solve"} < set(burnish.SelfRefine(module).dump_state())


def test_an_agent_that_babbles_is_an_outcome_and_a_refused_key_is_an_error(serve):
    module = dspy.ReAct("question -> answer", [], max_iters=1)
    assert burnish.Direct(module, lms=on(serve(lambda body: "Hm.")))(question="item 1").answer is None
    with pytest.raises(burnish.ModelError):
        burnish.Direct(module, lms=on(serve(lambda body: Raw(401, "bad key"))))(question="item 1")


def test_a_module_in_a_task_file_compiles_runs_and_evaluates(serve, tmp_path):
    search = {"programs": ["self_refine"], "iterations": [1], "critic": "check", "feedback": "actionable"}
    task = write_task(tmp_path, serve(HEEDS).url, 30, module="mine.py:Pipeline", search=search | {"optimizers": []})
    (tmp_path / "mine.py").write_text(PIPELINE)
    result, run = burnish.compile(task, tmp_path / "run"), tmp_path / "run"
    assert (result["winner"]["program"], result["test"]["winner"]) == ("self_refine", 1)
    assert list(answer_rows(run, [{"question": "item 100"}])) == [{"answer": "code-700"}]
    assert burnish.evaluate(run, [{"question": "item 100", "answer": "code-700"}])["score"] == 1
    with pytest.raises(burnish.InputError, match="wraps your own module"):
        burnish.load(run, check=valid)
