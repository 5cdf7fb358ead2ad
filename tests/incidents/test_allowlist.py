import ipaddress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nadscan.core.addresses import is_within
from nadscan.core.errors import UsageError
from nadscan.core.protocols import ICMP, UDP
from nadscan.detectors import all_class_names
from nadscan.incidents.allowlist_file import read_allowlist
from nadscan.incidents.findings import Site
from nadscan.inputs.timeline import Timeline
from nadscan.pipeline.batch import find_incidents
from tests.helpers import make_flows, saved
from tests.verdicts import CLASSES, HOST_SWEEP, REFLECTION, outcome_of, scan

REASON = "\nreason = 'ours'\n"


def site_of(folder, text):
    return Site(allowlist=read_allowlist(saved(folder, text), CLASSES[1:], all_class_names()))


@pytest.mark.parametrize("chunk_flows", [7, 1000])
@pytest.mark.parametrize(
    ("conditions", "hits"),
    [
        ("source = '192.0.2.0/24'", 50),
        ("Source = ['2001:db8::/32', ' 192.0.2.1']\nCLASS = 'Port-Scan'", 50),
        ("source = '192.0.2.2, 192.0.2.1'\nprotocol = 'TCP'", 50),
        ("destination = '0.0.0.0/0'", 50),
        ("source = '192.0.2.2/31'", 0),
        ("source = '192.0.2.1'\ndestination = '198.51.100.3'", 0),
        ("source = '192.0.2.1'\nclass = ['flood', 'dos']", 0),
        ("protocol = 17", 0),
        ("source = '::/0'", 0),
        ("port = [1, '2-5', '9000']", 5),
        ("source = '192.0.2.1'\nexpires = 2025-03-04", 50),
        ("source = '192.0.2.1'\nexpires = '2025-03-03'", 0),
        ("source = '192.0.2.1'\nexpires = 2025-03-04T13:00:00.045+01:00", 5),
    ],
)
def test_an_entry_covers_the_flows_that_meet_all_its_conditions(
    tmp_path, conditions, hits, chunk_flows
):
    site = site_of(tmp_path, f"\ufeff[[allow]]\r\n{conditions}{REASON}")
    outcome = outcome_of(scan(0), site=site, chunk_flows=chunk_flows)
    left = sum(incident.activity.count("flows") for incident in outcome.incidents)
    assert (outcome.hits[0], left, len(outcome.suppressed)) == (hits, 50 - hits, hits == 50)


def test_a_port_scan_that_begins_like_a_sweep_is_one_incident_for_one_entry(tmp_path, model):
    ports, hosts = np.divmod(np.arange(1500), 30)
    targets = [f"203.0.113.{host + 1}" for host in hosts]
    block = Timeline.of(make_flows(np.arange(1500) / 100, dst=targets, dst_port=ports + 1))
    (incident,) = find_incidents(block, model).incidents
    assert (incident.class_name, incident.flows) == ("port-scan", 1500)
    outcome = find_incidents(
        block, model, site_of(tmp_path, f"[[allow]]\nclass = 'port-scan'\n{REASON}")
    )
    assert (outcome.incidents, outcome.hits[0], len(outcome.suppressed)) == ([], 1500, 1)


@pytest.mark.parametrize(("port", "incidents"), [(123, 0), (40000, 1)])
def test_reflection_is_matched_by_the_reflectors_port(tmp_path, port, incidents):
    replies = make_flows(np.zeros(300), protocol=UDP, dst_port=123, src_packets=0, label=REFLECTION)
    site = site_of(tmp_path, f"[[allow]]\nport = {port}{REASON}")
    assert len(outcome_of(replies, site=site).incidents) == incidents


def test_a_port_condition_does_not_match_icmp_types(tmp_path):
    targets = [f"203.0.113.{host}" for host in range(1, 31)]
    pings = make_flows(np.arange(30), dst=targets, protocol=ICMP, dst_port=0, label=HOST_SWEEP)
    assert outcome_of(pings, site=site_of(tmp_path, f"[[allow]]\nport = '0-99'{REASON}")).incidents


@given(st.ip_addresses(), st.data())
def test_network_membership_agrees_with_the_standard_library(address, data):
    bits = address.max_prefixlen
    network = ipaddress.ip_network((address, data.draw(st.integers(1, bits))), strict=False)
    near = [type(address)(int(address) ^ 1 << bit) for bit in range(bits)]
    flows = make_flows(np.zeros(bits), list(map(str, near)))
    is_wide = bits == 128 and network.prefixlen < 96
    expected = [host in network and not (is_wide and host.ipv4_mapped) for host in near]
    assert is_within(flows, "src", [network]).tolist() == expected


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("source = '192.0.2.300'" + REASON, "source: 192.0.2.300 is not an address"),
        ("source = '192.0.2.5/24'" + REASON, "the host 192.0.2.5 or the network 192.0.2.0/24"),
        ("source = 1" + REASON, "source: 1 is not an address"),
        ("source = []" + REASON, "source is empty"),
        ("src = '192.0.2.1'" + REASON, "src is not a key"),
        ("port = 70000" + REASON, "port: 70000 is not a port"),
        ("port = '9-1'" + REASON, "port: 9-1 is not a port"),
        ("class = 'portscan'" + REASON, "class: portscan is none of port-scan, "),
        ("protocol = 'http'" + REASON, "protocol: http is not"),
        (
            "port = 1\nexpires = '01/02/2027'" + REASON,
            "expires: write 01/02/2027 as year-month-day",
        ),
        ("port = 8\nprotocol = 'icmp'" + REASON, "ICMP has no ports"),
        ("port = 1", "say why"),
        (REASON, "it would allow everything"),
    ],
)
def test_a_bad_entry_is_an_error_with_its_line_number(tmp_path, entry, cause):
    with pytest.raises(UsageError, match=f"input: entry 2, line 5: .*{cause}"):
        site_of(tmp_path, f"[[allow]]\nport = 1{REASON}\n[[allow]]\n{entry}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[[allow]]\nsource = 192.0.2.1", "not valid TOML: .*line 2"),
        ("[[allowed]]\nport = 1", r"allowed is not understood. Begin each entry with \[\[allow]]"),
        ("[allow]\nport = 1", "Begin each entry"),
        ("[[allow]]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, content, cause):
    with pytest.raises(UsageError, match=cause):
        site_of(tmp_path, content)
