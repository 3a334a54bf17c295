"""An export calls the servers that its run called, with their keys and no others."""

import runpy
from dataclasses import replace

import prompty
import pytest

import burnish
from support import services
from support.contract import CLAUDE, GEMINI, GPT, KNOWS, PROREFINE, REFINED, RIGHT, compile_with, exported
from support.services import KEY, Service


def keys_sent(service):
    return {value for sent in service.headers for name, value in sent.items() if name.lower() == "authorization"}


def test_each_model_has_its_own_server_and_key(stand_in, tmp_path, monkeypatch):
    task, task_spec = stand_in("sim", KNOWS)
    critic, _ = stand_in(GPT, KNOWS, services.openai, key="critic-key")
    monkeypatch.setenv("OPENAI_API_KEY", "critic-key")
    compile_with(tmp_path, {}, PROREFINE, models={"task": task_spec, "feedback": GPT})
    run, before = exported(tmp_path, REFINED), len(critic.calls)
    assert run(question="item 100") == RIGHT and len(critic.calls) == before + 1
    assert (keys_sent(task), keys_sent(critic)) == ({f"Bearer {KEY}"}, {"Bearer critic-key"})

    with Service(KNOWS, key=None) as moved:
        monkeypatch.setenv("BURNISH_FEEDBACK_BASE_URL", moved.url)
        assert run(question="item 100") == RIGHT
        monkeypatch.setenv("BURNISH_FEEDBACK_API_KEY", "moved-key")
        assert run(question="item 100") == RIGHT
    sent = [
        (call.model, headers.get("Authorization")) for call, headers in zip(moved.calls, moved.headers, strict=True)
    ]
    assert sent == [("gpt-4o-mini", None), ("gpt-4o-mini", "Bearer moved-key")] and len(critic.calls) == before + 1


@pytest.mark.parametrize("model", [CLAUDE, GEMINI, "openai/gpt-5-pro", "azure/my-deployment", GPT])
def test_an_export_sends_what_its_compile_sent_and_names_the_package_for_that(stand_in, tmp_path, model):
    service, spec = stand_in(model, KNOWS)
    compile_with(tmp_path, spec | {"reasoning_effort": "low"})
    notes = burnish.export(tmp_path / "run", tmp_path / "program.py")["notes"]
    compiled, run = service.calls[-1], runpy.run_path(str(tmp_path / "program.py"))["run"]
    run(question=compiled.messages[-1]["content"].removeprefix("Question: "))
    assert (service.calls[-1].path, service.calls[-1].body) == (compiled.path, compiled.body)
    header = (tmp_path / "program.py").read_text().partition("\n")[0]
    assert ("lm15" in str(notes), "lm15" in header) == (model != GPT, model != GPT)


def test_another_server_gets_the_chat_format_and_not_the_providers_key(stand_in, tmp_path):
    _, spec = stand_in(CLAUDE, KNOWS, services.anthropic)
    compile_with(tmp_path, spec)
    with Service(KNOWS, key=None) as moved:
        assert exported(tmp_path)(question="item 100", base_url=moved.url) == RIGHT
    assert moved.calls[0].api == "chat" and KEY not in str(moved.headers)


def test_an_export_reads_the_variable_that_held_the_key(stand_in, tmp_path, monkeypatch):
    _, spec = stand_in(GEMINI, KNOWS, services.gemini)
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    compile_with(tmp_path, spec)
    assert exported(tmp_path)(question="item 100") == RIGHT


def run_prompty(folder, service):
    notes = burnish.export(folder / "run", folder / "draft.prompty", format="prompty")["notes"]
    approved = [note.rpartition("PROMPTY_TRUSTED_ENDPOINTS=")[2] for note in notes[1:]]
    assert approved == [service.origin] * bool(service.key)
    assert KEY not in (folder / "draft.prompty").read_text()
    agent = prompty.load(folder / "draft.prompty", trusted_endpoints=approved)
    assert agent.model.connection.endpoint == service.url  # before anything is sent
    service.headers.clear()
    service.refused.clear()
    return prompty.invoke(agent, {"question": "item 100"})


@pytest.mark.parametrize("key", [KEY, None])
def test_a_prompty_file_calls_the_private_server_without_openais_key(stand_in, tmp_path, monkeypatch, key):
    service, spec = stand_in("sim", KNOWS, key=key)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    compile_with(tmp_path, spec | {"api_key_env": key and "SIM_API_KEY", "extra_body": {"top_k": 5}})
    assert run_prompty(tmp_path, service) == "code-700"
    assert keys_sent(service) == {f"Bearer {key or 'none'}"} and service.calls[-1].body["top_k"] == 5
    assert service.calls[-1].body["max_tokens"] == 60 and "max_completion_tokens" not in service.calls[-1].body


def test_a_prompty_file_holds_what_the_client_adapted(stand_in, tmp_path):
    def no_temperature(call):
        return services.openai(replace(call, model="gpt-5"))

    service, spec = stand_in("deployment", KNOWS, no_temperature, thinks=300)
    compile_with(tmp_path, spec)
    assert run_prompty(tmp_path, service) == "code-700" and not service.refused
