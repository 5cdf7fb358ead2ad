"""Measure a live scan through a real pipe: its memory, its delay, and what it finds under load.

The traffic is simulated: that of examples/capture.pcap, again and again from other addresses.
Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import re
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

EXAMPLE = (Path(__file__).parent.parent / "examples/capture.pcap").read_bytes()
COMMAND = [sys.executable, "-m", "nadscan", "scan", "-", "--format", "json"]
EXAMPLE_S, DAY_S, START_S = 600, 86_400, 1_773_738_000
FILE_HEADER_BYTES, SOURCE_AT, TARGET_AT = 24, 16 + 26, 16 + 30

# A UDP query or its answer, as a pcap record.
DATAGRAM = np.dtype(
    [
        *[("s", "<u4"), ("us", "<u4"), ("sizes", "<u4", 2), ("link", "S12"), ("type", ">u2")],
        *[("ip", ">u2", 4), ("ttl", "u1"), ("protocol", "u1"), ("sum", ">u2"), ("hosts", ">u4", 2)],
        *[("ports", ">u2", 2), ("udp", ">u2", 2)],
    ]
)


def record_starts() -> Iterator[int]:
    at = FILE_HEADER_BYTES
    while at < len(EXAMPLE):
        yield at
        at += 16 + struct.unpack_from("<I", EXAMPLE, at + 8)[0]


def resident_mb(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1000


def week() -> None:
    data, starts = np.frombuffer(EXAMPLE, np.uint8).copy(), np.array(list(record_starts()))
    seconds = starts[:, None] + np.arange(4)
    ipv4 = starts[data[starts + 16 + 12] == 0x08]
    process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    assert process.stdin
    process.stdin.write(EXAMPLE[:FILE_HEADER_BYTES])
    for day in range(1, 8):
        peak_mb = 0.0
        for _ in range(DAY_S // EXAMPLE_S):
            process.stdin.write(data[FILE_HEADER_BYTES:].tobytes())
            data[seconds] = (data[seconds].view("<u4") + EXAMPLE_S).view(np.uint8)
            data[ipv4 + SOURCE_AT + 1] += 1
            data[ipv4 + TARGET_AT + 1] += 1
            peak_mb = max(peak_mb, resident_mb(process))
        print(f"day {day}: at most {peak_mb:.0f} MB")
    process.communicate()


def lookups(first_s: float, length_s: float, rate: int, random: np.random.Generator) -> bytes:
    """Return the pcap records of answered DNS queries from 5,000 clients."""
    packets = np.zeros((round(length_s * rate), 2), DATAGRAM)
    times_s = first_s + np.arange(len(packets))[:, None] / rate + [0, 1e-4]
    packets["s"], packets["us"] = times_s, times_s % 1 * 1e6
    packets["sizes"], packets["type"], packets["ip"] = (42, 102), 0x800, (0x4500, 88, 0, 0)
    packets["protocol"], packets["udp"] = 17, (68, 0)
    for name, clients, server in (
        ("hosts", 0x0A010000 + random.integers(0, 5000, len(packets)), 0x0A000035),
        ("ports", random.integers(32768, 61000, len(packets)), 53),
    ):
        packets[name] = server
        packets[name][:, 0, 0] = packets[name][:, 1, 1] = clients
    return packets.tobytes()


def port_scan(time_s: float, source: int) -> bytes:
    packets = np.frombuffer(lookups(time_s, 0.05, 10_000, np.random.default_rng(0)), DATAGRAM)
    probes = packets[::2].copy()
    probes["hosts"], probes["ports"][:, 1] = (0x0A020000 + source, 0x0A000001), range(1, 501)
    return probes.tobytes()


def delay(rate: int) -> None:
    """Feed 90 minutes of history, then traffic in real time, and time the alerts on eight scans."""
    process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert process.stdin
    random, sent_at, seen_at = np.random.default_rng(0), {}, {}

    def listen() -> None:
        for line in process.stdout or ():
            seen_at.setdefault(json.loads(line).get("source", {}).get("ip"), time.monotonic())

    threading.Thread(target=listen, daemon=True).start()
    process.stdin.write(EXAMPLE[:FILE_HEADER_BYTES])
    for minute in range(-90, 0):
        process.stdin.write(lookups(START_S + 60 * minute, 60, rate, random))
    began = time.monotonic()
    for second in range(90):
        time.sleep(max(began + second - time.monotonic(), 0))
        if second >= 20 and second % 7 == 0 and len(sent_at) < 8:
            process.stdin.write(port_scan(START_S + second, second))
            sent_at[f"10.2.0.{second}"] = began + second
        process.stdin.write(lookups(START_S + second, 1, rate, random))
    delays_s = [seen_at.get(source, np.inf) - at for source, at in sent_at.items()]
    figures = f"median {np.median(delays_s):.1f} s, longest {max(delays_s):.1f} s"
    print(f"{rate:,} flows a second: {figures}, {resident_mb(process):.0f} MB")
    process.stdin.close()
    process.wait()


def hidden(rate: int) -> None:
    """Replay 40 minutes as fast as they are taken, with a scan of one port a minute among them."""
    process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdin
    random, began, peak_mb = np.random.default_rng(0), time.monotonic(), 0.0
    probes = np.frombuffer(port_scan(START_S, 1), DATAGRAM)[:40].copy()
    probes["s"] += 60 * np.arange(len(probes), dtype=np.uint32)
    process.stdin.write(EXAMPLE[:FILE_HEADER_BYTES])
    for probe in probes:
        process.stdin.write(probe.tobytes() + lookups(int(probe["s"]) + 0.1, 59.8, rate, random))
        peak_mb = max(peak_mb, resident_mb(process))
    alerts = [json.loads(line) for line in process.communicate()[0].splitlines()]
    print(f"{rate:,} flows a second: {time.monotonic() - began:.0f} s, {peak_mb:.0f} MB")
    for alert in alerts:
        print(" ", alert["message"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=("week", "delay", "hidden"))
    parser.add_argument(
        "rate", type=int, nargs="?", default=100, help="flows a second, except for week"
    )
    given = parser.parse_args()
    week() if given.run == "week" else {"delay": delay, "hidden": hidden}[given.run](given.rate)
