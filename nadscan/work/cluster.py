"""The workers of a Dask cluster, which pass their results on through a folder that all can see."""

import logging
import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nadscan import __version__
from nadscan.errors import ClusterError, ScratchError, UsageError
from nadscan.work.shelf import SharedShelf, Shelf
from nadscan.work.workers import Workers

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_CONNECT_S = 10
_MOST_PENDING = 512  # Tasks. Their results wait on the workers until it is their turn.


@contextmanager
def connected(
    address: str, note: Callable[[str], None], *, as_default: bool = False
) -> Iterator[Any]:
    """A Dask client, once the cluster has a worker, and all of them have this nadscan."""
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'nadscan[cluster]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # It logs what it also raises.
    try:
        connect = partial(
            distributed.Client, address, timeout=_CONNECT_S, set_as_default=as_default
        )
        client = _in_time(connect)
    except ValueError:
        raise UsageError(f"--scheduler: {address} is not of the form tcp://HOST:PORT") from None
    except OSError:
        raise ClusterError(f"no Dask scheduler answers at {address}") from None
    with client:
        if not client.nthreads():
            note(f"waiting for a worker to join {address}")
            client.submit(int, pure=False).result()  # A task, so that an adaptive cluster grows.
        # Sent by value, as a worker that lacks nadscan could not look up a function of ours.
        versions = client.run(lambda: __import__("nadscan").__version__, on_error="return")
        for worker, version in versions.items():
            if version != __version__:
                raise ClusterError(f"the worker {worker} does not have nadscan {__version__}")
        try:
            yield client
        except distributed.KilledWorker:
            raise ClusterError("a task outlasted several workers. They may lack memory") from None
        except (distributed.CancelledError, distributed.comm.CommClosedError):
            raise ClusterError(f"the Dask scheduler at {address} was lost") from None


@contextmanager
def cluster_at(
    address: str, scratch: Path | None, note: Callable[[str], None]
) -> Iterator[Workers]:
    with connected(address, note) as client:
        cluster = _Cluster(client, scratch)
        try:
            cluster.check_scratch()
            yield cluster
        except BaseException:
            cluster.remove_files()
            raise


class _Cluster(Workers):
    """Its files last as long as it does, or until the process exits."""

    are_remote = True

    def __init__(self, client: Any, scratch: Path | None) -> None:
        self._client = client
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="nadscan-", dir=scratch)).absolute()
        except OSError as error:
            raise ScratchError(scratch, error.strerror) from None
        self.remove_files = weakref.finalize(self, _remove, self._folder)

    def check_scratch(self) -> None:
        for worker, can_write in self._client.run(os.access, self._folder, os.W_OK).items():
            if not can_write:
                cause = f"the worker {worker} does not share it, or runs as another user"
                raise ScratchError(self._folder.parent, cause)

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        # As a task's result the work is sent once, and unlike scattered data it survives a worker.
        # Partials keep Dask from searching the arguments for tasks of its own.
        submit = partial(self._client.submit, pure=False)
        sent, begun = submit(partial(_same, work)), deque[Any]()
        for item in items:
            begun.append(submit(partial(_apply, item), sent))
            if len(begun) > _MOST_PENDING:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()

    def shelf(self) -> Shelf:
        return SharedShelf(self._folder)

    @contextmanager
    def passing_shelf(self) -> Iterator[Shelf]:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        yield SharedShelf(folder)
        _remove(folder)


def _in_time(connect: Callable[[], _Result]) -> _Result:
    """Dask waits for ever on a port that accepts and then says nothing."""
    answer = Future[_Result]()

    def run() -> None:
        try:
            answer.set_result(connect())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer.result(_CONNECT_S)


def _same(value: _Item) -> _Item:
    return value


def _apply(item: _Item, work: Callable[[_Item], _Result]) -> _Result:
    return work(item)


def _remove(folder: Path) -> None:
    """Under another name, a task that is still running can add nothing to it."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(folder.with_suffix(".gone")), ignore_errors=True)
