"""Turn paired records into flows: payload sizes, connection states and direction."""

import numpy as np

from nadscan.core import protocols
from nadscan.core.flow import Array, Flows, Mask, State, has_reply, is_icmp, is_sampled, swap_sides
from nadscan.core.ports import is_service_port
from nadscan.core.protocols import ACK, FIN, MAX_OPTION_BYTES, NO_PROTOCOL, PSH, RST, SYN, TCP, UDP
from nadscan.inputs.conn_states import connection_states
from nadscan.inputs.direction import orient
from nadscan.inputs.logs.biflow.pairing import only_answers, only_opens
from nadscan.inputs.logs.biflow.sampling import scale_up
from nadscan.inputs.logs.biflow.visibility import ReplyVisibility, is_lone_packet
from nadscan.inputs.logs.records import FROM_ETHERNET, NO_FLAGS, PAYLOAD, Records, header_bytes

_MAX_INTERVAL_S, _MANY_PACKETS = 600, 1000
_PADDED_FRAME_BYTES = 60
_MAX_HEADERS_ONLY_BYTES = 240
_MIN_REPLY_BYTES = 40  # An answer from DNS or NTP is larger. A UDP probe is mostly empty.


def finalise_flows(records: Records, visibility: ReplyVisibility) -> Flows:
    """Return the finished flows. This modifies the records."""
    flows = records.flows
    _discard_intervals(records)
    visibility.mark_unanswered(records)
    is_opening = only_opens(records)
    _discard_first_packets(records)
    _to_payload(records)
    is_certain = is_opening | _has_stated_direction(records)
    _set_states(records)
    orient(flows, is_certain)
    scale_up(flows)
    return flows


def _has_stated_direction(records: Records) -> Mask:
    """Trust a firewall's direction, unless the packet looks like a server's late reply."""
    flows, flags = records.flows, records.metadata["src_flags"]
    if not records.metadata["is_directed"].any():
        return np.zeros(len(flows), np.bool_)
    is_reply = (flows["protocol"] == UDP) & ~has_reply(flows)
    is_reply &= flows["src_bytes"] >= _MIN_REPLY_BYTES * np.fmax(flows["src_packets"], 1)
    is_reply |= (flags > 0) | is_icmp(flows)
    return np.asarray(records.metadata["is_directed"] & ~is_reply)


def _discard_first_packets(records: Records) -> None:
    """A firewall that logs only a connection's first packet says nothing of the rest."""
    if not records.metadata["is_packet"].any():
        return
    flows, is_first = records.flows, is_lone_packet(records)
    flows["src_packets"][is_first] = flows["src_bytes"][is_first] = np.nan
    flows["duration_s"][is_first] = np.nan
    flags = records.metadata["src_flags"]
    flags[is_first & (flags == SYN)] = NO_FLAGS


def _discard_intervals(records: Records) -> None:
    """Discard durations that are only aggregation intervals, such as 60 s for a 1 s login.

    A flow of many packets keeps its interval, which still gives a lower bound on its rate.
    """
    if not records.metadata["is_interval"].any():
        return
    flows, spans_s = records.flows, records.flows["duration_s"]
    packets = flows["src_packets"] + np.nan_to_num(flows["dst_packets"])
    may_be_brief = (spans_s > 0) & (spans_s <= 2 * _MAX_INTERVAL_S)
    may_be_brief &= records.metadata["is_interval"] & ~(packets >= _MANY_PACKETS)
    np.copyto(spans_s, np.where(packets == 1, 0, np.nan), where=may_be_brief)


def _to_payload(records: Records) -> None:
    """Convert sizes to payload in place. No log counts TCP options, so some become unknown."""
    rows = np.flatnonzero(records.metadata["sizes_from"] != PAYLOAD)
    part = records.take(rows)
    flows, link_bytes = part.flows, part.metadata["sizes_from"]
    overhead, is_tcp = link_bytes + header_bytes(flows), flows["protocol"] == TCP
    for side in ("src", "dst"):
        packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
        flags = part.metadata[f"{side}_flags"]
        rest = size - overhead * packets
        may_be_options = is_tcp & (rest <= MAX_OPTION_BYTES * packets)
        never_pushed = is_tcp & (flags > 0) & (flags & PSH == 0)
        is_attempt = (packets == 1) | (flows["dst_packets"] == 0) | never_pushed
        is_padded = (link_bytes == FROM_ETHERNET) & (size == _PADDED_FRAME_BYTES * packets)
        rules = [  # The first match wins.
            ((size == 0) | (rest == 0), 0),
            (rest < 0, np.nan),
            (may_be_options & is_attempt & ((flags < 0) | (flags & PSH == 0)), 0),
            (np.isnan(packets) & never_pushed & (size <= _MAX_HEADERS_ONLY_BYTES), 0),
            (may_be_options | is_padded, np.nan),
        ]
        conditions, sizes = zip(*rules, strict=True)
        records.flows[f"{side}_bytes"][rows] = np.select(conditions, sizes, rest)


def _set_states(records: Records) -> None:
    """Fill in unknown states in place, where the counts and flags determine them."""
    rows = np.flatnonzero(records.flows["state"] == State.UNKNOWN)
    part = records.take(rows)
    flows, metadata = part.flows, part.metadata
    metadata["dst_flags"][flows["dst_packets"] == 0] = 0
    # A source whose SYN was answered would have sent more, whether or not replies are logged.
    is_attempt = (metadata["src_flags"] == SYN) & (metadata["dst_flags"] == NO_FLAGS)
    metadata["dst_flags"][is_attempt & np.isnan(flows["dst_packets"])] = 0
    # As in a capture, a lone reset is a reply unless the ports show that a client sent it.
    from_client = is_service_port(flows["dst_port"]) & ~is_service_port(flows["src_port"])
    is_reply = only_answers(part) & (metadata["dst_flags"] <= 0) & ~has_reply(flows)
    is_reply &= (metadata["src_flags"] & SYN > 0) | ~from_client
    is_turned = is_reply | _sent_syn_ack(part)
    swap_sides(flows, is_turned)
    swap_sides(metadata, is_turned, ("flags",))

    src, dst = metadata["src_flags"], metadata["dst_flags"]
    has_flags = (src >= 0) & (dst >= 0) & (src | dst > 0)  # Some exporters leave them at zero.
    is_counted = ~np.isnan(flows["src_packets"] + flows["dst_packets"])
    is_known = np.where(flows["protocol"] == TCP, has_flags, is_counted)
    is_closed = src & dst & FIN > 0
    sent = _sent_bits(src, protocols.SENT_SYN, is_closed)
    states = connection_states(flows, sent, _sent_bits(dst, protocols.SENT_SYN_ACK, is_closed))
    flows["state"] = np.where(is_known & (flows["protocol"] != NO_PROTOCOL), states, State.UNKNOWN)
    # In sampled traffic a missing packet means nothing, so only a SYN or SYN-ACK gives a state.
    is_alone = is_sampled(flows) & ~(has_reply(flows) & (flows["src_packets"] > 0))
    is_syn_ack = (dst == SYN | ACK) & is_reply
    by_flags = np.select([src == SYN, is_syn_ack], [State.S0, State.SHR], State.UNKNOWN)
    np.copyto(flows["state"], by_flags, "unsafe", where=is_alone)
    is_closing = (src & RST > 0) | (src & (FIN | ACK) == FIN | ACK)
    flows["is_teardown"] = (src > 0) & (src & SYN == 0) & is_closing
    flows["is_served"] = has_flags & (src & SYN > 0) & (dst & (SYN | PSH) == SYN | PSH)
    records.flows[rows] = flows


def _sent_syn_ack(records: Records) -> Mask:
    """Select the records whose source answered a SYN that was not seen, often a forged one.

    Logs add up a side's flags, so a SYN-ACK looks like a SYN and a later ACK. But a client sends
    that ACK only after the other side's SYN.
    """
    flows, src, dst = records.flows, records.metadata["src_flags"], records.metadata["dst_flags"]
    got_no_syn = (dst & ~ACK == RST) | (dst == 0)
    is_bare = (src == SYN | ACK) & ~(flows["src_bytes"] > 0)
    return np.asarray((flows["protocol"] == TCP) & is_bare & got_no_syn)


def _sent_bits(flags: Array, opening: int, is_closed: Array) -> Array:
    sent_other = (flags & PSH > 0) | ((flags > 0) & (flags & (SYN | FIN | RST) == 0))
    is_reset = (flags & RST > 0) & ~is_closed  # As in a capture, ignore it after a clean close.
    closing = protocols.SENT_FIN * (flags & FIN > 0) | protocols.SENT_RST * is_reset
    return np.asarray(opening * (flags & SYN > 0) | closing | protocols.SENT_OTHER * sent_other)
