import io
import subprocess
import sys
from datetime import UTC, datetime
from ipaddress import ip_address

import pandas as pd
import pyarrow as pa
import pytest

import nadscan
from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, ROOT, doc_block, saved
from tests.helpers import nadscan as command


def test_scan_gives_what_the_command_prints():
    report = nadscan.scan(EXAMPLE_PCAP, home_net="192.0.2.0/24", min_severity="high")
    options = ("--home-net", "192.0.2.0/24", "--min-severity", "high")
    for form in ("json", "html"):
        assert (
            report.render(form) == command("scan", EXAMPLE_PCAP, *options, "--format", form).stdout
        )
    sweep = report.incidents[1]
    assert (sweep.class_name, sweep.severity, sweep.source.ip) == (
        "host-sweep",
        "high",
        "192.0.2.23",
    )
    assert (sweep.start, sweep.destination.total) == (datetime(2026, 3, 17, 9, 4, tzinfo=UTC), 253)
    assert (report.summary["packets"], report.problems) == (5145, [])


@pytest.mark.parametrize(("severity", "count"), [("low", 4), ("critical", 0)])
def test_the_frame_has_the_csv_columns_with_proper_types(severity, count):
    report = nadscan.scan([str(EXAMPLE_CSV)], min_severity=severity)
    frame, written = report.to_frame(), pd.read_csv(io.StringIO(report.render("csv")))
    assert (list(frame), frame["id"].tolist()) == (list(written), written["id"].tolist())
    assert (len(frame), str(frame["start"].dt.tz), frame["port"].dtype) == (count, "UTC", "Int64")
    assert report.flagged_flows()["incident"].value_counts().tolist() == frame["flows"].tolist()


@pytest.mark.parametrize("schema", ["flow", "behaviour", "kdd", "nctu"])
def test_read_flows_gives_what_the_command_prints(schema):
    frame = nadscan.read_flows(EXAMPLE_PCAP, schema=schema)
    written = pd.read_csv(io.StringIO(command("flows", EXAMPLE_PCAP, "--schema", schema).stdout))
    assert list(frame) == list(written)
    numbers = written.select_dtypes("number").astype(float)
    pd.testing.assert_frame_equal(frame[list(numbers)].astype(float), numbers)


def test_read_options_are_keywords_and_absent_columns_are_na(tmp_path):
    log = saved(tmp_path, "Wann,src,dst,port\n03/04/2025 12:00:00,192.0.2.1,192.0.2.2,80\n")
    settings = {"columns": {"start": "Wann"}, "timezone": "+02:00", "date_order": "day-first"}
    (row,) = nadscan.read_flows(log, **settings).itertuples()
    assert (row.start, row.dst_port, row.src_port) == (pd.Timestamp("2025-04-03T10:00Z"), 80, pd.NA)


@pytest.mark.parametrize("function", [nadscan.scan, nadscan.read_flows])
def test_damage_warns_and_no_flows_raise(function, capsys):
    with pytest.warns(nadscan.InputWarning, match="missing: No such file"):
        function([EXAMPLE_CSV, "missing"])
    with pytest.raises(nadscan.NoFlowsError, match="missing: No such file"):
        function("missing")
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"homenet": "10.0.0.0/8"}, TypeError),
        ({"home_net": ["10.0.0.1/8"]}, nadscan.UsageError),
        ({"min_severity": "grave"}, nadscan.UsageError),
        ({"columns": {"source": "x"}}, nadscan.UsageError),
        ({"model": "missing"}, nadscan.ModelError),
    ],
)
def test_a_wrong_setting_is_never_ignored(settings, error):
    with pytest.raises(error):
        nadscan.scan(EXAMPLE_CSV, **settings)


def test_watch_gives_incidents_until_it_is_stopped():
    with nadscan.watch(EXAMPLE_CSV) as watch:
        alerts = []
        for alert in watch:
            alerts.append(alert)
            watch.stop()
    assert alerts == watch.report().incidents == nadscan.scan(EXAMPLE_CSV).incidents


def test_severities_compare_by_rank():
    found = [incident.severity for incident in nadscan.scan(EXAMPLE_CSV).incidents]
    assert [(level >= "high", level < "medium") for level in found] == [
        (1, 0),
        (0, 0),
        (0, 0),
        (0, 1),
    ]
    assert sorted(found) == ["low", "medium", "medium", "high"]


def test_every_public_name_exists():
    assert all(getattr(nadscan, name).__name__ == name for name in nadscan.__all__)


def test_the_docs_example_runs(tmp_path):
    script = saved(tmp_path, doc_block("outputs.md", "python"), "example.py")
    printed = subprocess.run([sys.executable, script], cwd=ROOT, capture_output=True, check=True)
    assert b"high flood from 254 unverified addresses to 192.0.2.80" in printed.stdout


@pytest.mark.parametrize("kind", ["flows", "text", "arrow", "objects", "indexed", "two"])
def test_a_frame_or_a_table_gives_the_incidents_of_its_file(kind):
    flows = nadscan.read_flows(EXAMPLE_CSV)
    inputs = {
        "flows": flows,
        "text": pd.read_csv(EXAMPLE_CSV),
        "arrow": pa.Table.from_pandas(flows),
        "objects": flows.assign(
            src_ip=flows["src_ip"].map(ip_address), state=flows["state"].astype("category")
        ),
        "indexed": flows.set_index("start"),
        "two": [flows[::2], flows[1::2]],
    }
    assert nadscan.scan(inputs[kind]).render("json") == nadscan.scan(EXAMPLE_CSV).render("json")


def test_a_frame_without_flows_names_the_missing_columns():
    with pytest.raises(nadscan.NoFlowsError, match=r"table 1: .*src_ip"):
        nadscan.scan(pd.DataFrame({"a": [1], "b": [2], "c": [3]}))


def test_a_report_displays_in_a_notebook():
    fragment = nadscan.scan(EXAMPLE_CSV)._repr_html_()
    assert (fragment.count("<tr>"), "Action is needed" in fragment, "<style" in fragment) == (
        5,
        True,
        False,
    )
