"""Time whole `nadscan scan` processes in turn with their peers, and print the ratios as a table.

The inputs are made from the training recordings under NADSCAN_DATA_DIR, and take 15 GB.
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

EXAMPLE = Path(__file__).parents[1] / "examples/capture.csv"
RELEASED = "cf2ae0a"
READ_CSV = """
import sys, pandas
pandas.read_csv(sys.argv[1], sep="\\t", comment="#", header=None, na_values="-")
"""
# A child inherits its parent's peak memory, so the inputs are written by another process.
PREPARE = "import sys, large_inputs; large_inputs.prepare(*sys.argv[1:])"
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


class Case(NamedTuple):
    title: str
    # The goal against each peer: a key of `programs`, or another input, compared by processor time.
    goals: dict[str, float | None]
    scale: float = 1  # How many times the peer's flows it has.


CASES = {
    "zeek-5m": Case("A Zeek log of 5 million rows", {"read_csv": 3, "released": 0.45}),
    "gateway": Case("A real gateway's Argus log, five times", {"released": 0.45}),
    "real": Case("Real logs, none repeated", {"released": None}),
    "packets-2m": Case("2 million packets", {"nfpcapd": 1.5, "ndpiReader": 0.33}),
    "packets-20m": Case("20 million packets", {"nfpcapd": 0.7}),
    "example": Case("`examples/capture.csv`", {"import": None}),
    "scanners": Case("500,000 flows from 10,000 scanners", {"zeek": 3}),
    "many-files": Case("500,000 flows in 4,000 Zeek logs", {"zeek": None}),
    "zip": Case("The same in a zip", {"many-files": 1.5}),
    "zeek-json": Case("500,000 flows as Zeek's JSON", {"zeek": None}),
    "fortigate": Case("As FortiGate's lines", {"zeek": None}),
    "eve": Case("As eve.json, with a TLS event for each", {"zeek": None}),
    "ufw": Case("As ufw's lines in syslog", {"zeek": None}),
    "words": Case("As CSV with dates in words", {"zeek": None}),
    "beacons": Case("500,000 flows of 500 beacons, in a week", {"zeek": None}),
    "flood": Case("A flood from 10 million sources", {"zeek-5m": None}, 2),
}
PEERS = {
    "read_csv": "pandas only loading it",
    "released": f"The release at {RELEASED}",
    "nfpcapd": "nfpcapd only building flows",
    "ndpiReader": "ndpiReader",
    "import": "Importing pandas",
    "zeek": "One Zeek log, flow for flow",
    "many-files": "The same in a folder",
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


def released(folder):
    """Unpack the released version from git, and return a command that runs it."""
    if not (tree := folder / RELEASED).exists():
        archive = subprocess.check_output(["git", "archive", RELEASED], cwd=EXAMPLE.parents[1])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
    return ["env", f"PYTHONPATH={tree}"]


def rows(name, folder, runs):
    case, path = CASES[name], path_of(name, folder)
    programs = {
        "read_csv": [sys.executable, "-c", READ_CSV, path],
        "released": [*released(folder), *scan(path)],
        "nfpcapd": ["nfpcapd", "-r", path, "-w", "."],
        "ndpiReader": ["ndpiReader", "-i", path],
        "import": [sys.executable, "-c", "import pandas"],
    }
    commands = [scan(path), *(programs.get(p) or scan(path_of(p, folder)) for p in case.goals)]
    rounds = [list(map(run, commands)) for _ in range(runs * (5 if name == "example" else 1))]
    ours, *peers = (
        Run(*map(statistics.median, zip(*side, strict=True))) for side in zip(*rounds, strict=True)
    )
    cells = case.title, f"{ours.seconds:.1f} s", f"{ours.memory_mb:,.0f} MB"
    for (peer, goal), theirs in zip(case.goals.items(), peers, strict=True):
        measure = "seconds" if peer in programs else "processor_s"
        ratio = getattr(ours, measure) / getattr(theirs, measure) / case.scale
        yield f"| {' | '.join(cells)} | {PEERS[peer]} | {ratio:.2f} | {goal or ''} |"
        cells = "", "", ""


def main(folder, only, runs):
    (folder := folder.resolve()).mkdir(parents=True, exist_ok=True)
    for version in ([], released(folder)):  # This compiles the kernels.
        run([*version, *scan(EXAMPLE), EXAMPLE.with_suffix(".pcap")])
    print("| A whole scan of | Time | Peak memory | Against | Ratio | Goal |\n" + "|---" * 6 + "|")
    for name in only or CASES:
        print(*rows(name, folder, runs), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the inputs for the next run")
    parser.add_argument("--only", nargs="+", choices=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3, help="the median is taken")
    main(**vars(parser.parse_args()))
