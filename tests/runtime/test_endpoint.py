import contextlib
import json
import socket
import time
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.runtime.client import connections
from burnish.runtime.client.completions import make_reply
from burnish.runtime.client.endpoint import Address, Endpoint
from burnish.runtime.client.faults import MAX_RETRY_AFTER, RetryableError
from burnish.runtime.client.room import PaddedRequest
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.messages import Request
from support.endpoint import Raw, ScriptedEndpoint
from support.faults import error

ASK = Request([{"role": "user", "content": "Say it."}], max_tokens=5)


def at(url, model, key=None):
    return Endpoint(Address(model, url), key)


def completion(content, reason="stop", usage=None):
    return Raw(200, {"choices": [{"message": {"content": content}, "finish_reason": reason}], "usage": usage})


@pytest.fixture
def ask(serve):
    return lambda reply, key=None: at(serve(lambda body: reply).url, "sim", key).complete(ASK)


def test_a_seed_is_sent_only_when_sampling(serve):
    server = serve(lambda body: "one two")
    endpoint = at(f"{server.url}/chat/completions/", "sim")
    reply = endpoint.complete(ASK)
    endpoint.complete(Request(ASK.messages, 5, 0.7, 3))
    assert (reply.text, reply.usage.input, reply.usage.output, reply.usage.estimated) == ("one two", 2, 2, False)
    assert [body.get("seed") for body in server.requests] == [None, 3]


@pytest.mark.parametrize(
    "reply",
    [
        error(400, message="Too long.", code="context_length_exceeded"),
        Raw(400, {"object": "error", "message": "This model's maximum context length is 6048 tokens. However"}),
        error(400, message="The decoder prompt (length 8357) is longer than the maximum model length of 8192."),
        error(400, message="request (4390 tokens) exceeds the available context size (4096 tokens), try increasing"),
        error(500, message="", type="exceed_context_size_error"),
        error(500, message="Context size has been exceeded.", type="server_error"),
    ],
)
def test_an_overflow_is_a_free_outcome(ask, reply):
    assert (ask(reply).problem, ask(reply).usage.tokens) == ("overflow", 0)


@pytest.mark.parametrize(
    ("content", "text", "problem"),
    [
        ("<think>Hm.</think> Yes", "Yes", None),
        ("Hm.\n</think>\n\nYes", "Yes", None),
        ("Close it with </think>.", "Close it with </think>.", None),
        ([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes"}], "Yes", None),
        ("\ud800", "?", None),
    ],
)
def test_only_the_answer_is_kept(ask, content, text, problem):
    reply = ask(completion(content))
    assert (reply.text, reply.problem) == (text, problem)


@pytest.mark.parametrize(
    "reply",
    [
        completion("<think>Let me", "length"),
        error(400, message="Could not finish the message because max_tokens or model output limit was reached."),
    ],
)
def test_a_cap_spent_on_thinking_is_charged(ask, reply):
    assert (ask(reply).problem, ask(reply).usage.output) == ("thinking", 5)


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 500},
        {"completion_tokens": 12, "completion_tokens_details": {"reasoning_tokens": 9}},
        {"completion_tokens": 3, "total_tokens": 14},
    ],
)
def test_hidden_reasoning_is_counted_and_does_not_cut_the_answer(ask, usage):
    reply = ask(completion("The answer is 42", usage={"prompt_tokens": 2} | usage))
    assert (reply.text, reply.cut_off, reply.usage.output >= 12) == ("The answer is 42", False, True)


def test_an_ignored_cap_is_applied_here_and_the_other_spelling_is_tried(serve):
    endpoint = at(serve(lambda body: "word " * 50, cap_names=["max_completion_tokens"]).url, "sim")
    first, second = PaddedRequest(ASK).answer(endpoint.complete(ASK)), endpoint.complete(ASK)
    assert (first.text.split(), first.cut_off, first.usage.output) == (["word"] * 5, True, 50)
    assert second.usage.output == 5


def test_an_ignored_cap_shows_without_usage():
    reply = PaddedRequest(ASK).answer(make_reply(ASK, "word " * 200, False, (None, None)))
    assert reply.usage.estimated and reply.cut_off and reply.usage.output > 200 and len(reply.text) < 30


def test_a_reasoning_model_is_asked_as_it_demands(serve):
    def script(body):
        if "max_tokens" in body:
            return error(400, message="Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return error(400, message="Unsupported value", param="temperature") if "temperature" in body else "Yes"

    server = serve(script)
    endpoint = at(server.url, "sim")
    assert [endpoint.complete(ASK).text for _ in range(2)] == ["Yes", "Yes"]
    assert len(server.requests) == 4 and server.requests[-1]["max_completion_tokens"] == 5


@pytest.mark.parametrize(
    ("reply", "billed"),
    [
        (error(429, message="You exceeded your current quota. Please retry in 20s."), False),
        (error(200, code=502, message="Upstream failed"), False),
        (Raw(504, "timeout"), True),
        (completion("Half", "error"), True),
        (Raw(200, "[" * 100_000), True),
    ],
)
def test_a_passing_failure_says_whether_it_may_be_billed(ask, reply, billed):
    with pytest.raises(RetryableError) as caught:
        ask(reply)
    assert caught.value.billed == billed


@pytest.mark.parametrize("header", ["86400", "date"])
def test_retry_after_is_obeyed_up_to_a_limit(ask, header):
    with pytest.raises(RetryableError) as caught:
        ask(Raw(429, "", {"Retry-After": formatdate(time.time() + 3600, usegmt=True) if header == "date" else header}))
    assert caught.value.delay(1) == MAX_RETRY_AFTER


def test_a_closed_port_is_not_billed():
    with socket.socket() as closed, pytest.raises(RetryableError, match="cannot be reached") as caught:
        closed.bind(("127.0.0.1", 0))
        at(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", "sim").complete(ASK)
    assert not caught.value.billed


def test_a_redirect_is_not_followed(serve, ask):
    other = serve(lambda body: "Yes")
    with pytest.raises(ModelError, match="HTTP 307"):
        ask(Raw(307, "", {"Location": f"{other.url}/chat/completions"}), key="planted-key")
    assert not other.requests


def test_an_oversized_reply_is_refused(ask, monkeypatch):
    monkeypatch.setattr(connections, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(ModelError, match="over the limit of 1,000 bytes"):
        ask(Raw(200, " " * 2000))


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://127.0.0.1:port/v1", "http://[::1"])
def test_a_bad_url_is_explained(url):
    with pytest.raises(InputError, match="must look like"):
        at(url, "sim")


def test_any_json_is_a_reply_or_a_retry():
    names = st.sampled_from(["content", "type", "text", "prompt_tokens", "completion_tokens", "total_tokens"])
    leaves = st.none() | st.booleans() | st.integers(-5, 99) | st.text(max_size=5)
    values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner))

    with ScriptedEndpoint(lambda body: Raw(200, body["messages"][0]["content"])) as server:
        endpoint = at(server.url, "sim")

        @settings(derandomize=True, deadline=None, max_examples=100, database=None)
        @given(values, values)
        def echo(content, usage):
            request = Request([{"role": "user", "content": json.dumps(completion(content, usage=usage).body)}], 100)
            with contextlib.suppress(RetryableError):
                reply = endpoint.complete(request)
                assert isinstance(reply.text, str) and reply.usage.input > 0 and reply.usage.output >= 0
                assert reply.text == content or not isinstance(content, str)

        echo()
