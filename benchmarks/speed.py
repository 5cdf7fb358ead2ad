"""Time whole `nadscan scan` processes in turn with their peers, and print the ratios as a table.

The inputs are made from the training recordings under NADSCAN_DATA_DIR, and take 15 GB.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

EXAMPLE = Path(__file__).parents[1] / "examples/capture.csv"
READ_CSV = """
import sys, pandas
pandas.read_csv(sys.argv[1], sep="\\t", comment="#", header=None, na_values="-")
"""
# A child inherits its parent's peak memory, so the inputs are written by another process.
PREPARE = "import sys, large_inputs; large_inputs.prepare(*sys.argv[1:])"
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


class Case(NamedTuple):
    title: str
    peer: str  # A key of PEERS, or another input, which is compared by processor time.
    target: float | None
    scale: float = 1  # How many times the peer's flows it has.


CASES = {
    "zeek-5m": Case("A Zeek log of 5 million rows", "read_csv", 2.5),
    "packets-2m": Case("2 million packets", "nfpcapd", 1.5),
    "packets-20m": Case("20 million packets", "nfpcapd", 0.7),
    "example": Case("`examples/capture.csv`", "import", 2),
    "many-files": Case("500,000 flows in 5,000 Zeek logs", "zeek", 2),
    "zeek-json": Case("The same as Zeek's JSON", "zeek", 2),
    "fortigate": Case("As FortiGate's lines", "zeek", 2.5),
    "eve": Case("As eve.json, with a TLS event for each", "zeek", 3),
    "ufw": Case("As ufw's lines in syslog", "zeek", 3),
    "words": Case("As CSV with dates in words", "zeek", 3),
    "scanners": Case("500,000 flows from 10,000 scanners", "zeek", 3),
    "beacons": Case("500,000 flows of 500 beacons, in a week", "zeek", None),
    "gateway": Case("A real gateway's Argus log, five times", "zeek", None, 1.07),
    "flood": Case("A flood from 10 million sources", "zeek-5m", 1.5, 2),
}
PEERS = {
    "read_csv": "pandas only loading it",
    "nfpcapd": "nfpcapd only building flows",
    "import": "Importing pandas",
    "zeek": "One Zeek log, flow for flow",
    "zeek-5m": "The Zeek log of 5 million, flow for flow",
}


class Run(NamedTuple):
    seconds: float
    processor_s: float
    memory_mb: float


def run(command):
    with tempfile.TemporaryDirectory() as folder:
        started, quiet = (
            time.perf_counter(),
            dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL),
        )
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {command}")
        seconds = time.perf_counter() - started
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def path_of(name, folder):
    if name == "example":
        return EXAMPLE
    subprocess.run(
        [sys.executable, "-c", PREPARE, name, folder], cwd=Path(__file__).parent, check=True
    )
    return folder / name


def scan(path):
    return [sys.executable, "-m", "nadscan", "scan", path, "--format", "json"]


def row(name, folder, runs):
    case, path = CASES[name], path_of(name, folder)
    programs = {
        "read_csv": [sys.executable, "-c", READ_CSV, path],
        "nfpcapd": ["nfpcapd", "-r", path, "-w", "."],
        "import": [sys.executable, "-c", "import pandas"],
    }
    peer = programs.get(case.peer) or scan(path_of(case.peer, folder))
    rounds = [(run(scan(path)), run(peer)) for _ in range(runs * (5 if name == "example" else 1))]
    ours, theirs = (
        Run(*map(statistics.median, zip(*side, strict=True))) for side in zip(*rounds, strict=True)
    )
    measure = "seconds" if case.peer in programs else "processor_s"
    ratio = getattr(ours, measure) / getattr(theirs, measure) / case.scale
    cells = case.title, f"{ours.seconds:.1f} s", f"{ours.memory_mb:,.0f} MB", PEERS[case.peer]
    return f"| {' | '.join(cells)} | {ratio:.2f} | {case.target or ''} |"


def main(folder, only, runs):
    folder.mkdir(parents=True, exist_ok=True)
    run([*scan(EXAMPLE), EXAMPLE.with_suffix(".pcap")])  # This compiles the kernels.
    print("| A whole scan of | Time | Peak memory | Against | Ratio | Goal |\n" + "|---" * 6 + "|")
    for name in only or CASES:
        print(row(name, folder.resolve(), runs), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the inputs for the next run")
    parser.add_argument("--only", nargs="+", choices=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3, help="the median is taken")
    main(**vars(parser.parse_args()))
