"""Time a whole `nadscan scan` against nfstream only building flows, in turn on the same capture.

pip install nfstream
python benchmarks/speed.py CAPTURE [RUNS]
"""

import os
import statistics
import subprocess
import sys
import time

NFSTREAM = """
import sys, nfstream
print(sum(1 for flow in nfstream.NFStreamer(sys.argv[1], n_dissections=0)))
"""


def run(command):
    """Seconds from start to exit, and the peak memory of the largest process in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit_bytes / 1e6


def main():
    if not sys.argv[1:]:
        sys.exit(__doc__)
    capture, runs = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 3
    commands = {
        "nadscan": [sys.executable, "-m", "nadscan", "scan", capture, "--format", "json"],
        "nfstream": [sys.executable, "-c", NFSTREAM, capture],
    }
    run(commands["nadscan"])  # Compiles the kernels, and brings the file into the page cache.
    rounds = [[run(command) for command in commands.values()] for _ in range(runs)]
    medians = {}
    for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, megabytes = zip(*results, strict=True)
        medians[name] = statistics.median(seconds)
        print(f"{name:<9} {medians[name]:6.2f} s {max(megabytes):6.0f} MB")
    print(f"nadscan takes {medians['nadscan'] / medians['nfstream']:.2f} of nfstream's time")


if __name__ == "__main__":
    main()
