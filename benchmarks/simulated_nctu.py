"""Write simulated traffic as a labelled file in the NCTU layout.

It is for testing that such files are read and how much memory they take. The attacks are far too
plain for any figure on them to say something about the real data set.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa

from nadscan.core.flow import IPV4_PREFIX, SECOND_US, blank_flows
from nadscan.core.protocols import ICMP, TCP, UDP
from nadscan.inputs.timeline import Timeline
from nadscan.outputs.flows import feature_tables, write_csv

LABELS = ("Normal", "DDOS-smurf", "Probing-IP sweep", "Probing-Nmap", "Probing-Port sweep")
START_S, ROWS_PER_S = 1_607_000_000, 30
SERVICES = (
    *(21, 22, 23, 25, 53, 67, 80, 110, 123, 137, 138, 139, 143, 161, 389, 443, 445, 514, 993),
    *(995, 1433, 3306, 3389, 8443),
)
BURST_ROWS, BURST_EVERY = 40, 500
INSIDE, OUTSIDE = IPV4_PREFIX | 10 << 24, IPV4_PREFIX | 0xC612 << 16  # 10/8 and 198.18/15.
ATTACKERS = INSIDE | 99 << 16  # The label's index is added to this.


def simulate(count, seed=0):
    """Return flows in order of time, and each one's index into LABELS."""
    random, rows = np.random.default_rng(seed), np.arange(count)
    burst, step = np.divmod(rows, BURST_EVERY)
    labels = np.where(step < BURST_ROWS, burst % 4 + 1, 0)
    flows = blank_flows(count)
    flows["start_us"] = START_S * SECOND_US + rows * SECOND_US // ROWS_PER_S
    flows["src_high"] = flows["dst_high"] = 0
    flows["src_low"] = np.where(labels, ATTACKERS + labels, INSIDE + random.integers(1, 250, count))
    flows["src_port"] = random.integers(32768, 61000, count)
    service = random.choice(SERVICES, count)
    flows["dst_low"] = np.choose(
        labels,
        [
            OUTSIDE + random.zipf(1.3, count) % 250 + 1,
            INSIDE + 255,
            INSIDE + step + 1,
            INSIDE + 7,
            INSIDE + step + 1,
        ],
    )
    flows["dst_port"] = np.choose(labels, [service, 0, 0, random.integers(1, 1024, count), 445])
    by_port = np.where(np.isin(service, (53, 123)), UDP, TCP)
    flows["protocol"] = np.choose(labels, [by_port, ICMP, ICMP, TCP, TCP])
    answered = (labels == 0) & (random.random(count) > 0.05)
    flows["duration_s"] = answered * random.exponential(5, count)
    flows["src_bytes"] = np.where(answered, np.rint(random.lognormal(6, 1.5, count)), 60)
    flows["dst_bytes"] = answered * np.rint(random.lognormal(8, 2, count))
    return flows, labels


def write(count, path, seed=0):
    flows, labels = simulate(count, seed)
    label_column = pa.array(LABELS).take(labels)

    def labelled():
        first = 0
        for table in feature_tables(Timeline.of(flows), "nctu"):
            yield table.append_column("label", label_column[first : first + len(table)])
            first += len(table)

    with Path(path).open("wb") as file:
        write_csv(labelled(), file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, metavar="rows")
    parser.add_argument("path", metavar="file")
    write(**vars(parser.parse_args()))
