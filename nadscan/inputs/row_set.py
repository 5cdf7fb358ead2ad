"""An input that holds features instead of flows."""

from dataclasses import dataclass

from nadscan.errors import UsageError
from nadscan.flow import Array
from nadscan.inputs.report import InputReport
from nadscan.table import Table


@dataclass(frozen=True)
class RowSet:
    """One file's KDD rows. They have no addresses and no times, only their places in the file."""

    report: InputReport
    table: Table
    numbers: Array  # From 1. A header, a title or an empty line has none.


def lacking_addresses(option: str) -> UsageError:
    return UsageError(f"{option} needs addresses, which rows of KDD features lack")
