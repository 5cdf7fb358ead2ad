"""Run tasks on the local cores. Threads suffice, as the compiled kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from nadscan.engine.store import SpillStore, Store

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MAX_BY_DEFAULT = 8  # Each needs memory of its own, and the reading keeps no more of them busy.


_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@contextmanager
def using_cores(count: int | None) -> Iterator[None]:
    """Within it, `parallel_map` uses this many. With None, those that the process may run on."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = count or min(usable or 1, _MAX_BY_DEFAULT)
    pool = ThreadPoolExecutor(count)
    token = _pool.set((pool, count) if count > 1 else None)
    try:
        yield
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def parallel_map(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """The results, in the order of the items. Within the work itself, it runs them in turn."""
    pool = _pool.get()
    return list(pool[0].map(work, items) if pool else map(work, items))


def map_ahead(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """The same, one by one, with work on the next items begun while the caller has the last."""
    if not (cores := _pool.get()):
        yield from map(work, items)
        return
    pool, count = cores
    begun: deque[Future[_Result]] = deque()
    waiting = iter(items)
    while True:
        try:
            begun.append(pool.submit(work, next(waiting)))
        except Exception as end:  # What came before a failure is not lost.
            while begun:
                yield begun.popleft().result()
            if isinstance(end, StopIteration):
                return
            raise
        if len(begun) > count:
            yield begun.popleft().result()


class Workers:
    """These are the threads of `using_cores`."""

    are_remote = False

    def __init__(self, scratch: Path | None = None) -> None:
        self._store = SpillStore(scratch)

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """In the order of the items. A lone task has all the cores for its own parts."""
        items = iter(items)
        first = list(islice(items, 2))
        return map_ahead(work, chain(first, items)) if first[1:] else map(work, first)

    def store(self) -> Store:
        """For what must last as long as the scan's result does."""
        return self._store

    @contextmanager
    def temporary_store(self) -> Iterator[Store]:
        yield self.store()


LOCAL = Workers()
