"""One result never mixes two models."""

import contextlib
import itertools
import sqlite3

import pytest

from burnish.models.ledger import Ledger
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.runtime.errors import Paused
from burnish.runtime.messages import Request, turn


@pytest.fixture
def server(serve):
    """It answers with its model's name."""
    server = serve(lambda body: server.model or "unnamed")
    server.model, server.names = "old", lambda body: server.model
    return server


@pytest.fixture
def process(server, tmp_path):
    @contextlib.contextmanager
    def process():
        with contextlib.closing(Ledger(tmp_path / "ledger.sqlite")) as ledger:
            model = ModelPool(ledger, 1, tmp_path).model(ModelSpec(model="sim", base_url=server.url))
            yield lambda *rows: [model(Request([turn("user", row)], 20)).text for row in rows]

    return process


def test_a_change_pauses_the_work_that_used_old_replies_and_the_next_run_has_none(server, process, tmp_path):
    with process() as ask:
        ask("a", "b")
    server.model = "new"
    with process() as ask:
        assert ask("a") == ["old"]
        for row in "ca":
            with pytest.raises(Paused, match=r"changed from old to new.*same command"):
                ask(row)
    with process() as ask:
        assert ask(*"abc") == ["new"] * 3
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as database:
        assert sum('"model": "old"' in reply for (reply,) in database.execute("SELECT reply FROM burnish_calls")) == 2


def test_a_change_within_one_run_pauses_it(server, process):
    with process() as ask:
        ask("a")
        server.model = "new"
        with pytest.raises(Paused):
            ask("b")


def test_a_change_that_is_seen_first_needs_no_pause(server, process):
    with process() as ask:
        ask("a")
    server.model = "new"
    with process() as ask:
        assert ask("b", "a") == ["new", "new"]


def test_replies_that_name_no_model_stay_until_a_named_one_changes(server, process):
    for model, row, stored in (("", "a", "unnamed"), ("old", "b", "unnamed"), ("new", "c", "new")):
        server.model = model
        with process() as ask:
            assert ask(row, "a")[1] == stored


@pytest.mark.parametrize("way", ["by turns", "never twice", "by the request"])
def test_a_routers_mix_is_one_model(server, process, way):
    turn_ = itertools.count()
    server.names = {
        "by turns": lambda body: f"model-{next(turn_) % 2}",
        "never twice": lambda body: f"model-{next(turn_)}",
        "by the request": lambda body: body["messages"][0]["content"],
    }[way]
    for _ in range(2):
        with process() as ask:
            ask(*"abcdef")
        assert len(server.requests) == 7
