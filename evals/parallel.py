"""Running work on threads that keep DSPy's context and never delay Ctrl-C."""

import contextvars
import random
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_threads(work: Callable[[T], R], items: Sequence[T], threads: int, *, shuffle: bool = False) -> list[R]:
    """`work` on every item, with results in order. The first error stops new work, and is raised.

    `shuffle` takes the items in a random order, so that workers with the same list seldom meet.
    """
    order = list(range(len(items)))[::-1]
    if shuffle:
        random.Random().shuffle(order)
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def consume() -> None:
        while not errors:
            try:
                index = order.pop()
            except IndexError:
                return
            try:
                results[index] = work(items[index])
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
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]
