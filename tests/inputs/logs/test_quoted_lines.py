"""Text that a stranger gets into syslog must not pass for a firewall's line."""

import json
import re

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
    "pvedaemon[9]: authentication failure; rhost=203.0.113.9 user={}",
    "pveproxy[9]: proxy detected vanished client {}",
    "firewall-portal[9]: Unknown user {}",
    "MikroTik login failure for user {}",
    "sshd[9]: Invalid user Sysmon {}",
]
OTHER_FORMS = [
    kernel("kernel: DROP ", 99),
    "src=192.0.2.1 dst=192.0.2.2 dport=99 proto=tcp",
    json.dumps({"src_ip": "192.0.2.1", "dst_ip": "192.0.2.2", "dst_port": 99}),
    "Network connection detected: UtcTime: 2025-03-04 12:00:01.000 Protocol: tcp SourceIp: "
    "192.0.2.1 SourcePort: 999 DestinationIp: 192.0.2.2 DestinationPort: 99",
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
        "[Tue Mar  4 12:00:00 2025] [UFW BLOCK] ",
        "kern  :warn  : [Tue Mar  4 12:00:00 2025] [UFW BLOCK] ",
        "kern  :warn  : [ 12.500000] [UFW BLOCK] ",
        "[ 12.500000][    C0] [UFW BLOCK] ",
        f"{BSD(0)} gw [ 12.5] Firewall: *TCP_IN Blocked* ",
        f"{BSD(0)} gw Firewall: *TCP_IN Blocked* ",
        f"{BSD(0)} gw DROP(wan) ",
        f"{BSD(0)} gw REJECT(src wan)",
        f"{BSD(0)} gw RULE 3 -- DENY ",
        f"{BSD(0)} gw nft#drop: ",
        f"{BSD(0)} gw 00005e005301,UAP-AC-6.5.28+14491: kernel: [ 12.5] DROP ",
        f"<4>1 {ISO(0)} gw - - - - [UFW BLOCK] ",
    ],
)
def test_a_kernels_line_is_read_whatever_its_prefix(tmp_path, start):
    loaded = read(written(tmp_path, [kernel(start, 23)]))
    assert (columns(loaded.flows, "dst_port dst_packets"), loaded.problems) == (["23 0"], [])


ENVELOPES = [
    "2025 Mar 04 12:00:{s} gw->203.0.113.1 Mar  4 12:00:{s} gw {}",  # Wazuh's archives
    "2025 Mar 04 12:00:{s} (gw) any->/var/log/syslog Mar  4 12:00:{s} gw {}",
    "2025-03-04 12:00:{s}\tKernel.Warning\t203.0.113.1\tMar  4 12:00:{s} gw {}",  # Kiwi
    "Mar  4 12:00:{s} src@gw {}",  # syslog-ng
    "Mar  4 12:00:{s} (none) kern.warn {}",  # BusyBox
    "Mar  4 12:00:{s} [203.0.113.1.2.2] {}",  # Solaris
    "Mar  4 12:00:{s} gw [kern.warning] {}",
    "Mar  4 12:00:{s} gw Forwarded from fw: {}",  # AIX
    "Mar  4 12:00:{s} a Mar  4 12:00:{s} b Mar  4 12:00:{s} gw {}",
    "2025-03-04T12:00:{s}Z|gw|{}",
    "2025-03-04T12:00:{s}Z UDM Pro Max {}",
    "fw.log:Mar  4 12:00:{s} gw {}",
]
BSD_HEADED = [name for name in SYSLOGS if re.match(r"(Mar  4|2025-03-04T)", LOGS[name][0])]


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("name", BSD_HEADED)
def test_a_device_is_read_behind_any_collectors_header(tmp_path, name, envelope):
    found = (re.search(r":00:(\d\d)\S* \S+ (?:(filterlog) 1 - - )?(.*)", one) for one in LOGS[name])
    lines = [envelope.format(f"{m[2]}: {m[3]}" if m[2] else m[3], s=m[1]) for m in found]
    assert_read_right(read(written(tmp_path, lines)))


@pytest.mark.parametrize(
    ("name", "usual", "other"),
    [
        ("ftd", "ftd %FTD", "ftd (null) %FTD"),
        ("juniper, standard", "RT_FLOW: ", "RT_FLOW: %USER-6-"),
        ("juniper, standard", "RT_FLOW: ", "(FPC Slot 1, PIC Slot 0) RT_FLOW: "),
        ("juniper, standard", "srx RT_FLOW: ", "relay srx: RT_FLOW: "),
        ("pfsense", "5,,,1000", "5,,@1,1000"),
        ("pfsense", "5,,,1000", "5,16777216,"),
        ("pfsense", "pf filterlog[1]: ", "\tInformational\tfilterlog\t "),
        ("sophos", "<30>", "345 <30>"),
        ("sophos", "<30>", "xg.log:<30>"),
        ("asa", "asa %ASA", "203.0.113.1 77: asa-1: 000078: *Mar  4 12:00:00.000 UTC: %ASA"),
        ("mikrotik", "firewall,info", "firewall, info"),
        ("mikrotik", "firewall,info drop ", "drop.wan "),
        ("mikrotik", "firewall,info drop ", "WAN->LAN (drop) "),
        ("mikrotik", "firewall,info drop ", "drop all not coming from LAN "),
    ],
)
def test_a_device_is_read_in_its_other_forms(tmp_path, name, usual, other):
    lines = [line.replace(usual, other) for line in LOGS[name]]
    assert lines != LOGS[name]
    assert_read_right(read(written(tmp_path, lines)))


def test_a_record_may_name_the_program_that_its_message_names_too(tmp_path):
    messages = [line.partition(" srx ")[2] for line in LOGS["juniper, standard"]]
    records = [
        json.dumps({"@timestamp": ISO(second), "program": "RT_FLOW", "message": message})
        for second, message in zip((0, 5, 9), messages, strict=True)
    ]
    assert_read_right(read(written(tmp_path, records)))


def test_a_web_servers_user_name_is_no_header(tmp_path):
    user = LOGS["sonicwall"][1].replace("40000", "999").removeprefix("<134>")
    lines = [f'203.0.113.9 - {text} "GET / HTTP/1.1" 401' for text in (user, kernel("DROP ", 99))]
    assert len(read(written(tmp_path, [*LOGS["ufw"], *lines])).flows) == 2


def test_quoted_lines_are_counted_apart(tmp_path):
    lines = [f"{BSD(1)} gw sshd[9]: Invalid user {user}" for user in ("bob", kernel("DROP ", 99))]
    skipped = read(written(tmp_path, [*LOGS["ufw"], *lines])).skipped
    assert skipped == {"other message": 1, "firewall's line inside another message": 1}
