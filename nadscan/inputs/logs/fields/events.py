"""Read names and protocol facts from the logs of sensors, resolvers and proxies."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core import facts
from nadscan.core.addresses import pack_address, packed_addresses
from nadscan.core.flow import Array, Flows, Mask, copy_flows
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.names import parse_name
from nadscan.inputs import protocol_fields
from nadscan.inputs.accounting import NAMES
from nadscan.inputs.logs.fields.rows import Rows, matches, named_groups
from nadscan.inputs.logs.records import ABSOLUTE, Times
from nadscan.inputs.names import sightings
from nadscan.inputs.names.machines import Lease
from nadscan.inputs.names.sightings import (
    ALIAS,
    ANSWER,
    DATA_QUESTION,
    QUESTION,
    SERVER_NAME,
    Sightings,
)

_NAME_ROLES = ("question", "server_name")
_DATA_TYPES = "(query-)?(" + "|".join(f"{k}|{n}" for k, n in sightings.DATA_TYPES.items()) + ")$"
_FIELDS = {
    "method": protocol_fields.of_method,
    "http_version": lambda version: facts.HTTP_1_0 * (version == "HTTP/1.0"),
    "content_type": protocol_fields.of_content_type,
    "status": lambda code: (
        facts.NOT_FOUND * (code[:3] == "404") | facts.REDIRECT * (code[:1] == "3")
    ),
    "reply_code": lambda code: facts.NO_SUCH_NAME * (code.upper() in ("NXDOMAIN", "3")),
    "tls_version": lambda version: facts.TLS * bool(version),
    "share": protocol_fields.of_share,
    "pipe": protocol_fields.of_share,
    "interface": protocol_fields.of_interfaces,
    "operation": protocol_fields.of_operation,
    "ftp_command": lambda command: (
        facts.LOGIN * bool(command) | facts.SENT * (command.upper() in ("STOR", "APPE"))
    ),
    "mail_sender": lambda sender: facts.SENT * bool(sender),
}
# A row with any of these roles and no counts describes a message, not a flow.
EVENT_ROLES = (*_NAME_ROLES, *_FIELDS, "file_action", "subject", "hardware")


def read_events(flows: Flows, rows: Rows, starts: Times, has_hosts: Mask) -> Sightings | None:
    """Read a sensor's rows on DNS, TLS and so on. They have times with a zone, and no counts."""
    roles = rows.columns.keys() & EVENT_ROLES
    if not (is_event := np.any(list(map(rows.is_set, roles)), axis=0)).any():
        return None
    rows.skip(NAMES, is_event & np.isnan(flows["src_packets"]) & ~rows.is_set("state"))
    carriers, is_timed = copy_flows(flows), starts.known & (starts.forms == ABSOLUTE)
    carriers["start_us"], carriers["facts"] = starts.day_first, facts_of(rows)
    return _read_names(carriers, rows, np.flatnonzero(is_event & has_hosts & is_timed))._replace(
        certificates=_read_certificates(rows),
        leases=_read_leases(rows, starts.day_first, is_timed),
        agents=_read_agents(flows, rows, has_hosts),
    )


def _read_names(carriers: Flows, rows: Rows, used: Array) -> Sightings:
    """`carriers` has each row's endpoints, time and facts."""
    is_data = rows.matches("question_type", _DATA_TYPES)
    kinds = np.select([~rows.is_set("question"), is_data], [SERVER_NAME, DATA_QUESTION], QUESTION)
    lists = pc.split_pattern(rows.text("answers").take(used), ",")
    cells, parents = pc.list_flatten(lists), np.asarray(pc.list_parent_indices(lists))
    high, low, is_address = Rows({"ip": cells}, {}, parents).addresses("ip")
    # The names in a reply that has no address are those of mail servers and the like.
    is_alias = ~is_address & np.isin(parents, parents[is_address]) & matches(cells, r"\.\D")
    named = np.append(used, used[parents[is_address]])
    texts = [pc.coalesce(*map(rows.text, _NAME_ROLES)).take(named), cells.filter(is_alias)]
    encoded = pa.concat_arrays(texts).fill_null("").dictionary_encode()
    places, padding = np.append(named, used[parents[is_alias]]), (len(used), is_alias.sum())
    return Sightings.of(
        carriers.take(places),
        np.append(kinds[used], np.repeat([ANSWER, ALIAS], [is_address.sum(), is_alias.sum()])),
        encoded.dictionary.to_pylist(),
        np.asarray(encoded.indices),
        (np.pad(high[is_address], padding), np.pad(low[is_address], padding)),
        _certificate_ids(rows, "chain")[places],
    )


def _read_certificates(rows: Rows) -> dict[int, int]:
    """Return the facts of the certificates in Zeek's x509 log, by the ids in its ssl log."""
    is_listed = rows.is_set("certificate") & rows.is_set("subject")
    columns = _certificate_ids(rows, "certificate")[is_listed], _of_certificate(rows)[is_listed]
    return dict(zip(*(column.tolist() for column in columns), strict=True))


def _read_leases(rows: Rows, times_us: Array, is_timed: Mask) -> list[Lease]:
    used = np.flatnonzero(rows.is_set("hardware") & is_timed)
    roles = ("granted", "hardware", "host_name")
    granted, *others = (rows.text(role).take(used).fill_null("").to_pylist() for role in roles)
    return list(map(Lease, times_us[used].tolist(), map(pack_address, granted), *others))


def _read_agents(carriers: Flows, rows: Rows, is_usable: Mask) -> list[tuple[bytes, str]]:
    used = np.flatnonzero(rows.is_set("user_agent") & is_usable)
    agents, clients = rows.text("user_agent").take(used), carriers.take(used)
    codes = np.asarray(agents.dictionary_encode().indices)
    firsts = np.unique(combine_hashes(host_hashes(clients, "src"), codes), return_index=True)[1]
    columns = packed_addresses(clients, "src")[firsts].tolist(), agents.take(firsts).to_pylist()
    return list(zip(*columns, strict=True))


def _certificate_ids(rows: Rows, role: str) -> Array:
    """A chain begins with the server's own certificate."""
    ids = rows.mapped(role, lambda chain: zlib.crc32(chain.partition(",")[0].encode()))
    return ids.astype(np.uint32)


def facts_of(rows: Rows) -> Array:
    found = np.zeros(rows.count, np.int64)
    for role in _FIELDS.keys() & rows.columns:
        found |= rows.mapped(role, _FIELDS[role])
    if (is_request := rows.is_set("method") & (found & facts.HTTP != 0)).any():
        pattern = r"^[^?]*\.(?P<extension>\w{1,4})(?:\?|$)"
        rows.rewrite("extension", named_groups(rows.text("path"), pattern)["extension"])
        found |= is_request * rows.mapped("extension", protocol_fields.of_extension)
        found |= is_request * rows.mapped("user_agent", protocol_fields.of_user_agent)
        found |= is_request * rows.is_set("referrer") * facts.REFERRER
        found |= is_request * rows.matches("path", "http://") * facts.PROXIED
        found |= is_request * rows.matches("path", "/wsman/subscription") * facts.SUBSCRIPTION
    if "file_action" in rows.columns:
        is_written = rows.matches("file_action", ".*(write|create|open_if|supersede)")
        found |= rows.mapped("file", protocol_fields.of_share)
        found |= is_written * rows.mapped("file", protocol_fields.of_written_file)
    # Zeek's history begins with C if it saw the ClientHello.
    has_hello = ~rows.is_set("tls_history") | rows.matches("tls_history", r"\^?(?-i:C)")
    is_nameless = (found & facts.TLS != 0) & has_hello & ~rows.is_set("server_name")
    return np.asarray(found | is_nameless * facts.NO_SERVER_NAME | _of_certificate(rows))


def _of_certificate(rows: Rows) -> Array:
    is_same = np.asarray(pc.equal(rows.text("subject"), rows.text("issuer")).fill_null(False))
    is_same = is_same | rows.matches("validation", r"self.signed certificate$")
    is_other = rows.is_set("subject") & rows.is_set("issuer") | rows.matches("validation", "ok$")
    own = facts.SELF_SIGNED | rows.mapped("subject", protocol_fields.of_subject)
    return np.where(is_same, own, is_other * facts.CA_SIGNED)


def read_logged_names(flows: Flows, rows: Rows, times_us: Array, has_client: Mask) -> Sightings:
    """Name the flows of a resolver's or a proxy's log, in place. Return its answers and leases."""
    encoded = rows.text("name").fill_null("").dictionary_encode()
    texts, indices = encoded.dictionary.to_pylist(), np.asarray(encoded.indices)
    names = list(map(parse_name, texts))
    columns = [(one.id * bool(one.text), one.facts, one.data_size, len(one.text)) for one in names]
    flows["name"], of_name, sizes, lengths = np.array(columns, np.int64)[indices].T
    flows["name_length"] = lengths * rows.matches("question_type", "(?!PTR|SOA|SRV|SVCB|NS)")
    flows["facts"] |= of_name | facts.NAME_LOG
    flows["question_bytes"] = sizes = sizes * rows.is_set("question_type")
    flows["questions"] = sizes > 0
    flows["data_messages"] = (sizes > 0) & rows.matches("question_type", _DATA_TYPES)

    high, low, is_address = rows.addresses("answer")
    is_usable = has_client & (times_us >= 0)
    answered, aliased = (
        np.flatnonzero(one & is_usable) for one in (is_address, rows.is_set("alias"))
    )
    carriers = flows.take(places := np.append(answered, aliased))
    carriers["start_us"], carriers["facts"] = times_us[places], facts.NAME_LOG
    kinds = np.repeat([ANSWER, ALIAS], [len(answered), len(aliased)])
    indices = np.append(indices[answered], len(texts) + np.arange(len(aliased)))
    texts += rows.text("alias").take(aliased).to_pylist()
    found = Sightings.of(carriers, kinds, texts, indices, (high[places], low[places]))
    leases = _read_leases(rows, times_us, times_us >= 0)
    return found._replace(leases=leases, agents=_read_agents(flows, rows, has_client))
