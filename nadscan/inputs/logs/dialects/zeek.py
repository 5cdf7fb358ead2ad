"""Read Zeek's conn log, and its logs of protocols, as TSV, JSON or CSV."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from nadscan.core import facts
from nadscan.core.flow import NO_PORT, Flows, Mask, State, Zone, is_among, swap_sides
from nadscan.core.protocols import MAX_LOST_BYTES, MAX_SEQUENCE_GAP, NO_PROTOCOL, TCP
from nadscan.inputs import protocol_fields
from nadscan.inputs.accounting import OTHER_RECORD
from nadscan.inputs.logs.dialects.base import Dialect, has_names, normalise_name
from nadscan.inputs.logs.fields.events import EVENT_ROLES
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records, header_bytes
from nadscan.inputs.logs.syntax.patterns import Cells

# Each entry has the columns that together identify one kind of log.
_ZEEK_LOGS = (
    ("uid", "id.orig_h"),
    ("ts", "uids|fuid|suppress_for|software_type|sig_id"),
    ("ts", "ty", "ev"),
    ("ts", "note", "event_msg"),
)
_PROTOCOL_LOGS = (
    ("query", "trans_id"),
    ("server_name", "established|cipher"),
    ("host|helo", "trans_depth"),
    ("established", "cipher"),
    ("endpoint", "operation"),
    ("path", "share_type"),
    ("action", "times.modified"),
    ("command", "reply_code"),
    ("client_initial_dcid",),
)
_USEFUL = "conn_state|orig_pkts|orig_bytes|certificate.issuer|assigned_addr"

_NUMBER, _ADDRESS, _WORDS = r"[\d.]+|-", r"[\da-f.:]+", r'[\w,"-]+'
_COLUMNS = {
    "ts": r"\d+\.\d+",
    "uid": r"C\w{10,20}",
    "id.orig_h": _ADDRESS,
    "id.orig_p": _NUMBER,
    "id.resp_h": _ADDRESS,
    "id.resp_p": _NUMBER,
    "proto": r"\w+",
    "service": _WORDS,
    **dict.fromkeys(("duration", "orig_bytes", "resp_bytes"), _NUMBER),
    "conn_state": r"[SRO]\w+",
    "local_orig": "[TF-]",
}
_SINCE_BRO_2_4 = {"local_resp": "[TF-]", "missed_bytes": _NUMBER}
_MIN_LONG_S, _MIN_ANALYSED_SHARE = 60, 0.9
_LATER_COLUMNS = "history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"
_ZONES = {"t": Zone.INSIDE, "true": Zone.INSIDE, "f": Zone.OUTSIDE, "false": Zone.OUTSIDE}


def is_useful(names: set[str]) -> bool:
    """Check for the columns of the conn log, or of a protocol's log that nadscan reads."""
    is_protocol_log = any(has_names(names, "id.orig_h", *keys) for keys in _PROTOCOL_LOGS)
    return is_protocol_log or has_names(names, _USEFUL)


def _is_other_log(names: set[str]) -> bool:
    """Logs such as weird.log refer to a connection by uid, but have no state or counts."""
    is_zeek = any(has_names(names, *keys) for keys in _ZEEK_LOGS)
    is_zeek |= names == {"ts", "src", "dst", "proto"}  # traceroute.log
    return is_zeek and not is_useful(names)


def _prepare(rows: Rows) -> None:
    is_conn = rows.is_set("state") | rows.is_set("src_packets")
    for role in rows.columns.keys() & EVENT_ROLES:  # A shipper may add its own host or path.
        rows.rewrite(role, None, where=is_conn)
    if "version" in rows.columns:
        is_tls = rows.matches("version", "D?TLS|SSL") | rows.is_set("quic_id")
        rows.rewrite("tls_version", pc.if_else(is_tls, rows.text("version"), None))
    if "last_cell" in rows.columns:  # Some public data sets add labels to it, after spaces.
        rows.fill("label", pc.replace_substring_regex(rows.text("last_cell"), r"^\S* *", ""))


def _finish(records: Records, rows: Rows) -> None:
    is_other = rows.mapped("log", lambda log: normalise_name(log)[:4] not in ("", "conn"))
    is_described = rows.is_set("state") | rows.is_set("src_packets") | rows.is_set("src_bytes")
    has_no_hosts = rows.are_records & rows.is_set("start") & ~rows.is_set("src_ip")
    is_other |= ~is_described & (rows.is_set("uid") | has_no_hosts)
    rows.skip(OTHER_RECORD, is_other)

    flows = records.flows
    number = rows.counts("protocol_number")
    other_protocol = (flows["protocol"] == NO_PROTOCOL) & (number < NO_PROTOCOL)
    flows["protocol"][other_protocol] = number[other_protocol]
    flows["src_port"][other_protocol] = flows["dst_port"][other_protocol] = NO_PORT

    # Zeek leaves the duration and sizes unset if the first and last packets have the same time.
    all_packets = flows["src_packets"] + flows["dst_packets"]
    instant = np.isnan(flows["duration_s"]) & (all_packets <= 1)
    flows["duration_s"][instant] = 0
    has_gap, headers = _has_gap(rows), header_bytes(flows)
    for side in ("src", "dst"):
        packets, size = flows[f"{side}_packets"], flows[f"{side}_bytes"]
        payload = rows.counts(f"{side}_ip_bytes") - headers * packets
        unset = np.flatnonzero(instant & np.isnan(size))
        is_empty = (flows["protocol"][unset] == TCP) | (packets[unset] == 0)
        size[unset] = np.where(is_empty, 0, payload[unset].clip(0))
        # TCP's sizes come from sequence numbers, and one stray reset can add gigabytes.
        # A size far above the IP bytes is therefore believed only if Zeek reports a gap.
        missed = size - payload
        is_wrong = (missed > payload + MAX_LOST_BYTES) & ~has_gap & (packets != 0)
        is_wrong |= missed > MAX_SEQUENCE_GAP * np.fmax(all_packets, 1)
        size[is_wrong] = payload[is_wrong].clip(0)
    finish_connections(records, rows)


def finish_connections(records: Records, rows: Rows) -> None:
    """Apply the corrections that Zeek's own log and Filebeat's copy of it share."""
    flows = records.flows
    for side in ("src", "dst"):
        flows[f"{side}_zone"] = rows.mapped(f"{side}_zone", lambda t: _ZONES.get(t.lower(), 0))
    _read_history(flows, rows)
    _read_services(flows, rows)
    # conn_long.log lists connections while they are open, and conn.log has them again.
    if (is_long := flows["duration_s"] >= _MIN_LONG_S).any() and "start" in rows.columns:
        records.metadata["is_interim"] = is_long
        records.metadata["session"] = rows.ids(rows.only("start", is_long))

    # With checksum offload, Zeek discards the packets that the capturing host itself sent.
    for side, letter in (("src", "C"), ("dst", "c")):
        unseen = rows.matches("history", f"(?-i:.*{letter})") & (flows[f"{side}_packets"] == 0)
        flows[f"{side}_packets"][unseen] = flows[f"{side}_bytes"][unseen] = np.nan


def _has_gap(rows: Rows) -> Mask:
    return np.asarray((rows.counts("missed") > 0) | rows.matches("history", ".*g"))


def _read_services(flows: Flows, rows: Rows) -> None:
    """No service means an unknown protocol, but only if Zeek recognised most web traffic."""
    flows["facts"] = rows.mapped("service", protocol_fields.of_service)
    is_opened = rows.matches("history", "(?-i:S.*h.*D)")
    is_opened &= ~_has_gap(rows)  # Zeek gives up on a connection of which it missed a part.
    is_web = is_opened & is_among(flows["dst_port"], (80, 443))
    analysed = rows.count_in_block(is_web & (flows["facts"] != 0))
    is_opened &= analysed > _MIN_ANALYSED_SHARE * rows.count_in_block(is_web)
    flows["facts"] |= facts.OPENING * is_opened


def _read_history(flows: Flows, rows: Rows) -> None:
    """Capitals are the source's packets: S is a SYN, H a SYN-ACK, F a FIN and R a reset."""
    is_tcp = flows["protocol"] == TCP
    flows["is_teardown"] = is_tcp & rows.matches("history", "(?-i:[^S]*[FR][^S]*$)")
    is_answer = is_tcp & rows.matches("history", "(?-i:H+r*$)")
    swap_sides(flows, is_answer)
    flows["state"][is_answer] = np.where(flows["src_packets"][is_answer] > 0, State.RSTO, State.OTH)


DIALECT = Dialect(
    name="Zeek conn log",
    signature=("id.orig_h",),
    own_names="duration history service uid label answers host_name "
    "method user_agent referrer version operation",
    columns={
        "start": "ts|@timestamp",
        "src_ip": "id.orig_h",
        "src_port": "id.orig_p",
        "dst_ip": "id.resp_h",
        "dst_port": "id.resp_p",
        "protocol": "proto",
        "protocol_number": "ip_proto",
        "state": "conn_state",
        "src_packets": "orig_pkts",
        "dst_packets": "resp_pkts",
        "src_bytes": "orig_bytes",
        "dst_bytes": "resp_bytes",
        "src_ip_bytes": "orig_ip_bytes",
        "dst_ip_bytes": "resp_ip_bytes",
        "missed": "missed_bytes",
        "src_zone": "local_orig",
        "dst_zone": "local_resp",
        "question": "query",
        "question_type": "qtype_name",
        "server_name": "server_name|host",
        "reply_code": "rcode_name",
        "path": "uri",
        "status": "status_code",
        "content_type": "resp_mime_types|mime_type",
        "tls_history": "ssl_history",
        "quic_id": "client_initial_dcid",
        "subject": "certificate.subject|subject",
        "issuer": "certificate.issuer|issuer|issuer_subject",
        "validation": "validation_status",
        "chain": "cert_chain_fps|cert_chain_fuids",
        "certificate": "fingerprint|id",
        "share": "path",
        "file": "name",
        "file_action": "action",
        "pipe": "named_pipe",
        "interface": "endpoint",
        "ftp_command": "command",
        "hardware": "mac",
        "granted": "assigned_addr",
        "mail_sender": "mailfrom",
        "tenant": "vlan",
        "log": "_path|@stream",
        "last_cell": "tunnel_parents label detailed-label|tunnel_parents label",
    },
    with_fallbacks="server_name subject issuer",
    prepare=_prepare,
    is_other_log=_is_other_log,
    finish=_finish,
    lines=tuple(
        Cells((*first, *_LATER_COLUMNS.split()), tuple(first.values()))
        for first in (_COLUMNS | _SINCE_BRO_2_4, _COLUMNS | {"missed_bytes": r"\d+"})
    ),
    any_epoch=True,
    has_protocols=True,
)
# The x509 and dhcp logs.
WITHOUT_CONNECTIONS = replace(
    DIALECT, signature=("certificate.issuer|assigned_addr",), lines=(), required=()
)
