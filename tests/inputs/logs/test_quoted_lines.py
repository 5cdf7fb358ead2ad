"""Text that a stranger gets into syslog must not pass for a firewall's line."""

import json

import pytest

from tests.helpers import columns, read
from tests.inputs.logs.device_logs import BSD, ISO, kernel
from tests.inputs.logs.test_device_logs import LOGS, SYSLOGS, assert_read_right, written

QUOTING = [
    "sshd[9]: Invalid user {} from 203.0.113.9 port 4",
    "sshd: Invalid user {}",
    "sshd - - - Invalid user {}",
    "authpriv.warn dropbear[9]: Login attempt for nonexistent user '{}' from 203.0.113.9:4",
    "haproxy[9]: 203.0.113.9:4 fe be/s 0/0/0/1/1 404 1 - - ---- 0/0 {{{}}}",
    '3f2a9c1d7e55[812]: 203.0.113.9 - - "GET / HTTP/1.1" 200 615 "-" "{}"',
    "ovpn-server[9]: 203.0.113.9:4 TLS Auth Error: verification failed for {}",
    "app: 2025-03-04 12:00:01 Unknown user {}",
    'app[9]: level=info msg="unknown user {}"',
    "system,error,critical login failure for user {} from 203.0.113.9 via ssh",
    "%ASA-6-113015: AAA user authentication Rejected : user = {}",
]
OTHER_FORMS = [
    kernel("kernel: DROP ", 99),
    "src=192.0.2.1 dst=192.0.2.2 dport=99 proto=tcp",
    json.dumps({"src_ip": "192.0.2.1", "dst_ip": "192.0.2.2", "dst_port": 99}),
]


@pytest.mark.parametrize("quoting", QUOTING)
def test_no_devices_line_counts_when_a_program_quotes_it(tmp_path, quoting):
    whole = [line.replace("40000", "999") for name in SYSLOGS for line in LOGS[name]]
    words = (line.split(" ") for line in whole)
    quoted = OTHER_FORMS + [" ".join(parts[skip:]) for parts in words for skip in range(7)]
    texts = (text.replace('"', '\\"') if 'msg="' in quoting else text for text in quoted)
    lines = [f"{BSD(1)} gw {quoting.format(text)}" for text in texts]
    assert_read_right(read(written(tmp_path, [*LOGS["ufw"], *lines])))


def test_a_container_cannot_write_the_kernels_lines(tmp_path):
    line = f"{BSD(1)} gw 3f2a9c1d7e55[812]: {kernel('DROP ', 99)}"
    assert_read_right(read(written(tmp_path, [*LOGS["ufw"], line])))


@pytest.mark.parametrize(
    "start",
    [
        f"{ISO(0)} gw kernel: nft drop nginx: ",
        f"{ISO(0)} gw kernel: [ 12.5] drop sshd[1]: ",
        f"{ISO(0)} gw kern.warn kernel: [12.5] drop wan in: ",
        f"<4>1 {ISO(0)} gw kernel - - - [UFW BLOCK] ",
        f"{ISO(0)} gw ulogd[4]: IPTables Packet Dropped: ",
        f"{ISO(0)} gw IPTables Packet Dropped: ",
        f"{ISO(0)} gw Shorewall:net-fw:DROP:",
        f"{ISO(0)} gw FW: DROP ",
        f"{ISO(0)} relay fwlog: {BSD(0)} gw kernel: DROP ",
        f"{BSD(0)} DENY: ",
        f"{BSD(0)} DROP ",
    ],
)
def test_a_kernels_line_is_read_whatever_its_prefix(tmp_path, start):
    loaded = read(written(tmp_path, [kernel(start, 23)]))
    assert (columns(loaded.flows, "dst_port dst_packets"), loaded.problems) == (["23 0"], [])
