import dspy
import pytest

import burnish
from burnish.runtime.errors import InputError
from support.faults import error
from support.worlds import SMALL, cli, two_hints, world, write_task

KEY, PROVIDER_KEY = "planted-0123456789abcdef", "sk-provider-0123456789abcdef"


@pytest.fixture(autouse=True)
def planted(monkeypatch):
    monkeypatch.setenv("SIM_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", PROVIDER_KEY)


def files_with_a_key(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert "report.html" in {path.name for path in files}
    return [path for path in files if b"0123456789abcdef" in path.read_bytes()]


def with_model(task, **model):
    return burnish.Task(**burnish.read_task(task).model_dump(exclude_unset=True) | {"models": {"task": model}}).placed(
        task.parent, "the task"
    )


def test_a_key_is_sent_and_is_in_no_file_and_no_output(serve, tmp_path):
    server = serve(lambda body: error(500, message=f"Failed for {KEY}"))
    models = {"task": {"model": "sim", "base_url": server.url, "api_key_env": "SIM_KEY", "patience": 0}}
    task = write_task(tmp_path, server.url, rows=40, search=SMALL, models=models)
    failed = cli("compile", task, "--out", tmp_path / "run", code=3)
    assert "Failed for [key]" in failed.stderr and KEY not in failed.stderr + failed.stdout
    server.script = world(two_hints)
    burnish.compile(task, tmp_path / "run")
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert not files_with_a_key(tmp_path)


def test_a_dspy_lms_key_is_in_no_file(serve, tmp_path):
    server = serve(world(two_hints))
    lm = dspy.LM("openai/sim", api_base=server.url, api_key=KEY, model_type="chat")
    task = with_model(write_task(tmp_path, server.url, rows=40, search=SMALL), model=lm)
    assert burnish.compile(task, tmp_path / "run")["verdict"] == "improved"
    assert not files_with_a_key(tmp_path)


@pytest.mark.parametrize("way", ["base_url", "dspy.LM"])
def test_a_providers_key_never_reaches_a_custom_server(serve, tmp_path, way):
    server = serve(world(two_hints))
    model = {"model": "openai/gpt-4o-mini", "base_url": server.url}
    if way == "dspy.LM":
        model = {"model": dspy.LM("openai/gpt-4o-mini", api_base=server.url, model_type="chat")}
    burnish.evaluate(with_model(write_task(tmp_path, server.url, rows=15), **model))
    assert server.headers and PROVIDER_KEY not in str(server.headers)


def test_an_unset_variable_is_named_before_any_call(serve, tmp_path):
    server = serve(world(two_hints))
    task = with_model(write_task(tmp_path, server.url), model="sim", base_url=server.url, api_key_env="ABSENT_KEY")
    with pytest.raises(InputError, match="ABSENT_KEY, named in api_key_env, is not set"):
        burnish.compile(task, tmp_path / "run")
    assert not server.requests
