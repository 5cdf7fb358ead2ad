"""Declare a firewall's dialect, with the conventions that most of them share."""

from collections.abc import Iterable
from functools import partial

from nadscan.core.flow import State
from nadscan.core.protocols import TCP
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import FROM_IP, Records, header_bytes

# Pieces of regular expressions, whose groups are named after their roles.
SRC, DST = (rf"(?P<{side}_ip>[\da-fA-F.:]+)" for side in ("src", "dst"))
SRC_PORT, DST_PORT = (rf"(?P<{side}_port>\d+)" for side in ("src", "dst"))
ICMP_TYPE, ICMP_CODE = (rf"(?P<icmp_{part}>\d+)" for part in ("type", "code"))

# Where only a rule's name or prefix gives the verdict. UniFi and EdgeOS end theirs with -D or -R.
BLOCKING_PREFIX = r".*((?<!un)block|drop(?![bl])|reject|den[yi]|discard|-[DR](-\d+)?\])"


def named_as_roles(roles: str | Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the columns of a dialect whose fields are named after their roles."""
    return {role: (role,) for role in (roles.split() if isinstance(roles, str) else roles)}


def finish(records: Records, rows: Rows) -> None:
    flows = records.flows
    corrections.correct_counts(flows, rows)
    corrections.read_icmp(flows, rows)  # A firewall's ICMP ports are ids, not types.
    # A lone answer is a reset if the firewall says so, or if it lacks the options of a SYN-ACK.
    is_bare = flows["dst_bytes"] == records.metadata["sizes_from"] + header_bytes(flows)
    is_reset = is_bare | rows.matches("reason", r".*(rst|reset)")
    is_attempt = (flows["src_packets"] == 1) & (flows["dst_packets"] == 1)
    flows["state"][(flows["protocol"] == TCP) & is_attempt & is_reset] = State.REJ


# Rows on ICMP have no ports, so none are required.
firewall = partial(Dialect, finish=finish, required=("src_ip", "dst_ip"), sizes_from=FROM_IP)
