"""The names of the output formats, and their options. Quick to import, for `--help`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    EVE = "eve"
    CEF = "cef"
    CSV = "csv"
    HTML = "html"


@dataclass(frozen=True)
class TableOptions:
    width: int = 120
    colour: bool = False
    top: int = 30  # Zero lists every incident.
    show_flows: bool = False
