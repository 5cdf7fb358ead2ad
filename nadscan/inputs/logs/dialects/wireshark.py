"""Wireshark's packet list saved as CSV, and the tables of `tshark -T fields -E header=y`."""

from dataclasses import replace

from nadscan.inputs.logs import packet_rows
from nadscan.inputs.logs.dialect import Dialect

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
    prepare=packet_rows.prepare,
    finish=packet_rows.finish,
    features=packet_rows.extras,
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
