"""The bundled model on plain cases, written out here and not drawn from the simulator."""

import numpy as np
import pytest

from nadscan.flow import ICMP, UDP, State
from nadscan.scan import find_incidents
from tests.helpers import make_flows

SILENT = {"state": State.S0, "dst_packets": 0}
SESSION = {
    "state": State.SF,
    "src_packets": 9,
    "dst_packets": 8,
    "src_bytes": 900,
    "dst_bytes": 6000,
}
PING = {"protocol": ICMP, "state": State.OTH, "src_port": 8, "dst_port": 0}
SUBNET = [f"203.0.113.{host}" for host in range(1, 255)]
STRANGERS = [f"2001:db8:{number:x}::1" for number in range(5000)]


def paced(count, per_s, **fields):
    return make_flows(np.arange(count) / per_s, **{"src_port": 33000 + np.arange(count)} | fields)


def one_flow(packets, size, **fields):
    return make_flows([0], src_packets=packets, src_bytes=packets * size, duration_s=60, **fields)


CASES = {
    "30 ports": (paced(30, 1000, dst_port=np.arange(30) + 1), ["port-scan"]),
    "a port a minute": (paced(90, 1 / 60, dst_port=np.arange(90) + 1, **SILENT), ["port-scan"]),
    "high ports at once": (paced(500, 10**5, dst_port=np.arange(500) + 20000), ["port-scan"]),
    "one port of a subnet": (paced(254, 50, dst=SUBNET, dst_port=445, **SILENT), ["host-sweep"]),
    "a subnet that all answers": (paced(254, 50, dst=SUBNET, **PING), ["host-sweep"]),
    "spoofed SYNs": (paced(5000, 1000, src=STRANGERS, **SILENT), ["flood"]),
    "at a host ending in 255": (paced(5000, 1000, dst="192.0.2.255", **SILENT), ["flood"]),
    "one SYN repeated": (one_flow(3_000_000, 0, **SILENT), ["flood"]),
    "one UDP flow": (one_flow(3_000_000, 500, protocol=UDP, **SILENT), ["flood"]),
    "a busy web server": (paced(5000, 1000, src=STRANGERS, **SESSION), []),
    "a busy proxy": (paced(5000, 100, dst=STRANGERS, dst_port=443, **SESSION), []),
    "passive FTP": (paced(500, 5, dst_port=np.arange(500) + 50000, **SESSION), []),
    "a dead service": (paced(2000, 1, dst_port=5432), []),
    "traceroute": (paced(90, 30, protocol=UDP, dst_port=np.arange(90) + 33434, **SILENT), []),
    "video": (one_flow(60_000, 1316, protocol=UDP, dst_port=5004, **SILENT), []),
    "busy VXLAN": (one_flow(3_000_000, 1400, protocol=UDP, dst_port=4789, **SILENT), []),
    "VXLAN of many flows": (
        paced(5000, 1000, protocol=UDP, dst_port=4789, src_bytes=200, **SILENT),
        [],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_plain_cases(model, case):
    flows, classes = CASES[case]
    assert [incident.class_name for incident in find_incidents(flows, model)] == classes
