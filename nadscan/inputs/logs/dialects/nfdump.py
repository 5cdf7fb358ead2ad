"""Read the output of `nfdump -o csv`, in its old and new formats."""

from dataclasses import replace

import numpy as np

from nadscan.core.flow import NO_PORT, Mask, is_icmp
from nadscan.inputs.logs.dialects import corrections, generic, netflow
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import NO_FLAGS, PAYLOAD, Records, concat_records

# The kinds of an ASA's event (NSEL), which nfdump prints by name or by number.
_CREATED, _DENIED, _UPDATED = "(1|add|create)$", "(3|denied)$", "(5|update)$"
_ANY_EVENT = f"{_CREATED}|{_DENIED}|{_UPDATED}|(2|delete)$"


def _use_receive_time(rows: Rows) -> None:
    """nfdump gives 1970 for a start that it cannot date, as in MikroTik's IPFIX."""
    is_undated = rows.matches("start", r"0(\.0+)?$|1970-01-01 \d\d:00:00(\.0+)?$")
    rows.rewrite("start", rows.text("arrival"), where=is_undated & rows.is_set("arrival"))
    rows.rewrite("duration", None, where=is_undated)


def _packed_icmp(port: str) -> int:
    """Pack "3.1" (type 3, code 1) into one number. A spreadsheet turns "8.0" into "8"."""
    kind, _, code = port.replace(",", ".").partition(".")
    if not (kind + code).isdecimal() or len(kind + code) > 6 or not kind:
        return NO_PORT
    return int(kind) if int(kind) > 0xFF else int(kind) << 8 | int(code or 0) & 0xFF


def _finish_new_format(records: Records, rows: Rows) -> None:
    flows = records.flows
    np.copyto(flows["dst_port"], rows.mapped("dst_port", _packed_icmp), where=is_icmp(flows))
    if (is_event := rows.matches("event", _ANY_EVENT)).any():
        _finish_events(records, rows, is_event)
    else:
        netflow.DIALECT.finish(records, rows)


def _finish_events(records: Records, rows: Rows, is_event: Mask) -> None:
    """An ASA reports both directions of a connection at once, and counts only their payload."""
    events = concat_records([records])
    netflow.DIALECT.finish(records, rows)
    flows, metadata = events.flows, events.metadata
    rows.is_blocked |= rows.matches("event", _DENIED)
    is_created = rows.matches("event", _CREATED)
    for side in ("dst", "src"):  # Older releases count no packets.
        flows[f"{side}_packets"][flows["src_packets"] == 0] = np.nan
        flows[f"{side}_bytes"][is_created] = np.nan
    corrections.correct_counts(flows, rows)
    corrections.correct_icmp_ports(flows)
    flows["duration_s"] = (rows.counts("event_ms") / 1000 - rows.decimals("start")).round(3)
    flows["duration_s"][is_created | (flows["duration_s"] < 0)] = np.nan
    metadata["is_interim"] = is_created | rows.matches("event", _UPDATED)
    metadata["is_one_way"] = metadata["is_partial"] = False
    metadata["is_directed"], metadata["sizes_from"] = True, PAYLOAD
    metadata["session"], metadata["src_flags"] = rows.ids("connection"), NO_FLAGS
    records.flows[is_event], records.metadata[is_event] = flows[is_event], metadata[is_event]


OLD_FORMAT = replace(
    netflow.DIALECT,
    name="nfdump log",
    signature=("sa", "da", "dp"),
    columns={
        "start": "ts",
        "end": "te",
        "duration": "td",
        "src_ip": "sa",
        "dst_ip": "da",
        "src_port": "sp",
        "dst_port": "dp",
        "protocol": "pr",
        "src_flags": "flg",
        "src_packets": "ipkt",
        "dst_packets": "opkt",
        "src_bytes": "ibyt",
        "dst_bytes": "obyt",
        "vantage": "ra",
        "direction": "dir",
        "arrival": "tr",
        "sampling": generic.DIALECT.columns["sampling"],
    },
    own_names="label",
    prepare=_use_receive_time,
)

NEW_FORMAT = replace(
    OLD_FORMAT,
    signature=("firstSeen", "srcAddr", "flows|flags|inPackets"),
    columns=generic.extended(
        src_flags="flags",
        src_packets="inPackets|packets",
        dst_packets="outPackets",
        src_bytes="inBytes|bytes",
        dst_bytes="outBytes",
        vantage="routerIP",
        direction="direction",
        arrival="received",
        event="event",
        event_ms="eventTime",
        connection="connectionId",
    ),
    own_names=generic.DIALECT.own_names,
    with_fallbacks="",
    finish=_finish_new_format,
)
