"""Running work on threads that keep DSPy's context and never delay Ctrl-C."""

import contextvars
import random
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from burnish.runtime.errors import BudgetExhausted

T = TypeVar("T")
R = TypeVar("R")

_MOST_REFUSALS = 1000


def map_threads(work: Callable[[T], R], items: Sequence[T], threads: int, *, shuffle: bool = False) -> list[R]:
    """`work` on every item, with results in order. The first error stops new work, and is raised.

    An item that the budget refuses does not stop the rest, since theirs may be smaller calls. What is left
    undone then does not depend on the threads' timing, and a rerun finds nothing more to pay for.
    `shuffle` takes the items in a random order, so that workers with the same list seldom meet.
    """
    order = list(range(len(items)))[::-1]
    if shuffle:
        random.Random().shuffle(order)
    results: dict[int, R] = {}
    errors: list[BaseException] = []
    refusals: list[BaseException] = []

    def consume() -> None:
        while not errors and len(refusals) < _MOST_REFUSALS:
            try:
                index = order.pop()
            except IndexError:
                return
            try:
                results[index] = work(items[index])
            except BudgetExhausted as error:
                refusals.append(error)
            except BaseException as error:
                errors.append(error)

    pool = [
        threading.Thread(target=contextvars.copy_context().run, args=(consume,), daemon=True)
        for _ in range(min(threads, len(items)))
    ]
    try:
        for thread in pool:
            thread.start()
        for thread in pool:
            thread.join()
    except BaseException as interrupt:
        errors.append(interrupt)
        raise
    if errors or refusals:
        raise (errors or refusals)[0]
    return [results[index] for index in range(len(items))]
