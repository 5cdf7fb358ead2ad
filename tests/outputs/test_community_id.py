import json
import subprocess

import pytest

from nadscan.core.addresses import packed_addresses
from nadscan.core.flow import NO_PORT
from nadscan.core.protocols import NO_PROTOCOL
from nadscan.outputs.wireshark import community_id
from tests.helpers import EXAMPLE_PCAP, make_flows, read


def community_ids(flows):
    ends = (
        zip(packed_addresses(flows, side).tolist(), flows[f"{side}_port"].tolist(), strict=True)
        for side in ("src", "dst")
    )
    return list(map(community_id, flows["protocol"].tolist(), *ends))


@pytest.fixture(scope="module")
def published(data):
    return json.loads((data / "captures/community-id/baseline_deflt.json").read_text())


def test_ids_match_the_published_tuples(published):
    assert len(published) > 20
    for row in published:
        ports = [NO_PORT if row[side] is None else row[side] for side in ("sport", "dport")]
        hosts = row["saddr"], row["daddr"]
        flows = make_flows([0], *hosts, protocol=row["proto"], src_port=ports[0], dst_port=ports[1])
        assert community_ids(flows) == [row["communityid"]], row


def test_ids_match_the_published_captures(data, published):
    flows = read(data / "captures/community-id/combined.pcap.gz").flows
    assert set(community_ids(flows)) == {row["communityid"] for row in published}


def test_tshark_agrees(needs_programs):
    needs_programs("tshark")
    command = ["tshark", "-r", EXAMPLE_PCAP, "--enable-protocol", "communityid", "-T", "fields"]
    printed = subprocess.run([*command, "-e", "communityid"], capture_output=True, check=True)
    assert set(community_ids(read(EXAMPLE_PCAP).flows)) == set(printed.stdout.decode().split())


@pytest.mark.parametrize("unknown", [{"src_port": NO_PORT}, {"protocol": NO_PROTOCOL}])
def test_a_flow_with_an_unknown_port_or_protocol_has_no_id(unknown):
    assert community_ids(make_flows([0], **unknown)) == [None]
