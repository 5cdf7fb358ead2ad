"""Write a simulated capture: a SYN flood from distinct sources, with a port scan hidden in it.

Usage: python benchmarks/spoofed_flood.py OUT.pcap SOURCES [answered]

With `answered`, the victim sends a SYN-ACK for each SYN, which keeps their flows open.
"""

import struct
import sys
from pathlib import Path

import numpy as np

START_S, PACKETS_PER_S, SCANNED_PORTS = 1_773_738_000, 50_000, 1000
VICTIM, SCANNER, SCANNED = 0xC0000250, 0xC6336442, 0xC0000251  # From documentation ranges.
SYN = np.dtype(
    [
        *[("s", "<u4"), ("us", "<u4"), ("sizes", "<u4", 2), ("link", "S12"), ("type", ">u2")],
        *[("ip", ">u2", 6), ("source", ">u4"), ("target", ">u4"), ("from", ">u2"), ("to", ">u2")],
        *[("sequence", ">u4", 2), ("tcp", ">u2", 4)],
    ]
)


def main(path, sources, answered=None):
    random, count = np.random.default_rng(0), int(sources)
    indices, packets = np.arange(count + SCANNED_PORTS), np.zeros(count + SCANNED_PORTS, SYN)
    packets["s"], packets["us"] = divmod(START_S * 10**6 + indices * 10**6 // PACKETS_PER_S, 10**6)
    packets["sizes"], packets["type"], packets["tcp"] = 54, 0x800, (0x5002, 512, 0, 0)
    packets["ip"], packets["to"], packets["target"] = (0x4500, 40, 0, 0, 0x4006, 0), 443, VICTIM
    packets["source"] = (11 << 24) + indices * 1_000_003 % (1 << 30)
    packets["from"] = random.integers(1024, 65536, len(packets))
    probes = np.linspace(0, count, SCANNED_PORTS).astype(int)
    packets["source"][probes], packets["target"][probes] = SCANNER, SCANNED
    packets["to"][probes] = 1 + random.permutation(SCANNED_PORTS)
    if answered:
        syns, packets = packets, packets.repeat(2)
        replies = packets[1::2]
        replies[["source", "target", "from", "to"]] = syns[["target", "source", "to", "from"]]
        replies["tcp"][:, 0] = 0x5012
        packets = np.delete(packets, 2 * probes + 1)
    with Path(path).open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        packets.tofile(file)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
