"""Registering a detector is enough for it to work in every format, the allowlist and live scans."""

import csv
import io
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import nadscan as api
from nadscan.detectors import detectors_for
from nadscan.detectors.indicators import KINDS
from nadscan.outputs.options import Format
from tests.helpers import CLIENT, SERVER, events, nadscan, outline, saved, small_partitions
from tests.nightly_uploads import DAY_S, EVIDENCE, INCIDENTS, NIGHTLY_UPLOAD, PORT, NightlyUploads
from tests.replay import Replay, alert_fields, cut
from tests.verdicts import MODEL

ENTRY = '[[allow]]\nclass = "nightly-upload"\nreason = "backups"\n'


def scanned(log, *options):
    result = nadscan("scan", log, *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("chunk_flows", [20, 10**6])
def test_a_week_is_one_incident_for_each_pair_of_hosts(nightly_log, chunk_flows):
    with small_partitions(chunk_flows):
        assert outline(scanned(nightly_log, "--format", "json")) == INCIDENTS


@pytest.mark.parametrize("form", [form for form in Format if not form.is_list])
def test_every_format_has_its_name_and_evidence(nightly_log, form):
    text = scanned(nightly_log, "--format", form)
    assert ("nightly-upload" in text, EVIDENCE in text) == (True, True)
    assert ("T1029" in text) == (form is not Format.TABLE)


def test_the_report_lists_the_class_among_those_looked_for(nightly_log):
    assert ", nightly-upload)" in " ".join(scanned(nightly_log).split())


def test_a_flow_can_be_in_incidents_of_two_classes(nightly_log, tmp_path):
    scanned(nightly_log, "--flagged", tmp_path / "flagged.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "flagged.csv").read_text())))
    (start,) = (r["start"] for r in rows if (r["class"], r["dst_port"]) == ("port-scan", str(PORT)))
    classes = {row["class"] for row in rows if row["start"] == start}
    assert classes == {"port-scan", "nightly-upload"}


def test_the_models_reasons_stay_with_its_own_incidents(nightly_log):
    found = events(scanned(nightly_log, "--format", "json"))
    assert {one["rule"]["id"] for one in found if "reasons" in one["nadscan"]} == {"port-scan"}


def test_the_allowlist_takes_its_class_and_hides_no_other(nightly_log, tmp_path):
    options = ("--allowlist", saved(tmp_path, ENTRY), "--summary", tmp_path / "summary")
    assert outline(scanned(nightly_log, "--format", "json", *options)) == [INCIDENTS[1]]
    assert json.loads((tmp_path / "summary").read_text())["suppressed"] == 2


def test_a_printed_entry_covers_just_that_incident(nightly_log, tmp_path):
    entry = scanned(nightly_log, "--allow-entry", api.scan(nightly_log).incidents[0].id)
    options = ("--format", "json", "--allowlist", saved(tmp_path, entry))
    assert outline(scanned(nightly_log, *options)) == INCIDENTS[1:]


def test_a_papers_model_runs_alone_but_accepts_the_allowlist_entry(nightly_log, tmp_path):
    report = api.scan(nightly_log, model="nslkdd", allowlist=saved(tmp_path, ENTRY))
    assert "nightly-upload" not in report.render()
    assert report.summary["allowlist"][0]["state"] == "unused"


@pytest.mark.parametrize("rounds", [1, 12, 60])
def test_a_live_scan_ends_with_the_same_incidents_and_ids(nightly_log, rounds):
    replay = Replay().write_all(cut(nightly_log.read_bytes(), rounds))
    incidents = api.scan(nightly_log).incidents
    assert replay.final_alerts == alert_fields(incidents)
    assert {alert.id for alert in replay.alerts} == {incident.id for incident in incidents}


def test_a_live_scan_reports_it_on_the_third_day_with_the_earlier_flows(nightly_log):
    alerts = Replay().write_all(cut(nightly_log.read_bytes(), 60)).alerts
    uploads = [a for a in alerts if a.class_name == "nightly-upload" and a.destination.ip == SERVER]
    days = (uploads[0].end - uploads[0].start).total_seconds() / DAY_S
    assert (uploads[0].source.ip, np.rint(days), uploads[0].severity) == (CLIENT, 2, "medium")
    assert uploads[-1].severity == "high"


def test_a_report_with_its_incidents_pickles(nightly_log):
    report = api.scan(nightly_log)
    assert pickle.loads(pickle.dumps(report)).render("json") == report.render("json")


def test_a_class_can_group_by_subnet_in_a_live_scan_too(nightly_log, monkeypatch):
    by_subnet = replace(NIGHTLY_UPLOAD, group_by=("src", "subnet"))
    monkeypatch.setattr(NightlyUploads, "classes", (by_subnet,))
    monkeypatch.setattr("tests.nightly_uploads.MIN_DAYS", 1)
    replay = Replay().write_all(cut(nightly_log.read_bytes(), 60))
    assert replay.final_alerts == alert_fields(api.scan(nightly_log).incidents)
    assert sorted(flows for *_, flows in replay.final_alerts) == [5, 8, 300]


def test_a_state_file_can_tell_all_classes_apart():
    kinds = {*KINDS, *(kind for one in detectors_for(MODEL) for kind in one.classes)}
    assert len({kind.signature for kind in kinds}) == len(kinds)
