"""Run tasks on the local cores. Threads suffice, as the compiled kernels release the GIL."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from nadscan.engine.store import SpillStore, Store, scratch_errors

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MAX_DEFAULT_CORES = 8  # Each needs its own memory, and reading the input cannot keep more busy.

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@contextmanager
def using_cores(count: int | None) -> Iterator[None]:
    """Set how many cores `parallel_map` uses. With None, it uses the available ones, up to 8."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = count or min(usable or 1, _MAX_DEFAULT_CORES)
    pool = ThreadPoolExecutor(count)
    token = _pool.set((pool, count) if count > 1 else None)
    try:
        yield
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)


def parallel_map(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Return the results in the order of the items. A nested call runs serially."""
    pool = _pool.get()
    return list(pool[0].map(work, items) if pool else map(work, items))


def map_ahead(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yield the results in order, working on the next items while the caller handles each one.

    A single item gets all the cores for its own subtasks.
    """
    if not (cores := _pool.get()):
        yield from map(work, items)
        return
    pool, count = cores
    pending: deque[Future[_Result]] = deque()
    waiting, held = iter(items), list[_Item]()  # The first item is held until a second comes.
    while True:
        try:
            held.append(next(waiting))
        except Exception as error:  # Keeping StopIteration would keep this frame, in a cycle.
            failure = None if isinstance(error, StopIteration) else error
            break
        if pending or len(held) > 1:
            pending.extend(pool.submit(work, item) for item in held)
            held.clear()
        if len(pending) > 2 * count:  # No core then waits for a slow task before its own.
            yield pending.popleft().result()
    yield from map(work, held)  # The results that came before a failure still count.
    while pending:
        yield pending.popleft().result()
    if failure:
        raise failure


def map_in_turn(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Work on one item at a time, on another core, while the next is being made."""
    if not (cores := _pool.get()):
        yield from map(work, items)
        return
    running: list[Future[_Result]] = []
    for item in items:
        results = [future.result() for future in running]
        running = [cores[0].submit(work, item)]
        yield from results
    yield from (future.result() for future in running)


class Workers:
    """Runs tasks. The base class runs them on the threads of `using_cores`."""

    are_remote = False

    def __init__(self, scratch: Path | None = None) -> None:
        self._folder, self._store = scratch, SpillStore(scratch)

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """Yield the results in order."""
        return map_ahead(work, items)

    def store(self) -> Store:
        """Return the store for data that must last as long as the scan's result."""
        return self._store

    @contextmanager
    def temporary_store(self) -> Iterator[Store]:
        with self._store.reusing_file():
            yield self.store()

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        """Make a folder that only this user can open, and that every worker sees."""
        with scratch_errors(self._folder):
            folder = tempfile.TemporaryDirectory(prefix="nadscan-", dir=self._folder)
        with folder as path:
            yield Path(path).absolute()


LOCAL = Workers()
