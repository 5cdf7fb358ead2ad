"""Read the flow and netflow events of Suricata's eve.json, and its events on DNS, TLS and so on."""

import numpy as np
import pyarrow.compute as pc

from nadscan.core.protocols import UDP
from nadscan.inputs import protocol_fields
from nadscan.inputs.accounting import OTHER_RECORD
from nadscan.inputs.logs.dialects import corrections
from nadscan.inputs.logs.dialects.base import Dialect, logs_with
from nadscan.inputs.logs.fields.events import EVENT_ROLES
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.fields.tcp_flags import tcp_flags
from nadscan.inputs.logs.records import FROM_ETHERNET, Records

_EVENTS = {
    "question": "dns.rrname|dns.queries.rrname",
    "reply_code": "dns.rcode",
    "server_name": "tls.sni|http.hostname|quic.sni",
    "method": "http.http_method",
    "tls_version": "tls.version",
    "share": "smb.share|smb.named_pipe",
    "file_action": "smb.disposition",
    "interface": "dcerpc.interfaces.uuid|smb.dcerpc.interfaces.uuid",
    "operation": "dcerpc.req.opnum|smb.dcerpc.opnum",
    "ftp_command": "ftp.command",
    "hardware": "dhcp.client_mac",
    "mail_sender": "smtp.mail_from",
}
_USEFUL = "|".join(("flow.pkts_toserver|netflow.pkts", *_EVENTS.values()))


def _prepare(rows: Rows) -> None:
    if rows.columns.keys() & EVENT_ROLES:
        rows.fill("start", rows.text("time"), where=~rows.matches("event", "(net)?flow"))
        rows.rewrite("granted", None, where=~rows.matches("dhcp_type", "ack"))
        addresses = (rows.text(role).fill_null("") for role in ("answers", "answers_v6", "aliases"))
        rows.rewrite("answers", pc.binary_join_element_wise(*addresses, ","))


def _finish(records: Records, rows: Rows) -> None:
    flows, metadata = records.flows, records.metadata
    events = rows.mapped("event", lambda event: event.lower()[:9])
    rows.skip(OTHER_RECORD, ~np.isin(events, ("flow", "netflow", "")))
    # If both kinds are logged, a flow event replaces its two netflow events.
    is_half = metadata["is_partial"] = metadata["is_interim"] = events == "netflow"
    # A reply always gets its own netflow event, so an event with no partner was unanswered.
    # Suricata counts an ICMP error as a reply to a datagram, but leaves the flow's state "new".
    is_refused = (flows["protocol"] == UDP) & (flows["src_packets"] > 0)
    is_refused &= rows.matches("stage", "new$")
    flows["dst_packets"][is_half | is_refused] = flows["dst_bytes"][is_half | is_refused] = 0
    for side in ("src", "dst"):
        metadata[f"{side}_flags"] = rows.mapped(f"{side}_hex", lambda t: tcp_flags(t and f"0x{t}"))
    flows["facts"] = rows.mapped("service", protocol_fields.of_service)
    corrections.read_icmp(flows, rows)


DIALECT = Dialect(
    name="Suricata log",
    signature=("event_type", _USEFUL),
    own_names="src_ip src_port icmp_type icmp_code",
    columns={
        "start": "flow.start|netflow.start",  # "timestamp" is when it was logged.
        "end": "flow.end|netflow.end",
        "dst_ip": "dest_ip",
        "dst_port": "dest_port",
        "protocol": "proto",
        "src_packets": "flow.pkts_toserver|netflow.pkts",
        "dst_packets": "flow.pkts_toclient",
        "src_bytes": "flow.bytes_toserver|netflow.bytes",
        "dst_bytes": "flow.bytes_toclient",
        "src_hex": "tcp.tcp_flags_ts|tcp.tcp_flags",
        "dst_hex": "tcp.tcp_flags_tc",
        "stage": "flow.state",
        "time": "timestamp",
        **_EVENTS,
        "question_type": "dns.rrtype|dns.queries.rrtype",
        "answers": "dns.grouped.A|dns.answers.rdata|dns.rdata",
        "answers_v6": "dns.grouped.AAAA",
        "aliases": "dns.grouped.CNAME",
        "service": "app_proto",
        "user_agent": "http.http_user_agent",
        "http_version": "http.protocol",
        "referrer": "http.http_refer",
        "path": "http.url",
        "status": "http.status",
        "content_type": "http.http_content_type",
        "subject": "tls.subject",
        "issuer": "tls.issuerdn",
        "granted": "dhcp.assigned_ip",
        "host_name": "dhcp.hostname",
        "dhcp_type": "dhcp.dhcp_type",
        "file": "smb.filename",
        "event": "event_type",
        "session": "flow_id",
    },
    required=("src_ip", "dst_ip"),  # Events on ICMP have no ports.
    with_fallbacks="start end src_packets src_bytes src_hex answers " + " ".join(_EVENTS),
    prepare=_prepare,
    is_other_log=logs_with("event_type", "flow_id|stats.uptime", without=_USEFUL),
    finish=_finish,
    has_protocols=True,
    sizes_from=FROM_ETHERNET,
)
