import csv
import ipaddress
import json
from datetime import datetime

import pytest

from tests.helpers import EXAMPLE_CSV, events, nadscan
from tests.kdd_rows import kdd_rows, kdd_text

IS_OF_TYPE = {
    "keyword": lambda value: isinstance(value, str),
    "match_only_text": lambda value: isinstance(value, str),
    "long": lambda value: isinstance(value, int),
    "date": lambda value: datetime.fromisoformat(value).tzinfo,
    "ip": ipaddress.ip_address,
}


def flattened(fields, prefix=""):
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield from ((prefix + name, one) for one in (value if type(value) is list else [value]))


@pytest.fixture(scope="module")
def example_events():
    return events(nadscan("scan", EXAMPLE_CSV, "--format", "json").stdout)


def test_every_field_is_in_the_schema_with_its_type(data, example_events):
    of_rows = events(nadscan("scan", "-", "--format", "json", input=kdd_text(kdd_rows(20))).stdout)
    assert of_rows
    with (data / "ecs/fields.csv").open() as file:
        types = {row["Field"]: row["Type"] for row in csv.DictReader(file)}
    allowed = json.loads((data / "ecs/allowed_values.json").read_text())
    assert "event.category" in allowed
    for name, value in (pair for event in example_events + of_rows for pair in flattened(event)):
        if not name.startswith("nadscan."):
            assert IS_OF_TYPE[types[name]](value), name
            assert value in allowed.get(name, [value]), name


def test_a_port_scans_event(example_events):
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
