"""The dialects, and the choice among them by a log's column names."""

from collections.abc import Collection

from nadscan.errors import InputError, OtherZeekLogError
from nadscan.inputs.logs.dialect import REQUIRED_ROLES, Dialect, plain_name
from nadscan.inputs.logs.dialects import argus, cicflowmeter, generic, nctu, netflow, zeek

DIALECTS: tuple[Dialect, ...] = tuple(
    one.DIALECT for one in (zeek, argus, cicflowmeter, netflow, nctu, generic)
)

# Their columns pass for a flow log's, but their rows are not flows.
_LOOKALIKES = {
    ("eventtype", "srcip"): "Suricata's eve.json is not supported. Scan a capture or a Zeek log",
    ("srvcount", "dsthostcount"): "KDD rows are read from a table, not from JSON. Save them as CSV",
    ("no", "info"): "this is Wireshark's packet list, not a flow log. Scan the capture itself",
}


def dialect_of(header: Collection[str]) -> Dialect | None:
    """The dialect that has these columns, or None if they are not a flow log's."""
    names = set(map(plain_name, header))
    for marks, cause in _LOOKALIKES.items():
        if names.issuperset(marks):
            raise InputError(cause)
    for dialect in DIALECTS:
        roles = dialect.roles(header)
        if dialect is zeek.DIALECT and "src_ip" in roles and zeek.is_other_log(names):
            raise OtherZeekLogError
        if names.issuperset(map(plain_name, dialect.marks)) and set(roles) >= set(REQUIRED_ROLES):
            return dialect
    return None


def not_a_flow_log(candidates: Collection[Collection[str]]) -> InputError:
    """Explain what the likeliest of these would-be headers lacks."""
    header = max(candidates, key=lambda names: len(generic.DIALECT.roles(names)), default=())
    roles = generic.DIALECT.roles(header)
    if not header:
        return InputError("neither a pcap or pcapng capture, nor a flow log with a header row")
    missing = [f"{what} ({role})" for role, what in REQUIRED_ROLES.items() if role not in roles]
    found = ", ".join(name.strip()[:30] for name in list(header)[:30])
    return InputError(f"no column for the {' or '.join(missing)}. The columns are: {found}")
