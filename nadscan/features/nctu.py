"""Compute the `nctu` schema: a firewall session and twelve counters, as in ZYELL-NCTU NetTraffic.

The sizes of that data set's windows are not published, so counters computed here differ from a
file's own. They also have different names, so that a model can ask for one kind or the other.
"""

import numpy as np

from nadscan.core.addresses import is_group_address
from nadscan.core.dataset_columns import NCTU_COMPUTED_NAMES
from nadscan.core.flow import NO_PORT, SECOND_US, Flows, copy_flows, is_icmp
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL
from nadscan.core.table import Category, Column, Table
from nadscan.features import window
from nadscan.features.keys import Keys

_SHORT_S, _LONG_S, _LAST_FLOWS = 2, 60, 100

# Each counter's group key, and the key whose distinct values it counts. With (), it counts flows.
_COUNTERS = {
    "cnt_dst": (("src",), ("dst",)),
    "cnt_src": (("dst",), ("src",)),
    "cnt_serv_src": (("src", "dst_port"), ()),
    "cnt_serv_dst": (("dst", "src_port"), ()),
}
_APPS = {
    21: "ftp",
    22: "ssh",
    23: "telnet",
    25: "smtp",
    53: "domain",
    67: "bootps",
    80: "http",
    110: "pop3",
    123: "ntp",
    137: "netbios-ns",
    138: "netbios-dgm",
    139: "netbios-ssn",
    143: "imap",
    161: "snmp",
    389: "ldap",
    443: "https",
    445: "microsoft-ds",
    514: "syslog",
    993: "imaps",
    995: "pop3s",
    1433: "ms-sql-s",
    3306: "mysql",
    3389: "ms-wbt-server",
}
_PROTOCOLS = [str(ICMP if number == ICMPV6 else number) for number in range(NO_PROTOCOL)] + [""]


def compute(flows: Flows) -> Table:
    """`flows` must be all of an input's flows, in order of time."""
    flows = copy_flows(flows)
    for column in ("src_port", "dst_port"):
        flows[column][is_icmp(flows)] = 0
    numeric = {
        "spt": np.where(flows["src_port"] == NO_PORT, np.nan, flows["src_port"]),
        "dpt": np.where(flows["dst_port"] == NO_PORT, np.nan, flows["dst_port"]),
        "duration": np.floor(flows["duration_s"]),
        "out (bytes)": flows["src_bytes"],
        "in (bytes)": flows["dst_bytes"],
        "to_broadcast": is_group_address(flows, "dst"),  # Not in the files, but it reveals smurf.
    }
    columns: dict[str, Column] = {name: each.astype(np.float64) for name, each in numeric.items()}
    columns["proto"] = Category.of(_PROTOCOLS, flows["protocol"])
    columns[NCTU_COMPUTED_NAMES["app"]] = _apps(flows)

    # Use whole seconds, as the data set's files have no finer times.
    seconds, rows = flows["start_us"] // SECOND_US, np.arange(len(flows))
    spans = {"": (seconds, _SHORT_S), "_slow": (seconds, _LONG_S), "_conn": (rows, _LAST_FLOWS)}
    keys, no_flags = Keys(flows), np.zeros(len(flows), np.int8)
    for name, (group, value) in _COUNTERS.items():
        for suffix, (clock, span) in spans.items():
            found = window.slide(clock, span, keys[group], keys[(*group, *value)], no_flags)
            statistic = window.DISTINCT if value else window.FLOWS
            columns[NCTU_COMPUTED_NAMES[name + suffix]] = found[statistic].copy()
    return Table(columns)


def _apps(flows: Flows) -> Category:
    by_port = [_APPS.get(port, "others") for port in range(1 << 16)]
    codes = np.where(is_icmp(flows), len(by_port), flows["dst_port"])
    return Category.of([*by_port, "icmp", "others"], codes)  # NO_PORT takes the last.
