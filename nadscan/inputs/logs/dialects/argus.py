"""Read Argus records as `ra` prints them, including the CTU data sets' binetflow files."""

import numpy as np

from nadscan.core.errors import InputError
from nadscan.core.flow import NO_PORT, Array, Flows, Mask, State, has_reply, is_icmp, swap_sides
from nadscan.core.icmp import set_icmp_ports
from nadscan.core.protocols import ACK, MAX_OPTION_BYTES, RST, SYN, TCP
from nadscan.inputs.conn_states import connection_states
from nadscan.inputs.direction import looks_reversed
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows, matches
from nadscan.inputs.logs.fields.tcp_flags import tcp_flags
from nadscan.inputs.logs.records import FROM_ETHERNET, NO_FLAGS, PAYLOAD, Records, header_bytes
from nadscan.inputs.unsupported import ARGUS_COMMAND

_MAX_FRAME_BYTES = 1514
_CONNECTED = {"CON": State.S1, "EST": State.S1, "FIN": State.SF, "CLO": State.SF}


def _require_dates(rows: Rows) -> None:
    starts = rows.text("start")
    if all(matches(part, r"^\d\d?:\d\d:\d\d(\.\d+)?$").all() for part in (starts[:1], starts)):
        raise InputError(f"its times have no date. Print the records with: {ARGUS_COMMAND}")


def _flags(state: str) -> list[int]:
    """Return each side's TCP flags from a state such as FSPA_SRA, which `ra -Z b` prints."""
    if "_" not in state:
        return [NO_FLAGS, NO_FLAGS]
    return [max(tcp_flags(" ".join(letters)), 0) for letters in state.split("_", 1)]


def _finish(records: Records, rows: Rows) -> None:
    flows, metadata = records.flows, records.metadata
    metadata["src_flags"], metadata["dst_flags"] = rows.mapped("state", _flags).T
    states = rows.mapped("state", lambda state: state.upper()[:4])
    is_tcp, packets = flows["protocol"] == TCP, rows.counts("total_packets")
    # For TCP, the arrow shows who began the connection, not which way the packets went.
    arrows = rows.mapped("arrow", lambda arrow: arrow[:3])
    # Argus lists an unsolicited ICMP reply with its receiver as the source, but keeps its type.
    is_reversed = is_icmp(flows) & (arrows == "<-")
    swap_sides(flows, is_reversed, ("high", "low", "packets", "bytes"))
    arrows[is_reversed] = "->"
    unanswered = (metadata["dst_flags"] == 0) | np.isin(states, ("INT", "REQ"))
    is_syn_ack = is_tcp & _is_lone_syn_ack(flows, rows, states)
    metadata["src_flags"][is_syn_ack] = SYN | ACK
    metadata["dst_flags"][is_syn_ack] = np.where(states == "RST", RST, 0)[is_syn_ack]
    unanswered |= is_syn_ack & (states == "ACC")
    one_way = np.where(is_tcp, unanswered, arrows == "->")
    both_ways = np.where(is_tcp, (metadata["src_flags"] > 0) | (states == "RST"), arrows == "<->")
    # Two packets mean one each way. Of three that end in a reset, the source sent two.
    is_reset = (states == "RST") & (packets <= 3)
    one_reply = both_ways & ~one_way & (packets == 2) | is_reset & (packets == 3)
    is_lone_packet = is_tcp & (packets == 1) & (arrows != "<-")
    _split_totals(flows, rows, one_way | is_lone_packet, one_reply, is_reset)

    _estimate_payload(records, packets)
    packets = np.fmax(packets, flows["src_packets"] + flows["dst_packets"])
    connected = rows.mapped("state", lambda state: int(_CONNECTED.get(state.upper(), 0)))
    saw_syn = arrows == "->"  # Without a SYN, the arrow contains a question mark.
    is_refusal = saw_syn & is_reset & (packets == 2) & ~is_syn_ack
    flows["state"] = np.select(
        [~is_tcp, states == "REQ", is_refusal, saw_syn & (packets > 3)],
        [connection_states(flows, *np.zeros((2, rows.count), int)), State.S0, State.REJ, connected],
    )
    # Argus writes a row for each ping, and one for each status interval of a connection.
    may_continue = is_tcp & ~one_way & ~is_reset & (flows["state"] != State.S0)
    metadata["is_partial"] = is_icmp(flows) | may_continue & has_reply(flows)

    # For ICMP the source port holds the code and the type, and the destination port an id.
    packed = flows["src_port"].copy()
    set_icmp_ports(flows, is_icmp(flows) & (packed != NO_PORT), packed & 0xFF, packed >> 8)


def _is_lone_syn_ack(flows: Flows, rows: Rows, states: Array) -> Mask:
    """Without -Z, a SYN-ACK that is reset looks like a refusal, except for its ports."""
    packets = np.fmax(rows.counts("total_packets"), flows["src_packets"] + flows["dst_packets"])
    is_alone = (packets == 1) | (flows["dst_packets"] == 0)
    is_alone |= flows["src_bytes"] == rows.counts("total_bytes")
    is_reset = (states == "RST") & (packets == 2) & looks_reversed(flows)
    return np.asarray((states == "ACC") & is_alone | is_reset)


def _split_totals(flows: Flows, rows: Rows, one_way: Mask, one_reply: Mask, empty: Mask) -> None:
    is_unknown = one_reply & np.isnan(flows["src_packets"])
    np.copyto(flows["src_packets"], rows.counts("total_packets") - 1, where=is_unknown)
    for unit in ("packets", "bytes"):
        total, source = rows.counts(f"total_{unit}"), flows[f"src_{unit}"]
        np.copyto(source, total, where=one_way & np.isnan(source))
        np.copyto(flows[f"dst_{unit}"], (total - source).clip(0), where=~np.isnan(total - source))
    for side in ("src", "dst"):
        flows[f"{side}_bytes"][empty & np.isnan(flows[f"{side}_bytes"])] = 0


def _estimate_payload(records: Records, packets: Array) -> None:
    """Where only the total of packets is known, subtract the largest possible size of headers.

    If headers could be over half of the bytes, the payload stays unknown.
    """
    flows = records.flows
    frames = np.array([flows["src_bytes"], flows["dst_bytes"]])
    is_unsplit = np.isnan(flows["src_packets"]) & ~np.isnan(packets + frames.sum(axis=0))
    most_packets = packets - np.ceil(frames[::-1] / _MAX_FRAME_BYTES)
    headers = (FROM_ETHERNET + header_bytes(flows)) * most_packets
    is_mostly_payload = frames > 2 * (headers + MAX_OPTION_BYTES * most_packets)
    payloads = np.select([frames == 0, is_mostly_payload], [0, frames - headers], np.nan)
    is_unsplit &= (payloads > 0).any(axis=0)
    flows["src_bytes"][is_unsplit], flows["dst_bytes"][is_unsplit] = payloads[:, is_unsplit]
    records.metadata["sizes_from"][is_unsplit] = PAYLOAD


DIALECT = Dialect(
    name="Argus log",
    signature=("SrcAddr", "Sport", "Dir|TotPkts|SrcPkts"),
    own_names="state src_bytes dst_bytes label",
    columns={
        "start": "StartTime",
        "end": "LastTime",
        "duration": "Dur",
        "src_ip": "SrcAddr",
        "src_port": "Sport",
        "dst_ip": "DstAddr",
        "dst_port": "Dport",
        "protocol": "Proto",
        "arrow": "Dir",
        "src_packets": "SrcPkts",
        "dst_packets": "DstPkts",
        "total_packets": "TotPkts",
        "total_bytes": "TotBytes",
    },
    prepare=_require_dates,
    finish=_finish,
    sizes_from=FROM_ETHERNET,
)
