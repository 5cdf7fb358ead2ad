"""Check the bundled model on simple cases, which are written here and not simulated."""

import numpy as np
import pytest

from nadscan.core.flow import COUNT_COLUMNS, State, concat_flows
from nadscan.core.protocols import ICMP, ICMPV6, UDP
from nadscan.inputs.direction import orient
from nadscan.inputs.timeline import Timeline, sort_flows
from nadscan.pipeline.batch import find_incidents
from tests.helpers import make_flows

UNANSWERED = {"state": State.S0, "dst_packets": 0}
SESSION = {
    "state": State.SF,
    "src_packets": 9,
    "dst_packets": 8,
    "src_bytes": 900,
    "dst_bytes": 6000,
}
PING = {"protocol": ICMP, "state": State.OTH, "src_port": 8, "dst_port": 0}
SOLICITATION = {"protocol": ICMPV6, "src_port": 135, "dst_port": 136, "dst_packets": 0}
LOOKUP = {"protocol": UDP, "state": State.SF, "src_bytes": 48, "dst_bytes": 160}
RNG = np.random.default_rng(0)
SUBNET = [f"203.0.113.{host}" for host in range(1, 255)]
MANY_HOSTS = [f"2001:db8:{number:x}::1" for number in range(5000)]


def paced(count, per_s, **fields):
    return make_flows(np.arange(count) / per_s, **{"src_port": 33000 + np.arange(count)} | fields)


def one_flow(packets, size, **fields):
    counts = {"src_packets": packets, "src_bytes": packets * size, "duration_s": 60}
    return make_flows([0], **counts | fields)


def logins(count, per_s, port, sent, received, packets=10, duration_s=1.0, spread=0.0):
    sizes = np.rint(np.outer([sent, received], RNG.lognormal(0, spread, count)))
    packets = packets + sizes // 1400
    columns = dict(zip(COUNT_COLUMNS, (*packets, *sizes), strict=True))
    return paced(count, per_s, state=State.SF, dst_port=port, duration_s=duration_s, **columns)


def replies(count, per_s, port, size, **fields):
    """Make UDP replies from many hosts to a host that, as far as the log shows, never asked."""
    ports = {"src_port": port, "dst_port": 33000 + np.arange(count)}
    return paced(
        count,
        per_s,
        src=MANY_HOSTS[:count],
        protocol=UDP,
        src_bytes=size,
        **UNANSWERED,
        **ports | fields,
    )


CASES = {
    "guesses at SSH": (logins(40, 1 / 60, 22, 1250, 1700, 13, 4), ["password-guessing"]),
    "guesses at FTP": (logins(60, 1, 21, 40, 110, 7), ["password-guessing"]),
    "guesses at Telnet": (logins(60, 1, 23, 45, 180, 12, 4), ["password-guessing"]),
    "guesses at RDP": (logins(60, 1, 3389, 1200, 1600, 9), ["password-guessing"]),
    "guesses at SMB": (logins(60, 1, 445, 600, 500, 7, 0.1), ["password-guessing"]),
    "guesses at IMAP": (logins(60, 1, 143, 60, 200, 6, 2), ["password-guessing"]),
    "guesses at MySQL": (logins(60, 1, 3306, 130, 180, 6, 0.02), ["password-guessing"]),
    "a mail program": (logins(300, 1 / 60, 993, 900, 5000, 14), []),
    "SSH from cron": (logins(200, 1 / 60, 22, 3700, 3600, 21, 0.6), []),
    "a check of SSH": (logins(500, 0.1, 22, 24, 40, 5, 0.02), []),
    "a web site's database": (logins(5000, 30, 3306, 700, 5000, 12, 0.02, spread=0.9), []),
    "a mail relay": (logins(2000, 3, 25, 8000, 500, 12, spread=1), []),
    "DNS reflection": (replies(2000, 500, 53, 1400), ["reflection"]),
    "NTP reflection at a web port": (replies(2000, 500, 123, 468, dst_port=80), ["reflection"]),
    "a resolver's answers alone": (
        replies(5000, 100, 53, np.rint(RNG.lognormal(5.2, 0.6, 5000))),
        [],
    ),
    "NetBIOS broadcasts": (
        one_flow(
            28_000, 50, dst="192.0.2.255", protocol=UDP, src_port=137, dst_port=137, **UNANSWERED
        ),
        [],
    ),
    "a busy resolver": (paced(5000, 300, dst=MANY_HOSTS, dst_port=53, **LOOKUP), []),
    "a busy NTP server": (
        paced(5000, 2000, src=MANY_HOSTS, dst_port=123, **LOOKUP | {"dst_bytes": 48}),
        [],
    ),
    "a one-way tap": (
        paced(5000, 500, src=MANY_HOSTS, **SESSION | UNANSWERED | {"dst_bytes": 0}),
        [],
    ),
    "checksum offload": (
        paced(
            5000,
            10,
            dst=MANY_HOSTS,
            **SESSION | {"state": State.SHR, "src_packets": 0, "src_bytes": 0},
        ),
        [],
    ),
    "neighbour discovery": (
        paced(5000, 20, src="fe80::1", dst=MANY_HOSTS, **PING | SOLICITATION),
        [],
    ),
    "updates to a whole subnet": (
        paced(254, 1, dst=SUBNET, dst_port=445, **SESSION | {"src_packets": 30, "src_bytes": 9000}),
        [],
    ),
    "a worm": (paced(1000, 50, dst=MANY_HOSTS[:1000], dst_port=23, **UNANSWERED), ["host-sweep"]),
    "30 ports": (paced(30, 1000, dst_port=np.arange(30) + 1), ["port-scan"]),
    "a port a minute": (paced(90, 1 / 60, dst_port=np.arange(90) + 1, **UNANSWERED), ["port-scan"]),
    "high ports at once": (paced(500, 10**5, dst_port=np.arange(500) + 20000), ["port-scan"]),
    "one port of a subnet": (
        paced(254, 50, dst=SUBNET, dst_port=445, **UNANSWERED),
        ["host-sweep"],
    ),
    "a subnet that all answers": (paced(254, 50, dst=SUBNET, **PING), ["host-sweep"]),
    "spoofed SYNs": (paced(5000, 1000, src=MANY_HOSTS, **UNANSWERED), ["flood"]),
    "a burst of SYNs": (paced(5000, 20_000, **UNANSWERED), ["flood"]),
    "at a host ending in 255": (paced(5000, 1000, dst="192.0.2.255", **UNANSWERED), ["flood"]),
    "one SYN repeated": (one_flow(3_000_000, 0, **UNANSWERED), ["flood"]),
    "one SYN repeated for an hour": (
        one_flow(7_200_000, 0, duration_s=3600, **UNANSWERED),
        ["flood"],
    ),
    "one UDP flow for two days": (
        one_flow(10**9, 500, duration_s=172_800, protocol=UDP, **UNANSWERED),
        ["flood"],
    ),
    "one UDP flow": (one_flow(3_000_000, 500, protocol=UDP, **UNANSWERED), ["flood"]),
    "a busy web server": (paced(5000, 1000, src=MANY_HOSTS, **SESSION), []),
    "a busy proxy": (paced(5000, 100, dst=MANY_HOSTS, dst_port=443, **SESSION), []),
    "passive FTP": (paced(500, 5, dst_port=np.arange(500) + 50000, **SESSION), []),
    "a dead service": (paced(2000, 1, dst_port=5432), []),
    "traceroute": (paced(90, 30, protocol=UDP, dst_port=np.arange(90) + 33434, **UNANSWERED), []),
    "video": (one_flow(60_000, 1316, protocol=UDP, dst_port=5004, **UNANSWERED), []),
    "busy VXLAN": (one_flow(3_000_000, 1400, protocol=UDP, dst_port=4789, **UNANSWERED), []),
    "VXLAN of many flows": (
        paced(5000, 1000, protocol=UDP, dst_port=4789, src_bytes=200, **UNANSWERED),
        [],
    ),
}


def after_a_scan(attack):
    attack["start_us"] += 600 * 10**6
    return concat_flows([paced(1000, 50, dst_port=np.arange(1000) + 1), attack])


CASES |= {
    "a scanner's flood": (after_a_scan(paced(6000, 1000, **UNANSWERED)), ["flood", "port-scan"]),
    "a scanner's guesses": (
        after_a_scan(logins(60, 1 / 3, 22, 1250, 1900, 14, 2.5)),
        ["port-scan", "password-guessing"],
    ),
}


def as_logged(flows, by_firewall):
    flows = flows.copy()
    if by_firewall:
        flows["start_us"] -= flows["start_us"] % 10**6
        flows["state"], flows["duration_s"] = State.UNKNOWN, np.rint(flows["duration_s"])
    orient(flows)
    return sort_flows(flows)


@pytest.mark.parametrize("by_firewall", [False, True], ids=["sensor", "no states, whole seconds"])
@pytest.mark.parametrize("case", CASES)
def test_simple_cases_get_the_expected_classes(model, case, by_firewall):
    flows, classes = CASES[case]
    incidents = find_incidents(Timeline.of(as_logged(flows, by_firewall)), model).incidents
    assert [incident.class_name for incident in incidents] == classes
