"""Assemble the `nadscan` command, and run it."""

import atexit
import gc
import os
import sys
import threading
from typing import Any

import typer
from typer.core import TyperCommand

from nadscan import __version__
from nadscan.cli.console import Status, print_results, report_failure, wrap_standard_streams
from nadscan.cli.evaluate import evaluate
from nadscan.cli.flows import flows
from nadscan.cli.investigate import overview, show
from nadscan.cli.models import models
from nadscan.cli.options import option
from nadscan.cli.scan import scan
from nadscan.cli.signals import Terminated, terminating_cleanly
from nadscan.cli.train import train
from nadscan.core.errors import NadscanError
from nadscan.engine.memory import share_one_heap

_OUTPUT_OPTIONS = ("output", "summary", "flagged", "predictions", "plots", "pcap", "state")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_ENDED_EARLY = (Status.FAILED, Status.INTERRUPTED, Status.TERMINATED)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for one in given:
            if one.name in _OUTPUT_OPTIONS and given.count(one) > 1 and not ctx.resilient_parsing:
                ctx.fail(f"{one.opts[0]} can be given only once. Run again for a second file.")
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            if error.param and error.param in given:  # Typer would blame its environment variable.
                error.param_hint = f"'{error.param.opts[0]}'"
            elif error.param and error.param.name in (ctx.default_map or {}):
                error.param_hint = f"{error.param.opts[0][2:]} in {ctx.meta['config']}"
            raise

    def invoke(self, ctx: Any) -> None:
        try:
            with terminating_cleanly():
                super().invoke(ctx)
        except (NadscanError, Terminated) as error:
            raise typer.Exit(report_failure(error)[0]) from None


app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (scan, overview, show, flows, train, evaluate, models):
    app.command(cls=Command)(command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print_results(f"nadscan {__version__}\n")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = option(
        "--version", None, "Show the version.", False, callback=_show_version, is_eager=True
    ),
) -> None:
    """Find infected hosts and attacks in packet captures and network logs.

    It finds command channels, beacons, data theft, mining, tunnels, spam, lateral movement, scans,
    floods, password guessing, and contact with anything on your own lists.

    \b
    Examples:
      nadscan scan capture.pcap
      nadscan scan zeek-logs/ --format html --output report.html
      nadscan scan zeek-logs/ --indicators cert-list.txt
      nadscan overview zeek-logs/
      nadscan show 203.0.113.9 zeek-logs/
      nadscan scan --help
    """


def main() -> None:
    status: int | str | None = Status.FINISHED
    wrap_standard_streams()
    # If colorama is installed, Numba would have it write an escape code to the terminal at exit.
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")
    # Library objects never become garbage, yet checking them takes a fifth of a small scan's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    share_one_heap()

    # Model fitting may still be running in threads, and interpreter shutdown would abort inside
    # their libraries. This is registered first, so it runs after those libraries' own clean-up.
    @atexit.register
    def exit_if_threads_remain() -> None:
        if status in _ENDED_EARLY and threading.active_count() > 1:
            os._exit(int(status or 0))

    try:
        app(prog_name="nadscan")
    except SystemExit as stop:
        status = stop.code
        raise
    except Exception as error:
        sys.exit(status := report_failure(error)[0])
