"""One contract for both ways to a server: `base_url`, and a `dspy.LM`."""

import itertools
import time

import dspy
import pytest

import burnish
from burnish.evals.parallel import map_threads
from burnish.models import pacing
from burnish.models.ledger import Ledger
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.models.spend import UNLIMITED, Spend
from burnish.models.spend_cap import SpendCap
from burnish.runtime.client import retries
from burnish.runtime.client.failed_rows import FailedRows
from burnish.runtime.errors import BudgetExhausted, InputError, ModelError, Outage
from burnish.runtime.messages import Reply, Request, turn
from support.endpoint import Raw
from support.faults import PRICE, bill_of, error

KEY = "sk-planted-0123456789"


def question(number=0):
    return Request([{"role": "user", "content": f"Say {number}."}], max_tokens=20)


def completion(reason="stop", **message):
    return Raw(200, {"choices": [{"message": {"role": "assistant"} | message, "finish_reason": reason}]})


@pytest.fixture(params=["base_url", "dspy.LM"])
def connect(request, tmp_path, monkeypatch):
    monkeypatch.setenv("SIM_KEY", KEY)

    def connect(server, cap=UNLIMITED, concurrency=8, **settings):
        if request.param == "base_url":
            settings |= {"model": "sim", "base_url": server.url, "api_key_env": "SIM_KEY"}
        else:
            options = {"api_base": server.url, "api_key": KEY, "timeout": settings.get("timeout", 120)}
            settings["model"] = dspy.LM("openai/sim", model_type="chat", **options)
        return ModelPool(Ledger(cap=cap), concurrency, tmp_path).model(ModelSpec(**settings))

    return connect


def test_identical_calls_in_flight_are_made_once(serve, connect):
    server = serve(lambda body: "Yes", delay=0.05)
    replies = map_threads(connect(server), [question()] * 32, 32)
    assert {reply.text for reply in replies} == {"Yes"} and len(server.requests) == 1


def test_the_concurrency_limit_holds(serve, connect):
    server = serve(lambda body: "Yes", delay=0.02)
    map_threads(connect(server, concurrency=3), [question(i) for i in range(24)], 24)
    assert len(server.requests) == 24 and server.most_in_flight <= 3


@pytest.mark.parametrize(("currency", "most"), [("calls", 37), ("tokens", 1200), ("usd", 0.004)])
def test_32_threads_never_pass_a_cap(serve, connect, currency, most):
    server = serve(lambda body: "word " * 50, delay=0.005)
    model = connect(server, Spend(**vars(UNLIMITED) | {currency: most}), concurrency=32, price=PRICE)
    with pytest.raises(BudgetExhausted, match=f"budget.{currency}"):
        map_threads(model, [question(i) for i in range(100)], 32)
    assert 0.85 * most < bill_of(server)[currency] <= most
    assert model.metered.ledger.spent() == pytest.approx(bill_of(server) | {"estimated": False})


@pytest.mark.parametrize(
    ("failure", "billed"),
    [
        (Raw(429, {"error": {"message": "Slow down"}}, {"Retry-After": "0"}), False),
        (error(500, message="Oops"), False),
        (Raw(502, "<html>"), False),
        (Raw(200, None), True),
        (Raw(200, "{broken"), True),
        (Raw(200, {}), True),
        ("stall", True),
    ],
)
def test_a_failure_is_retried_and_charged_only_if_it_may_be_billed(serve, connect, failure, billed):
    calls = itertools.count()

    def script(body):
        if next(calls):
            return "Yes"
        time.sleep(1.5 if failure == "stall" else 0)
        return failure

    model = connect(serve(script), timeout=0.7 if failure == "stall" else 120)
    assert model(question()).text == "Yes"
    spent = model.metered.ledger.spent()
    assert (spent["calls"], spent["estimated"]) == (1 + billed, billed)


def test_a_lasting_outage_pauses_and_costs_nothing(serve, connect):
    model = connect(serve(lambda body: error(503, message=f"Down, {KEY}")), patience=0)
    with pytest.raises(Outage, match="same command") as caught:
        model(question())
    assert KEY not in str(caught.value) and model.metered.ledger.spent()["calls"] == 0


@pytest.mark.parametrize(
    ("reply", "cure"),
    [
        (error(401, message=f"Incorrect API key: {KEY}"), "refused the key"),
        (error(404, message=f"No such model for {KEY}", code="model_not_found"), "Check the model's name"),
        (error(429, message="You exceeded your current quota", code="insufficient_quota"), "Add credit"),
        (error(402, message="Pay"), "Add credit"),
    ],
)
def test_what_no_retry_mends_stops_at_once(serve, connect, reply, cure):
    server = serve(lambda body: reply)
    with pytest.raises(ModelError, match=cure) as caught:
        map_threads(connect(server, concurrency=2), [question(i) for i in range(40)], 20)
    assert len(server.requests) <= 2 and KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (error(400, message="Too long", code="context_length_exceeded"), "overflow"),
        (error(400, message="This model's maximum context length is 6048 tokens.", type="BadRequestError"), "overflow"),
        (error(500, message="the request exceeds the available context size"), "overflow"),
        (error(400, message="Filtered", code="content_filter"), "refused"),
        (completion(content=None, refusal="No."), "refused"),
        (completion("content_filter", content=""), "refused"),
        (completion(content=""), None),
    ],
)
def test_a_reply_with_no_answer_is_an_outcome_and_is_not_retried(serve, connect, reply, problem):
    server = serve(lambda body: reply)
    found = connect(server)(question())
    assert (found.text, found.problem, len(server.requests)) == ("", problem, 1)


def test_a_rejected_temperature_is_left_out_with_one_warning(serve, connect, caplog):
    refusal = error(400, message="Unsupported value: 'temperature' does not support 0 with this model.")
    server = serve(lambda body: refusal if "temperature" in body else "Yes")
    model = connect(server)
    assert [model(question(i)).text for i in range(3)] == ["Yes"] * 3
    assert len(server.requests) == 4 and caplog.text.count("does not accept temperature") == 1


def test_missing_usage_and_price_are_marked_and_never_zero(serve, connect):
    model = connect(serve(lambda body: completion(content="Yes")))
    model(question())
    spent = model.metered.ledger.spent()
    assert spent["tokens"] > 0 and spent["estimated"] and spent["usd"] is None


def test_after_an_ignored_cap_more_is_reserved(serve, connect, caplog):
    server = serve(lambda body: "word " * 400, cap_names=())
    model = connect(server, Spend(100, 3000, 1), concurrency=1)
    with pytest.raises(BudgetExhausted):
        map_threads(model, [question(i) for i in range(20)], 1)
    assert server.bill["tokens"] <= 3000 and len(model(question()).text.split()) == 20
    assert "ignores the token cap" in caplog.text


def test_requests_are_spread_over_the_minute(serve, connect, monkeypatch):
    model, waits = connect(serve(lambda body: "Yes"), requests_per_minute=30), []
    monkeypatch.setattr(pacing, "time", type("Frozen", (), {"monotonic": lambda: 100.0}))
    monkeypatch.setattr(model.metered.ledger.stopping, "wait", waits.append)
    map_threads(model, [question(i) for i in range(4)], 4)
    assert sorted(waits) == [2, 4, 6]


def test_a_rate_limit_halves_the_calls_in_flight(serve, connect):
    calls = itertools.count()
    server = serve(lambda body: "Yes" if next(calls) else error(429, message="Slow down"), delay=0.03)
    model = connect(server, concurrency=16)
    model(question())
    map_threads(model, [question(i) for i in range(1, 17)], 16)
    assert server.most_in_flight <= 10


def test_dspys_own_modules_go_through_the_ledger(serve, connect):
    server = serve(lambda body: "[[ ## answer ## ]]\nYes")
    with dspy.context(lm=connect(server), adapter=dspy.ChatAdapter()):
        answers = [dspy.Predict("question -> answer")(question="Well?").answer for _ in range(2)]
    assert answers == ["Yes", "Yes"] and len(server.requests) == 1


def test_after_an_outage_production_fails_at_once(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda low, high: 0.01)
    server, clock = serve(lambda body: error(503, message="Down")), itertools.count(1, 2)
    monkeypatch.setattr(retries, "time", type("Fast", (), {"monotonic": lambda: next(clock)}))
    model = ModelPool(SpendCap(UNLIMITED), 1, tmp_path).model(ModelSpec(model="sim", base_url=server.url))

    def tries():
        server.requests.clear()
        with pytest.raises(Outage):
            model(question())
        return len(server.requests)

    assert tries() > 3 and [tries() for _ in range(5)] == [0, 0, 0, 0, 3]
    server.script, clock = lambda body: "Yes", itertools.count(1000)
    assert model(question()).text == "Yes"


def test_gateway_timeouts_do_not_use_up_a_servers_cap(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda low, high: 0.01)
    server, ledger = serve(lambda body: Raw(504, "Timeout")), SpendCap(Spend(3, 400, 1))
    model = ModelPool(ledger, 1, tmp_path).model(ModelSpec(model="sim", base_url=server.url, patience=0))
    for _ in range(2):
        with pytest.raises(Outage):
            model(question())
    server.script = lambda body: "Yes"
    assert model(question()).text == "Yes" and ledger.spent()["tokens"] == server.bill["tokens"]


def test_a_failed_row_is_not_known_by_the_feedback_that_all_rows_get():
    def rewrite(number):
        return Request([turn("user", f"Row {number}"), turn("assistant", "No"), turn("user", "Improve it.")])

    rows = FailedRows()
    assert rows.count(rewrite(1), Reply(problem="failed")) == (1, 1)
    assert rows.holds_one(rewrite(1)) and not rows.holds_one(rewrite(2))
    rows.count(rewrite(2), Reply())
    assert rows.count(rewrite(3), Reply(problem="failed")) == (2, 3)


@pytest.mark.parametrize(
    "body",
    [
        {"metadata": {"headers": {"Authorization": "planted"}}},
        {"sources": [{"auth": {"key": "planted"}}]},
        {"user": "sk-planted-0123456789abcdef"},
        {"note": "Bearer planted-token"},
        {"url": "https://ann:planted@db.example/"},
        {"tag": "for planted-in-a-variable"},
    ],
)
def test_a_secret_anywhere_in_extra_body_is_refused_and_not_quoted(body, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "planted-in-a-variable")
    for model in (dspy.LM("openai/sim", extra_body=body), "sim"):
        with pytest.raises(InputError, match="must not hold") as caught:
            burnish.lm(model, **{"base_url": "http://127.0.0.1:1/v1", "extra_body": body} if model == "sim" else {})
        assert "planted" not in str(caught.value)


def test_settings_that_only_look_like_secrets_are_kept():
    schema = {"properties": {"password": {"type": "string"}}}
    ordinary = {"prompt_cache_key": "tickets", "eos_token": "</s>", "guided_json": schema}
    assert ModelSpec(model="sim", extra_body=ordinary).extra_body == ordinary
