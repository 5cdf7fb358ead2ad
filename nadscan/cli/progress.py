"""A progress bar on standard error, shown only to a person and gone when the work is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nadscan.cli.terminal import say


@contextmanager
def stage(doing: str) -> Iterator[None]:
    """For work that takes minutes, so that a log shows how far it got too."""
    if not sys.stderr.isatty():
        say(f"{doing.lower()}...")
    with progress(doing, None):
        yield


@contextmanager
def progress(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount done. With no total, the bar only pulses."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return

    from numba.core import event
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(doing, total=total)

        class Compiling(event.Listener):  # type: ignore[misc]
            def on_start(self, started: object) -> None:
                bar.update(task, description="Compiling, for this first run only")

            def on_end(self, ended: object) -> None:
                """The next amount done puts the description back."""

        with event.install_listener("numba:compile", Compiling()):
            yield lambda amount: bar.update(task, advance=amount, description=doing)
