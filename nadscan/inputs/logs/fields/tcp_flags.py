"""Parse TCP flags from numbers, letters, names, or one column per flag."""

import re

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.protocols import ACK, FIN, PSH, RST, SYN, URG
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import NO_FLAGS

FLAG_NAMES = {"fin": FIN, "syn": SYN, "rst": RST, "psh": PSH, "ack": ACK, "urg": URG}

_ALL = sum(FLAG_NAMES.values())


def tcp_flags(text: str) -> int:
    """Parse flags written as 18, 0x12, "SYN, ACK" or "...A..S."."""
    text = text.lower()
    if number := re.fullmatch(r"0x[\da-f]{1,8}|(\d{1,4})([.,]0+)?", text):
        return (int(number[1]) if number[1] else int(text, 16)) & _ALL
    if re.search("fin|syn|rst|psh|ack|urg|none", text):
        return sum(bit for name, bit in FLAG_NAMES.items() if name in text)
    return sum(bit for name, bit in FLAG_NAMES.items() if name[0] in text) if text else NO_FLAGS


def flags_from_columns(rows: Rows, side: str) -> Array:
    """Combine columns that hold a count or a boolean for one flag each, such as src_syn."""
    flags = sum(
        bit * rows.mapped(f"{side}_{name}", lambda text: bool(re.match("[1-9Tt]", text)))
        for name, bit in FLAG_NAMES.items()
    )
    return np.where(rows.is_set(f"{side}_syn"), flags, NO_FLAGS)
