import asyncio
import contextlib
import json
import os
import resource
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import burnish
from burnish.answers import answer_rows
from burnish.models.spend import Spend
from burnish.runtime.loop import Call, Round, Trajectory
from burnish.runtime.messages import Usage
from burnish.serve import gate
from burnish.serve.errors import Failure
from burnish.serve.server import key_for, listen
from burnish.serve.service import _unanswered, open_service
from support.endpoint import Raw, ScriptedEndpoint
from support.served import Served
from support.worlds import SMALL, Seen, cli, two_hints, world, write_task

CHAT = "/v1/chat/completions"
# Item 1000 is beyond the model however it is helped.
SCRIPT = world(lambda seen: seen.item not in (None, 1000) and two_hints(seen))
ORDER = """
from typing import Literal

import dspy
import pydantic

class Line(pydantic.BaseModel):
    name: str
    count: int = pydantic.Field(ge=1)

class Quote(dspy.Signature):
    lines: list[Line] = dspy.InputField()
    speed: Literal["slow", "fast"] = dspy.InputField()
    model_weight: float = dspy.InputField(desc="a weight")
    note: str = dspy.InputField(default="none")
    total: int = dspy.OutputField()
    first: Line = dspy.OutputField()
"""
QUOTE = {"lines": [{"name": "mug", "count": 2}], "speed": "fast", "model_weight": 1.5}


def asking(text, **options):
    return {"model": "any", "messages": [{"role": "user", "content": text}], **options}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with ScriptedEndpoint(SCRIPT) as endpoint:
        models = {"task": {"model": "sim", "base_url": endpoint.url, "price": {"input": 1, "output": 2}, "patience": 0}}
        task = write_task(folder, endpoint.url, rows=60, search=SMALL, models=models, budget={"calls": 1000})
        assert burnish.compile(task, folder / "run")["winner"]["program"] == "self_refine"
        yield folder / "run", endpoint


@pytest.fixture
def model(compiled):
    endpoint = compiled[1]
    endpoint.requests.clear(), endpoint.served.clear()
    yield endpoint
    endpoint.script = SCRIPT


@pytest.fixture(scope="module")
def served(compiled):
    with Served(compiled[0], "--max-body", 2000, "--max-requests", 12, "--log", compiled[0].parent / "log.jsonl") as it:
        yield it


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    (folder / "order.py").write_text(ORDER)
    rows = [QUOTE | {"model_weight": i, "total": 7} for i in range(20)]
    (folder / "rows.json").write_text(json.dumps(rows))
    with ScriptedEndpoint(lambda body: 'Total: 7\nFirst: {"name": "mug", "count": 2}') as endpoint:
        changes = {
            "signature": "order.py:Quote",
            "data": "rows.json",
            "search": {"programs": "direct", "optimizers": []},
        }
        burnish.compile(write_task(folder, endpoint.url, check=False, **changes), folder / "run")
        with Served(folder / "run", "--log", folder / "log.jsonl") as server:
            yield server, endpoint, folder


def test_run_and_openais_sdk_get_what_burnish_run_gives(compiled, served, model):
    rows = [{"question": f"item {number}"} for number in (300, 301, 1000)]
    expected = list(answer_rows(compiled[0], rows))
    assert [item["answer"] for item in expected] == ["code-2100", "code-2107", "miss-0-0"]
    assert expected[2]["_failed_check"] == "Multiply by seven."
    sent = sorted(map(json.dumps, model.requests))
    model.requests.clear()
    assert [served.send("/run", row | {"answer": "a label"}).body for row in rows] == expected
    assert sorted(map(json.dumps, model.requests)) == sent

    client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="unused", max_retries=0)
    assert [item.id for item in client.models.list()] == ["codes"]
    for row, outputs in zip(rows, expected, strict=True):
        model.served.clear()
        whole = client.chat.completions.create(**asking(row["question"]))
        assert (whole.choices[0].message.content, whole.outputs) == (outputs["answer"], outputs)
        assert [whole.usage.prompt_tokens, whole.usage.completion_tokens] == list(
            map(sum, zip(*model.served, strict=True))
        )
        parts = [{"type": "text", "text": row["question"]}]
        with client.chat.completions.stream(**asking(parts, stream_options={"include_usage": True})) as stream:
            streamed = stream.get_final_completion()
        assert (streamed.choices[0].message.content, streamed.usage) == (outputs["answer"], whole.usage)


def test_requests_past_the_limit_are_refused_while_the_rest_wait_and_none_shares_a_call(served, model):
    release = threading.Event()
    model.script = lambda body: release.wait(60) and SCRIPT(body)
    with ThreadPoolExecutor(12) as pool:
        waiting = [pool.submit(served.send, "/run", {"question": "item 3"}) for _ in range(12)]
        try:
            wait_for(lambda: model.in_flight == 12)
            refused = served.send("/run", {"question": "item 3"})
            assert refused.code == (429, "too_many_requests") and refused.headers["Retry-After"] == "1"
            assert served.send("/health")[:2] == (200, {"status": "ok"})
        finally:
            release.set()
        assert [item.result().body["answer"] for item in waiting] == ["code-21"] * 12
    assert served.send("/run", {"question": "item 3"}).status == 200 and len(model.requests) == 13


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (("/run", {"question": "x" * 2000}), (413, "body_too_large")),
        (("/run", iter([b'{"question": "' + b"x" * 2000])), (413, "body_too_large")),
        (("/run", b"", {"Content-Length": "999999999999"}), (413, "body_too_large")),
        (("/run", b""), (400, "invalid_request")),
        (("/run", b'{"question": "\xff"}'), (400, "invalid_request")),
        (("/run", b'{"question": "\\ud800"}'), (400, "invalid_request")),
        (("/run", b"[" * 1500), (400, "invalid_request")),
        (("/run", {"question": 3}), (422, "invalid_inputs")),
        (("/run", {"questoin": "item 3"}), (422, "invalid_inputs")),
        (("/run", None), (405, "method_not_allowed")),
        (("/docs", None), (404, "not_found")),
        (("/run", {"question": "item 3"}, {"Origin": "https://other.example"}), (403, "foreign_origin")),
        (("/run", {"question": "item 3"}, {"Host": "other.example"}), (403, "foreign_origin")),
        ((CHAT, asking("item 3", n=2)), (400, "invalid_request")),
        ((CHAT, asking([{"type": "image_url", "image_url": {"url": "data:,"}}])), (400, "invalid_request")),
        ((CHAT, {"messages": [{"role": "system", "content": "item 3"}]}), (400, "invalid_request")),
    ],
)
def test_a_bad_request_is_refused_before_any_call(served, model, request_, code):
    assert served.send(*request_).code == code and not model.requests


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Raw(401, "secret-host"), (502, "model_error")),
        (Raw(503, "secret-host"), (502, "model_error")),
        (Raw(200, "secret-host"), (502, "model_error")),
        ("", (502, "unreadable_reply")),
        (Raw(400, "maximum context length"), (400, "context_length_exceeded")),
    ],
)
def test_a_models_failure_is_never_an_answer_and_does_not_outlast_its_cause(served, model, reply, code):
    model.script = lambda body: reply
    failed = served.send(CHAT, asking("item 3", stream=True))
    assert failed.code == code and "secret-host" not in str(failed.body) and "127.0" not in str(failed.body)
    model.script = SCRIPT
    assert served.send("/run", {"question": "item 3"}).body["answer"] == "code-21"


def test_queries_that_the_model_rejects_fail_no_other(served, model):
    model.script = lambda body: Raw(400, "Filtered") if Seen(body).item in range(100, 200) else SCRIPT(body)
    for number in range(100, 107):
        assert served.send("/run", {"question": f"item {number}"}).code == (502, "model_error")
        assert served.send("/run", {"question": "item 3"}).status == 200
    assert "Filtered" in served.errors()


def test_a_rejected_draft_is_no_answer_when_its_rewrite_fails(served, model):
    model.script = lambda body: Raw(400, "no") if Seen(body).feedback else SCRIPT(body)
    assert served.send("/run", {"question": "item 4"}).code == (502, "model_error")


def test_a_check_that_raises_is_a_500_and_is_named_to_the_operator(served, model):
    assert served.send("/run", {"question": "hello"}).code == (500, "program_error")
    assert "the check raised IndexError" in served.errors()


def test_each_query_is_a_line_of_the_log(compiled, served, model):
    log = compiled[0].parent / "log.jsonl"
    log.rename(log.with_name("older.jsonl"))
    replies = [served.send("/run", {"question": text}) for text in ('item 4 \u2028\n"é', "hello", 5)]
    good, bad = (json.loads(line) for line in log.read_text().splitlines())
    record = good.pop("_burnish")
    assert good == {"question": 'item 4 \u2028\n"é'} and bad["_burnish"]["error"] == "program_error"
    assert (record["outputs"], record["id"], record["calls"]) == (
        replies[0].body,
        replies[0].headers["X-Request-Id"],
        3,
    )
    assert record["usd"] == pytest.approx((record["input_tokens"] + 2 * record["output_tokens"]) / 1e6)
    assert log.stat().st_mode & 0o077 == 0


def test_a_key_guards_all_but_health_and_a_stop_finishes_what_is_in_flight(compiled, model):
    key, release = {"Authorization": "Bearer open-sesame"}, threading.Event()
    with Served(compiled[0], "--key-env", "DOOR", env=os.environ | {"DOOR": "open-sesame"}) as server:
        for headers in ({}, {"Authorization": "Bearer open"}, {"Authorization": "Bearer é"}):
            assert server.send("/run", {"question": "item 3"}, headers).code == (401, "invalid_api_key")
        assert [server.send(path).status for path in ("/health", "/openapi.json")] == [200, 401]
        model.script = lambda body: release.wait(60) and SCRIPT(body)

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(server.send, "/run", {"question": "item 4"}, key | {"Host": "codes.example"})
            wait_for(lambda: model.in_flight)
            server.process.send_signal(signal.SIGINT)
            wait_for(is_closed)
            release.set()
            assert waiting.result().body["answer"] == "code-28"
        assert server.process.wait(60) == 0 and "Stopped. Spent 3 calls" in server.errors()
        assert "open-sesame" not in server.errors() + str(model.headers)


def test_a_query_that_outlasts_the_stop_gets_a_503(compiled, model, monkeypatch):
    hasty = (
        "import runpy, burnish.serve.server as s; s.SHUTDOWN_SECONDS = 0.2; runpy.run_module('burnish', {}, '__main__')"
    )
    monkeypatch.setattr("support.served.command", lambda *words: [sys.executable, "-c", hasty, *map(str, words)])
    release = threading.Event()
    model.script = lambda body: release.wait(60) and SCRIPT(body)
    with Served(compiled[0]) as server, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(server.send, "/run", {"question": "item 4"})
        try:
            wait_for(lambda: model.in_flight)
            server.process.send_signal(signal.SIGTERM)
            assert waiting.result().code == (503, "shutting_down")
            assert server.process.wait(30) == 0 and model.in_flight == 1  # it did not wait for the model
        finally:
            release.set()
    wait_for(lambda: not model.in_flight)


def test_the_spend_cap_holds_under_many_clients(compiled, model):
    def ask(number):
        try:
            return service.answer({"question": f"item {number}"}).outputs["answer"][:4]
        except Failure as failure:
            return failure.code

    with open_service(compiled[0], concurrency=16, cap=Spend(30, 1e9, 1e9)) as service, ThreadPoolExecutor(16) as pool:
        assert set(pool.map(ask, range(0, 180, 3))) == {"code", "insufficient_quota"}
    assert model.bill["calls"] == 30


def test_idle_connections_neither_stop_the_server_nor_last(compiled):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with Served(compiled[0], preexec_fn=few_files) as server, contextlib.ExitStack() as held:
        idle = []
        for number in range(1050):
            idle.append(held.enter_context(socket.create_connection(("127.0.0.1", server.port), 60)))
            if number % 200 == 0:
                assert server.send("/health").status == 200
        idle[-1].sendall(b"POST /run HTTP/1.1\r\n")
        assert server.send("/run", {"question": "item 3"}).status == 200
        assert idle[0].recv(1) == idle[-1].recv(1) == b""


def test_an_ordinary_task_refuses_earlier_turns_marks_a_cut_reply_and_quotes_no_reply(compiled, model):
    asked = [{"role": "user", "content": "item 3"}]
    with Served(compiled[0], "--candidate", "baseline") as server:
        for body in (
            {"messages": [*asked, {"role": "assistant", "content": "code-21"}, *asked]},
            {"messages": asked, "tools": [{"type": "function", "function": {"name": "f"}}]},
        ):
            reply = server.send(CHAT, body)
            assert reply.code == (400, "invalid_request") and "signature: chat" in reply.body["error"]["message"]
        assert server.send("/v1/responses", {"input": "item 3"}).body["output"][0]["content"][0]["text"][:4] == "code"
        script, usage = model.script, {"prompt_tokens": 9, "completion_tokens": 9}
        try:
            choice = {"message": {"content": "code-2"}, "finish_reason": "length"}
            model.script = lambda body: Raw(200, {"choices": [choice], "usage": usage})
            assert server.send(CHAT, {"messages": asked}).body["choices"][0]["finish_reason"] == "length"
        finally:
            model.script = script
    path = Trajectory([Round("a demo's address", None)], 0, "answered", [Call("draft", Usage(), "unparseable")])
    assert "address" not in str(_unanswered(path))


def test_a_stalled_body_gives_up_its_place(monkeypatch):
    monkeypatch.setattr(gate, "BODY_SECONDS", 0.01)
    door, sent = gate.Gate(None, gate.Limits(body=100, requests=1), None), []

    async def send(message):
        sent.append(message.get("status"))

    for _ in range(2):
        asyncio.run(door({"type": "http", "method": "POST", "path": "/run", "headers": []}, asyncio.Future, send))
    assert sent == [408, None] * 2


def test_what_cannot_be_served_is_refused_at_the_start(compiled, tmp_path, monkeypatch):
    assert [key_for(host, None) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    for host in ("0.0.0.0", "::", "", "localhost.example"):
        with pytest.raises(burnish.InputError, match="needs a key"):
            key_for(host, None)
    assert "is not set" in cli("serve", compiled[0], "--key-env", "NO_SUCH_VARIABLE", code=2).stderr
    with listen("127.0.0.1", 0) as taken, pytest.raises(burnish.InputError, match="already in use"):
        listen(*taken.getsockname())
    for run, options, message in (
        (tmp_path / "nothing", {}, "There is no run"),
        (compiled[0], {"log_file": compiled[0].parent / "rows.csv"}, "is not a log"),
        (compiled[0], {"cap": Spend(9, 9, 1), "model": {"model": "other"}}, "whose price is unknown"),
    ):
        with pytest.raises(burnish.InputError, match=message), open_service(run, concurrency=1, **options):
            pass


def validator(server, name):
    document = server.send("/openapi.json").body
    return jsonschema.Draft202012Validator(document | {"$ref": f"#/components/schemas/{name}"})


def test_typed_inputs_and_outputs_follow_the_openapi_document(typed):
    server, endpoint, folder = typed
    outputs = server.send("/run", QUOTE).body
    assert outputs == {"total": 7, "first": {"name": "mug", "count": 2}}
    assert endpoint.requests[-1]["messages"][-1]["content"].endswith("Model weight: 1.5\nNote: none")
    validator(server, "Inputs").validate(QUOTE), validator(server, "Outputs").validate(outputs)
    assert json.loads(server.send(CHAT, asking(json.dumps(QUOTE))).body["choices"][0]["message"]["content"]) == outputs
    assert 'JSON object of the inputs: {"lines"' in server.send(CHAT, asking("two mugs")).body["error"]["message"]
    wrong = server.send("/run", QUOTE | {"lines": [{"name": "mug", "count": "2"}]})
    assert wrong.body["error"]["message"] == "lines.0.count: Input should be a valid integer."
    assert server.send("/run", json.dumps(QUOTE).replace("1.5", "1e999").encode()).status == 422
    assert server.send("/run", QUOTE | {"note": "", "lines": []}).status == 200
    assert list(answer_rows(folder / "run", folder / "log.jsonl")) == [outputs] * 3


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["1", "true"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def damaged(draw, value):
    """`value` with one part, at any depth, replaced or removed."""
    if not isinstance(value, dict | list) or draw(st.integers(0, 5)) == 5:
        return draw(VALUES)
    copy, key = value.copy(), draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if draw(st.integers(0, 5)) == 5:
        del copy[key]
    else:
        copy[key] = draw(damaged(value[key]))
    return copy


@pytest.mark.parametrize(
    ("path", "schema", "sound"),
    [
        ("/run", "Inputs", QUOTE | {"note": "soon"}),
        (CHAT, "ChatRequest", asking([{"type": "text", "text": json.dumps(QUOTE)}], n=1, stream=False)),
    ],
)
def test_whatever_the_schema_forbids_gets_a_4xx(typed, path, schema, sound):
    server, endpoint, _ = typed
    allowed, error, calls = validator(server, schema), validator(server, "Error"), len(endpoint.requests)

    @settings(derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(damaged(sound))
    def refused(body):
        assume(not allowed.is_valid(body))
        reply = server.send(path, json.dumps(body).encode())
        assert reply.status in (400, 422) and error.is_valid(reply.body)

    refused()
    assert len(endpoint.requests) == calls
