"""Work shared between the local cores. Threads suffice, as the compiled kernels release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_BY_DEFAULT = 8  # A slice has too few parts to keep more busy.

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def using_cores(count: int | None) -> Iterator[None]:
    """Within it, `in_parallel` uses this many. With None, those that the process may run on."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = count or min(usable or 1, _MOST_BY_DEFAULT)
    pool = ThreadPoolExecutor(count) if count > 1 else None
    token = _pool.set(pool)
    try:
        yield
    finally:
        _pool.reset(token)
        if pool:
            pool.shutdown(cancel_futures=True)


def in_parallel(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """The results, in the order of the items. Within the work itself, it runs them in turn."""
    pool = _pool.get()
    return list(pool.map(work, items) if pool else map(work, items))


def ahead(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """The same, one by one, with work on the next item begun while the caller has the last."""
    if not (pool := _pool.get()):
        yield from map(work, items)
        return
    begun: list[Future[_Result]] = []
    try:
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > 1:
                yield begun.pop(0).result()
    except Exception:
        yield from (one.result() for one in begun)  # What came before a failure is not lost.
        raise
    yield from (one.result() for one in begun)
