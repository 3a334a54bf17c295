"""Many workers on a real PostgreSQL."""

import contextlib
import signal

import optuna
import pytest
import sqlalchemy as sa

import burnish
from burnish.evals.parallel import map_threads
from burnish.models.database import postgres_url
from burnish.models.ledger import Ledger
from burnish.models.spend import Spend
from burnish.runtime.errors import InputError, Paused
from burnish.worker import work
from support.faults import Tripwire, bill_of, findings_of, finish, priced, start
from support.postgres import postgres, programs_or_skip
from support.worlds import SMALL, two_hints, world, write_task


@pytest.fixture(scope="module")
def new_database():
    with postgres(programs_or_skip()) as make:
        yield make


@pytest.fixture
def storage(new_database):
    return new_database()


def test_workers_that_start_together_and_lose_one_reach_the_same_result(serve, tmp_path, storage):
    wire = Tripwire(world(two_hints))
    server = serve(wire, delay=0.02)
    task = write_task(tmp_path, server.url, rows=60, search=SMALL, concurrency=4)
    alone = burnish.compile(task, tmp_path / "alone")
    doomed = start("worker", task, "--storage", storage)
    others = [
        start(*words, task, "--storage", storage, "--json")
        for words in (["worker"], ["compile", "--out", tmp_path / "run"])
    ]
    wire.stop(doomed, 40, signal.SIGKILL)
    worker, shared = map(finish, others)
    assert doomed.returncode == -9 and worker["winner"] == alone["winner"]["id"]
    assert findings_of(shared) == findings_of(alone)
    assert server.bill["calls"] - alone["spent"]["calls"] <= shared["spent"]["calls"] <= alone["spent"]["calls"] + 4

    study = optuna.load_study(study_name="codes", storage=postgres_url(storage).render_as_string(hide_password=False))
    assert len(study.trials) == len(shared["candidates"])
    assert not [path for path in (tmp_path / "run").rglob("*.*") if b"planted" in path.read_bytes()]
    assert burnish.export(tmp_path / "run", tmp_path / "program.py")["files"]


@pytest.mark.parametrize("budget", [{"calls": 100}, {"usd": 0.012}], ids=str)
def test_four_workers_share_one_budget(serve, tmp_path, storage, budget):
    server = serve(world(two_hints), delay=0.005)
    task = write_task(tmp_path, server.url, 75, search=SMALL, models=priced(server.url), budget=budget, concurrency=2)
    results = map_threads(lambda _: work(task, storage), range(4), 4)
    ((currency, most),) = budget.items()
    assert bill_of(server)[currency] <= most and len({result["winner"] for result in results}) == 1
    assert sum(result["paid"]["calls"] for result in results) == server.bill["calls"]


def test_a_claim_is_taken_over_only_when_its_owner_is_gone(storage):
    with contextlib.closing(Ledger(storage)) as first, contextlib.closing(Ledger(storage)) as second:
        first.reserve("a", "sim", "{}", Spend(1, 100))
        second.take_over()
        assert second.find("a") is True
        with first.database.transaction() as connection:
            process = connection.scalar(sa.text("SELECT pg_backend_pid()"))
        with second.database.transaction() as connection:
            connection.execute(sa.text("SELECT pg_terminate_backend(:process, 10000)"), {"process": process})
        second.take_over()
        assert second.find("a") is False and second.spent()["tokens"] == 100
        for _ in range(2):  # it must not reconnect, without its lock
            with pytest.raises(Paused, match="same command"):
                first.find("a")


def test_a_worker_with_another_task_is_refused(serve, tmp_path, storage):
    server = serve(world(two_hints))
    with contextlib.closing(Ledger(storage, account="codes")) as ledger:
        ledger.announce("another", replace=True)
    with pytest.raises(InputError, match="another version"):
        work(write_task(tmp_path, server.url), storage)
    assert not server.requests


def test_a_wrong_password_is_not_shown(storage):
    with pytest.raises(InputError, match="authentication failed") as caught:
        Ledger(storage.replace("planted", "planted-wrong"))
    assert "planted" not in str(caught.value)
