"""Read the output of `nfdump -o csv`, in its old and new formats."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import NO_PORT, is_icmp
from nadscan.inputs.logs.dialects import generic, netflow
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records


def _packed_icmp(port: str) -> int:
    """Pack "3.1" (type 3, code 1) into one number. A spreadsheet turns "8.0" into "8"."""
    kind, _, code = port.replace(",", ".").partition(".")
    if not (kind + code).isdecimal() or len(kind + code) > 6 or not kind:
        return NO_PORT
    return int(kind) if int(kind) > 0xFF else int(kind) << 8 | int(code or 0) & 0xFF


def _finish_new_format(records: Records, rows: Rows) -> None:
    flows = records.flows
    np.copyto(flows["dst_port"], rows.mapped("dst_port", _packed_icmp), where=is_icmp(flows))
    netflow.DIALECT.finish(records, rows)


OLD_FORMAT = replace(
    netflow.DIALECT,
    name="nfdump log",
    signature=("sa", "da", "dp"),
    columns={
        "start": ("ts",),
        "end": ("te",),
        "duration": ("td",),
        "src_ip": ("sa",),
        "dst_ip": ("da",),
        "src_port": ("sp",),
        "dst_port": ("dp",),
        "protocol": ("pr",),
        "src_flags": ("flg",),
        "src_packets": ("ipkt",),
        "dst_packets": ("opkt",),
        "src_bytes": ("ibyt",),
        "dst_bytes": ("obyt",),
        "vantage": ("ra",),
        "direction": ("dir",),
        **{role: generic.DIALECT.columns[role] for role in ("label", "sampling")},
    },
)

NEW_FORMAT = replace(
    OLD_FORMAT,
    signature=("firstSeen", "srcAddr", "flows|flags|inPackets"),
    columns=generic.extended(
        {
            "src_flags": ("flags",),
            "src_packets": ("inPackets", "packets"),
            "dst_packets": ("outPackets",),
            "src_bytes": ("inBytes", "bytes"),
            "dst_bytes": ("outBytes",),
            "vantage": ("routerIP",),
            "direction": ("direction",),
        }
    ).columns,
    with_fallbacks=(),
    finish=_finish_new_format,
)
