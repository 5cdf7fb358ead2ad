"""Check the bundled model on real traffic that it was not trained on."""

import csv
import gzip
import re
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nadscan.features.schemas import SCHEMAS
from nadscan.model.classifiers import GreedyVote
from tests.helpers import ROOT, events, nadscan, outline, read, small_partitions

SERVER_LOG = "traffic/check/rita_cloud-server-72h_2024.conn.log.gz"
BY_VICTIM = ("flood", "reflection")
RECORDINGS = ROOT / "tests/recordings"
# The incidents in each scene of record.sh: class, source, target and number of flows.
SCENES = {
    "connect-scan-ipv6": [("port-scan", "2001:db8::1", "2001:db8::2", 30)],
    "xmas-scan": [("port-scan", "192.0.2.1", "192.0.2.2", 100)],
    "udp-scan": [("port-scan", "192.0.2.1", "192.0.2.2", 60)],
    "ping-sweep": [("host-sweep", "192.0.2.1", None, 120)],
    "spoofed-syn-flood": [("flood", None, "192.0.2.2", 2000)],
    "smurf": [("reflection", None, "203.0.113.9", 124)],
    "dns-amplification": [("reflection", None, "203.0.113.9", 1500)],
    "ssh-guessing": [("password-guessing", "192.0.2.1", "192.0.2.2", 30)],
    "ssh-automation": [],
    "web-load": [],
    "traceroute": [],
}


def found_in(path):
    """Yield each incident's name in both of the forms that truth.tsv uses."""
    result = nadscan("scan", path, "--format", "json")
    assert result.exit_code == 0, result.stderr
    for event in events(result.stdout):
        name = event["rule"]["id"]
        address = event.get("destination" if name in BY_VICTIM else "source", {}).get("ip")
        yield {f"{name}@{address}", f"{name}/{event.get('network', {}).get('transport')}@{address}"}


@pytest.mark.slow
def test_the_check_set_has_every_attack_found_and_no_false_alarm(data):
    with (data / "traffic/truth.tsv").open() as file:
        truth = list(csv.DictReader(file, delimiter="\t"))
    reports, false_alarms = {}, []
    for row in truth:
        found, expected = list(found_in(data / "traffic" / row["file"])), row["expected"].split()
        reports |= {attack: sum(attack in names for names in found) for attack in expected}
        if row["others"] == "false":
            false_alarms += [(row["file"], names) for names in found if names.isdisjoint(expected)]
    assert len(reports) == 13
    assert {attack: count for attack, count in reports.items() if not 1 <= count <= 3} == {}
    assert false_alarms == []


@pytest.mark.slow
def test_three_days_of_a_server_fit_in_a_few_lines(data):
    incidents = events(nadscan("scan", data / SERVER_LOG, "--format", "json").stdout)
    with small_partitions(3000):
        assert events(nadscan("scan", data / SERVER_LOG, "--format", "json").stdout) == incidents
    printed = nadscan("scan", data / SERVER_LOG).stdout
    lines = re.findall(r"(?m)^(?:low|medium|high|critical) .*?([\d,]+)$", printed)
    assert len(lines) < 15 < 200 < len(incidents)
    assert sum(int(n.replace(",", "")) for n in lines) == sum(
        event["nadscan"]["flows"] for event in incidents
    )
    assert {event["network"]["direction"] for event in incidents} == {"inbound"}

    with gzip.open(data / SERVER_LOG, "rt") as log:
        sources = dict(line.split("\t")[2:4] for line in log if line[0] != "#")
    for event in filter(lambda event: "source" in event, incidents):
        assert {sources[uid] for uid in event["nadscan"]["zeek_uids"]} == {event["source"]["ip"]}


@pytest.mark.parametrize("scene", SCENES)
def test_recordings_of_real_tools_give_the_expected_incidents(scene):
    printed = nadscan("scan", RECORDINGS / f"{scene}.pcap.gz", "--format", "json").stdout
    assert outline(printed) == SCENES[scene]


@pytest.mark.parametrize("scene", [scene for scene in SCENES if SCENES[scene]])
def test_the_wireshark_filter_shows_the_incidents_packets(needs_programs, tmp_path, scene):
    needs_programs("tshark")
    capture, flagged = RECORDINGS / f"{scene}.pcap.gz", tmp_path / "flagged.csv"
    (event,) = events(nadscan("scan", capture, "--format", "json", "--flagged", flagged).stdout)
    command = ["tshark", "-n", "-r", capture, "-Y", event["nadscan"]["wireshark_filter"]]
    shown = len(subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    packets = pd.read_csv(flagged)[["src_packets", "dst_packets"]].sum().sum()
    assert packets <= shown <= 1.25 * packets  # With the ICMP errors that quote them.


def test_the_prefilter_clears_most_harmless_flows_and_no_flagged_one(data, model):
    fit, shares = model.fits[0], []
    prefilter, *others = fit.classifier.members
    vote = GreedyVote(tuple(others), fit.classifier.classes[1:], fit.classifier.thresholds[1:])
    vote = replace(vote, min_score=fit.classifier.min_score)
    for path in [*(data / "traffic/check").iterdir(), *RECORDINGS.glob("*.gz")]:
        columns = fit.columns(SCHEMAS["behaviour"].compute(read(path).flows, slice(None)))
        is_cleared = (
            prefilter.scores(columns, np.arange(columns.shape[1])) > fit.classifier.thresholds[0]
        )
        is_flagged = vote.classify(columns)[0] != 0
        assert not np.any(is_cleared & is_flagged), path.name
        if not is_flagged.any() and path.parent != RECORDINGS:
            shares += is_cleared.tolist()
    assert np.mean(shares) > 0.7
