"""Test the options that adapt a scan to a site, and those for following up incidents."""

import json

import pandas as pd
import pytest

from tests.helpers import EXAMPLE_CSV, EXAMPLE_INCIDENTS, ROOT, events, nadscan, outline, saved
from tests.kdd_rows import kdd_rows, kdd_text

ALLOWLIST = """
[[allow]]
source = "198.51.100.66"
class = "port-scan"
reason = "our scanner"

[[allow]]
source = "192.0.2.23"
reason = "[red]inventory\\u001b[2J"
expires = 2026-03-01

[[allow]]
destination = "203.0.113.7"
reason = "honeypot"
"""


def scanned(path, *options):
    return nadscan("scan", path, "--format", "json", *options).stdout


def test_the_summary_reports_on_every_allowlist_entry(tmp_path):
    options = ("--allowlist", saved(tmp_path, ALLOWLIST), "--summary", tmp_path / "summary")
    assert outline(scanned(EXAMPLE_CSV, *options)) == [EXAMPLE_INCIDENTS[n] for n in (0, 2, 3)]
    summary = json.loads(options[-1].read_text())
    assert (summary["suppressed"], summary["flagged_flows"]) == (1, 1813)
    states = [(entry["hits"], entry["state"]) for entry in summary["allowlist"]]
    assert states == [(1000, "used"), (0, "expired"), (0, "unused")]
    assert (
        "Allowlist  1 incident suppressed (1 medium)\n"
        "           1,000 flows: entry 1, line 2 (our scanner)\n"
        "           expired: entry 2, line 7 ([red]inventory\\x1b[2J)\n"
        "           unused: entry 3, line 12 (honeypot)\n"
    ) in nadscan("scan", EXAMPLE_CSV, *options).stdout


@pytest.mark.parametrize(
    "path",
    [
        EXAMPLE_CSV,
        *(
            ROOT / f"tests/recordings/{n}.pcap.gz"
            for n in ("smurf", "dns-amplification", "ssh-guessing")
        ),
    ],
    ids=lambda path: path.name,
)
def test_a_generated_entry_suppresses_its_incident_and_no_other(tmp_path, path):
    ids = [event["event"]["id"] for event in events(scanned(path))]
    assert ids
    for incident_id in ids:
        entry = saved(tmp_path, nadscan("scan", path, "--allow-entry", incident_id[:8]).stdout)
        remaining = [event["event"]["id"] for event in events(scanned(path, "--allowlist", entry))]
        assert remaining == [other for other in ids if other != incident_id]


def test_an_entry_that_allows_any_source_says_so(tmp_path):
    log = saved(tmp_path, EXAMPLE_CSV.read_text().replace("203.0.113.1,", "10.0.0.1,"))
    result = nadscan("scan", log, "--allow-entry", events(scanned(log))[0]["event"]["id"])
    assert "allows any source" in result.stderr
    assert "# Caution: this entry allows any source" in result.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--allow-entry", "nothing"), "no reported incident has this id"),
        (("--allow-entry", "1", "--format", "json"), "takes no --format"),
        (("--flagged", "-"), "needs --output"),
        (("--allowlist", "absent.toml"), "absent.toml: No such file"),
        (("--home-net", "192.0.2.0/24,office"), "office is not an address"),
        (("--allowlist", "same", "--flagged", "same"), "already reads or writes"),
    ],
)
def test_wrong_usage_exits_with_2_and_gives_the_cause(options, cause):
    result = nadscan("scan", EXAMPLE_CSV, *options, env={"COLUMNS": "200"})
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_an_allowlist_is_refused_for_rows_without_addresses(tmp_path):
    result = nadscan("scan", "-", "--allowlist", saved(tmp_path, ""), input=kdd_text(kdd_rows(20)))
    assert result.exit_code == 2
    assert "--allowlist works only on flows" in result.stderr


def test_an_insiders_sweep_outranks_an_outsiders_scan():
    found = events(scanned(EXAMPLE_CSV, "--home-net", "192.0.2.0/24,2001:db8:1::/48"))
    assert [
        (e["rule"]["id"], e["network"]["direction"], e["nadscan"]["severity"]) for e in found
    ] == [
        ("flood", "inbound", "high"),
        ("host-sweep", "internal", "high"),
        ("port-scan", "inbound", "medium"),
        ("port-scan", "inbound", "low"),
    ]


@pytest.mark.parametrize(("name", "load"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_flagged_holds_each_flow_of_each_incident(tmp_path, name, load):
    found = events(scanned(EXAMPLE_CSV, "--flagged", tmp_path / name))
    frame = load(tmp_path / name)
    for event in found:
        own = frame[frame["incident"] == event["event"]["id"]]
        assert (set(own["class"]), len(own)) == ({event["rule"]["id"]}, event["nadscan"]["flows"])
        assert own["score"].max() == pytest.approx(event["nadscan"]["score"], abs=1e-4)
    assert sorted(frame[frame["src_ip"] == "198.51.100.66"]["dst_port"]) == list(range(1, 1001))

    assert scanned(ROOT / "tests/recordings/traceroute.pcap.gz", "--flagged", tmp_path / name) == ""
    empty = load(tmp_path / name)
    assert (len(empty), list(empty)) == (0, list(frame))


@pytest.mark.parametrize(
    ("local", "direction"), [((True, False), "outbound"), (("F", "T"), "inbound")]
)
def test_a_zeek_log_gives_directions_and_only_safe_uids(tmp_path, local, direction):
    rows = [
        {"ts": 1e9 + port, "uid": f"C{port}" if port % 2 else "=1+1", "id.resp_p": port}
        | {"id.orig_h": "192.0.2.1", "id.orig_p": 40000, "id.resp_h": "192.0.2.2", "proto": "tcp"}
        | {"conn_state": "REJ", "local_orig": local[0], "local_resp": local[1]}
        for port in range(100, 0, -1)
    ]
    log = saved(tmp_path, "\n".join(map(json.dumps, rows)))
    (event,) = events(scanned(log, "--flagged", tmp_path / "flagged"))
    assert event["network"]["direction"] == direction
    uids = pd.read_csv(tmp_path / "flagged")["uid"].fillna("").tolist()
    assert uids == [f"C{port}" * (port % 2) for port in range(1, 101)]


def test_several_allowlists_all_apply(tmp_path):
    options = []
    for name, source in (("a", "198.51.100.66"), ("b", "192.0.2.23")):
        entry = f"[[allow]]\nsource = '{source}'\nreason = 'ours'"
        options += ["--allowlist", saved(tmp_path, entry, name)]
    printed = nadscan("scan", EXAMPLE_CSV, *options).stdout
    assert "2 incidents suppressed" in printed
    assert "253 flows: b, entry 1, line 1 (ours)" in printed
