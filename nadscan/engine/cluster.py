"""Run tasks on a Dask cluster, whose workers exchange results through a shared folder."""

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
from nadscan.core.errors import ClusterError, ScratchError, UsageError
from nadscan.core.formatting import format_duration
from nadscan.engine.store import SharedStore, Store, scratch_errors
from nadscan.engine.workers import Workers

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_CONNECT_S = _POLL_S = 10
_MAX_IDLE_S = 600  # How long to wait while no worker is available.
_NO_WORKER = "the cluster has no worker, or all have paused for lack of memory"
_MAX_PENDING = 512  # Tasks. Their results stay on the workers until they are collected in order.


@contextmanager
def connected(
    address: str, note: Callable[[str], None], *, as_default: bool = False
) -> Iterator[Any]:
    """Yield a Dask client once there is a worker. All workers must have this nadscan version."""
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'nadscan[cluster]'") from None
    for name in ("distributed", "distributed.client"):  # They log what they also raise.
        logging.getLogger(name).setLevel(logging.CRITICAL)
    _check_address(address)
    connect = partial(distributed.Client, address, timeout=_CONNECT_S, set_as_default=as_default)
    try:
        client = _with_timeout(connect)
    except OSError:
        raise ClusterError(f"no Dask scheduler answers at {address}") from None
    with client, _translate_errors(address):
        _wait_for(client.submit(int, pure=False), note)  # A task makes an adaptive cluster grow.
        # Sent by value, as a worker that lacks nadscan could not look up a function of ours.
        versions = client.run(lambda: __import__("nadscan").__version__, on_error="return")
        for worker, version in versions.items():
            if version != __version__:
                raise ClusterError(f"the worker {worker} does not have nadscan {__version__}")
        yield client


@contextmanager
def cluster_at(
    address: str, scratch: Path | None, note: Callable[[str], None]
) -> Iterator[Workers]:
    with connected(address, note) as client:
        cluster = _Cluster(client, scratch, note)
        try:
            cluster.check_scratch()
            yield cluster
        except BaseException:
            cluster.remove_files()
            raise


def _check_address(address: str) -> None:
    from distributed import Security, comm

    try:
        port = comm.get_address_host_port(address)[1]
    except (ValueError, NotImplementedError):
        port = 0
    if not 0 < port <= 0xFFFF:
        raise UsageError(f'--scheduler: "{address}" is not of the form tcp://HOST:PORT')
    if address.startswith("tls:") and not Security().get_connection_args("client")["ssl_context"]:
        raise UsageError("--scheduler: tls:// needs certificates in Dask's configuration")


@contextmanager
def _translate_errors(address: str) -> Iterator[None]:
    from distributed import CancelledError, KilledWorker, comm

    try:
        yield
    except KilledWorker:
        raise ClusterError("several workers died of one task. They may lack memory") from None
    except (CancelledError, comm.CommClosedError):
        raise ClusterError(f"the Dask scheduler at {address} was lost") from None


def _wait_for(task: Any, note: Callable[[str], None]) -> Any:
    """Wait for a task. Dask alone would wait silently for ever while no worker is available."""
    idle_s = 0
    while idle_s < _MAX_IDLE_S:
        with suppress(TimeoutError):
            return task.result(_POLL_S)
        if task.status == "error":
            raise task.exception()
        with suppress(OSError):  # If the scheduler is lost, the task will raise an error.
            if task.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running)):
                idle_s = 0
                continue
            if not idle_s:
                note(f"waiting, as {_NO_WORKER}")
        idle_s += _POLL_S
    raise ClusterError(f"gave up after {format_duration(_MAX_IDLE_S)}, as {_NO_WORKER}")


class _Cluster(Workers):
    """Dask workers. Their files are removed when this object is collected or the process exits."""

    are_remote = True
    _folder: Path

    def __init__(self, client: Any, scratch: Path | None, note: Callable[[str], None]) -> None:
        self._client, self._note = client, note
        with scratch_errors(scratch):
            self._folder = Path(tempfile.mkdtemp(prefix="nadscan-", dir=scratch)).absolute()
        weakref.finalize(self, _remove, self._folder)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as local workers, because a copy of a result does not need the cluster."""
        return Workers, ()

    def remove_files(self) -> None:
        _remove(self._folder)

    def check_scratch(self) -> None:
        for worker, can_write in self._client.run(os.access, self._folder, os.W_OK).items():
            if not can_write:
                cause = f"the worker {worker} does not share it, or runs as another user"
                raise ScratchError(self._folder.parent, cause)

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        # As a task's result the work is sent once, and unlike scattered data it survives a worker.
        # Partials keep Dask from searching the arguments for tasks of its own.
        submit = partial(self._client.submit, pure=False)
        sent, pending = submit(partial(_identity, work)), deque[Any]()
        for item in items:
            pending.append(submit(partial(_apply, item), sent))
            if len(pending) > _MAX_PENDING:
                yield _wait_for(pending.popleft(), self._note)
        while pending:
            yield _wait_for(pending.popleft(), self._note)

    def store(self) -> Store:
        return SharedStore(self._folder)

    @contextmanager
    def temporary_store(self) -> Iterator[Store]:
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        yield SharedStore(folder)
        _remove(folder)


def _with_timeout(connect: Callable[[], _Result]) -> _Result:
    """Enforce the timeout, as Dask waits for ever on a port that accepts but never replies."""
    answer = Future[_Result]()

    def run() -> None:
        try:
            answer.set_result(connect())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer.result(_CONNECT_S)


def _identity(value: _Item) -> _Item:
    return value


def _apply(item: _Item, work: Callable[[_Item], _Result]) -> _Result:
    return work(item)


def _remove(folder: Path) -> None:
    """Rename the folder before deleting it, so that a running task cannot add files to it."""
    with suppress(FileNotFoundError):
        folder.rename(folder.with_suffix(".gone"))
    shutil.rmtree(folder.with_suffix(".gone"), ignore_errors=True)
