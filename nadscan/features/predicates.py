"""Classify single flows by simple rules, using whichever columns their source provides."""

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.columns import cached
from nadscan.core.flow import Array, Flows, Mask, State, has_reply, if_unknown, is_among, is_icmp
from nadscan.core.icmp import is_icmp_error, is_icmp_reply, is_icmp_request
from nadscan.core.names import has_name
from nadscan.core.ports import AMPLIFIER_PORTS, DNS_PORT, TUNNEL_PORTS, WEB_PORTS, is_login_port
from nadscan.core.protocols import NO_PROTOCOL, TCP, UDP
from nadscan.features.window import NO, UNKNOWN, YES

# Some logs count headers in their bytes. A TCP packet with no payload stays within this size.
_BARE_PACKET_BYTES = 80
HANDSHAKE_PACKETS = 3
_TUNNEL_PROTOCOLS = (4, 41, 47)  # IPv4 and IPv6 in IP, and GRE.
FAILED_STATES = (State.S0, State.REJ, State.RSTOS0)
_CONNECTED = (State.S1, State.SF, State.S2, State.S3)
ACCEPTED_STATES = (*_CONNECTED, State.RSTO)
_ESTABLISHED = (*ACCEPTED_STATES, State.RSTR)
_MAX_LOGIN_BYTES = 16_000  # Room for a chain of certificates and several passwords.
_MIN_AMPLIFICATION, MIN_AMPLIFIED_BYTES = 4, 200  # The bytes are per packet.


@cached
def service(flows: Flows) -> Array:
    """Return the destination port or, for ICMP, the message type."""
    return np.where(is_icmp(flows), flows["src_port"], flows["dst_port"])


@cached
def is_tunnel(flows: Flows) -> Mask:
    over_udp = (flows["protocol"] == UDP) & is_among(flows["dst_port"], TUNNEL_PORTS)
    return np.asarray(over_udp | is_among(flows["protocol"], _TUNNEL_PROTOCOLS))


def is_unsolicited(flows: Flows) -> Mask:
    """Mark the replies to which no request was seen."""
    return np.asarray(flows["src_packets"] == 0)


@cached
def sent_only_resets(flows: Flows) -> Mask:
    """Mark the flows whose source may only have reset stray packets from a server's port.

    SYN-ACKs leave the state RSTO, and ACKs leave OTH. A source that had opened the connection
    would have sent more packets than it got.
    """
    is_even = (flows["src_packets"] == flows["dst_packets"]) & (flows["dst_packets"] > 0)
    is_bare = (flows["src_bytes"] == 0) & (flows["dst_bytes"] == 0)
    is_reset = flows["state"] == State.RSTO
    is_stray = (is_reset | (flows["state"] == State.OTH)) & is_even & is_bare
    is_stray |= is_reset & (flows["src_packets"] == 1)
    return np.asarray((flows["protocol"] == TCP) & is_stray)


def is_late_packets(flows: Flows) -> Mask:
    """Mark the TCP flows that are only the end of a connection, as after a firewall forgot it.

    A scanner's probe differs: it carries no data, and is neither a reset nor a FIN with an ACK.
    """
    is_mid_stream = is_among(flows["state"], (State.OTH, State.SH))
    has_data = is_mid_stream & (flows["src_bytes"] > 0)
    is_from_browser = (flows["state"] == State.SH) & is_among(flows["dst_port"], WEB_PORTS)
    is_late = flows["is_teardown"] | has_data | is_from_browser  # Some logs give only the state.
    return np.asarray((flows["protocol"] == TCP) & is_late)


def completed_handshake(flows: Flows) -> Mask:
    """Mark the TCP flows whose source got the server's SYN-ACK, and so has the address it used.

    A server sends data or a FIN only after the handshake. A source that resets at once has sent
    SYN, ACK and RST for the one SYN-ACK.
    """
    state, sent, got = flows["state"], flows["src_packets"], flows["dst_packets"]
    is_served = is_large(flows, "dst") | (flows["dst_bytes"] > 0) & is_among(state, _ESTABLISHED)
    is_served |= flows["is_served"]
    is_closed = is_among(state, (State.SF, State.S3)) | (state == State.RSTO) & (sent >= got + 2)
    is_possible = ~is_among(state, FAILED_STATES) & ~(sent < 2) & ~(got == 0)
    return np.asarray((flows["protocol"] == TCP) & is_possible & (is_served | is_closed))


@cached
def source_only_replies(flows: Flows) -> Mask:
    return is_unsolicited(flows) | sent_only_resets(flows)


def is_started_by_source(flows: Flows) -> Mask:
    """Mark the flows that are more than the source's answer to someone else's packets."""
    return ~(source_only_replies(flows) | is_icmp_error(flows) | is_icmp_reply(flows))


def is_look_up(flows: Flows) -> Mask:
    return np.asarray((flows["dst_port"] == DNS_PORT) & has_name(flows))


@cached
def is_answered(flows: Flows) -> Mask:
    """Mark the flows that were accepted, or that got data in the middle of a connection."""
    is_mid_stream = is_among(flows["state"], (State.OTH, State.SHR))
    is_accepted = (unanswered(flows) == NO) | is_among(flows["state"], ACCEPTED_STATES)
    return np.asarray(is_accepted | (flows["dst_bytes"] > 0) & is_mid_stream)


def may_be_answered(flows: Flows) -> Mask:
    """Also mark the flows whose log, such as a firewall's, says nothing of a reply."""
    is_untold = np.isnan(flows["dst_packets"]) & np.isnan(flows["dst_bytes"])
    return np.asarray(is_answered(flows) | is_untold & (flows["state"] == State.UNKNOWN))


@cached
def is_to_login_port(flows: Flows) -> Mask:
    maybe_tcp = is_among(flows["protocol"], (TCP, NO_PROTOCOL))
    return np.asarray(maybe_tcp & is_login_port(flows["dst_port"]))


def exceeds_login_size(flows: Flows) -> Mask:
    return np.asarray(np.fmax(flows["src_bytes"], flows["dst_bytes"]) > _MAX_LOGIN_BYTES)


@cached
def is_session(flows: Flows) -> Mask:
    """Mark the connections to a login service that went on to carry data."""
    return exceeds_login_size(flows) & is_to_login_port(flows)


def is_short_login(flows: Flows) -> Mask:
    """Mark the connections to a login service that were established but carried little data."""
    is_small = is_to_login_port(flows) & ~exceeds_login_size(flows)
    return np.asarray(is_small & (unanswered(flows) != YES))


@cached
def source_receives(flows: Flows) -> Mask:
    """Mark the flows whose source would be the victim if they were reflection.

    That is so wherever the flow holds a reply, with or without the forged request. Replies to a
    service's port cannot be recognised as replies, and remain flows of their own.
    """
    asks, answers = (is_among(flows[f"{side}_port"], AMPLIFIER_PORTS) for side in ("dst", "src"))
    return np.asarray(has_reply(flows) | is_unsolicited(flows) | (asks & ~answers))


def is_amplified(flows: Flows) -> Mask:
    """Mark the replies of a kind that reflection uses, if they far outweigh any request seen."""
    is_back = source_receives(flows)
    port = np.where(is_back, flows["dst_port"], flows["src_port"])
    size = np.where(is_back, flows["dst_bytes"], flows["src_bytes"])
    packets = np.where(is_back, flows["dst_packets"], flows["src_packets"])
    is_modest = (packets == 0) | (size < MIN_AMPLIFIED_BYTES * np.fmax(packets, 1))
    is_modest |= is_back & (size < _MIN_AMPLIFICATION * flows["src_bytes"])
    by_udp = is_among(flows["protocol"], (UDP, NO_PROTOCOL)) & is_among(port, AMPLIFIER_PORTS)
    was_asked = (flows["src_packets"] > 0) | (flows["src_bytes"] > 0)
    by_ping = is_icmp_request(flows) & is_back & ~was_asked
    return np.asarray((by_udp & ~is_modest | by_ping) & ~is_group_address(flows, "dst"))


@cached
def unanswered(flows: Flows) -> Array:
    """Return whether the source got no useful answer: YES, NO or UNKNOWN.

    A refusal is not useful, and neither is a TCP connection that carried no data either way. The
    result is UNKNOWN for traffic to a group, whose members answer from their own addresses, and
    for a tunnel, whose two directions are separate flows.
    """
    maybe_tcp = is_among(flows["protocol"], (TCP, NO_PROTOCOL))
    tcp_yes, tcp_no = _tcp_unanswered(flows)
    datagram_yes, datagram_no = _datagram_unanswered(flows)
    can_tell = ~(is_group_address(flows, "dst") | is_tunnel(flows) | is_unsolicited(flows))
    yes = can_tell & (maybe_tcp & tcp_yes | ~maybe_tcp & datagram_yes)
    no = can_tell & (maybe_tcp & tcp_no | ~maybe_tcp & datagram_no)
    return np.asarray(np.int8(YES) * yes + np.int8(NO) * no + np.int8(UNKNOWN) * ~(yes | no))


def _datagram_unanswered(flows: Flows) -> tuple[Mask, Mask]:
    """Return the flows known to be unanswered, and those known to be answered."""
    replied = has_reply(flows) | (flows["state"] == State.SF)
    silent = (flows["dst_packets"] == 0) | (flows["dst_bytes"] == 0) | (flows["state"] == State.S0)
    return silent & ~replied, replied


def _tcp_unanswered(flows: Flows) -> tuple[Mask, Mask]:
    src_sent, src_bare = _sent_data(flows, "src")
    dst_sent, dst_bare = _sent_data(flows, "dst")
    only_syn = (flows["src_packets"] == 1) & ~is_large(flows, "dst")
    no_handshake = only_syn | (flows["dst_packets"] == 0)
    failed = is_among(flows["state"], FAILED_STATES)
    failed = failed | (flows["state"] == State.UNKNOWN) & no_handshake
    # Where only one direction is recorded, a source that goes on to send data got its handshake.
    got_through = src_sent & ~(flows["src_packets"] < HANDSHAKE_PACKETS)
    failed &= ~(got_through & is_large(flows, "src"))
    carried_data = dst_sent | got_through
    yes = failed | ((src_bare | dst_bare) & ~carried_data)
    return yes, ~yes & (carried_data | is_among(flows["state"], _CONNECTED))


def _sent_data(flows: Flows, side: str) -> tuple[Mask, Mask]:
    """Return where the side is known to have sent payload, and where it is known not to have."""
    packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
    few, many = packets <= HANDSHAKE_PACKETS, packets > HANDSHAKE_PACKETS
    sent = is_large(flows, side) | (many & (size != 0))
    return sent, ~sent & (few | ~np.isnan(size))


@cached
def is_large(flows: Flows, side: str) -> Mask:
    """Mark the flows in which the side sent more bytes than headers alone would explain."""
    packets = if_unknown(flows[f"{side}_packets"], HANDSHAKE_PACKETS)
    return np.asarray(flows[f"{side}_bytes"] > _BARE_PACKET_BYTES * packets)
