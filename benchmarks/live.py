"""Feed a live scan 20,000 flows a second in real time, and print how far it falls behind."""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from speed import ENVIRONMENT, path_of

STEP_BYTES = 1 << 17


def main(folder, seconds):
    log = path_of("live", folder.resolve())
    command = [sys.executable, "-m", "nadscan", "scan", "-", "--follow", "--format", "json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    scan, first_s, lags_s = subprocess.Popen(command, env=ENVIRONMENT, **pipes), None, []
    started = time.monotonic()
    with log.open("rb") as file, scan.stdin:
        while (lines := file.readlines(STEP_BYTES)) and time.monotonic() < started + seconds:
            time_s = float(lines[-1].split()[0])
            due = started + time_s - (first_s := first_s or time_s)
            with suppress(ValueError):  # It is overdue.
                time.sleep(due - time.monotonic())
            scan.stdin.write(b"".join(lines))
            lags_s.append(time.monotonic() - due)
    ended = time.monotonic()
    _, _, usage = os.wait4(scan.pid, 0)
    print(f"behind by {max(lags_s):.1f} s at most, and {lags_s[-1]:.1f} s at the end")
    print(
        f"closed in {time.monotonic() - ended:.1f} s, peak {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the input for the next run")
    parser.add_argument("--seconds", type=int, default=600, help="stop early, after so long")
    main(**vars(parser.parse_args()))
