"""Blocking calls from an event loop."""

import contextvars
import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    # asyncio's own pool is sized for the cores, and would cap calls that only wait.
    return ThreadPoolExecutor(max_workers=256)


async def in_thread(work: Callable[[], T]) -> T:
    import asyncio

    result: T = await asyncio.get_running_loop().run_in_executor(_pool(), contextvars.copy_context().run, work)
    return result
