"""Read Wireshark's packet list saved as CSV, and the output of `tshark -T fields -E header=y`."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.errors import InputError
from nadscan.core.protocols import MAX_OPTION_BYTES, NO_PROTOCOL, TCP, TCP_BYTES, USUAL_OPTION_BYTES
from nadscan.core.table import Table
from nadscan.inputs.accounting import NOT_IP
from nadscan.inputs.logs.dialects import corrections, wireshark_info
from nadscan.inputs.logs.dialects.base import Dialect, Row
from nadscan.inputs.logs.fields.rows import Rows, matches
from nadscan.inputs.logs.fields.tcp_flags import flags_from_columns
from nadscan.inputs.logs.records import FROM_ETHERNET, NO_FLAGS, Records, header_bytes

_LAYERED_ROLES = {
    *("src_ip", "dst_ip", "protocol", "src_port", "dst_port", "udp_src_port", "udp_dst_port")
}
_MIN_STEPS_BACK = 5


def _check(rows: Rows) -> None:
    for source, target in (("src_port", "dst_port"), ("udp_src_port", "udp_dst_port")):
        if target in rows.columns and rows.columns.keys().isdisjoint((source, "info")):
            raise InputError("a list of packets needs their source ports too, to pair them")
    times, numbers = rows.plain_numbers("start"), rows.plain_numbers("number")
    if times is not None and numbers is not None:
        steps = np.diff(times) * np.sign(np.nan_to_num(np.diff(numbers), nan=1))
        if np.sum(steps < 0) > _MIN_STEPS_BACK + len(steps) / 5:
            raise InputError(
                "its times seem to count from the previous packet. "
                "Export them with another Time Display Format, or with tshark -t e"
            )


def _choose_layer(rows: Rows) -> None:
    """Keep each field's innermost layer, ignoring the packet that an ICMP error quotes."""
    protocols, types = rows.text("protocol"), rows.text("icmp_type")
    is_icmp = rows.is_set("icmp_type") | matches(protocols, r"\b(1|58)\b")
    is_icmp |= matches(rows.text("name"), "(?i)^icmp")
    is_error = matches(protocols, r"\b(1|58),") | matches(types, r"^([1-5]|1[12])\b")
    for role in _LAYERED_ROLES.intersection(rows.columns):
        text = rows.text(role)
        text = pc.if_else(is_error, pc.replace_substring_regex(text, ",[^,]*$", ""), text)
        rows.rewrite(role, pc.replace_substring_regex(text, ".*,", ""))
    for role in {"icmp_type", "icmp_code"}.intersection(rows.columns):
        rows.rewrite(role, pc.replace_substring_regex(rows.text(role), ",.*", ""))
    rows.rewrite("protocol", pc.if_else(is_icmp, "icmp", rows.text("protocol")))


def _prepare(rows: Rows) -> None:
    _check(rows)
    exported = set(rows.columns)
    _choose_layer(rows)
    is_tcp = rows.is_set("dst_port") & bool(re.match("(?i)tcp", rows.names.get("dst_port", "")))
    by_fields = np.select([is_tcp, rows.is_set("udp_dst_port")], ["tcp", "udp"], "")
    rows.fill("protocol", pa.array(by_fields, pa.string()))
    for side in ("src", "dst"):
        rows.fill(f"{side}_port", rows.text(f"udp_{side}_port"))
    for role, column in wireshark_info.read(rows.text("name"), rows.text("info")).items():
        rows.fill(role, column)
    # A row that has ports and is not known to be UDP is TCP, shown by its application protocol.
    rows.fill("protocol", pc.if_else(rows.is_set("dst_port"), "tcp", None))
    is_fragment = matches(rows.text("info"), "(?i)^(Fragmented IP|IPv6 fragment)")
    for role, number in (("dst_port", "6"), ("udp_dst_port", "17")):
        if role in exported:
            is_fragment |= matches(rows.text("protocol"), f"^{number}$") & ~rows.is_set("dst_port")
    rows.skip("IP fragment", is_fragment)
    has_address = rows.is_set("src_ip") | rows.is_set("dst_ip")
    is_lost = ~has_address & rows.is_set("dst_port")
    rows.lose("no address. Add the fields ipv6.src and ipv6.dst", is_lost)
    rows.skip(NOT_IP, ~has_address & ~is_lost)


def _finish(records: Records, rows: Rows) -> None:
    flows, flags = records.flows, records.metadata["src_flags"]
    np.copyto(flags, flags_from_columns(rows, "src"), where=flags == NO_FLAGS)
    corrections.read_icmp(flows, rows)

    # If the payload size is not stated, underestimate it: sequence numbers make up the rest.
    rest = rows.counts("frame_bytes") - FROM_ETHERNET - header_bytes(flows)
    is_unknown, is_tcp = flows["protocol"] == NO_PROTOCOL, flows["protocol"] == TCP
    if_unknown = (rest - TCP_BYTES - USUAL_OPTION_BYTES).clip(1)
    if_tcp = (rest - USUAL_OPTION_BYTES) * (rest > MAX_OPTION_BYTES)
    estimate = np.select([is_unknown, is_tcp], [if_unknown, if_tcp], rest.clip(0))
    np.copyto(flows["src_bytes"], estimate, where=np.isnan(flows["src_bytes"]))


def _packet_numbers(rows: Rows) -> Table:
    return Table({"number": rows.counts("number"), "sequence": rows.counts("sequence")})


PACKET_LIST = Dialect(
    name="Wireshark packet list",
    signature=("No.", "Source", "Protocol", "Info|Length"),
    columns={
        "number": ("No.", "frame.number"),
        "start": (
            *("frame.time_epoch", "frame.time_utc", "frame.time", "UTC Time", "Time"),
            *("_ws.col.Time", "_ws.col.cls_time", "frame.time_relative"),
        ),
        "src_ip": ("ipv6.src", "ip.src", "Source", "_ws.col.Source", "_ws.col.def_src"),
        "dst_ip": ("ipv6.dst", "ip.dst", "Destination", "_ws.col.Destination", "_ws.col.def_dst"),
        "src_port": ("tcp.srcport", "Source Port", "Src Port", "SPort"),
        "dst_port": ("tcp.dstport", "Destination Port", "Dest Port", "Dst Port", "DPort"),
        "udp_src_port": ("udp.srcport",),
        "udp_dst_port": ("udp.dstport",),
        "protocol": ("ip.proto",),
        "name": ("Protocol", "_ws.col.Protocol"),
        "info": ("Info", "_ws.col.Info"),
        "icmp_type": ("icmp.type", "icmpv6.type"),
        "icmp_code": ("icmp.code", "icmpv6.code"),
        "src_flags": ("tcp.flags", "tcp.flags.str"),
        **{f"src_{flag}": (f"tcp.flags.{flag}",) for flag in ("syn", "ack", "fin")},
        "src_rst": ("tcp.flags.reset",),
        "sequence": ("tcp.seq_raw", "tcp.seq"),
        "src_bytes": ("tcp.len",),
        "frame_bytes": ("Length", "frame.len"),
    },
    required=("src_ip", "dst_ip", "dst_port|udp_dst_port|info"),
    with_fallbacks=("src_ip", "dst_ip", "icmp_type", "icmp_code"),
    prepare=_prepare,
    finish=_finish,
    features=_packet_numbers,
    row=Row.PACKET,
    any_epoch=True,
)

FIELDS = replace(
    PACKET_LIST,
    name="TShark packet list",
    signature=(
        "frame.time_epoch|frame.time|frame.time_utc|frame.time_relative|frame.number|frame.len",
    ),
)
