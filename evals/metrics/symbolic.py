"""Whether two formulas are equal, by math-verify.

Its own time limit works only on the main thread, and cannot stop a huge power. So it runs in a process of its own,
which ends itself when one comparison has taken too long. That process is this file, run as a script.
"""

import atexit
import contextlib
import faulthandler
import functools
import json
import logging
import os
import subprocess
import sys
import threading

MOST_SECONDS = 15.0  # far more than a comparison needs, so that a busy machine gives the same scores
_LONGEST_FORMULA = 1000
_lock = threading.Lock()


@functools.lru_cache(maxsize=10_000)
def same_formula(gold: str, predicted: str) -> bool:
    """Whether two formulas in LaTeX are equal. One that is too long, or takes too long to compare, equals no other."""
    if "".join(gold.split()) == "".join(predicted.split()):
        return True
    if max(len(gold), len(predicted)) > _LONGEST_FORMULA:
        return False
    with _lock:
        if _worker().poll() is not None:
            _stop()
        worker, answer = _worker(), ""
        assert worker.stdin and worker.stdout
        try:
            print(json.dumps([gold, predicted, MOST_SECONDS]), file=worker.stdin, flush=True)
            answer = worker.stdout.readline()
        finally:
            if not answer:
                _stop()
        return answer == "True\n"


@functools.cache
def _worker() -> subprocess.Popen[str]:
    command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
    # -P keeps this folder off the path. A session of its own keeps Ctrl-C from it.
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)
    if not (worker.stdout and worker.stdout.readline()):
        raise RuntimeError(f"math-verify stopped with status {worker.wait()}. Check that it is installed")
    atexit.register(_stop)
    return worker


def _stop() -> None:
    atexit.unregister(_stop)
    with contextlib.suppress(BrokenPipeError), _worker() as worker:
        worker.kill()
    _worker.cache_clear()


def _serve() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    from math_verify import LatexExtractionConfig, parse, verify

    logging.disable()
    print("ready", file=answers, flush=True)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for line in sys.stdin:
        *formulas, seconds = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)  # its thread needs no GIL, and no signal
        gold, predicted = (parse(rf"\boxed{{{one}}}", [LatexExtractionConfig()], parsing_timeout=0) for one in formulas)
        same = verify(gold, predicted, float_rounding=12, timeout_seconds=0)
        faulthandler.cancel_dump_traceback_later()
        print(same, file=answers, flush=True)


if __name__ == "__main__":
    _serve()
