"""Show progress on standard error. A bar appears only on a terminal, and is erased when done."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from nadscan.cli.console import say
from nadscan.core.errors import UsageError
from nadscan.core.formatting import format_duration
from nadscan.core.listener import Listener
from nadscan.inputs.sources import STANDARD_INPUT, Source

if TYPE_CHECKING:
    from rich.progress import Progress

_COMPILING_ONCE = "compiling, which is needed only once for each kind of input"
_COMPILING_AGAIN = "compiling. To avoid this on every run, set NUMBA_CACHE_DIR to a writable folder"


_MIN_SHOWN_S = 1


def _bar(*, has_total: bool) -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn, TimeRemainingColumn

    columns: list[Any] = [*Progress.get_default_columns()[:-1], TimeElapsedColumn()]
    columns += ["left:", TimeRemainingColumn()] * has_total
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def progress(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by an amount. With no total, the bar only pulses."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return

    with _bar(has_total=total is not None) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda amount: bar.update(task, advance=amount)


@contextmanager
def reading(sources: Sequence[Source], listener: Listener) -> Iterator[None]:
    """Set up any command that reads traffic."""
    from nadscan.engine.workers import using_cores

    if sys.stdin and sys.stdin.isatty() and any(one.path == STANDARD_INPUT for one in sources):
        raise UsageError("standard input is a terminal. Pipe traffic into it, or name a file")
    with noting_compilation(listener.note), using_cores(None):
        yield


@contextmanager
def noting_compilation(note: Callable[[str], None]) -> Iterator[None]:
    """Tell the user, once, if this run is slow because Numba is compiling."""
    from numba.core import event

    class CompileListener(event.Listener):  # type: ignore[misc]
        has_begun = False

        def on_start(self, started: Any) -> None:
            if not self.has_begun:
                self.has_begun, is_cached = True, started.data["dispatcher"].stats.cache_path
                note(_COMPILING_ONCE if is_cached else _COMPILING_AGAIN)

        def on_end(self, ended: Any) -> None:
            """Numba requires this method."""

    with event.install_listener("numba:compile", CompileListener()):
        yield


@contextmanager
def show_steps(*, print_if_redirected: bool) -> Iterator[None]:
    """Show each step that `learning` logs beside a progress bar. Always print its warnings."""
    is_terminal, bar = sys.stderr.isatty(), _bar(has_total=False)
    task = bar.add_task("Starting", total=None)

    class StepHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            text = record.getMessage()
            if (left_s := getattr(record, "left_s", 0)) >= _MIN_SHOWN_S:
                text += f"; about {format_duration(left_s)} left"
            if record.levelno > logging.INFO or (print_if_redirected and not is_terminal):
                say(text)
            else:
                bar.update(task, description=text.capitalize())

    logger, handler = logging.getLogger("nadscan.learning"), StepHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with bar if is_terminal else nullcontext():
            yield
    finally:
        logger.removeHandler(handler)


class TerminalListener(Listener):
    def __init__(self, is_quiet: bool = False) -> None:
        self.is_quiet = is_quiet

    def progress(
        self, doing: str, total: int | None
    ) -> AbstractContextManager[Callable[[int], None]]:
        return super().progress(doing, total) if self.is_quiet else progress(doing, total)

    def note(self, text: str) -> None:
        if not self.is_quiet:
            say(text)

    def warning(self, text: str) -> None:
        say(text)

    problem = warning
