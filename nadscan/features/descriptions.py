"""Describe the value of a `behaviour` feature in an operator's words."""

import re

from nadscan.core.formatting import format_bytes, format_duration

# The text for a value of 1, and the text for 0.
_BOOLEAN = {
    "is_tcp": ("TCP", "not TCP"),
    "is_udp": ("UDP", "not UDP"),
    "is_icmp_question": ("a ping", "not a ping"),
    "is_tunnel": ("a tunnel", "not a tunnel"),
    "to_group": ("to a group address", "to a single host"),
    "to_service_port": ("to a server's port", "to an uncommon port"),
    "to_everyday_port": ("to DNS, NTP or the web", "not to DNS, NTP or the web"),
    "to_remote_access_port": ("to a remote-access port", "not to a remote-access port"),
    "to_file_sharing_port": ("to an SMB port", "not to an SMB port"),
    "to_mail_port": ("to a mail port", "not to a mail port"),
    "to_database_port": ("to a database port", "not to a database port"),
    "to_quiet_port": ("to a port that takes no streams", "to a port that may take streams"),
    "to_client_port": ("to a client's port", "not to a client's port"),
    "from_service_port": ("from a server's port", "from a client's port"),
    "is_failed_attempt": ("refused or ignored", "accepted"),
    "src_sent_no_bytes": ("no data sent", "data sent"),
    "unanswered": ("no useful answer", "answered"),
    "is_short_login": ("a short login", "not a short login"),
    "is_amplified": ("an outsized reply", "no outsized reply"),
}

# N is the value as a number, P as a percentage, B as bytes and T as a time.
_PER_FLOW = {
    "src_packets": "packets sent: {N}",
    "dst_packets": "packets received: {N}",
    "src_bytes_per_packet": "{B} a packet sent",
    "dst_bytes_per_packet": "{B} a packet received",
    "src_packets_per_s": "packets sent a second: {N}",
    "dst_packets_per_s": "packets received a second: {N}",
    "src_bytes": "{B} sent",
    "dst_bytes": "{B} received",
    "duration_s": "lasted {T}",
    "amplification": "reply {N} times the request",
    "dst_port": "port {N} is rare here",
}

# The keys are counter and statistic. The window's length is appended to the text.
_COUNTERS = {
    "ports_flows": "{N} flows to this host",
    "ports_distinct": "{N} ports of this host",
    "ports_share": "{P} of flows to this host in vain",
    "ports_marked": "{N} ports tried in vain",
    "ports_per_flow": "{P} of flows to a new port",
    "services_marked": "{N} server ports tried in vain",
    "hosts_flows": "{N} flows to this service",
    "hosts_distinct": "{N} hosts on this service",
    "hosts_share": "{P} of flows to this service in vain",
    "hosts_marked": "{N} hosts tried in vain",
    "hosts_per_flow": "{P} of flows to a new host",
    "hosts_per_peer": "{P} of peers on this one service",
    "neighbours_distinct": "{N} hosts of one subnet",
    "neighbours_marked": "{N} hosts of one subnet tried in vain",
    "neighbours_per_host": "{P} of hosts in one subnet",
    "peers_distinct": "{N} hosts contacted",
    "peers_share": "{P} of the source's flows in vain",
    "clients_flows": "{N} flows at this service",
    "clients_distinct": "{N} sources at this service",
    "clients_share": "{P} of flows at this service in vain",
    "clients_marked": "{N} sources in vain at this service",
    "visitors_flows": "{N} flows at the target",
    "visitors_distinct": "{N} sources at the target",
    "visitors_share": "{P} of flows at the target in vain",
    "visitors_marked": "{N} sources in vain at the target",
    "visitors_per_flow": "{P} of flows from a new source",
    "repeats_flows": "{N} connections to one service",
    "repeats_share": "{P} of connections to one service in vain",
    "logins_count": "{N} short logins",
    "logins_share": "{P} of connections were short logins",
    "alike_flows": "{N} connections of the same size",
    "alike_per_flow": "{P} of connections of the same size",
    "unasked_share": "{P} of flows held only replies",
    "unasked_marked": "{N} hosts replied unasked",
    "copies_flows": "{N} flows of one size",
    "copies_per_flow": "{P} of flows of one size",
    "echoes_flows": "{N} flows to the receiver",
    "echoes_count": "{N} flows of outsized replies",
    "echoes_marked": "outsized replies from {N} hosts",
    "echoes_share": "{P} of flows held outsized replies",
}
_COUNTER_NAME = re.compile(r"(\w+)_(\d{1,9})s_(\w+)")
_SPANS = {"3600": "an hour", "900": "15 min"}


def describe_feature(feature: str, value: float) -> str:
    """Return a text such as "412 ports of this host in 60 s", or else the name and value."""
    if feature in _BOOLEAN:
        return _BOOLEAN[feature][not value]
    form = _PER_FLOW.get(feature)
    if (parts := _COUNTER_NAME.fullmatch(feature)) and f"{parts[1]}_{parts[3]}" in _COUNTERS:
        span = _SPANS.get(parts[2], f"{parts[2]} s")
        form = f"{_COUNTERS[f'{parts[1]}_{parts[3]}']} in {span}"
    if not form:
        return f"{feature} = {value:g}"
    number = f"{value:.0f}" if feature == "dst_port" else f"{value:,.0f}"
    text = form.format(N=number, P=f"{value:.0%}", B=format_bytes(value), T=format_duration(value))
    return re.sub(
        r"\b(?<!,)1 ((?:\w+ )?(?:flow|port|host|source|connection|login))s\b", r"1 \1", text
    )
