"""Following a folder that gains files, and whose files gain lines."""

import gzip
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time

import pytest

from nadscan.inputs.live import folder as module
from nadscan.inputs.live.folder import FollowedFolder
from nadscan.inputs.sources import open_source
from tests.helpers import CLIENT, SERVER, events, saved, wait_until

HEADER = b"time,src,dst,dport\n"
ONE, TWO, THREE = (f"2025-03-04 12:00:0{n},{CLIENT},{SERVER},{n}\n".encode() for n in (1, 2, 3))


@pytest.fixture
def read_new(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SETTLED_S", 0)
    followed = FollowedFolder(str(tmp_path))

    def parts():
        for source in followed.new_parts():
            with open_source(source) as stream:
                yield stream.read()

    return lambda: [part for part in parts() if part not in (b"", HEADER)]


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_new_lines_come_whole_and_under_their_header(tmp_path, read_new):
    path = saved(tmp_path, HEADER)
    assert read_new() == []
    append(path, ONE + TWO[:9])
    assert read_new() == [HEADER + ONE]
    append(path, TWO[9:])
    assert (read_new(), read_new()) == ([HEADER + TWO], [])


def test_a_rotated_file_is_not_read_again(tmp_path, read_new):
    path = saved(tmp_path, HEADER + ONE)
    read_new()
    saved(tmp_path, gzip.compress(HEADER + ONE + TWO), "input.1.gz")
    path.write_bytes(HEADER + THREE)
    assert sorted(read_new()) == [HEADER + TWO, HEADER + THREE]


def test_a_file_that_must_be_whole_waits_until_it_is_left_alone(tmp_path, read_new, monkeypatch):
    monkeypatch.setattr(module, "SETTLED_S", 3600)
    path = saved(tmp_path, content := json.dumps([{"src": CLIENT}]).encode())
    os.utime(saved(tmp_path, b"\x0c\xa5\0", "nfcapd.current.7"), (0, 0))
    assert read_new() == []
    os.utime(path, (0, 0))
    assert read_new() == [content]
    path.rename(tmp_path / "renamed")
    assert read_new() == []


def netflow_v5(ports):
    """Return one export packet, with an unanswered SYN to each port."""
    hosts = socket.inet_aton(CLIENT) + socket.inet_aton(SERVER)
    header = struct.pack("!HHIII8x", 5, len(ports), 60_000, int(time.time()), 0)
    counts = struct.pack("!8xIIII", 1, 44, 59_000, 59_000)
    return header + b"".join(
        hosts + counts + struct.pack("!HHxBB9x", 40000, p, 2, 6) for p in ports
    )


@pytest.mark.slow
def test_nfcapd_and_nadscan_make_a_live_monitor(tmp_path, needs_programs):
    needs_programs("nfcapd", "nfdump")
    (folder := tmp_path / "flows").mkdir()
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        with socket.socket(type=socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            address = free.getsockname()
        alerts = saved(tmp_path, "", "alerts.json")
        commands = (
            ["nfcapd", "-w", folder, "-b", address[0], "-p", str(address[1]), "-t", "2"],
            [sys.executable, "-m", "nadscan", "scan", "--follow", folder, "-o", alerts],
        )
        processes = [subprocess.Popen(command, stderr=subprocess.PIPE) for command in commands]
        try:
            wait_until(lambda: list(folder.glob("nfcapd.current*")))
            for first in range(1, 301, 30):
                exporter.sendto(netflow_v5(range(first, first + 30)), address)
            wait_until(lambda: '"flows":300' in alerts.read_text().replace(" ", ""))
        finally:
            for process in processes:
                process.send_signal(signal.SIGTERM)
            messages = [process.communicate(timeout=60)[1] for process in processes]
    last = events(alerts.read_text())[-1]
    assert (last["rule"]["id"], last["source"]["ip"]) == ("port-scan", CLIENT)
    assert processes[1].returncode == 0, messages[1]
