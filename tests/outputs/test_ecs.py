import csv
import hashlib
import ipaddress
import json
from dataclasses import replace
from datetime import datetime

import pytest

import nadscan as api
from nadscan.core.flow import State
from nadscan.incidents import techniques
from nadscan.incidents.severity import Severity
from nadscan.outputs.formats.ecs import ecs_line
from nadscan.outputs.formats.eve import eve_line
from tests.alerts import alerts_of_every_kind, flattened
from tests.helpers import EXAMPLE_CSV, ROOT, events, make_flows, nadscan
from tests.verdicts import FLOOD, incidents_of

IS_OF_TYPE = {
    "keyword": lambda value: isinstance(value, str),
    "match_only_text": lambda value: isinstance(value, str),
    "long": lambda value: type(value) is int and abs(value) < 2**63,
    "float": lambda value: type(value) in (int, float),
    "date": lambda value: datetime.fromisoformat(value).tzinfo,
    "ip": ipaddress.ip_address,
}


@pytest.fixture(scope="module")
def example_events():
    return events(nadscan("scan", EXAMPLE_CSV, "--format", "json").stdout)


def test_every_field_is_in_the_schema_with_its_type(data):
    with (data / "ecs/fields.csv").open() as file:
        schema = {row["Field"]: row for row in csv.DictReader(file)}
    allowed = json.loads((data / "ecs/allowed_values.json").read_text())
    assert "event.category" in allowed
    seen = set()
    for alert in alerts_of_every_kind():
        for name, value in flattened(json.loads(ecs_line(alert))).items():
            seen.add(name)
            if not name.startswith("nadscan."):
                assert isinstance(value, list) == (schema[name]["Normalization"] == "array"), name
                for item in value if isinstance(value, list) else [value]:
                    assert IS_OF_TYPE[schema[name]["Type"]](item), name
                    assert item in allowed.get(name, [item]), name
    rare = (
        "network.community_id",
        "source.port",
        "event.sequence",
        "event.action",
        "log.file.path",
    )
    assert seen >= {*rare, "threat.technique.subtechnique.id", "event.risk_score", "rule.version"}


@pytest.mark.parametrize("line_of", [ecs_line, eve_line])
def test_a_line_suits_every_collector(line_of):
    for alert in alerts_of_every_kind():
        if alert.top_flows or line_of is ecs_line:
            fields = flattened(json.loads(line := line_of(alert)))
            assert (len(line.encode()) < 8000, len(fields) < 100) == (True, True)
            assert line[:-1].isprintable()
            assert "timestamp" in next(iter(fields))
            for value in fields.values():
                assert value not in (None, [], "")
                assert not (isinstance(value, list) and isinstance(value[0], dict | list))


@pytest.mark.parametrize(
    ("home", "techniques"),
    [
        ("192.0.2.0/24", ["T1499.001", "T1595.001", "T1018", "T1595.001"]),
        ("198.51.100.0/24", ["T1499.001", "T1046", "T1595.001", "T1595.001"]),
    ],
)
def test_a_scans_technique_depends_on_where_it_comes_from(home, techniques):
    found = sorted(api.scan(EXAMPLE_CSV, home_net=home).incidents, key=lambda alert: -alert.flows)
    assert [alert.technique.narrowest.id for alert in found] == techniques


@pytest.mark.parametrize(
    ("scene", "technique"),
    [("spoofed-syn-flood", "T1499.001"), ("smurf", "T1498.002"), ("ssh-guessing", "T1110.001")],
)
def test_recordings_of_real_tools_get_the_right_technique(scene, technique):
    (found,) = api.scan(ROOT / f"tests/recordings/{scene}.pcap.gz").incidents
    assert found.technique.narrowest.id == technique


def test_a_udp_flood_is_a_network_denial_of_service():
    flows = make_flows(range(300), protocol=17, state=State.S0, dst_packets=0, label=FLOOD)
    (incident,) = incidents_of(flows)
    assert techniques.of_flood(incident.activity).narrowest.id == "T1498.001"


def test_the_model_is_named_by_its_files_checksum(example_events):
    checksum = hashlib.sha256((ROOT / "bundled_models/traffic.nadscan").read_bytes()).hexdigest()
    model = {"name": "traffic", "sha256": checksum, "dataset": "traffic", "algorithm": "greedy"}
    assert example_events[0]["nadscan"]["model"] == model


def test_risk_scores_keep_within_elastics_band_for_the_severity():
    alert = alerts_of_every_kind()[0]
    risks = [replace(alert, severity=s, score=n).risk_score for s in Severity for n in (0, 1)]
    assert risks == [1, 21, 22, 47, 48, 73, 74, 99]


def test_a_port_scan_event_has_the_expected_fields(example_events):
    event = example_events[1]
    assert next(iter(event)) == "@timestamp"
    assert event["message"] == (
        "port-scan from 198.51.100.66 to 192.0.2.80: "
        "1,000 TCP ports in 0.9 s; 997 refused; open: 22, 80, 443"
    )
    assert (event["event"]["severity"], event["event"]["duration"]) == (47, 899_500_000)
    assert event["network"] == {"transport": "tcp", "iana_number": "6", "direction": "unknown"}
    assert event["nadscan"]["ports"] == {"count": 1000, "open": [22, 80, 443]}


def test_a_flood_names_its_victim_and_samples_its_sources(example_events):
    flood = example_events[0]
    assert "source" not in flood
    assert flood["destination"] == {"ip": "192.0.2.80", "port": 443}
    sources = flood["nadscan"]["sources"]
    assert (sources["count"], len(sources["sample"])) == (254, 20)
