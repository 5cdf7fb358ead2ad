"""Run the scan that `show` and `overview` describe. It changes no state file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nadscan.cli.console import exiting_on_errors, refuse_tty_input, say
from nadscan.cli.options import env_option
from nadscan.cli.progress import TerminalListener, noting_compilation
from nadscan.cli.signals import terminating_cleanly
from nadscan.inputs.sources import Source

if TYPE_CHECKING:
    from nadscan.pipeline.result import ScanResult
    from nadscan.pipeline.settings import ScanSettings


class ViewFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


ViewFormatOption = Annotated[
    ViewFormat, typer.Option("--format", case_sensitive=False, help="json is one object.")
]
ReadOnlyStateOption = Annotated[
    Path | None, env_option("--state", "FILE", "Use what earlier scans stored. It is only read.")
]


@contextmanager
def examining(sources: Sequence[Source]) -> Iterator[None]:
    from nadscan.engine.workers import using_cores

    with exiting_on_errors(), terminating_cleanly(), noting_compilation(say), using_cores(None):
        refuse_tty_input(sources)
        yield


def scanned(
    command: str, sources: Sequence[Source], settings: "ScanSettings", state: Path | None
) -> "ScanResult":
    import nadscan
    from nadscan.inputs.loaded import needs_addresses_error
    from nadscan.pipeline.state.file import read_only

    with read_only(state) as known:
        result = nadscan.scan(
            sources, listener=TerminalListener(), **settings | {"state": known}
        ).result
    if result.inputs.feature_rows:
        raise needs_addresses_error(f"nadscan {command}")
    return result
