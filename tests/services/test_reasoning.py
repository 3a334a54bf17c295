"""Models whose thinking counts against the cap."""

import pytest

import burnish
from support import services
from support.contract import (
    GEMINI,
    KNOWS,
    PROREFINE,
    REFINED,
    RIGHT,
    answers,
    by_run,
    compile_with,
    exported,
)
from support.worlds import world, write_task

THINKERS = [
    ("openai/gpt-5-mini", [services.openai], None),
    ("openai/gpt-5-pro", [services.openai], None),
    ("gpt-5-mini", [services.openai], None),
    (GEMINI, [services.gemini], None),
    ("vllm", [], "reasoning"),
    ("older-vllm", [], "reasoning_content"),
]


@pytest.mark.parametrize(("model", "rules", "shown_in"), THINKERS)
def test_thinking_leaves_prorefine_its_k_tokens(stand_in, tmp_path, model, rules, shown_in):
    careful = world(None, task=lambda seen: seen.right if "Take care" in seen.system else "pad " * 30)
    service, spec = stand_in(model, careful, *rules, thinks=300, shows_thinking=shown_in)
    result = compile_with(tmp_path, spec, PROREFINE)
    assert (result["test"]["winner"], result["test"]["baseline"]) == (1, 0)
    assert {key: result["spent"][key] for key in service.bill} == service.bill

    service.calls.clear()
    assert exported(tmp_path, REFINED)(question="item 100") == {"answer": "code-700"}
    answered = [call for call in service.calls if call not in service.refused]
    assert len(answered) == 4 and 8 <= answered[1].text.count("pad") <= 10
    assert by_run(tmp_path, "item 100", candidate=REFINED) == [RIGHT]


@pytest.mark.parametrize(("model", "rules", "shown_in"), THINKERS)
def test_a_judge_that_thinks_still_rates(stand_in, tmp_path, model, rules, shown_in):
    _, judge = stand_in(model, KNOWS, *rules, thinks=1500, shows_thinking=shown_in)
    _, task = stand_in("sim", KNOWS)
    result = compile_with(tmp_path, {}, models={"task": task, "judge": judge}, metric="judge")
    assert result["test"]["winner"] == 1


def test_an_export_makes_room_for_thinking_by_itself(stand_in, elsewhere):
    service, _ = stand_in("vllm", KNOWS, thinks=300, shows_thinking="reasoning", key=None)
    assert exported(elsewhere, REFINED)(question="item 1", base_url=service.url) == {"answer": "code-7"}


@pytest.mark.parametrize(
    ("model", "where"),
    [
        ("sim", lambda body: (body["reasoning_effort"], body["top_p"])),
        ("openai/gpt-5-mini", lambda body: (body["reasoning_effort"], body["top_p"])),
        ("openai/gpt-5-pro", lambda body: (body.get("reasoning_effort") or body["reasoning"]["effort"], body["top_p"])),
    ],
)
def test_effort_and_further_keys_reach_the_server(stand_in, tmp_path, model, where):
    service, spec = stand_in(model, KNOWS, thinks=100)
    compile_with(tmp_path, spec | {"reasoning_effort": "low", "extra_body": {"top_p": 0.5}})
    assert answers(tmp_path, "item 100") == [RIGHT]
    assert {where(call.body) for call in service.calls} == {("low", 0.5)}
    assert min(call.cap for call in service.calls) > 100


def test_further_keys_keep_the_types_that_they_were_written_with(tmp_path):
    task = write_task(tmp_path, None, models=None)
    body = """{a: {thinking: false, on: True}, b: [0.5, -3, 1e3], c: "7", d: 007, e: off, f: .nan}"""
    task.write_text(task.read_text().replace("models: null", f"models: {{task: {{model: 7, extra_body: {body}}}}}"))
    spec = burnish.read_task(task).models["task"]
    typed = {"a": {"thinking": False, "on": True}, "b": [0.5, -3, 1000], "c": "7", "d": "007", "e": "off", "f": ".nan"}
    assert (spec.model, spec.extra_body) == ("7", typed)
