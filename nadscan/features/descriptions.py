"""Describe the value of a `behaviour` feature in an operator's words."""

import re
from collections.abc import Mapping

from nadscan.core.formatting import format_bytes, format_duration
from nadscan.features.behaviour import RATIOS

# The text for a value of 1, and the text for 0.
_BOOLEAN = {
    "is_tcp": ("TCP", "not TCP"),
    "is_udp": ("UDP", "not UDP"),
    "is_icmp_question": ("a ping", "not a ping"),
    "is_tunnel": ("a tunnel", "not a tunnel"),
    "to_group": ("to a broadcast or multicast address", "to a single host"),
    "to_service_port": ("to a well-known port", "to an uncommon port"),
    "to_everyday_port": ("to DNS, NTP or the web", "not to DNS, NTP or the web"),
    "to_remote_access_port": ("to a remote-access port", "not to a remote-access port"),
    "to_file_sharing_port": ("to an SMB port", "not to an SMB port"),
    "to_mail_port": ("to a mail port", "not to a mail port"),
    "to_database_port": ("to a database port", "not to a database port"),
    "to_quiet_port": ("to a port that is not used for streaming", "to a streaming port"),
    "to_client_port": ("to an ephemeral port", "not to an ephemeral port"),
    "from_service_port": ("from a well-known port", "not from a well-known port"),
    "is_failed_attempt": ("refused or ignored", "accepted"),
    "src_sent_no_bytes": ("no data sent", "data sent"),
    "unanswered": ("failed or carried no data", "answered"),
    "is_short_login": ("a short login", "not a short login"),
    "is_amplified": ("an amplified reply", "no amplified reply"),
}

# N is the value as a number, P as a percentage, B as bytes and T as a time.
_PER_FLOW = {
    "src_packets": "packets sent: {N}",
    "dst_packets": "packets received: {N}",
    "src_bytes_per_packet": "{B} per packet sent",
    "dst_bytes_per_packet": "{B} per packet received",
    "src_packets_per_s": "packets sent per second: {N}",
    "dst_packets_per_s": "packets received per second: {N}",
    "src_bytes": "{B} sent",
    "dst_bytes": "{B} received",
    "duration_s": "lasted {T}",
    "amplification": "the reply was {N} times the size of the request",
    "dst_port": "port {N} is rare on this network",
}

# The keys are counter and statistic. W is the window, and S a share of the flows in it.
_COUNTERS = {
    "ports_flows": "{N} flows to this host in {W}",
    "ports_distinct": "tried {N} ports of this host in {W}",
    "ports_share": "{S} to this host in {W} failed or carried no data",
    "ports_marked": "{N} ports refused or did not answer within {W}",
    "ports_per_flow": "{S} in {W} went to a new port",
    "services_marked": "{N} well-known ports refused or did not answer within {W}",
    "hosts_flows": "{N} flows to this port in {W}",
    "hosts_distinct": "tried the same service on {N} hosts in {W}",
    "hosts_share": "{S} to this service in {W} failed or carried no data",
    "hosts_marked": "{N} hosts refused or did not answer within {W}",
    "hosts_per_flow": "{S} in {W} went to a new host",
    "hosts_per_peer": "tried the same service on {P} of the hosts that it contacted in {W}",
    "neighbours_distinct": "tried {N} hosts of one subnet in {W}",
    "neighbours_marked": "{N} hosts of one subnet refused or did not answer within {W}",
    "neighbours_per_host": "{P} of the hosts that it tried in {W} are in one subnet",
    "peers_distinct": "contacted {N} hosts in {W}",
    "peers_share": "{S} from this source in {W} failed or carried no data",
    "clients_flows": "this service got {N} flows in {W}",
    "clients_distinct": "{N} sources reached this service in {W}",
    "clients_share": "{S} to this service in {W} failed or carried no data",
    "clients_marked": "{N} sources got no data from this service in {W}",
    "visitors_flows": "the target got {N} flows in {W}",
    "visitors_distinct": "{N} sources reached the target in {W}",
    "visitors_share": "{S} to the target in {W} failed or carried no data",
    "visitors_marked": "{N} sources got no data from the target in {W}",
    "visitors_per_flow": "{S} in {W} came from a new source",
    "repeats_flows": "{N} connections to one service in {W}",
    "repeats_share": "{S} to one service in {W} failed or carried no data",
    "logins_count": "{N} short logins in {W}",
    "logins_share": "{S} to this service in {W} were short logins",
    "alike_flows": "{N} connections of the same size in {W}",
    "alike_per_flow": "{S} in {W} had the same size",
    "unasked_share": "{S} in {W} were replies with no request",
    "unasked_marked": "{N} hosts sent replies that were not requested in {W}",
    "copies_flows": "{N} flows of the same size in {W}",
    "copies_per_flow": "{S} in {W} had the same size",
    "echoes_flows": "the target sent or received {N} flows in {W}",
    "echoes_count": "{N} flows of amplified replies in {W}",
    "echoes_marked": "{N} hosts sent amplified replies in {W}",
    "echoes_share": "{S} in {W} were amplified replies",
}
_COUNTER_NAME = re.compile(r"(\w+)_(\d{1,9})s_(\w+)")
_ONE_PLURAL = re.compile(r"\b(?<!,)1 ((?:[\w-]+ )?(?:flow|port|host|source|connection|login))s\b")
_MIN_FLOWS = 5
_SPANS = {"3600": "an hour", "900": "15 minutes", "60": "a minute"}


def describe_feature(feature: str, row: Mapping[str, float]) -> str:
    """Return a text such as "tried 412 ports of this host in a minute", or else name and value.

    `row` has all of the flow's features.
    """
    value, form, window = row[feature], _PER_FLOW.get(feature), ""
    if feature in _BOOLEAN:
        return _BOOLEAN[feature][not value]
    if parts := _COUNTER_NAME.fullmatch(feature):
        counter, span_s, statistic = parts.groups()
        form, window = _COUNTERS.get(f"{counter}_{statistic}"), _SPANS.get(span_s, f"{span_s} s")
    if not form:
        return f"{feature} = {value:g}"
    text = form.format(
        N=f"{value:.0f}" if feature == "dst_port" else f"{value:,.0f}",
        P=_percent(value),
        S=_share_of_flows(value, _total(feature, row)),
        B=format_bytes(value),
        T=format_duration(value),
        W=window,
    )
    return _ONE_PLURAL.sub(r"1 \1", text)


def is_no_reason(feature: str, row: Mapping[str, float]) -> bool:
    """The protocol, a share of very few flows, and ICMP's "ports" do not explain an incident."""
    if feature in ("is_tcp", "is_udp", "is_icmp_question"):
        return True
    is_share = feature in RATIOS or feature.endswith("_share")
    has_no_ports = row.get("is_tcp") == 0 == row.get("is_udp")
    count = _total(feature, row) or row.get(feature.replace("_share", "_distinct"), _MIN_FLOWS)
    is_of_few = is_share and count < _MIN_FLOWS
    return is_of_few or (has_no_ports and feature.startswith("ports_"))


def _total(feature: str, row: Mapping[str, float]) -> float | None:
    """Return the count that a share or a ratio is taken of."""
    whole = RATIOS[feature][1] if feature in RATIOS else f"{feature.rpartition('_')[0]}_flows"
    return row.get(whole)


def _percent(share: float) -> str:
    """A share below 1 is never rounded up to 100%."""
    return "all" if share >= 1 else f"{min(share, 0.99):.0%}"


def _share_of_flows(share: float, total: float | None) -> str:
    if not total or total < 2:
        return "all flows" if share >= 1 else f"{_percent(share)} of the flows"
    return f"all {total:,.0f} flows" if share >= 1 else f"{_percent(share)} of {total:,.0f} flows"
