"""Time whole `nadscan scan` processes in turn with their peers, on the same file.

Usage: python benchmarks/speed.py capture|log|start FILE [RUNS]

capture  against nfstream, nfpcapd and Argus, which only build flows
log      against pandas.read_csv, which only reads a Zeek log
start    against importing pandas; also the first run, with nothing compiled
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

NFSTREAM = "import sys, nfstream; [0 for _ in nfstream.NFStreamer(sys.argv[1], n_dissections=0)]"
READ_CSV = """
import sys, pandas
pandas.read_csv(sys.argv[1], sep="\\t", comment="#", header=None, na_values="-")
"""
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


def peers(kind, path):
    """Each runs in an empty folder."""
    python = [sys.executable, "-c"]
    return {
        "capture": {
            "nfstream": [*python, NFSTREAM, path],
            "nfpcapd": ["nfpcapd", "-r", path, "-w", "."],
            "argus": ["argus", "-X", "-r", path, "-w", "flows"],
        },
        "log": {"read_csv": [*python, READ_CSV, path]},
        "start": {"pandas": [*python, "import pandas"]},
    }[kind]


def run(command, **variables):
    """Seconds from start to exit, and the peak memory of the largest process in MB."""
    with tempfile.TemporaryDirectory() as folder:
        started, quiet = (
            time.perf_counter(),
            dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL),
        )
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | variables, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {command}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main(kind, path, runs="3"):
    path = os.path.realpath(path)
    scan = [sys.executable, "-m", "nadscan", "scan", path, "--format", "json"]
    if kind == "start":
        with tempfile.TemporaryDirectory() as cache:
            print(f"first run {run(scan, NUMBA_CACHE_DIR=cache)[0]:7.2f} s")
    run(scan)  # Compiles the kernels, and brings the file into the page cache.
    commands = {"nadscan": scan} | peers(kind, path)
    rounds = [[run(command) for command in commands.values()] for _ in range(int(runs))]
    ours_s = statistics.median(results[0][0] for results in rounds)
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, megabytes = zip(*results, strict=True)
        median_s = statistics.median(seconds)
        ratio = f"  nadscan takes {ours_s / median_s:.2f} of this" * (name != "nadscan")
        print(f"{name:<9} {median_s:7.2f} s {max(megabytes):6.0f} MB{ratio}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4) or sys.argv[1] not in ("capture", "log", "start"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
