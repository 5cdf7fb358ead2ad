"""Convert a log's rows to flow records, in the steps that every dialect shares."""

import re
import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nadscan.core.addresses import is_ipv4
from nadscan.core.flow import COUNT_COLUMNS, NO_TIME, SECOND_US, Array, Flows, Mask, State
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, PROTOCOL_NAMES, SCTP, TCP, UDP
from nadscan.inputs.accounting import LINE_OF_TEXT, NOT_IP, InputReport, quoted
from nadscan.inputs.logs.biflow.sampling import SAMPLED, indicates_sampling
from nadscan.inputs.logs.dialects.base import REQUIRED_ROLES, Dialect, normalise_name
from nadscan.inputs.logs.fields.labels import label_code
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.fields.tcp_flags import tcp_flags
from nadscan.inputs.logs.fields.times import read_times
from nadscan.inputs.logs.records import LogBatch, Times, blank_records

_PROTOCOL_NUMBERS = {name: number for number, name in PROTOCOL_NAMES.items()} | {
    **dict.fromkeys(("icmp", "icmp6", "icmpv6", "ipv6icmp"), ICMP),
    **dict.fromkeys(("rtp", "rtcp", "udt"), UDP),  # Argus names some UDP traffic by its content.
}
_LINK_PROTOCOLS = ("arp", "rarp", "lldp", "llc", "stp", "man")
# Wireshark may write the vendor's name in place of the first three bytes.
_MAC_ADDRESS = re.compile(r"(?i)([0-9a-f]{1,2}[:-]){5}[0-9a-f]{1,2}|\S+_[0-9a-f:]{2,8}")
_STATES = {normalise_name(state.name): int(state) for state in State}
_DURATION_UNITS = {"duration": 1, "duration_ms": 1000, "duration_us": SECOND_US}


class PreparedRows(NamedTuple):
    dialect: Dialect
    rows: Rows
    is_filled: Mask
    labels: Array


def prepare(dialect: Dialect, rows: Rows, report: InputReport) -> PreparedRows:
    """Do the steps that need a log's blocks in order: they may refuse the rest or add labels."""
    is_filled = rows.is_filled()
    dialect.prepare(rows)
    labels = rows.mapped("label", lambda text: label_code(text, report.attack_labels))
    return PreparedRows(dialect, rows, is_filled, labels)


def convert(prepared: PreparedRows) -> tuple[LogBatch, InputReport]:
    """Return the usable rows with their start times, and a report that counts all the others."""
    (dialect, rows, is_filled, labels), report = prepared, InputReport("")
    records = blank_records(rows.count)
    flows, metadata = records.flows, records.metadata
    flows["src_high"], flows["src_low"], has_src = rows.addresses("src_ip")
    flows["dst_high"], flows["dst_low"], has_dst = rows.addresses("dst_ip")
    _fill_protocol_and_ports(flows, rows)
    flows["state"] = rows.mapped("state", lambda text: _STATES.get(normalise_name(text), 0))
    flows["label"] = labels
    for column in COUNT_COLUMNS:
        flows[column] = rows.counts(column)
    for column in {"src_flags", "dst_flags"}.intersection(rows.columns):
        metadata[column] = rows.mapped(column, tcp_flags)
    if "vantage" in rows.columns:
        metadata["vantage"] = rows.mapped("vantage", lambda name: zlib.crc32(name.encode()))
    metadata["line"], metadata["sizes_from"] = rows.line_numbers, dialect.sizes_from
    metadata["is_one_way"] = metadata["is_partial"] = dialect.is_one_way

    # A firewall that gives only one time writes it when the connection ends.
    time_role = "end" if "start" not in rows.columns and "end" in rows.columns else "start"
    times = read_times(rows, time_role)
    flows["duration_s"] = _durations(rows, times if time_role == "start" else None)
    start = times if time_role == "start" else _subtract_seconds(times, flows["duration_s"])
    if "sampling" in rows.columns:
        rows.lose(SAMPLED, rows.mapped("sampling", indicates_sampling))
    dialect.finish(records, rows)
    features = dialect.features(rows) if dialect.features else None

    _check_addresses(rows, has_src, has_dst, times.known)
    usable = _usable_rows(rows, is_filled, (*REQUIRED_ROLES, time_role), report)
    uids = rows.text("uid") if "uid" in rows.columns else None
    properties = dialect.lists_packets, dialect.may_be_sampled, dialect.any_epoch
    return LogBatch(records, start, features, uids, *properties).filter(usable), report


def _fill_protocol_and_ports(flows: Flows, rows: Rows) -> None:
    protocol = rows.mapped("protocol", _protocol)
    flows["protocol"] = np.where((protocol == ICMP) & ~is_ipv4(flows, "src"), ICMPV6, protocol)
    has_ports = np.isin(protocol, (TCP, UDP, SCTP, ICMP, ICMPV6, NO_PROTOCOL))
    for column in ("src_port", "dst_port"):
        flows[column] = rows.ports(column, has_ports)


def _protocol(text: str) -> int:
    if number := re.fullmatch(r"(?:[\w-]+ ?\()?(\d{1,3})(?:[.,]0+|\))?", text):
        return min(int(number[1]), NO_PROTOCOL)
    return _PROTOCOL_NUMBERS.get(normalise_name(text), NO_PROTOCOL)


def _durations(rows: Rows, start: Times | None) -> Array:
    for role, units_per_s in _DURATION_UNITS.items():
        if role in rows.columns:
            return rows.decimals(role, may_be_whole=units_per_s > 1) / units_per_s
    if not start:
        return np.full(rows.count, np.nan)
    end = read_times(rows, "end")
    # Across midnight, the wrong date order can only add weeks, so the shorter span is right.
    spans_us = [
        np.where((first != NO_TIME) & (last >= first), last - first, np.nan)
        for first, last in ((start.day_first, end.day_first), (start.month_first, end.month_first))
    ]
    return np.asarray(np.fmin(*spans_us) / SECOND_US)


def _subtract_seconds(times: Times, seconds: Array) -> Times:
    def shift(times_us: Array) -> Array:
        by_us = np.minimum(np.nan_to_num(seconds) * SECOND_US, np.maximum(times_us, 0))
        return np.asarray(times_us - np.rint(by_us).astype(np.int64))

    return replace(times, day_first=shift(times.day_first), month_first=shift(times.month_first))


def _check_addresses(rows: Rows, has_src: Mask, has_dst: Mask, has_time: Mask) -> None:
    not_ip = rows.mapped("protocol", lambda name: name.lower() in _LINK_PROTOCOLS)
    if not np.all(has_src & has_dst):
        not_ip |= rows.mapped("src_ip", lambda text: bool(_MAC_ADDRESS.fullmatch(text)))
        # A total or a note in a spreadsheet has no time, and fills one address cell at most.
        is_note = ~(has_src | has_dst | has_time | rows.is_lost())
        is_note &= ~(rows.is_set("src_ip") & rows.is_set("dst_ip"))
        rows.skip(LINE_OF_TEXT, is_note & (not rows.are_records))
    rows.skip(NOT_IP, not_ip)
    rows.reject("src_ip", ~has_src)
    rows.reject("dst_ip", ~has_dst)


def _usable_rows(rows: Rows, usable: Mask, essential: tuple[str, ...], report: InputReport) -> Mask:
    """Flag the usable rows. Report each of the others once, under its first reason."""

    def drop(which: Mask) -> Array:
        dropped = np.flatnonzero(usable & which)
        usable[dropped] = False
        return dropped

    for reason, which in rows.skipped:
        report.skip(reason, len(drop(which)))
    for reason, which in rows.lost:
        report.lose_at(reason, rows.line_numbers[drop(which)])
    for role, which, reason in sorted(rows.unreadable, key=lambda bad: bad[0] not in essential):
        affected = drop(which) if role in essential else np.flatnonzero(usable & which)
        if len(affected):
            record = report.lose if role in essential else report.ignore_cells
            cell = quoted(rows.text(role)[affected[0]].as_py())
            record(reason, len(affected), int(rows.line_numbers[affected[0]]), cell)
    return usable
