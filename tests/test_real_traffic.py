"""The bundled model on real traffic that it never learnt from."""

import csv
import os
import subprocess

import pytest

from nadscan.scan import find_incidents
from tests.helpers import ROOT, events, nadscan, read


def found_in(path):
    """Each incident in both of the forms that truth.tsv uses."""
    result = nadscan("scan", path, "--format", "json")
    assert result.exit_code == 0, result.stderr
    for event in events(result.stdout):
        name = event["rule"]["id"]
        address = event["destination" if name == "flood" else "source"]["ip"]
        yield {f"{name}@{address}", f"{name}/{event.get('network', {}).get('transport')}@{address}"}


def test_the_check_set(data, model):
    with (data / "traffic/truth.tsv").open() as file:
        truth = list(csv.DictReader(file, delimiter="\t"))
    reports, false = {}, []
    for row in truth:
        found, expected = list(found_in(data / "traffic" / row["file"])), row["expected"].split()
        for wanted in expected:
            if wanted.split("@")[0].split("/")[0] in model.classes:
                reports[wanted] = sum(wanted in names for names in found)
        if row["others"] == "false":
            false += [(row["file"], names) for names in found if names.isdisjoint(expected)]
    assert len(reports) == 10
    assert {wanted: count for wanted, count in reports.items() if not 1 <= count <= 3} == {}
    assert false == []


def test_slices_change_no_incident_in_three_days_of_a_server(data, model):
    flows = read(data / "traffic/check/rita_cloud-server-72h_2024.conn.log.gz").flows
    whole, sliced = (
        [(one.id, one.evidence) for one in find_incidents(flows, model, slice_flows=size)]
        for size in (len(flows), 3000)
    )
    assert len(whole) > 3
    assert sliced == whole


def test_nmap_between_network_namespaces_is_one_port_scan(needs_programs, tmp_path):
    needs_programs("ip", "nmap", "nsenter", "tcpdump", "unshare")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("needs root, to make network namespaces")
    capture = tmp_path / "nmap.pcap"
    script = ROOT / "tests/record_nmap.sh"
    subprocess.run(["unshare", "--net", "bash", script, capture], check=True, timeout=120)
    (event,) = events(nadscan("scan", capture, "--format", "json").stdout)
    assert event["rule"]["id"] == "port-scan"
    assert (event["source"]["ip"], event["destination"]["ip"]) == ("192.0.2.1", "192.0.2.2")
    assert event["nadscan"]["ports"] == {"count": 1000}
