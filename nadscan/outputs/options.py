"""Name the output formats and their options. This is quick to import, for `--help`."""

from dataclasses import dataclass
from enum import StrEnum


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    EVE = "eve"
    CEF = "cef"
    CSV = "csv"
    HTML = "html"
    BLOCKLIST = "blocklist"
    NFT = "nft"
    INDICATORS = "indicators"
    STIX = "stix"

    @property
    def is_list(self) -> bool:
        """It is a list of addresses or names for another tool, and tells nobody of an incident."""
        return self.is_blocklist or self in (Format.INDICATORS, Format.STIX)

    @property
    def is_blocklist(self) -> bool:
        return self in (Format.BLOCKLIST, Format.NFT)


@dataclass(frozen=True)
class TableOptions:
    width: int = 120
    colour: bool = False
    top: int = 30  # Zero lists every incident.
    show_flows: bool = False
