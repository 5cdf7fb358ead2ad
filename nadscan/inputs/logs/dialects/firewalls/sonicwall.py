"""Read the connection and drop messages of SonicWall's firewalls."""

import pyarrow.compute as pc

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.syntax.key_value import Pairs

# Message ids. A web connection has 97 before its 537, or in place of it.
_OPENED, _CLOSED, WEB_HIT = "98$", "(537|97)$", "97$"


def _prepare(rows: Rows) -> None:
    """An endpoint is address:port:interface:name."""
    for side in ("src", "dst"):
        parts = pc.extract_regex(rows.text(f"{side}_ip"), r"^(?P<ip>[^:]*):?(?P<port>\d*)")
        address, port = parts.flatten()
        rows.rewrite(f"{side}_ip", pc.coalesce(rows.text(f"{side}_ipv6"), address))
        rows.rewrite(f"{side}_port", port)
    is_dropped = rows.matches("message", ".*(dropped|denied$)") | rows.matches("verdict", "drop")
    is_dropped |= rows.matches("event", "3[678]$")
    # An alert names a packet too, but that has a message of its own.
    is_dropped &= rows.is_set("protocol") & ~rows.matches("event", _CLOSED)
    rows.rewrite("event", "drop", where=is_dropped)
    rows.rewrite("action", rows.text("event"))


DIALECT = base.firewall(
    name="SonicWall log",
    signature=("sn", "fw", "pri", "m"),
    lines=(Pairs(r"\bid=\S+ +sn=\w+ +time="),),
    columns={
        "end": "time",
        "duration_ms": "cdur",
        "src_ip": "src",
        "dst_ip": "dst",
        "src_ipv6": "srcV6",
        "dst_ipv6": "dstV6",
        "protocol": "proto",
        "icmp_type": "type",
        "icmp_code": "icmpCode",
        "src_packets": "spkt",
        "dst_packets": "rpkt",
        "src_bytes": "sent",
        "dst_bytes": "rcvd",
        "event": "m",
        "message": "msg",
        "verdict": "fw_action",
    },
    other_records={"event": f"(?!{_OPENED}|{_CLOSED}|drop)"},
    opening={"event": _OPENED},
    interim={"event": WEB_HIT},
    prepare=_prepare,
)
