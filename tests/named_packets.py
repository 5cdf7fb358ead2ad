"""Build packets that carry names."""

import ssl
from contextlib import suppress

from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import IP, TCP, UDP

from tests.helpers import CLIENT, LINK, SERVER

RESOLVER = "192.0.2.53"


def client_hello(name):
    """Let Python's own TLS library write it."""
    sent, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


def http_request(host):
    return f"GET /news HTTP/1.1\r\nAccept: */*\r\nhOsT: {host}\r\n\r\n".encode()


def to_server(payload, number=0, dst=SERVER):
    segment = TCP(sport=40000 + number, dport=443, flags="PA" if payload else "S")
    return LINK / IP(src=CLIENT, dst=dst) / segment / payload


def connection(payload, number, dst=SERVER):
    there = LINK / IP(src=CLIENT, dst=dst) / TCP(sport=40000 + number, dport=443)
    back = LINK / IP(src=dst, dst=CLIENT) / TCP(sport=443, dport=40000 + number)
    steps = [(there, "S", 0, b""), (back, "SA", 0, b"")]
    steps += [(there, "FPA", 1, payload), (back, "FPA", 1, bytes(200))]
    frames = [frame / data for frame, _, _, data in steps]
    for frame, (_, flags, sequence, _) in zip(frames, steps, strict=True):
        frame[TCP].flags, frame[TCP].seq = flags, sequence
    return frames


def kept_open(payload, count):
    """Return a handshake, and then `count` requests in that connection, each with its reply."""
    there, back = connection(payload, 0)[:2]
    frames = [frame for _ in range(count) for frame in (there / payload, back / b"ok")]
    for number, frame in enumerate(frames):
        frame[TCP].flags, frame[TCP].seq = "PA", 1 + number // 2 * len(frame[TCP].payload)
    return [there, back, *frames]


def look_up(name, address=None, kind="A", port=5000):
    question = DNSQR(qname=name, qtype=kind)
    answers = [DNSRR(rrname=name, rdata=address)] if address else []
    asked = LINK / IP(src=CLIENT, dst=RESOLVER) / UDP(sport=port, dport=53)
    answered = LINK / IP(src=RESOLVER, dst=CLIENT) / UDP(sport=53, dport=port)
    return [asked / DNS(qd=question), answered / DNS(qr=1, qd=question, an=answers)]
