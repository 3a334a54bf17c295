"""Rate limits, quotas, prices and proxies."""

import socket
import threading
from base64 import b64encode

import pytest

import burnish
from burnish.models.roles import price_of
from burnish.models.spec import ModelSpec
from burnish.runtime.client.endpoint import Address, Endpoint
from burnish.runtime.client.faults import RetryableError
from burnish.runtime.messages import Request
from support import services
from support.contract import (
    CLAUDE,
    GEMINI,
    GPT,
    KNOWS,
    RIGHT,
    always,
    answers,
    by_run,
    compile_with,
    exported,
    first,
)
from support.endpoint import Raw
from support.faults import error
from support.worlds import write_task


def in_ms(call):
    return Raw(429, {"error": {"message": "Slow down"}}, {"retry-after-ms": "700", "retry-after": "60"})


@pytest.mark.parametrize(
    ("model", "rule", "delay"),
    [
        (GEMINI, lambda call: services.gemini_limit(call, delay=0.7), 0.7),
        ("gemini-by-url", lambda call: services.gemini_limit(call, delay=0.7), 0.7),
        (GPT, in_ms, 0.7),
        (CLAUDE, in_ms, 0.7),
        (GPT, always(error(429, message="Rate limit reached. Please try again in 700ms.")), 0.7),
        ("openrouter/openai/gpt-4o-mini", always(error(200, code=502, message="Provider returned error")), 0),
    ],
)
def test_a_passing_error_is_waited_out_for_as_long_as_it_says(stand_in, tmp_path, monkeypatch, model, rule, delay):
    asked = []

    def note_delays(kind):
        planned = kind.delay
        monkeypatch.setattr(kind, "delay", lambda self, attempt: asked.append(planned(self, attempt)) or 0.0)

    note_delays(RetryableError)
    service, spec = stand_in(model, KNOWS, first(1, rule))
    assert compile_with(tmp_path, spec)["test"]["winner"] == 1
    service.rules = [first(1, rule)]
    assert by_run(tmp_path, "item 100") == [RIGHT]
    service.rules, run = [first(1, rule)], exported(tmp_path)
    note_delays(run.__globals__["RetryableError"])
    assert run(question="item 100") == RIGHT
    assert asked == pytest.approx([delay] * 3, abs=0.001 if delay else 0.2)


def daily(call):
    return services.gemini_limit(call, quota="GenerateRequestsPerDayPerProjectPerModel-FreeTier")


@pytest.mark.parametrize(
    ("model", "rule", "words", "code"),
    [
        (GEMINI, daily, "daily quota", 3),
        (GEMINI, lambda call: services.gemini_limit(call, limit=0), "quota of zero", 2),
        (GPT, always(error(429, message="You exceeded your current quota", code="insufficient_quota")), "credit", 2),
        ("openrouter/openai/gpt-4o-mini", always(error(402, code=402, message="Insufficient credits")), "credit", 2),
        ("openrouter/openai/gpt-4o-mini", always(error(200, code=402, message="Insufficient credits")), "credit", 2),
        (GPT, always(error(403, message="This project has no access to the model")), "refused the key", 2),
    ],
)
def test_what_no_wait_mends_stops_with_its_cure(stand_in, tmp_path, model, rule, words, code):
    service, spec = stand_in(model, KNOWS, rule)
    with pytest.raises(burnish.BurnishError, match=words) as in_compile:
        compile_with(tmp_path, spec)
    service.rules = ()
    compile_with(tmp_path, spec)
    service.rules = [rule]
    with pytest.raises(Exception, match=words) as in_export:
        exported(tmp_path)(question="item 100")
    with pytest.raises(burnish.BurnishError, match=words) as in_run:
        by_run(tmp_path, "item 100")
    assert in_compile.value.exit_code == in_run.value.exit_code == in_export.value.exit_code == code


def test_a_dearer_tier_is_billed_and_stays_under_the_budget(stand_in, tmp_path):
    service, spec = stand_in("sim", KNOWS)
    price = {"input": 1, "output": 1, "above": {100: {"input": 50, "output": 50}}}
    models = {"task": spec | {"price": price, "max_tokens": 20}}
    task = write_task(tmp_path, None, models=models, instruction="Give the code. " * 50, budget={"usd": 0.1})
    with pytest.raises(burnish.Paused, match="the task's budget"):
        burnish.evaluate(task)
    assert 0.02 < service.bill["tokens"] * 50 / 1e6 <= 0.1


def test_a_listed_price_has_its_tiers():
    price = price_of(ModelSpec(model="gemini/gemini-2.5-pro"))
    assert price.of(200_000, 1000) == pytest.approx(0.25 + 0.01)
    assert price.of(300_000, 1000) == pytest.approx(0.75 + 0.015)
    assert price.of(300_000, 1000, tier="priority") == price.at_most(300_000, 1000) == pytest.approx(1.35 + 0.027)


LOGIN = "Basic " + b64encode(b"ann:p@ss").decode()


def test_a_proxy_gets_the_credentials_in_its_url(stand_in, tmp_path, monkeypatch):
    """The stand-in is both the proxy and the server behind it."""
    proxy, spec = stand_in("sim", KNOWS)
    monkeypatch.setenv("HTTP_PROXY", proxy.origin.replace("//", "//ann:p%40ss@"))
    url = proxy.url.replace("127.0.0.1", "model.localhost")
    compile_with(tmp_path, spec | {"base_url": url})
    assert answers(tmp_path, "item 100") == [RIGHT]
    assert {call.path for call in proxy.calls} == {f"{url}/chat/completions"}
    assert {headers["Proxy-Authorization"] for headers in proxy.headers} == {LOGIN}


def test_a_tunnel_gets_them_too_and_its_refusal_is_explained(monkeypatch):
    heard = []

    def refuse():
        with listener.accept()[0] as connection, connection.makefile() as lines:
            heard.extend(iter(lambda: lines.readline().strip(), ""))
            connection.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        place = f"127.0.0.1:{listener.getsockname()[1]}"
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:p%40ss@{place}")
        threading.Thread(target=refuse, daemon=True).start()
        with pytest.raises(burnish.ModelError, match="The proxy wants other credentials"):
            Endpoint(Address("sim", f"https://{place}/v1", timeout=10)).complete(
                Request([{"role": "user", "content": "?"}], 5)
            )
    assert heard[0].startswith(f"CONNECT {place}") and f"Proxy-Authorization: {LOGIN}" in heard
