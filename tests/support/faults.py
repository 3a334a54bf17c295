"""Things that go wrong on purpose: failing requests, and processes that are stopped midway."""

import json
import random
import subprocess
import threading
import time

from support.endpoint import Raw
from support.worlds import command

PRICE = {"input": 1.0, "output": 4.0}


def priced(url, **more):
    """A task's `models`, with a price."""
    return {"task": {"model": "sim", "base_url": url, "max_tokens": 60, "price": PRICE} | more}


def bill_of(endpoint):
    """The endpoint's own bill, in all three currencies."""
    usd = sum(read * PRICE["input"] + written * PRICE["output"] for read, written in endpoint.served) / 1e6
    return endpoint.bill | {"usd": usd}


def findings_of(result):
    """A result without the spend and the seconds, which a failure may raise."""
    found = {key: value for key, value in json.loads(json.dumps(result)).items() if key != "spent"}
    return found | {"test": found["test"] | {"seconds": None}}


def error(status, /, **fields):
    return Raw(status, {"error": fields})


def flaky(script, share, stall, seed=0):
    """`script`, but that `share` of requests fail in every way. A stalled one takes `stall` seconds."""
    draw = random.Random(seed)
    failures = [
        Raw(429, {"error": {"message": "Rate limit reached"}}, {"Retry-After": "0.2"}),
        error(500, message="The server had an error"),
        Raw(503, "<html>Service Unavailable</html>"),
        Raw(200, None),
        Raw(200, '{"choices": [{"mess'),
        "stall",
    ]

    def answer(body):
        if draw.random() >= share:
            return script(body)
        if (failure := draw.choice(failures)) != "stall":
            return failure
        time.sleep(stall)
        return Raw(200, None)

    return answer


def start(*arguments):
    """The real command line, in the background."""
    return subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    """The JSON that a background command printed."""
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0 and "Traceback" not in err, err[-3000:]
    return json.loads(out)


class Tripwire:
    """A script that signals a process at a chosen request, so that a call is sure to be in flight."""

    def __init__(self, script):
        self._script, self._lock, self._armed = script, threading.Lock(), None

    def stop(self, process, requests, signal):
        """Signal `process` after that many more requests, and return its standard error when it has ended."""
        self._armed = [requests, process, signal]
        try:
            return process.communicate(timeout=600)[1]
        finally:
            self._armed = None
            process.kill()

    def __call__(self, body):
        with self._lock:
            if armed := self._armed:
                armed[0] -= 1
                if armed[0] == 0:
                    armed[1].send_signal(armed[2])
        return self._script(body)
