"""Define a line syntax: how to tell one device's messages from others, and split them up."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa

from nadscan.core.flow import Mask
from nadscan.inputs.logs.envelope import Messages


class Fields(NamedTuple):
    columns: Mapping[str, pa.Array]  # By the log's own names.
    separator: str = ","
    is_short: Mask | None = None  # The rows that lack cells.


class LineSyntax(ABC):
    marker: str  # A regular expression that is found in these lines, and in no other syntax's.
    lead_in = ""  # What the device writes between the start of its message and the marker.

    def finds(self, messages: Messages) -> Mask:
        """Select the device's own messages, and none that only quote such a line."""
        return messages.begin_with(f"(?:{self.lead_in})(?:{self.marker})")

    @abstractmethod
    def parse(self, messages: Messages) -> Fields: ...
