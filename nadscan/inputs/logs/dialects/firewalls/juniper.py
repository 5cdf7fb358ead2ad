"""Read the session messages of Juniper's SRX, in their structured and their standard form."""

import pyarrow.compute as pc

from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.syntax.key_value import Pairs
from nadscan.inputs.logs.syntax.patterns import Patterns

_EVENT = r"RT_FLOW_SESSION_(?:CREATE|CLOSE|DENY)(?:_LS)?"
_ENDPOINTS = rf"{SRC}/{SRC_PORT}->{DST}/{DST_PORT} "
# Releases differ in what comes before the protocol. After it are the policy and the two zones.
_SESSION = r".*? (?P<protocol>\d+) \S+ \S+ \S+ (?P<session>\d+)"
_COUNTS = " ".join(rf"(?P<{s}_packets>\d+)\((?P<{s}_bytes>\d+)\)" for s in ("src", "dst"))
_STANDARD = (
    rf"session created {_ENDPOINTS}{_SESSION}(?: \S*\(|$)",
    rf"session closed (?P<reason>.*?): {_ENDPOINTS}{_SESSION} {_COUNTS} (?P<duration>\d+)",
    rf"session denied {_ENDPOINTS}.*?\b(?P<protocol>\d+)\({base.ICMP_TYPE}\)",
)
_STRUCTURED = {
    "duration": "elapsed-time",
    "src_ip": "source-address",
    "dst_ip": "destination-address",
    "src_port": "source-port",
    "dst_port": "destination-port",
    "protocol": "protocol-id",
    "icmp_type": "icmp-type",
    "src_packets": "packets-from-client",
    "dst_packets": "packets-from-server",
    "src_bytes": "bytes-from-client",
    "dst_bytes": "bytes-from-server",
    "reason": "reason",
    "session": "session-id-32|session-id",
}


def _prepare(rows: Rows) -> None:
    """Only a denial has an ICMP type, whatever its protocol, and only a close has a duration."""
    others = pc.if_else(rows.is_set("duration"), "close", "create")
    rows.rewrite("action", pc.if_else(rows.is_set("icmp_type"), "deny", others))


DIALECT = base.firewall(
    name="Juniper SRX log",
    signature=("source-address", "protocol-id", "policy-name"),
    lines=(
        Pairs(rf"{_EVENT} \[", lead_in=r"(?:RT_FLOW \S+ )?"),
        Patterns(rf"{_EVENT}: ", *_STANDARD, lead_in=r"(?:RT_FLOW: )?(?:%\w+-\d-)?"),
    ),
    # The standard form's fields are named after their roles.
    columns={role: f"{name}|{role}" for role, name in _STRUCTURED.items()}
    | {"end": "timestamp|time"},
    opening={"action": "create"},
    prepare=_prepare,
)
