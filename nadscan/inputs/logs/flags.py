"""TCP flags, however a log spells them, and the states that they show."""

import re

import numpy as np

from nadscan.flow import NO_PROTOCOL, TCP, Array, State, counts_a_reply
from nadscan.inputs.direction import looks_reversed, turn
from nadscan.inputs.headers import (
    ACK,
    FIN,
    PSH,
    RST,
    SENT_FIN,
    SENT_OTHER,
    SENT_RST,
    SENT_SYN,
    SENT_SYN_ACK,
    SYN,
    URG,
)
from nadscan.inputs.logs.records import NO_FLAGS, Records
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.states import connection_states
from nadscan.ports import is_service_port

FLAG_NAMES = {"fin": FIN, "syn": SYN, "rst": RST, "psh": PSH, "ack": ACK, "urg": URG}

_ALL = sum(FLAG_NAMES.values())


def tcp_flags(text: str) -> int:
    """From 18, 0x12, "SYN, ACK" or "...A..S."."""
    text = text.lower()
    if number := re.fullmatch(r"0x[\da-f]{1,8}|(\d{1,4})([.,]0+)?", text):
        return (int(number[1]) if number[1] else int(text, 16)) & _ALL
    if re.search("fin|syn|rst|psh|ack|urg|none", text):
        return sum(bit for name, bit in FLAG_NAMES.items() if name in text)
    return sum(bit for name, bit in FLAG_NAMES.items() if name[0] in text) if text else NO_FLAGS


def flags_from_columns(rows: Rows, side: str) -> Array:
    """From a count or a truth value for each flag, in roles such as src_syn."""
    flags = sum(
        bit * rows.mapped(f"{side}_{name}", lambda text: bool(re.match("[1-9Tt]", text)))
        for name, bit in FLAG_NAMES.items()
    )
    return np.where(rows.is_set(f"{side}_syn"), flags, NO_FLAGS)


def only_opens(records: Records) -> Array:
    """The source sent SYN and never ACK, which no server does."""
    flags = records.notes["src_flags"]
    return np.asarray((records.flows["protocol"] == TCP) & (flags & (SYN | ACK) == SYN))


def only_answers(records: Records) -> Array:
    """The source sent nothing but SYN-ACKs, or nothing but refusals."""
    flags, is_single = records.notes["src_flags"], records.flows["src_packets"] == 1
    # Over several packets, a client's SYN and its ACK add up to the same flags.
    is_servers = is_single | looks_reversed(records.flows)
    answers = (flags & ~ACK == RST) | ((flags == SYN | ACK) & is_servers)
    return np.asarray((records.flows["protocol"] == TCP) & answers)


def set_states(records: Records) -> None:
    """In place, for the flows that have none, where counts and flags show one."""
    rows = np.flatnonzero(records.flows["state"] == State.UNKNOWN)
    part = records.take(rows)
    flows, notes = part.flows, part.notes
    notes["dst_flags"][flows["dst_packets"] == 0] = 0
    # Had its SYN been answered, the source would have gone on, whether or not we see replies.
    is_attempt = (notes["src_flags"] == SYN) & (notes["dst_flags"] == NO_FLAGS)
    notes["dst_flags"][is_attempt & np.isnan(flows["dst_packets"])] = 0
    # As in a capture, a lone reset answers something unless the ports say that a client sent it.
    is_clients = is_service_port(flows["dst_port"]) & ~is_service_port(flows["src_port"])
    is_reply = only_answers(part) & (notes["dst_flags"] <= 0) & ~counts_a_reply(flows)
    is_reply &= (notes["src_flags"] & SYN > 0) | ~is_clients
    turn(flows, is_reply)
    turn(notes, is_reply, ("flags",))

    src, dst = notes["src_flags"], notes["dst_flags"]
    has_flags = (src >= 0) & (dst >= 0) & (src | dst > 0)  # Some exporters leave them at zero.
    is_counted = ~np.isnan(flows["src_packets"] + flows["dst_packets"])
    is_known = np.where(flows["protocol"] == TCP, has_flags, is_counted)
    is_closed = src & dst & FIN > 0
    states = connection_states(
        flows, _sent(src, SENT_SYN, is_closed), _sent(dst, SENT_SYN_ACK, is_closed)
    )
    flows["state"] = np.where(is_known & (flows["protocol"] != NO_PROTOCOL), states, State.UNKNOWN)
    records.flows[rows] = flows


def _sent(flags: Array, opening: int, is_closed: Array) -> Array:
    went_on = (flags & PSH > 0) | ((flags > 0) & (flags & (SYN | FIN | RST) == 0))
    is_reset = (flags & RST > 0) & ~is_closed  # As in a capture, one after a clean close is noise.
    return np.asarray(
        opening * (flags & SYN > 0)
        | SENT_FIN * (flags & FIN > 0)
        | SENT_RST * is_reset
        | SENT_OTHER * went_on
    )
