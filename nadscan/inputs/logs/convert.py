"""Rows to flows: the conversion that every dialect shares."""

import re

import numpy as np

from nadscan.addresses import is_ipv4
from nadscan.flow import (
    COUNT_COLUMNS,
    ICMP,
    ICMPV6,
    NO_PROTOCOL,
    NO_TIME,
    PROTOCOL_NAMES,
    SCTP,
    SECOND_US,
    TCP,
    UDP,
    Array,
    Flows,
    Label,
    Mask,
    State,
    blank_flows,
)
from nadscan.inputs.logs.dates import Batch, Times
from nadscan.inputs.logs.dialect import REQUIRED_ROLES, Dialect, plain_name
from nadscan.inputs.logs.rows import Rows
from nadscan.inputs.logs.times import read_times
from nadscan.inputs.report import OTHER_ZEEK_RECORD, InputReport

_PROTOCOL_NUMBERS = {name: number for number, name in PROTOCOL_NAMES.items()} | {
    **dict.fromkeys(("icmp", "icmp6", "icmpv6", "ipv6icmp"), ICMP),
    **dict.fromkeys(("rtp", "rtcp", "udt"), UDP),  # Argus names some UDP traffic by its content.
}
_LINK_PROTOCOLS = ("arp", "rarp", "lldp", "llc", "stp", "man")
_MAC_ADDRESS = re.compile(r"([0-9a-fA-F]{1,2}[:-]){5}[0-9a-fA-F]{1,2}")
_HARMLESS_LABEL = re.compile(r"(?i)(flow=)?(from-)?(benign|normal|harmless)\b")
_STATES = {plain_name(state.name): int(state) for state in State}
_ESSENTIAL = (*REQUIRED_ROLES, "start")
_DURATION_UNITS = {"duration": 1, "duration_ms": 1000, "duration_us": SECOND_US}


def convert(dialect: Dialect, rows: Rows, report: InputReport) -> Batch:
    """The usable rows as flows, and their start times. Every other row goes into the report."""
    flows = blank_flows(rows.count)
    flows["src_high"], flows["src_low"], has_source = rows.addresses("src_ip")
    flows["dst_high"], flows["dst_low"], has_target = rows.addresses("dst_ip")
    _fill_protocol_and_ports(flows, rows)
    flows["state"] = rows.mapped("state", lambda text: _STATES.get(plain_name(text), 0))
    flows["label"] = rows.mapped("label", _label)
    for column in COUNT_COLUMNS:
        flows[column] = rows.counts(column)
    start = read_times(rows, "start")
    flows["duration_s"] = _durations(rows, start)
    dialect.finish(flows, rows)
    features = dialect.features(rows) if dialect.features else None

    usable = _account(rows, has_source, has_target, report)
    return Batch(flows, start, dialect.any_epoch, features).only(usable)


def _fill_protocol_and_ports(flows: Flows, rows: Rows) -> None:
    protocol = rows.mapped("protocol", _protocol)
    flows["protocol"] = np.where((protocol == ICMP) & ~is_ipv4(flows, "src"), ICMPV6, protocol)
    has_ports = np.isin(protocol, (TCP, UDP, SCTP, ICMP, ICMPV6, NO_PROTOCOL))
    for column in ("src_port", "dst_port"):
        flows[column] = rows.ports(column, has_ports)


def _protocol(text: str) -> int:
    if number := re.fullmatch(r"(?:[\w-]+ ?\()?(\d{1,3})(?:[.,]0+|\))?", text):
        return min(int(number[1]), NO_PROTOCOL)
    return _PROTOCOL_NUMBERS.get(plain_name(text), NO_PROTOCOL)


def _label(text: str) -> int:
    if not text or text.lower() == "no label":  # CICFlowMeter's placeholder.
        return Label.NONE
    return Label.HARMLESS if _HARMLESS_LABEL.match(text) else Label.OTHER


def _durations(rows: Rows, start: Times) -> Array:
    for role, per_second in _DURATION_UNITS.items():
        if role in rows.columns:
            return (rows.decimals(role) if per_second == 1 else rows.counts(role)) / per_second
    end = read_times(rows, "end")
    # Across midnight, the wrong order of day and month can only make a flow weeks longer.
    spans_us = [
        np.where((first != NO_TIME) & (last >= first), last - first, np.nan)
        for first, last in ((start.day_first, end.day_first), (start.month_first, end.month_first))
    ]
    return np.asarray(np.fmin(*spans_us) / SECOND_US)


def _account(rows: Rows, has_source: Mask, has_target: Mask, report: InputReport) -> Mask:
    """Which rows are usable. Each of the others is counted once, under its first reason."""
    usable: Mask = np.logical_or.reduce([rows.is_set(role) for role in rows.columns])

    def drop(which: Mask) -> Array:
        dropped = np.flatnonzero(usable & which)
        usable[dropped] = False
        return dropped

    is_other_log = rows.mapped("log", lambda log: plain_name(log)[:4] not in ("", "conn"))
    is_other_log |= rows.is_set("uid") & ~(
        rows.is_set("state") | rows.is_set("src_packets") | rows.is_set("src_bytes")
    )
    report.skip(OTHER_ZEEK_RECORD, len(drop(is_other_log)))
    not_ip = rows.mapped("protocol", lambda name: name.lower() in _LINK_PROTOCOLS)
    if not np.all(has_source & has_target):
        not_ip |= rows.mapped("src_ip", lambda text: bool(_MAC_ADDRESS.fullmatch(text)))
        # A total or a remark in a spreadsheet fills a few cells, and neither address.
        is_remark = ~has_source & ~rows.is_set("dst_ip") & ~rows.is_set("dst_port")
        report.skip("line of text", len(drop(is_remark)))
    report.skip("not IP", len(drop(not_ip)))
    rows.reject("src_ip", ~has_source)
    rows.reject("dst_ip", ~has_target)
    for role, which, reason in sorted(rows.unreadable, key=lambda one: one[0] not in _ESSENTIAL):
        affected = drop(which) if role in _ESSENTIAL else np.flatnonzero(usable & which)
        if len(affected):
            record = report.lose if role in _ESSENTIAL else report.ignore_cells
            record(reason, len(affected), rows.text(role)[affected[0]].as_py() or "")
    return usable
