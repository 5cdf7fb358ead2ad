"""Give each packet its protocol facts, and collect the names in a batch of packets."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nadscan.core import facts
from nadscan.core.addresses import packed_addresses
from nadscan.core.flow import KEY_COLUMNS, Array, blank_flows, concat_rows
from nadscan.core.hashes import combine_hashes, host_hashes
from nadscan.core.ports import DHCP_PORT, DNS_PORT
from nadscan.core.protocols import TCP, UDP
from nadscan.engine.jit import Record, inlined, kernel
from nadscan.inputs import protocol_fields
from nadscan.inputs.capture.payloads import dhcp, texts, tls
from nadscan.inputs.capture.payloads.dns import read_dns
from nadscan.inputs.capture.payloads.http import is_other_options, read_http
from nadscan.inputs.capture.payloads.openings import is_legible, prefix_facts, text_facts
from nadscan.inputs.capture.payloads.quic import Initials, is_initial
from nadscan.inputs.capture.payloads.smb import read_smb_or_rpc
from nadscan.inputs.capture.payloads.texts import (
    MAX_TEXT_BYTES,
    MAX_TEXTS_PER_PACKET,
    TEXT,
    add_text,
    is_at,
)
from nadscan.inputs.capture.payloads.tls import continue_hello, continues_hello, read_tls
from nadscan.inputs.capture.records import FIRST, PACKET
from nadscan.inputs.names.machines import Lease
from nadscan.inputs.names.sightings import SERVER_NAME, Sightings

MAX_MARKED = 256  # Of QUIC and of DHCP, in one batch. Only a flood has more, and each takes long.
_MAX_KNOWN, _CONNECT = 1 << 16, texts.needle(b"connect ")
_FIELDS: dict[int, Callable[[str], int]] = {
    texts.USER_AGENT: protocol_fields.of_user_agent,
    texts.EXTENSION: protocol_fields.of_extension,
    texts.CONTENT_TYPE: protocol_fields.of_content_type,
    texts.SUBJECT: protocol_fields.of_subject,
    texts.SHARE: protocol_fields.of_share,
    texts.WRITTEN_FILE: protocol_fields.of_written_file,
}


class CollectedNames:
    def __init__(self) -> None:
        self.leases: list[Lease] = []
        self.agents: set[tuple[bytes, str]] = set()
        self._packets: list[Array] = []
        self._rows: list[Array] = []
        self._names: dict[int, str] = {}  # By the hash in their rows.
        self._count = 0

    def __len__(self) -> int:
        return self._count + len(self.leases) + len(self.agents)

    def add(self, packets: Array, rows: Array, text: str) -> None:
        """Each row refers to one of the packets, and to a part of the text."""
        self._packets.append(packets.take(rows["packet"]))
        self._rows.append(rows)
        self._count += len(rows)
        for key, first, end in rows[["hash", "first", "end"]].tolist():
            self._names[key] = text[first:end]

    def add_agents(self, packets: Array, rows: Array, text: str) -> None:
        senders = packets.take(rows["packet"])
        keys = combine_hashes(host_hashes(senders, "src"), rows["hash"])
        firsts = np.unique(keys, return_index=True)[1]
        agents = (text[first:end] for first, end in rows[["first", "end"]][firsts].tolist())
        addresses = packed_addresses(senders, "src")[firsts].tolist()
        self.agents.update(zip(addresses, agents, strict=True))

    def sightings(self) -> Sightings:
        packets, rows = concat_rows(self._packets, PACKET), concat_rows(self._rows, TEXT)
        carriers = blank_flows(len(rows))
        for column in KEY_COLUMNS:
            carriers[column] = packets[column]
        carriers["start_us"] = packets["time_us"]
        keys, indices = np.unique(rows["hash"], return_inverse=True)
        names = [self._names[key] for key in keys.tolist()]
        answers = rows["high"], rows["low"]
        found = Sightings.of(carriers, rows["kind"], names, indices, answers)
        return found._replace(leases=self.leases, agents=list(self.agents))


class PayloadReader:
    """Reads the batches of one capture in order, as a ClientHello may span two."""

    def __init__(self, max_packets: int) -> None:
        self._rows = np.empty(max_packets * MAX_TEXTS_PER_PACKET, texts.TEXT)
        self._characters = np.empty(max_packets * texts.MAX_BYTES_PER_PACKET, np.uint8)
        self._waiting, self._initials = np.zeros(tls.MAX_WAITING, tls.WAITING), Initials()
        self._known: dict[int, int] = {}  # The facts of each text, by its hash.
        self.names = CollectedNames()

    def read(self, data: Array, packets: Array) -> None:
        """Set the packets' facts, and collect their names. `data` holds their payloads."""
        rows, characters, cursor = self._rows, self._characters, np.zeros(1, texts.CURSOR)
        scratch = np.empty(MAX_TEXT_BYTES, np.uint8)
        _read_payloads(data, packets, self._waiting, rows, characters, cursor, scratch)
        rows = rows[: cursor["count"][0]]
        if not len(rows):
            return
        text = characters[: cursor["used_bytes"][0]].tobytes().decode("latin-1")
        is_name = rows["kind"] < texts.USER_AGENT
        self._add_facts(
            packets, rows.compress(~is_name & (rows["kind"] < texts.QUIC_INITIAL)), text
        )
        self.names.add(packets, rows.compress(is_name), text)
        if len(agents := rows.compress(rows["kind"] == texts.USER_AGENT)):
            self.names.add_agents(packets, agents, text)
        for index, datagram in _marked(data, packets, rows, texts.QUIC_INITIAL):
            if (name := self._initials.name_in(datagram)) is not None:
                packets["facts"][index] |= facts.TLS | facts.NO_SERVER_NAME * (not name)
                row = np.array([(index, SERVER_NAME, 0, len(name), hash(name), 0, 0)], texts.TEXT)
                self.names.add(packets, row, name.decode("latin-1"))
        for index, message in _marked(data, packets, rows, texts.DHCP):
            if lease := dhcp.lease_in(message, int(packets["time_us"][index])):
                self.names.leases.append(lease)

    def take_sightings(self) -> Sightings:
        names, self.names = self.names, CollectedNames()
        return names.sightings()

    def _add_facts(self, packets: Array, rows: Array, text: str) -> None:
        known, hashes = self._known if len(self._known) < _MAX_KNOWN else {}, rows["hash"].tolist()
        for row in (row for row, key in enumerate(hashes) if key not in known):
            _, kind, first, end, key, *_ = rows[row].tolist()
            known[key] = _FIELDS[kind](text[first:end])
        found = np.fromiter(map(known.__getitem__, hashes), np.int64, len(hashes))
        np.bitwise_or.at(packets["facts"], rows["packet"], found)
        self._known = known


def _marked(data: Array, packets: Array, rows: Array, kind: int) -> Iterator[tuple[int, bytes]]:
    for index in rows["packet"][rows["kind"] == kind][:MAX_MARKED].tolist():
        yield index, data[packets["payload_at"][index] : packets["payload_end"][index]].tobytes()


@inlined
def _read_segment(payload: Array, packet: Record, waiting: Array, out: Any) -> int:
    if continues_hello(packet, waiting):
        return continue_hello(payload, packet, waiting, out)
    found = prefix_facts(payload)
    if found & facts.TLS:
        return found | read_tls(payload, packet, waiting, out)
    if found & facts.HTTP:
        is_other = is_other_options(payload)
        return facts.OTHER_PROTOCOL if is_other else found | read_http(payload, out)
    if found and is_at(payload, 0, _CONNECT):  # Of this request, only the name is of use.
        read_http(payload, out)
        return found | facts.PROXIED
    return found | read_smb_or_rpc(payload, out) if found else text_facts(payload)


@kernel
def _read_payloads(
    data: Array,
    packets: Array,
    waiting: Array,
    rows: Array,
    characters: Array,
    cursor: Array,
    scratch: Array,
) -> None:
    out = rows, characters, cursor[0]
    for index in range(len(packets)):
        packet, cursor[0].packet = packets[index], index
        packet.facts, is_tcp = 0, packet.protocol == TCP
        if packet.part > FIRST or packet.payload_end <= packet.payload_at:
            continue
        payload = data[packet.payload_at : packet.payload_end]
        if DNS_PORT in (packet.src_port, packet.dst_port) and (is_tcp or packet.protocol == UDP):
            # Over TCP, the message's length comes first.
            packet.facts = read_dns(payload[2 * is_tcp :], out, scratch)
        elif is_tcp:
            packet.facts = _read_segment(payload, packet, waiting, out)
            packet.facts |= facts.OPENING * is_legible(payload, packet.payload_bytes)
        elif packet.protocol == UDP and packet.dst_port < packet.src_port and is_initial(payload):
            add_text(out, texts.QUIC_INITIAL, payload[:0])
        elif packet.protocol == UDP and DHCP_PORT in (packet.src_port, packet.dst_port):
            add_text(out, texts.DHCP, payload[:0])
