"""Write infection.pcap.gz: two simulated hours at a small office, in which one PC is infected.

Every outside address and name is reserved for documentation, and nothing is sent.

    python examples/make_infection.py [FOLDER]
"""

import gzip
import random
import struct
import sys
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

BEGINNING_S = datetime(2026, 3, 18, 9, 0, tzinfo=UTC).timestamp()
SNAP_BYTES, SEGMENT_BYTES, LENGTH_S = 400, 60_000, 7200  # Large segments, as with offloading.
ROUTER = "192.168.1.1"
RECEPTION, ACCOUNTS, DESIGN, WORKSHOP = (f"192.168.1.{host}" for host in range(20, 24))
NAMES = {RECEPTION: "reception", ACCOUNTS: "accounts", DESIGN: "design", WORKSHOP: "workshop"}
SITES = ("www", "mail", "news", "docs", "shop", "maps")
ADDRESSES = {f"{site}.example.com": f"198.51.100.{n}" for n, site in enumerate(SITES, 10)}
ADDRESSES |= {"invoices.example.org": "203.0.113.40", "sync.example.net": "203.0.113.77"}
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def hardware(address):
    """Outside hosts are reached through the router. RFC 7042 reserves these for documentation."""
    return f"00:00:5e:00:53:{address.rpartition('.')[2] if address in NAMES else '01'}"


class Office:
    def __init__(self):
        self.frames, self._ports = [], count(49152)

    def send(self, at_s, source, target, transport):
        link = Ether(src=hardware(source), dst=hardware(target))
        network = IP(src=source, dst=target, ttl=128 if source in (*NAMES, ROUTER) else 52)
        self.frames.append((round((BEGINNING_S + at_s) * 1e6), bytes(link / network / transport)))

    def lease(self, at_s, host):
        options = [("message-type", "ack"), ("hostname", NAMES[host]), "end"]
        grant = BOOTP(op=2, yiaddr=host, chaddr=bytes.fromhex(hardware(host).replace(":", "")))
        self.send(at_s, ROUTER, host, UDP(sport=67, dport=68) / grant / DHCP(options=options))

    def look_up(self, at_s, host, name):
        port, question = next(self._ports), DNSQR(qname=name)
        answer = DNS(qr=1, qd=question, an=[DNSRR(rrname=name, rdata=ADDRESSES[name], ttl=3600)])
        self.send(at_s, host, ROUTER, UDP(sport=port, dport=53) / DNS(qd=question))
        self.send(at_s + 0.02, ROUTER, host, UDP(sport=53, dport=port) / answer)

    def talk(self, at_s, host, server, port, request, reply, pause_s=0.03):
        ends, sequences = [(host, next(self._ports)), (server, port)], [1000, 5000]
        steps = [(0, "S", b""), (1, "SA", b""), (0, "A", b"")]
        for side, data in enumerate((request, reply)):
            starts = range(0, len(data), SEGMENT_BYTES)
            steps += [(side, "PA", data[at : at + SEGMENT_BYTES]) for at in starts]
        for side, flags, data in [*steps, (0, "FA", b""), (1, "FA", b"")]:
            (source, sport), (target, dport) = ends[side], ends[1 - side]
            numbers = {"seq": sequences[side], "ack": sequences[1 - side] * ("A" in flags)}
            segment = TCP(sport=sport, dport=dport, flags=flags, chksum=0, **numbers) / data
            self.send(at_s := at_s + pause_s, source, target, segment)
            sequences[side] += len(data) + (flags in ("S", "SA", "FA"))

    def browse(self, at_s, host, name, sent, received, pause_s=0.03):
        self.look_up(at_s, host, name)
        records = (b"\x17\3\3" + bytes(size) for size in (sent, received))
        request = client_hello(name) + next(records)
        self.talk(at_s + 0.05, host, ADDRESSES[name], 443, request, next(records), pause_s)


def client_hello(name):
    def sized(data, width=2):
        return len(data).to_bytes(width) + data

    extension = bytes(2) + sized(sized(b"\0" + sized(name.encode())))
    hello = b"\3\3" + bytes(33) + sized(b"\x13\1") + b"\1\0" + sized(extension)
    return b"\x16\3\1" + sized(b"\1" + sized(hello, 3))


def http(line, name, agent, body=b""):
    return f"{line} HTTP/1.1\r\nHost: {name}\r\nUser-Agent: {agent}\r\n\r\n".encode() + body


def ordinary_work(office, rng):
    for number, host in enumerate(NAMES):
        office.lease(number, host)
        for _ in range(45):
            name = f"{rng.choice(SITES)}.example.com"
            sizes = rng.randrange(300, 3000), rng.randrange(2000, 90_000)
            office.browse(rng.uniform(10, LENGTH_S), host, name, *sizes)
    office.browse(3300, DESIGN, "docs.example.com", 28_000_000, 5000, pause_s=0.5)


def infection(office, rng):
    dropper, bot = "WindowsPowerShell/5.1", "Mozilla/4.0 (compatible; MSIE 7.0)"
    program = b"HTTP/1.1 200 OK\r\nContent-Length: 180000\r\n\r\nMZ\x90\0" + bytes(179_996)
    office.look_up(1500, RECEPTION, name := "invoices.example.org")
    office.talk(
        1500.1, RECEPTION, ADDRESSES[name], 80, http("GET /march.exe", name, dropper), program
    )
    office.look_up(at_s := 1520, RECEPTION, name := "sync.example.net")
    while at_s < LENGTH_S:
        post = http("POST /gate.php", name, bot, bytes(rng.randrange(180, 220)))
        office.talk(at_s + 0.1, RECEPTION, ADDRESSES[name], 80, post, OK)
        at_s += rng.uniform(50, 70)
    # A second PC opens the same link, but gets no program.
    office.browse(4100, ACCOUNTS, "invoices.example.org", 500, 1200)


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    office, rng = Office(), random.Random(0)
    ordinary_work(office, rng)
    infection(office, rng)
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, SNAP_BYTES, 1)]
    for time_us, frame in sorted(office.frames):
        kept = frame[:SNAP_BYTES]
        parts += [struct.pack("<IIII", *divmod(time_us, 10**6), len(kept), len(frame)), kept]
    (folder / "infection.pcap.gz").write_bytes(gzip.compress(b"".join(parts), mtime=0))


if __name__ == "__main__":
    main()
