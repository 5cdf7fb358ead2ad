"""Test the eve, cef and csv formats, and the properties that all formats share."""

import csv
import io
import json
import os
import re
import subprocess
from datetime import datetime

import pytest

import nadscan as api
from nadscan.outputs.alert import to_alert
from nadscan.outputs.formats.cef import cef_line
from nadscan.outputs.formats.csv import CSV_HEADER, csv_line
from nadscan.outputs.formats.ecs import ecs_line
from nadscan.outputs.formats.eve import eve_line
from nadscan.outputs.options import Format
from nadscan.pipeline.settings import load_model
from tests.alerts import alerts_of_every_kind, hostile_rows
from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_PCAP,
    INFECTION,
    NOON,
    ROOT,
    events,
    make_flows,
    nadscan,
    nadscan_process,
    saved,
)
from tests.verdicts import ANOMALY, incidents_of

# Suricata's schema allows no others.
EVE_KEYS = {"timestamp", "event_type", "src_ip", "src_port", "dest_ip", "dest_port", "proto"}
EVE_KEYS |= {"community_id", "alert"}
ALERT_KEYS = {"action", "gid", "signature_id", "rev", "signature", "category", "severity"}


@pytest.mark.slow
@pytest.mark.parametrize("form", Format)
def test_another_process_gives_the_same_bytes(form, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    command = ("scan", EXAMPLE_PCAP, "--format", form, "--home-net", "192.0.2.0/24")
    command += ("--block-unverified",)
    command = ("scan", INFECTION, "--format", form) if form in ("indicators", "stix") else command
    assert nadscan_process(*command).stdout == nadscan(*command).stdout_bytes != b""


@pytest.mark.parametrize("form", [one for one in Format if not one.is_list and one != "eve"])
def test_no_control_character_of_an_input_gets_through(tmp_path, form):
    result = nadscan("scan", hostile_rows(tmp_path), "--format", form)
    assert (result.exit_code, "x1b[31m" in result.stdout) == (0, True)
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()


def test_eve_has_only_suricatas_keys_and_all_that_evebox_needs():
    for alert in filter(lambda alert: alert.top_flows, alerts_of_every_kind()):
        event = json.loads(eve_line(alert))
        assert {"src_ip", "dest_ip"} <= event.keys() <= EVE_KEYS
        assert event["alert"].keys() == ALERT_KEYS | {"metadata"}
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}\+0000", event["timestamp"])
        assert datetime.fromisoformat(event["timestamp"]) == alert.start
        assert 1_000_000 <= event["alert"]["signature_id"] < 2_000_000
        assert {type(v) for values in event["alert"]["metadata"].values() for v in values} == {str}


def test_eve_gives_a_sweep_one_of_its_targets_and_a_spoofed_flood_no_source():
    flood, _, sweep, slow = events(nadscan("scan", EXAMPLE_CSV, "--format", "eve").stdout)
    assert (flood["src_ip"], flood["dest_ip"], flood["dest_port"]) == ("0.0.0.0", "192.0.2.80", 443)
    assert (sweep["src_ip"], sweep["dest_ip"][:8], sweep["proto"]) == (
        "192.0.2.23",
        "192.0.2.",
        "ICMP",
    )
    found = [(e["alert"]["signature_id"], e["alert"]["severity"]) for e in (flood, sweep, slow)]
    assert found == [(1_900_003, 1), (1_900_002, 2), (1_900_001, 3)]


def test_eve_refuses_kdd_rows(tmp_path):
    result = nadscan("scan", hostile_rows(tmp_path), "--format", "eve")
    message = "nadscan: --format eve works only on flows, not on rows of features\n"
    assert (result.exit_code, result.stdout, result.stderr) == (2, "", message)


def test_rsyslogs_parser_reads_cef_as_it_was_meant(needs_programs, tmp_path):
    needs_programs("lognormalizer")
    rules, alerts = saved(tmp_path, "version=2\nrule=:%cef:cef%\n"), alerts_of_every_kind()
    # This parser skips one character after the header, where the standard has none.
    lines = "".join(map(cef_line, alerts)).replace("|rt=", "| rt=").encode()
    parsed = subprocess.run(
        ["lognormalizer", "-r", rules], input=lines, capture_output=True, check=True
    )
    for event, alert in zip(events(parsed.stdout), alerts, strict=True):
        header, fields = event["cef"], event["cef"]["Extensions"]
        assert (header["SignatureID"], fields["msg"]) == (alert.class_name, alert.message)
        assert header["Severity"] == {"low": "3", "medium": "5", "high": "8"}[alert.severity]
        assert (fields["cs5"], fields.get("filePath")) == (alert.model.name, alert.file)
        assert fields.get("src", fields.get("c6a2")) == alert.source.ip
        assert ":" not in fields.get("src", "") + fields.get("dst", "")
        assert int(fields["rt"]) == pytest.approx(alert.start.timestamp() * 1000, abs=1)
        assert len(fields["msg"]) <= 1023


@pytest.mark.parametrize("separator", ",;")
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_expects(separator):
    text = CSV_HEADER + "".join(map(csv_line, alerts_of_every_kind()))
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
    assert any("SUM(1)" in cell for cell in cells)
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]


def test_a_csv_row_has_the_expected_values():
    rows = list(csv.DictReader(io.StringIO(nadscan("scan", EXAMPLE_CSV, "--format", "csv").stdout)))
    names = ("start", "severity", "class", "source", "destination", "protocol", "ports", "flows")
    assert " ".join(rows[1][name] for name in names) == (
        "2026-03-17T09:01:35.000000Z medium port-scan 198.51.100.66 192.0.2.80 tcp 1000 1000"
    )


def test_csv_without_incidents_is_its_header():
    result = nadscan("scan", EXAMPLE_CSV, "--format", "csv", "--min-severity", "critical")
    assert result.stdout == CSV_HEADER


def test_every_format_names_the_port_that_reflectors_answer_from():
    (alert,) = api.scan(ROOT / "tests/recordings/dns-amplification.pcap.gz").incidents
    ecs, eve = (json.loads(line(alert)) for line in (ecs_line, eve_line))
    assert (ecs["source"]["port"], eve["src_port"], " spt=53 " in cef_line(alert)) == (53, 53, True)


def test_an_incident_with_many_protocols_gets_a_short_message_and_one_eve_protocol():
    (incident,) = incidents_of(make_flows(range(250), protocol=range(249, -1, -1), label=ANOMALY))
    alert = to_alert(incident, load_model("traffic"))
    assert "by 249 protocols" in alert.message
    assert json.loads(eve_line(alert))["proto"] == "0"


def test_the_ids_of_rows_do_not_depend_on_when_their_file_was_changed(tmp_path):
    path = hostile_rows(tmp_path)
    before = [alert.id for alert in api.scan(path).incidents]
    os.utime(path, (1, 1))
    assert [alert.id for alert in api.scan(path).incidents] == before != []


def test_times_without_a_date_reach_a_siem_as_the_files_time(tmp_path):
    rows = (
        f"{port},{12 + port / 100},192.0.2.1,192.0.2.2,TCP,58,40000 > {port} [SYN] Seq=0 Len=0\n"
        for port in range(1, 301)
    )
    path = saved(tmp_path, "No.,Time,Source,Destination,Protocol,Length,Info\n" + "".join(rows))
    os.utime(path, (NOON, NOON))
    report = api.scan(path)
    ecs, eve, cef = map(report.render, ("json", "eve", "cef"))
    (event,), (alert,) = events(ecs), events(eve)
    assert (event["@timestamp"][:19], alert["timestamp"][:19]) == ("2025-03-04T12:00:00",) * 2
    assert (event["nadscan"]["offset_s"], event["event"]["duration"]) == (12.01, 2_990_000_000)
    assert alert["alert"]["metadata"]["nadscan_offset_s"] == ["12.010000"]
    assert (f"|rt={NOON}000 " in cef, "1970-" in ecs + eve) == (True, False)
    assert "a recording that has no dates" in report.render()
