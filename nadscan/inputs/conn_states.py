"""Derive Zeek's connection states from what each side sent."""

import numpy as np

from nadscan.core.flow import Array, Flows, State
from nadscan.core.protocols import SENT_FIN, SENT_OTHER, SENT_RST, SENT_SYN, SENT_SYN_ACK, TCP, UDP


def connection_states(flows: Flows, src_sent: Array, dst_sent: Array) -> Array:
    """Return each flow's state. For TCP, it depends on each side's SENT_* bits."""
    udp = np.select(
        [flows["dst_packets"] == 0, flows["src_packets"] == 0], [State.S0, State.SHR], State.SF
    )
    return np.select(
        [flows["protocol"] == TCP, flows["protocol"] == UDP],
        [_tcp_states(flows, src_sent, dst_sent), udp],
        State.OTH,
    )


def _tcp_states(flows: Flows, src_sent: Array, dst_sent: Array) -> Array:
    src_closed, dst_closed = src_sent & SENT_FIN > 0, dst_sent & SENT_FIN > 0
    src_reset, dst_reset = src_sent & SENT_RST > 0, dst_sent & SENT_RST > 0
    requested, accepted = src_sent & SENT_SYN > 0, dst_sent & SENT_SYN_ACK > 0
    # A side that was only ever seen mid-stream has taken no part in opening or closing.
    src_took_part, dst_took_part = src_sent | SENT_OTHER > SENT_OTHER, accepted | dst_closed
    no_payload = ~(flows["src_bytes"] > 0) & ~(flows["dst_bytes"] > 0)
    rules = [  # The first match wins.
        (State.REJ, dst_reset & (requested & ~accepted | src_reset & no_payload & ~accepted)),
        (State.RSTRH, dst_reset & ~src_took_part),
        (State.RSTR, dst_reset),
        (State.RSTO, src_reset & dst_took_part),
        (State.RSTOS0, src_sent == SENT_SYN | SENT_RST),
        (State.OTH, src_reset),
        (State.SF, src_closed & dst_closed),
        (State.S2, src_closed & accepted),
        (State.SH, src_closed),
        (State.S3, dst_closed & requested),
        (State.SHR, dst_closed),
        (State.S0, requested & (dst_sent == 0)),
        (State.S1, requested & accepted),
    ]
    states, conditions = zip(*rules, strict=True)
    return np.asarray(np.select(conditions, states, State.OTH))
