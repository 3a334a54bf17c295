"""A cap that the user did not choose never cuts an answer."""

import contextlib
import math

import pytest

import burnish
from burnish.models.ledger import Ledger
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.models.spend import UNLIMITED, Spend
from burnish.runtime.errors import BudgetExhausted
from burnish.runtime.messages import Request, turn
from support.contract import DIRECT, exported
from support.faults import error
from support.worlds import world, write_task

BUDGET = Spend(math.inf, 100_000, math.inf)


@pytest.fixture
def ask(serve, tmp_path):
    """`ask(words, cap)` has a new process ask for so many words, on one ledger."""

    def ask(words, cap=None, budget=UNLIMITED):
        with contextlib.closing(Ledger(tmp_path / "ledger.sqlite", cap=budget)) as ledger:
            model = ModelPool(ledger, 1, tmp_path).model(ModelSpec(model="sim", base_url=ask.server.url))
            return model(Request([turn("user", str(words))], cap))

    ask.server = serve(lambda body: "word " * int(body["messages"][0]["content"]))
    ask.caps = lambda: [body.get("max_tokens") for body in ask.server.requests]
    return ask


@pytest.mark.parametrize(("budget", "caps"), [(UNLIMITED, [None]), (BUDGET, [512, 1536, 8704])])
def test_a_long_answer_is_whole_costs_one_call_and_is_paid_for_once(ask, budget, caps):
    reply = ask(2000, budget=budget)
    assert (len(reply.text.split()), reply.cut_off, reply.usage.calls, reply.usage.output) == (2000, False, 1, 2000)
    assert ask(2000, budget=budget) == reply and ask.caps() == caps
    capped = ask(2000, 512)
    assert (len(capped.text.split()), capped.cut_off, capped.usage.output, ask.caps()) == (512, True, 512, caps)


def test_the_budget_holds_while_the_room_grows(ask):
    with pytest.raises(BudgetExhausted):
        ask(9000, budget=Spend(math.inf, 5000, math.inf))
    assert ask.server.bill["tokens"] <= 5000


def test_a_reply_that_fits_shares_the_key_of_the_old_cap(ask):
    assert ask(10, 512).text == ask(10).text and ask(20).text == ask(20, 512).text
    assert ask.caps() == [512, None]


def test_a_reply_that_the_old_cap_cut_is_not_reused(ask):
    assert ask(600, 512).cut_off and not ask(600).cut_off and not ask(600).cut_off
    assert ask.caps() == [512, None]


def test_room_beyond_the_models_own_limit_is_given_up_for_that_limit(ask):
    too_large = error(400, message="max_tokens is too large. This model supports at most 4096 completion tokens.")
    ask.server.script = lambda body: too_large if body.get("max_tokens", 0) > 4096 else "word " * 3000
    assert len(ask(3000, budget=BUDGET).text.split()) == 3000 and ask.caps()[-1] is None


def test_a_compile_and_its_export_give_the_whole_answer(serve, tmp_path):
    server = serve(world(None, task=lambda seen: "Hmm. " * 700 + f"\nAnswer: {seen.right}"))
    models = {"task": {"model": "sim", "base_url": server.url}}
    task = write_task(
        tmp_path, None, 30, False, models=models, search=DIRECT, budget={"tokens": 100_000}, concurrency=1
    )
    result = burnish.compile(task, tmp_path / "run")
    assert result["test"]["winner"] == 1 and result["winner"]["tokens_per_query"] < 750
    assert [body["max_tokens"] for body in server.requests].count(512) <= 4  # only the rows under way at first
    assert exported(tmp_path)(question="item 100") == {"answer": "code-700"} and "max_tokens" not in server.requests[-1]
