"""Whether two formulas are equal, by math-verify.

Its own time limit works only on the main thread, and cannot stop a huge power. So it runs in a process of its own,
which the system ends when one comparison has taken too long. That process is this file, run as a script.
"""

import atexit
import contextlib
import functools
import json
import logging
import signal
import subprocess
import sys
import threading

CPU_SECONDS = 5.0  # counted in processor time, so that a busy machine gives the same scores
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
            print(json.dumps([gold, predicted, CPU_SECONDS]), file=worker.stdin, flush=True)
            answer = worker.stdout.readline()
        finally:
            if not answer:
                _stop()
        if not answer and worker.returncode != -signal.SIGPROF:
            raise RuntimeError(f"math-verify stopped with status {worker.returncode}. Check that it is installed")
        return answer == "True\n"


@functools.cache
def _worker() -> subprocess.Popen[str]:
    atexit.register(_stop)
    pipe = subprocess.PIPE
    # -P keeps this folder off the path. A session of its own keeps Ctrl-C from it.
    return subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, text=True, start_new_session=True
    )


def _stop() -> None:
    atexit.unregister(_stop)
    with contextlib.suppress(BrokenPipeError), _worker() as worker:
        worker.kill()
    _worker.cache_clear()


def _serve() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    from math_verify import LatexExtractionConfig, parse, verify

    logging.disable()
    for line in sys.stdin:
        *formulas, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        gold, predicted = (parse(rf"\boxed{{{one}}}", [LatexExtractionConfig()], parsing_timeout=0) for one in formulas)
        same = verify(gold, predicted, float_rounding=12, timeout_seconds=0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(same, file=answers, flush=True)


if __name__ == "__main__":
    _serve()
