"""Wireshark's packet list saved as CSV, and the tables of `tshark -T fields -E header=y`."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.flow import NO_PORT, NO_PROTOCOL, TCP, is_icmp
from nadscan.icmp import set_icmp_ports
from nadscan.inputs.logs import summaries
from nadscan.inputs.logs.dialect import Dialect
from nadscan.inputs.logs.flags import flags_from_columns
from nadscan.inputs.logs.records import FROM_ETHERNET, NO_FLAGS, Records
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.logs.sizes import header_bytes
from nadscan.inputs.logs.text import matches
from nadscan.inputs.report import NOT_IP
from nadscan.table import Table

_USUAL_OPTION_BYTES, _MOST_OPTION_BYTES, _TCP_BYTES = 12, 24, 20
_OF_EACH_LAYER = ("src_ip", "dst_ip", "src_port", "dst_port", "udp_src_port", "udp_dst_port")


def _prepare(rows: Rows) -> None:
    exported = set(rows.columns)
    is_error = rows.is_set("icmp_type") | matches(rows.text("protocol"), r"^(1|58)\b")
    is_error |= matches(rows.text("name"), "(?i)^icmp")
    # A field has a value for each layer. An ICMP error is its outer one, and a tunnel its inner.
    for role in {*_OF_EACH_LAYER, "protocol", "icmp_type", "icmp_code"}.intersection(rows.columns):
        outer, inner = (pc.replace_substring_regex(rows.text(role), p, "") for p in (",.*", ".*,"))
        rows.rewrite(role, pc.if_else(is_error, outer, inner))

    is_tcp = rows.is_set("dst_port") & bool(re.match("(?i)tcp", rows.names.get("dst_port", "")))
    by_fields = np.select(
        [is_error, is_tcp, rows.is_set("udp_dst_port")], ["icmp", "tcp", "udp"], ""
    )
    rows.fill("protocol", pa.array(by_fields, pa.string()))
    for side in ("src", "dst"):
        rows.fill(f"{side}_port", rows.text(f"udp_{side}_port"))
    for role, column in summaries.read(rows.text("name"), rows.text("info")).items():
        rows.fill(role, column)
    # Whatever has ports, and is not known to be UDP, is shown by the name of what TCP carries.
    rows.fill("protocol", pc.if_else(rows.is_set("dst_port"), "tcp", None))
    is_fragment = matches(rows.text("info"), "(?i)^(Fragmented IP|IPv6 fragment)")
    for role, number in (("dst_port", "6"), ("udp_dst_port", "17")):
        if role in exported:
            is_fragment |= matches(rows.text("protocol"), f"^{number}$") & ~rows.is_set("dst_port")
    rows.set_aside("IP fragment", is_fragment)
    has_address = rows.is_set("src_ip") | rows.is_set("dst_ip")
    is_lost = ~has_address & rows.is_set("dst_port")
    rows.lose("no address. Add the fields ipv6.src and ipv6.dst", is_lost)
    rows.set_aside(NOT_IP, ~has_address & ~is_lost)


def _finish(records: Records, rows: Rows) -> None:
    flows, flags = records.flows, records.notes["src_flags"]
    np.copyto(flags, flags_from_columns(rows, "src"), where=flags == NO_FLAGS)
    types, codes = (np.nan_to_num(rows.counts(r), nan=NO_PORT) for r in ("icmp_type", "icmp_code"))
    set_icmp_ports(flows, is_icmp(flows), types.clip(max=0xFF), codes.clip(0, 0xFF))

    # Where the payload is not stated, too little is better: sequence numbers make up the rest.
    rest = rows.counts("frame_bytes") - FROM_ETHERNET - header_bytes(flows)
    estimate = np.select(
        [flows["protocol"] == NO_PROTOCOL, flows["protocol"] == TCP],
        [
            (rest - _TCP_BYTES - _USUAL_OPTION_BYTES).clip(1),
            (rest - _USUAL_OPTION_BYTES) * (rest > _MOST_OPTION_BYTES),
        ],
        rest.clip(0),
    )
    np.copyto(flows["src_bytes"], estimate, where=np.isnan(flows["src_bytes"]))


def _extras(rows: Rows) -> Table:
    return Table({"number": rows.counts("number"), "sequence": rows.counts("sequence")})


PACKET_LIST = Dialect(
    name="Wireshark packet list",
    marks=("No.", "Source", "Protocol", "Info|Length"),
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
    with_spares=("src_ip", "dst_ip", "icmp_type", "icmp_code"),
    prepare=_prepare,
    finish=_finish,
    features=_extras,
    lists_packets=True,
    any_epoch=True,
)

FIELDS = replace(
    PACKET_LIST,
    name="TShark packet list",
    marks=(
        "frame.time_epoch|frame.time|frame.time_utc|frame.time_relative|frame.number|frame.len",
    ),
)
