"""Write capture.pcap and capture.csv: the same ten simulated minutes at a small office.

Every address is reserved for documentation (RFC 5737, RFC 3849), and nothing is sent. The CSV is
worked out from the plan and not by nadscan, so the two files also check each other.

    python examples/make_examples.py [FOLDER]
"""

import csv
import random
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapWriter

BEGINNING = datetime(2026, 3, 17, 9, 0, tzinfo=UTC)
SNAP_BYTES = 74  # Headers only, as `tcpdump -s 74` would keep.
DESKTOPS = [f"192.0.2.{host}" for host in range(20, 28)]
RESOLVER, WEB_SERVER, FILE_SERVER = "192.0.2.53", "192.0.2.80", "192.0.2.10"

# Each packet of an exchange: whether the source sends it, its TCP flags, and its payload size.
HANDSHAKE = [(True, "S", 0), (False, "SA", 0), (True, "A", 0)]
TEARDOWN = [(True, "FA", 0), (False, "FA", 0), (True, "A", 0)]
IGNORED = "S0", HANDSHAKE[:1]
REFUSED = "REJ", [(True, "S", 0), (False, "RA", 0)]
HALF_OPEN = "RSTO", [*HANDSHAKE[:2], (True, "R", 0)]


@dataclass(frozen=True)
class Flow:
    start_s: float
    source: tuple[str, int]
    target: tuple[str, int]
    protocol: str
    state: str
    packets: list[tuple[bool, str, int]]
    gap_us: int = 400

    def time(self, packet=0):
        return BEGINNING + timedelta(microseconds=round(self.start_s * 1e6) + packet * self.gap_us)


def ordinary_traffic(rng):
    for start_s in sorted(rng.uniform(0, 600) for _ in range(120)):
        desktop, port = rng.choice(DESKTOPS), rng.randrange(49152, 65535)
        lookup = [(True, "", rng.randrange(30, 60)), (False, "", rng.randrange(60, 200))]
        yield Flow(start_s, (desktop, port + 1), (RESOLVER, 53), "udp", "SF", lookup)

        site = rng.randrange(100, 130)
        client, server = rng.choice(
            [
                (desktop, (f"198.51.100.{site}", 443)),
                (f"2001:db8:1::{desktop[-2:]}", (f"2001:db8:c::{site}", 443)),
                (desktop, (FILE_SERVER, 445)),
                (f"198.51.100.{site + 100}", (WEB_SERVER, 443)),
            ]
        )
        replies = [(False, "PA", rng.randrange(300, 1400)) for _ in range(rng.randint(1, 3))]
        packets = [*HANDSHAKE, (True, "PA", rng.randrange(200, 600)), *replies, *TEARDOWN]
        yield Flow(start_s + 0.01, (client, port), server, "tcp", "SF", packets, gap_us=12_000)


def attacks(rng):
    for number, port in enumerate(rng.sample(range(1, 1001), 1000)):
        outcome = HALF_OPEN if port in (22, 80, 443) else REFUSED
        scanner = "198.51.100.66", 40112
        yield Flow(95 + number * 0.0009, scanner, (WEB_SERVER, port), "tcp", *outcome)

    hosts = [f"192.0.2.{host}" for host in range(1, 255) if host != 23]
    for number, host in enumerate(hosts):
        is_up = host in (*DESKTOPS, RESOLVER, WEB_SERVER, FILE_SERVER)
        ping = [(True, "", 32), (False, "", 32)][: 1 + is_up]
        yield Flow(240 + number * 0.05, ("192.0.2.23", 8), (host, 0), "icmp", "OTH", ping)

    for number, port in enumerate(range(1, 61)):
        outcome = HALF_OPEN if port == 22 else IGNORED
        scanner = "2001:db8:bad::7", 51000 + number
        yield Flow(150 + number * 6, scanner, ("2001:db8:1::10", port), "tcp", *outcome)

    for number, port in enumerate(rng.sample(range(1024, 65536), 1500)):
        spoofed = f"203.0.113.{rng.randrange(1, 255)}", port
        yield Flow(480.5 + number * 0.002, spoofed, (WEB_SERVER, 443), "tcp", *IGNORED)


def frames(flow):
    """Yield each packet's time and bytes."""
    sent = {True: 1000, False: 5000}  # The next sequence number of each side.
    for number, (forward, flags, size) in enumerate(flow.packets):
        (source, sport), (target, dport) = (flow.source, flow.target)[:: 1 if forward else -1]
        if flow.protocol == "tcp":
            ack = sent[not forward] * ("A" in flags)
            transport = TCP(sport=sport, dport=dport, flags=flags, seq=sent[forward], ack=ack)
            sent[forward] += size + ("S" in flags or "F" in flags)
        else:
            transport = (
                UDP(sport=sport, dport=dport) if flow.protocol == "udp" else ICMP(type=sport)
            )
        link = Ether(src="00:00:5e:00:53:01", dst="00:00:5e:00:53:02")  # RFC 7042, 2.1.2
        network = (IPv6 if ":" in source else IP)(src=source, dst=target)
        yield flow.time(number), bytes(link / network / transport / bytes(size))


def write_capture(flows, path):
    with RawPcapWriter(str(path), linktype=1, snaplen=SNAP_BYTES, endianness="<") as writer:
        writer.write_header(None)
        for time, frame in sorted(pair for flow in flows for pair in frames(flow)):
            seconds, kept = int(time.timestamp()), frame[:SNAP_BYTES]
            writer.write_packet(kept, sec=seconds, usec=time.microsecond, wirelen=len(frame))


def write_log(flows, path):
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(
            [
                *("start", "duration", "src_ip", "src_port", "dst_ip", "dst_port", "protocol"),
                *("state", "src_packets", "dst_packets", "src_bytes", "dst_bytes"),
            ]
        )
        for flow in flows:
            sides = [
                [size for is_forward, _, size in flow.packets if is_forward is side]
                for side in (True, False)
            ]
            writer.writerow(
                [
                    f"{flow.time():%Y-%m-%d %H:%M:%S.%f}",
                    (len(flow.packets) - 1) * flow.gap_us / 1e6,
                    *(*flow.source, *flow.target, flow.protocol, flow.state),
                    *map(len, sides),
                    *map(sum, sides),
                ]
            )


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    rng = random.Random(0)
    flows = sorted([*ordinary_traffic(rng), *attacks(rng)], key=Flow.time)
    write_capture(flows, folder / "capture.pcap")
    write_log(flows, folder / "capture.csv")


if __name__ == "__main__":
    main()
