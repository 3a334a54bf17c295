import contextlib
import sqlite3
from importlib.metadata import version

import pytest

from burnish.models.database import postgres_url
from burnish.models.ledger import Ledger, describe_call
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.models.spend import Spend
from burnish.models.spend_cap import SpendCap
from burnish.runtime.errors import BudgetExhausted, InputError, Paused
from burnish.runtime.messages import Reply, Request, Usage, turn

WORST, CAP = Spend(1, 100, 0.5), Spend(10, 150, 10)


def test_a_key_is_the_hash_of_model_and_request():
    """Stored ledgers depend on these very bytes."""
    key, text = describe_call("sim", Request([{"role": "user", "content": "é"}], 5))
    assert text == (
        '{"messages": [{"role": "user", "content": "\\u00e9"}], "max_tokens": 5, "temperature": 0.0, '
        '"sample": 0, "schema": null}'
    )
    assert key == "255ff0354608dfe7e583cc23727d9ef7fa620785bf82e05003696aff86bdd9b5"


def test_a_call_waits_for_room_that_may_come_free():
    ledger = Ledger(cap=CAP)
    assert [ledger.reserve(key, "sim", "{}", WORST) for key in "aab"] == [True, False, False]
    ledger.settle("a", WORST, Reply(turn("assistant", "Yes"), usage=Usage(1, 8, 2, usd=0.01)))
    assert ledger.reserve("b", "sim", "{}", WORST)


def test_a_dead_process_leaves_its_worst_case_spent(tmp_path):
    with contextlib.closing(Ledger(tmp_path / "ledger", cap=CAP)) as dead:
        dead.reserve("a", "sim", "{}", WORST)
    ledger = Ledger(tmp_path / "ledger", cap=CAP)
    assert ledger.find("a") is False and ledger.spent() == {"calls": 1, "tokens": 100, "usd": 0.5, "estimated": True}
    with pytest.raises(BudgetExhausted, match=r"budget.tokens \(150\)"):
        ledger.reserve("a", "sim", "{}", WORST)


def test_after_a_failed_write_nobody_waits_for_the_claim(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    ledger.reserve("a", "sim", "{}", WORST)
    with ledger.database.transaction() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
    with pytest.raises(Paused, match="disk is full"):
        ledger.settle("a", WORST, Reply(turn("assistant", "word " * 10_000), usage=Usage(1, 8, 2)))
    with pytest.raises(Paused, match="disk is full"):
        ledger.find("a")


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    Ledger(tmp_path / "newer").close()
    with contextlib.closing(sqlite3.connect(tmp_path / "newer")) as database, database:
        database.execute("UPDATE burnish_format SET version = 99")
    with pytest.raises(InputError, match=r"has format 99.*Upgrade"):
        Ledger(tmp_path / "newer")
    (tmp_path / "foreign").write_text("Dear diary. " * 100)
    with pytest.raises(InputError, match="cannot serve as a ledger"):
        Ledger(tmp_path / "foreign")


@pytest.mark.parametrize(
    "url", ["mysql://me:planted@127.0.0.1/runs", "planted", "postgresql://me:a@planted@127.0.0.1/b"]
)
def test_a_bad_storage_url_is_refused_and_not_quoted(url):
    with pytest.raises(InputError, match="--storage") as caught:
        postgres_url(url)
    assert "planted" not in str(caught.value)


def test_a_tab_keeps_only_its_cap(serve, tmp_path):
    server, ledger = serve(lambda body: "Yes"), SpendCap(Spend(3, 1e6, 1))
    model = ModelPool(ledger, 1, tmp_path).model(ModelSpec(model="sim", base_url=server.url))
    request = Request([{"role": "user", "content": "Well?"}], 5)
    assert [model(request).text for _ in range(3)] == ["Yes"] * 3 and len(server.requests) == 3
    with pytest.raises(BudgetExhausted):
        model(request)
    with ledger.database.transaction() as connection:
        assert not connection.exec_driver_sql("SELECT * FROM burnish_calls").all() and not ledger._known


def test_the_spend_never_falls_when_a_call_costs_less_than_was_reserved():
    ledger, worst = Ledger(), Spend(1, 1000)
    ledger.reserve("a", "sim", "{}", worst)
    in_flight = ledger.spent()["tokens"]
    ledger.settle("a", worst, Reply(turn("assistant", "Yes"), usage=Usage(1, 7, 1)))
    assert (in_flight, ledger.spent()["tokens"]) == (0, 8)


def test_a_worker_with_other_libraries_is_refused(tmp_path, monkeypatch):
    ours = version("optuna")
    with contextlib.closing(Ledger(tmp_path / "ledger.sqlite")) as ledger:
        ledger.announce("task", replace=True)
        assert ledger.announce("task", replace=False)
        monkeypatch.setattr("burnish.models.ledger.version", lambda name: "0.1" if name == "optuna" else version(name))
        with pytest.raises(InputError, match=rf"other library versions.*optuna==0\.1.*pip install optuna=={ours}$"):
            ledger.announce("task", replace=False)


@pytest.mark.parametrize(
    ("request_", "key"),
    [
        (Request([turn("system", "Be brief."), turn("user", "Caf\u00e9?")], 512), "6bb6f0c8fd2eb0414d3995a9"),
        (Request([turn("user", "Hi")], 60, 0.7, 2, {"type": "object"}), "b252642220ea236029211305"),
    ],
)
def test_a_text_request_has_the_key_that_formats_1_and_2_gave_it(request_, key):
    assert describe_call("http://127.0.0.1:8000/v1 sim", request_)[0].startswith(key)
