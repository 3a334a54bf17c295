"""Which stream answers a request, and when one is copied."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from burnish.models.engine.streams import Streams

LONG = "x" * 600


def unexpected(source, target):
    pytest.fail("nothing is worth copying")


def test_short_openings_do_not_wait_for_each_other():
    streams = Streams(2, unexpected)
    with streams.stream_for("Classify: a") as first, streams.stream_for("Classify: b") as second:
        assert {first, second} == {0, 1}


def test_a_conversation_returns_to_its_stream():
    streams, used = Streams(3, unexpected), []
    for prompt in ("a" + LONG, "b" + LONG, "a" + LONG + "more", "c" + LONG, "b" + LONG + "more"):
        with streams.stream_for(prompt) as stream:
            used.append(stream)
    assert used == [0, 1, 0, 2, 1]


def test_requests_that_waited_for_an_opening_each_get_a_copy():
    copies = []
    streams = Streams(3, lambda source, target: copies.append((source, target)))
    together = threading.Barrier(3, timeout=60)

    def ask(ending):
        with streams.stream_for(LONG + ending) as stream:
            together.wait()
            return stream

    with ThreadPoolExecutor(3) as pool:
        with streams.stream_for(LONG):
            answers = pool.map(ask, "abc")
            while len(streams._waiting) < 3:
                time.sleep(0.001)
        assert sorted(answers) == [0, 1, 2] and copies == [(0, 1), (0, 2)]


def test_no_stream_is_shared_or_lost_when_copies_and_calls_fail():
    busy, draw = set(), random.Random(0)

    def hold(*held):
        assert not busy & set(held)
        busy.update(held)
        time.sleep(0.0005)
        busy.difference_update(held)
        if draw.random() < 0.2:
            raise OSError

    streams = Streams(4, hold)

    def ask(number):
        with suppress(OSError), streams.stream_for(f"{number // 20}{LONG}{number}") as stream:
            hold(stream)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, range(200)))
    assert sorted(streams._idle) == [0, 1, 2, 3]
