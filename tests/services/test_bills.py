"""Spend is the provider's own bill, and cost a query is what steady traffic would pay."""

import math
from dataclasses import replace

import pytest

from burnish.evals.parallel import map_threads
from burnish.models.ledger import Ledger
from burnish.models.prices import listed_price, most_input_tokens
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.models.spend import UNLIMITED, Spend
from burnish.runtime.errors import BudgetExhausted
from burnish.runtime.messages import Request, turn
from burnish.runtime.prompts import Field, Prompt, Step, build_request
from support.bills import Billing
from support.contract import CLAUDE, GEMINI, GPT, KNOWS, compile_with, exported

POLICY = "Do as we do. " * 1100
PROMPT = Prompt(POLICY, [Field("question", {})], [Field("answer", {})], max_tokens=20, cache_marks=True)
OWN_PRICE = {"input": 2.5, "cached_input": 0.25, "cache_write": 3.125, "output": 10}
# A model, and how its provider bills. The rates are written out, so that a misread price list shows.
PROVIDERS = [
    ({"model": GPT}, {"rates": (0.15, 0.075, 0, 0.6), "caches": "prefix"}),
    ({"model": "openai/gpt-5.6"}, {"rates": (5, 0.5, 6.25, 30), "caches": "breakpoints"}),
    ({"model": "openai/gpt-5.6"}, {"rates": (10, 1, 12.5, 60), "caches": "breakpoints", "tier": "priority"}),
    ({"model": "openai/gpt-5.6"}, {"rates": (2.5, 0.25, 3.125, 15), "caches": "breakpoints", "tier": "flex"}),
    ({"model": CLAUDE}, {"rates": (1, 0.1, 1.25, 5), "caches": "marks", "least": 4096}),
    ({"model": GEMINI}, {"rates": (0.3, 0.03, 0, 2.5), "caches": "prefix", "least": 2048}),
    ({"model": "deepseek/deepseek-chat"}, {"rates": (0.28, 0.028, 0, 0.42), "caches": "prefix", "least": 64}),
    ({"model": "gpt-6-luna", "price": OWN_PRICE}, {"rates": (2.5, 0.25, 3.125, 10), "caches": "breakpoints"}),
    (
        {"model": "openrouter/some/model", "price": {"input": 1, "cached_input": 0.1, "output": 4}},
        {"rates": (2, 0.2, 0, 8), "caches": "prefix", "states_cost": True},
    ),
]


def query(number, **changes):
    return build_request({"draft": replace(PROMPT, **changes)}, Step("draft", {"question": f"item {number}"}))


@pytest.fixture
def connect(stand_in, tmp_path):
    def connect(model, billing, cap=UNLIMITED):
        service, spec = stand_in(model["model"], lambda body: "Yes, it is so.", kind=Billing, **billing)
        return service, ModelPool(Ledger(cap=cap), 8, tmp_path).model(ModelSpec(**spec | model))

    return connect


@pytest.mark.parametrize(("model", "billing"), PROVIDERS)
def test_spend_is_the_bill_and_stays_under_the_cap(connect, model, billing):
    cap = 0.9 if "5.6" in model["model"] else billing["rates"][0] * 0.06  # each call is reserved at the dearest tier
    service, lm = connect(model, billing, Spend(math.inf, math.inf, cap))
    with pytest.raises(BudgetExhausted):
        map_threads(lm, [query(number, cache_marks=number % 2) for number in range(300)], 8)
    assert len(service.charges) > 4 and sum(service.charges) <= cap
    assert lm.metered.ledger.spent()["usd"] == pytest.approx(sum(service.charges), rel=1e-6)


@pytest.mark.parametrize("marks", [False, True])
@pytest.mark.parametrize(("model", "billing"), PROVIDERS)
def test_the_first_query_costs_what_a_later_one_is_billed(connect, model, billing, marks):
    service, lm = connect(model, billing)
    cold, warm = (lm(query(number, cache_marks=marks)).usage.usd for number in (1, 2))
    assert cold == pytest.approx(warm, rel=1e-9) and cold == pytest.approx(service.charges[1], rel=0.03)
    assert bool(service.marked()) == (marks and billing["caches"] != "prefix")


def test_a_stated_cost_needs_no_price(connect):
    service, lm = connect({"model": "openrouter/some/model"}, PROVIDERS[-1][1])
    assert lm(query(1)).usage.usd == service.charges[0] == pytest.approx(lm.metered.ledger.spent()["usd"])


def test_a_routers_own_fee_is_no_price():
    assert listed_price("azure/model-router") is None


def test_an_image_is_reserved_for_whatever_the_length_of_its_url():
    def most(url, detail):
        return most_input_tokens(Request([turn("user", [{"image_url": {"url": url, "detail": detail}}])]))

    assert 4784 < most("https://a.example/b.png", "high") == most("data:" + "A" * 10**6, "high") < 5000
    assert most("https://a.example/b.png", "auto") > 5000


def test_only_what_every_query_shares_is_priced_as_cached():
    demo = {"question": "near", "answer": "yes"}
    fixed, nearest = query(1, demos=[demo]), query(1, demos=[demo], query_demos=1)
    assert (fixed.shared, nearest.shared) == (len(POLICY + "Question: nearyesQuestion: "), len(POLICY + "Question: "))


def test_a_cheaper_looking_model_does_not_replace_a_cached_prompt(stand_in, tmp_path):
    _, large = stand_in("large", KNOWS, kind=Billing, rates=(2.5, 0.25, 0, 10), caches="prefix")
    _, small = stand_in("small", KNOWS, kind=Billing, rates=(0.6, 0.6, 0, 2.4), caches="prefix", least=10**6)
    large |= {"price": {"input": 2.5, "cached_input": 0.25, "output": 10}}
    small |= {"price": {"input": 0.6, "output": 2.4}}
    search = {"programs": ["direct"], "optimizers": []}
    settings = {"instruction": "Give the code. " + POLICY[:4000], "margin": 0.1, "rows": 200, "budget": {"usd": 5}}
    models = {"task": large, "alternatives": {"small": small}}
    assert compile_with(tmp_path / "cached", {}, search, models=models, **settings)["verdict"] == "baseline_kept"
    del large["price"]["cached_input"]
    assert compile_with(tmp_path / "plain", {}, search, models=models, **settings)["verdict"] == "as_good"


def test_candidates_and_their_exports_carry_marks_and_the_baseline_does_not(stand_in, tmp_path):
    def needs_demos(body):
        return KNOWS(body) if len(body["messages"]) > 2 else "No idea."

    service, spec = stand_in(CLAUDE, needs_demos, kind=Billing, **PROVIDERS[4][1])
    search = {"programs": ["direct"], "optimizers": ["labelled"]}
    result = compile_with(tmp_path, spec, search, instruction="Give the code. " + POLICY)
    taught = [call for call in service.calls if len(call.messages) > 2]
    assert taught and all(call in service.marked() for call in taught) and service.calls[0] not in service.marked()
    assert result["spent"]["usd"] == pytest.approx(sum(service.charges))
    for candidate, marks in ((result["winner"]["id"], True), ("direct", False)):
        exported(tmp_path, candidate)(question="item 100")
        assert (service.calls[-1] in service.marked()) == marks
