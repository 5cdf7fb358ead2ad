"""Time whole `nadscan scan` processes in turn with their peers, on the same file.

nfstream, nfpcapd and argus only build flows, read_csv only reads a Zeek log, and pandas is only
imported. Any other peer is a file, which nadscan scans for comparison.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

NFSTREAM = "import sys, nfstream; [0 for _ in nfstream.NFStreamer(sys.argv[1], n_dissections=0)]"
READ_CSV = """
import sys, pandas
pandas.read_csv(sys.argv[1], sep="\\t", comment="#", header=None, na_values="-")
"""
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


class Run(NamedTuple):
    seconds: float
    memory_mb: float  # The peak of the largest process.
    disk_mb: float  # The peak growth in usage of the temporary folder's disk.
    output: bytes


def scan(path):
    return [sys.executable, "-m", "nadscan", "scan", Path(path).resolve(), "--format", "json"]


def peer(name, path):
    python, path = [sys.executable, "-c"], Path(path).resolve()
    return {
        "nfstream": [*python, NFSTREAM, path],
        "nfpcapd": ["nfpcapd", "-r", path, "-w", "."],
        "argus": ["argus", "-X", "-r", path, "-w", "flows"],
        "read_csv": [*python, READ_CSV, path],
        "pandas": [*python, "import pandas"],
    }.get(name, scan(name))


def run(command, **variables):
    """Run a command in an empty folder, and measure it."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        used, is_over = [shutil.disk_usage(folder).used], threading.Event()

        def watch_disk():
            while not is_over.wait(0.2):
                used.append(shutil.disk_usage(folder).used)

        (watcher := threading.Thread(target=watch_disk, daemon=True)).start()
        started, streams = time.perf_counter(), {"stdout": output, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | variables, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        is_over.set()
        watcher.join()
        if status:
            sys.exit(f"failed: {command}")
        output.seek(0)
        memory_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Run(seconds, memory_mb, (max(used) - used[0]) / 1e6, output.read())


def main(file, peers, runs, first_run):
    if first_run:
        with tempfile.TemporaryDirectory() as cache:
            print(f"first run  {run(scan(file), NUMBA_CACHE_DIR=cache).seconds:7.2f} s")
    warm = run(scan(file))  # Compiles the kernels, and brings the file into the page cache.
    print(
        "incidents ", dict(Counter(json.loads(x)["rule"]["id"] for x in warm.output.splitlines()))
    )
    commands = {"nadscan": scan(file)} | {Path(name).name: peer(name, file) for name in peers}
    rounds = [[run(command) for command in commands.values()] for _ in range(runs)]
    ours_s = statistics.median(results[0].seconds for results in rounds)
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, memory_mb, disk_mb, _ = zip(*results, strict=True)
        median_s = statistics.median(seconds)
        print(
            f"{name:<10} {median_s:7.2f} s ({min(seconds):.2f} to {max(seconds):.2f})",
            f"{max(memory_mb):6.0f} MB of memory {max(disk_mb):6.0f} MB of disk",
            f" nadscan takes {ours_s / median_s:.2f} of this" * (name != "nadscan"),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("peers", nargs="*", metavar="peer")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--first-run", action="store_true", help="also with nothing compiled")
    main(**vars(parser.parse_args()))
