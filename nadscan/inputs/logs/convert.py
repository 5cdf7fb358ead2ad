"""Convert a log's rows to flow records, in the steps that every dialect shares."""

import re
import zlib
from collections.abc import Sequence
from datetime import tzinfo
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nadscan.core.addresses import UNSPECIFIED, address_text, is_ipv4
from nadscan.core.flow import COUNT_COLUMNS, Array, Flows, Mask, State, has_reply, is_sampled
from nadscan.core.protocols import ICMP, ICMPV6, NO_PROTOCOL, PROTOCOL_NAMES, SCTP, TCP, UDP
from nadscan.inputs.accounting import LINE_OF_TEXT, NOT_IP, OTHER_RECORD, InputReport, quoted
from nadscan.inputs.logs.biflow.sampling import BLIND_SPOT, read_rates
from nadscan.inputs.logs.dialects.base import REQUIRED_ROLES, Dialect, Row, normalise_name
from nadscan.inputs.logs.fields.events import read_events, read_logged_names
from nadscan.inputs.logs.fields.flow_times import read_starts
from nadscan.inputs.logs.fields.labels import label_code
from nadscan.inputs.logs.fields.rows import CELL_UNREADABLE, ROW_LOST, ROW_SKIPPED, Rows
from nadscan.inputs.logs.fields.tcp_flags import tcp_flags
from nadscan.inputs.logs.records import ABSOLUTE, LogBatch, Records, Times, blank_records
from nadscan.inputs.logs.time_rules import utc_offsets_us
from nadscan.inputs.names.sightings import Sightings
from nadscan.inputs.options import ReadOptions

_PROTOCOL_NUMBERS = {name: number for number, name in PROTOCOL_NAMES.items()} | {
    **dict.fromkeys(("icmp", "icmp6", "icmpv6", "ipv6icmp"), ICMP),
    "t": TCP,
    "u": UDP,  # Azure
    **dict.fromkeys(("rtp", "rtcp", "udt"), UDP),  # Argus names some UDP traffic by its content.
}
_MAX_PACKET_BYTES = 1 << 19  # With offloading, Linux may count this much as one packet.
_LINK_PROTOCOLS = ("arp", "rarp", "lldp", "llc", "stp", "man")
# Wireshark may write the vendor's name in place of the first three bytes.
_MAC_ADDRESS = re.compile(r"(?i)([0-9a-f]{1,2}[:-]){5}[0-9a-f]{1,2}|\S+_[0-9a-f:]{2,8}")
_STATES = {normalise_name(state.name): int(state) for state in State}


class PreparedRows(NamedTuple):
    dialect: Dialect
    rows: Rows
    is_filled: Mask
    labels: Array
    options: ReadOptions


class Converted(NamedTuple):
    batch: LogBatch  # The usable rows.
    sightings: Sightings | None
    report: InputReport  # On the rows that were left out.


def prepare(
    dialect: Dialect, rows: Rows, options: ReadOptions, report: InputReport
) -> PreparedRows:
    """Do the steps that must see a log's blocks in order. The others can run in threads."""
    is_filled = rows.is_filled()
    dialect.prepare(rows)
    if dialect.is_name_log:
        rows.fill("dst_ip", pa.repeat(address_text(UNSPECIFIED), rows.count))
    labels = rows.mapped("label", lambda text: label_code(text, report.attack_labels))
    return PreparedRows(dialect, rows, is_filled, labels, options)


def convert(prepared: PreparedRows) -> Converted:
    return convert_several(prepared)[0]


def convert_several(prepared: PreparedRows) -> list[Converted]:
    """Return a result for each block that the rows were joined from. The first has all names."""
    dialect, rows, is_filled, labels, options = prepared
    records = blank_records(rows.count)
    flows = records.flows
    flows["src_high"], flows["src_low"], has_src = rows.addresses("src_ip")
    flows["dst_high"], flows["dst_low"], has_dst = rows.addresses("dst_ip")
    _fill_protocol_and_ports(flows, rows)
    flows["state"] = rows.mapped("state", lambda text: _STATES.get(normalise_name(text), 0))
    flows["label"] = labels
    for column in COUNT_COLUMNS:
        flows[column] = rows.counts(column)
    _fill_metadata(records, rows, dialect)
    _apply_rules(records, rows, dialect)
    starts, time_roles = read_starts(records, rows)
    read_rates(flows, rows, options.sampling)
    has_hosts = has_src & has_dst
    sightings = read_events(flows, rows, starts, has_hosts) if dialect.has_protocols else None
    dialect.finish(records, rows)
    if dialect.is_name_log:
        records.metadata["vantage"] = 0  # Rows without ports would look like duplicates.
        sightings = read_logged_names(flows, rows, _in_utc(starts, options.zone), has_src)
    _correct_counts(flows, rows)
    features = dialect.features(rows) if dialect.features else None

    _check_addresses(rows, has_src, has_dst, starts.known)
    uids = rows.text("uid") if "uid" in rows.columns else None
    lists_packets = dialect.row is Row.PACKET and features is not None
    properties = lists_packets, dialect.may_be_sampled, dialect.any_epoch
    batch = LogBatch(records, starts, features, uids, rows.marks, *properties)
    results, are_sampled = list[Converted](), is_sampled(flows)
    essential = *REQUIRED_ROLES, *time_roles
    for first, end in pairwise([0, *accumulate(rows.block_sizes)]):
        report = InputReport("", assumed_years=rows.assumed_years)
        usable = _usable(rows, first + np.flatnonzero(is_filled[first:end]), essential, report)
        report.blind_spots |= {BLIND_SPOT} if are_sampled[usable].any() else set()
        report.blocked = int(np.count_nonzero(rows.is_blocked[usable]))
        report.passed = len(usable) - report.blocked
        results.append(Converted(batch.take(usable), None if results else sightings, report))
    return results


def _correct_counts(flows: Flows, rows: Rows) -> None:
    """Discard sizes that the packets cannot have held, and count a repeated message each time."""
    packets = flows["src_packets"] + np.nan_to_num(flows["dst_packets"])
    for size in (flows["src_bytes"], flows["dst_bytes"]):
        size[(packets > 0) & (size > _MAX_PACKET_BYTES * packets)] = np.nan
    for column in COUNT_COLUMNS if "repeats" in rows.columns else ():
        flows[column] *= np.fmax(rows.counts("repeats"), 1)


def _in_utc(times: Times, zone: tzinfo) -> Array:
    """Logs of names spell out their months, so the order of day and month is known."""
    times_us = times.day_first.copy()
    if len(local := np.flatnonzero(times.known & (times.forms != ABSOLUTE))):
        times_us[local] -= utc_offsets_us(times_us[local], zone, fold=0)
    return times_us


def _fill_metadata(records: Records, rows: Rows, dialect: Dialect) -> None:
    flows, metadata = records.flows, records.metadata
    for column in {"src_flags", "dst_flags"}.intersection(rows.columns):
        metadata[column] = rows.mapped(column, tcp_flags)
        flows["protocol"][(flows["protocol"] == NO_PROTOCOL) & (metadata[column] > 0)] = TCP
    for role in {"vantage", "device"}.intersection(rows.columns):
        metadata["vantage"] ^= rows.mapped(role, lambda t: zlib.crc32(t.encode())).astype("u4")
    if "direction" in rows.columns:
        metadata["vantage"] += rows.ids("direction") + rows.is_set("direction")
    for column, table in (("session", metadata), ("tenant", flows)):
        if column in rows.columns:
            table[column] = rows.ids(column)
    metadata["line"], metadata["sizes_from"] = rows.line_numbers, dialect.sizes_from
    metadata["is_one_way"] = metadata["is_partial"] = dialect.row is not Row.SESSION
    if dialect.row is Row.PACKET:
        metadata["is_packet"], flows["src_packets"] = True, 1


def _apply_rules(records: Records, rows: Rows, dialect: Dialect) -> None:
    """Sort the rows into other records, blocked traffic, and sessions that have only begun."""
    for role, pattern in dialect.other_records.items():
        rows.skip(OTHER_RECORD, rows.matches(role, pattern))
    if dialect.has_other_events:
        rows.skip(OTHER_RECORD, rows.has_no_hosts())
    if "action" in rows.columns:
        rows.is_blocked = rows.matches("action", dialect.blocked)
    records.metadata["is_directed"] = rows.is_blocked | dialect.states_direction
    for role, pattern in dialect.interim.items():
        records.metadata["is_interim"] |= rows.matches(role, pattern)
    for role, pattern in dialect.opening.items():
        records.metadata["is_interim"] |= (is_opening := rows.matches(role, pattern))
        is_waiting = is_opening & ~rows.is_blocked & ~has_reply(records.flows)
        for column in COUNT_COLUMNS:  # The counts so far say nothing of the connection.
            records.flows[column][is_waiting] = np.nan


def _fill_protocol_and_ports(flows: Flows, rows: Rows) -> None:
    protocol = rows.mapped("protocol", _protocol)
    flows["protocol"] = np.where((protocol == ICMP) & ~is_ipv4(flows, "src"), ICMPV6, protocol)
    has_ports = np.isin(protocol, (TCP, UDP, SCTP, ICMP, ICMPV6, NO_PROTOCOL))
    for column in ("src_port", "dst_port"):
        flows[column] = rows.ports(column, has_ports)


def _protocol(text: str) -> int:
    if number := re.fullmatch(r"(?:[\w-]+ ?\()?(\d{1,3})(?:[.,]0+|\))?", text):
        return min(int(number[1]), NO_PROTOCOL)
    name = re.sub(r"(?i)^(tcp|udp|icmp)/.*", r"\1", text)  # As in tcp/https.
    return _PROTOCOL_NUMBERS.get(normalise_name(name), NO_PROTOCOL)


def _check_addresses(rows: Rows, has_src: Mask, has_dst: Mask, has_time: Mask) -> None:
    not_ip = rows.mapped("protocol", lambda name: name.lower() in _LINK_PROTOCOLS)
    if not np.all(has_src & has_dst):
        not_ip |= rows.mapped("src_ip", lambda text: bool(_MAC_ADDRESS.fullmatch(text)))
        # A total or a note in a spreadsheet has no time, and fills one address cell at most.
        lost = [fault.which for fault in rows.faults if fault.effect == ROW_LOST]
        is_note = ~np.any([has_src, has_dst, has_time, *lost], axis=0)
        is_note &= ~(rows.is_set("src_ip") & rows.is_set("dst_ip"))
        rows.skip(LINE_OF_TEXT, is_note & (not rows.are_records))
    rows.skip(NOT_IP, not_ip)
    rows.reject("src_ip", ~has_src)
    rows.reject("dst_ip", ~has_dst)


def _usable(rows: Rows, usable: Array, essential: Sequence[str], report: InputReport) -> Array:
    """Return those of these rows that are usable. Report each other one by its first fault."""
    faults = sorted(rows.faults, key=lambda fault: (fault.effect, fault.role not in essential))
    for effect, reason, role, which in faults:
        if not len(affected := usable[is_affected := which[usable]]):
            continue
        if effect == ROW_SKIPPED:
            report.skip(reason, len(affected))
        elif effect == ROW_LOST:
            report.lose_at(reason, rows.line_numbers[affected])
        else:
            record = report.lose if role in essential else report.ignore_cells
            cell = quoted(rows.text(role)[affected[0]].as_py())
            record(reason, len(affected), int(rows.line_numbers[affected[0]]), cell)
        if effect != CELL_UNREADABLE or role in essential:
            usable = usable[~is_affected]
    return usable
