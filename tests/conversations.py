"""Write whole TCP connections, and the messages of the protocols whose facts nadscan reads."""

import datetime
import struct
import uuid
from functools import cache
from itertools import count

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import IP, TCP, UDP

from tests.helpers import LINK, pcap_bytes

PC, OTHER_PC, OUTSIDER = "192.168.1.20", "192.168.1.30", "203.0.113.9"
PROGRAM = b"HTTP/1.1 200 OK\r\nContent-Length: 3000\r\n\r\nMZ\x90\0" + bytes(1000)
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
BROWSER = "User-Agent: Mozilla/5.0 (Windows NT 10.0; Win64; x64)"
SERVICES, TASKS = "367abb81-9844-35f1-ad32-98f038001003", "86d35949-83c9-4044-b424-db363231fd0c"
WMI, DIRECTORY = "9556dc99-828c-11cf-a37e-00aa003240c7", "e3514235-4b06-11d1-ab04-00c04fc2dcd2"


class Capture:
    def __init__(self):
        self.timed, self._ports = [], count(50_000)

    def talk(self, at_s, server, port, *messages, client=PC, pause_s=0.01):
        """The client and the server take turns. A message may be empty, or a list of segments."""
        ends, sequences = [(client, next(self._ports)), (server, port)], [0, 0]
        steps = [(0, "S", b""), (1, "SA", b""), (0, "A", b"")]
        for turn, message in enumerate(messages):
            parts = message if isinstance(message, list) else [message]
            steps += [(turn % 2, "PA", part) for part in parts if part]
        for side, flags, data in [*steps, (0, "FA", b""), (1, "FA", b"")]:
            (src, sport), (dst, dport) = ends[side], ends[1 - side]
            numbers = {"seq": sequences[side], "ack": sequences[1 - side]}
            segment = TCP(sport=sport, dport=dport, flags=flags, **numbers) / data
            sequences[side] += len(data) + (flags in ("S", "SA", "FA"))
            at_s += pause_s if data else 0.001
            self.timed.append((at_s, bytes(LINK / IP(src=src, dst=dst) / segment)))
        return self

    def look_up(self, at_s, name, address=None, client=PC, resolver="192.168.1.1"):
        """Without an address, the name does not exist."""
        port, question = next(self._ports), DNSQR(qname=name)
        answer = {"an": [DNSRR(rrname=name, rdata=address)]} if address else {"rcode": 3}
        asked = IP(src=client, dst=resolver) / UDP(sport=port, dport=53) / DNS(qd=question)
        reply = IP(src=resolver, dst=client) / UDP(sport=53, dport=port)
        reply /= DNS(qr=1, qd=question, **answer)
        self.timed += [(at_s, bytes(LINK / asked)), (at_s + 0.01, bytes(LINK / reply))]
        return self

    def lease(self, at_s, hardware, name):
        ends = LINK / IP(src="0.0.0.0", dst="255.255.255.255")
        asked = UDP(sport=68, dport=67) / BOOTP(chaddr=hardware)
        asked /= DHCP(options=[("message-type", "request"), ("hostname", name), "end"])
        granted = UDP(sport=67, dport=68) / BOOTP(op=2, chaddr=hardware, yiaddr=PC)
        granted /= DHCP(options=[("message-type", "ack"), "end"])
        self.timed += [(at_s, bytes(ends / asked)), (at_s + 0.01, bytes(ends / granted))]
        return self

    def __bytes__(self):
        times_s, frames = zip(*sorted(self.timed, key=lambda pair: pair[0]), strict=True)
        return pcap_bytes(frames, times_s)


def request(line, host, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {host}", *headers, "", ""]).encode()


@cache
def certificate_record(subject, issuer):
    key, day = (
        ec.generate_private_key(ec.SECP256R1()),
        datetime.datetime.fromtimestamp(0, datetime.UTC),
    )
    names = map(x509.Name.from_rfc4514_string, (issuer, subject))
    built = x509.CertificateBuilder(
        *names, key.public_key(), 1, day.replace(tzinfo=None), day.replace(tzinfo=None)
    )
    body = built.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)
    for _ in range(3):  # The lengths of the certificate, the chain and the message.
        body = len(body).to_bytes(3) + body
    return b"\x16\3\3" + (len(body) + 1).to_bytes(2) + b"\x0b" + body


def _smb2(command, body):
    message = b"\xfeSMB" + struct.pack("<H6xH50x", 64, command) + body
    return len(message).to_bytes(4) + message


def tree_connect(path):
    return _smb2(3, struct.pack("<4H", 9, 0, 72, 2 * len(path)) + path.encode("utf-16-le"))


def create(name, is_new=False):
    head = struct.pack("<H34xI4xHH8x", 57, 5 if is_new else 1, 120, 2 * len(name))
    return _smb2(5, head + name.encode("utf-16-le"))


def write(data):
    return _smb2(9, struct.pack("<HHI40x", 49, 112, len(data)) + data)


def _rpc(kind, body):
    return struct.pack("<4BIH6x", 5, 0, kind, 3, 0x10, 16 + len(body)) + body


def bind(interface):
    context = struct.pack("<HH", 0, 1) + uuid.UUID(interface).bytes_le + bytes(24)
    return _rpc(11, struct.pack("<HH4xI", 4280, 4280, 1) + context)


def call(operation):
    return _rpc(0, struct.pack("<IHH", 40, 0, operation) + bytes(40))
