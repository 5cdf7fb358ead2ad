import re

import pytest

import nadscan as api
from tests.helpers import EXAMPLE_CSV, EXAMPLE_PCAP, INFECTION, nadscan, saved

SCANNER = "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff"
TARGET = "2001:db8:1111:2222:3333:4444:5555:6666"


@pytest.mark.parametrize("width", [60, 80, 160])
def test_long_addresses_stay_whole_and_lines_fit(tmp_path, monkeypatch, width):
    log = EXAMPLE_CSV.read_text()
    saved(tmp_path, log.replace("2001:db8:bad::7", SCANNER).replace("2001:db8:1::10", TARGET))
    monkeypatch.chdir(tmp_path)
    printed = nadscan("scan", "input", "--show-flows", env={"COLUMNS": str(width)}).stdout
    assert max(len(line) for line in printed.splitlines() if "Wireshark" not in line) <= width
    assert {SCANNER, TARGET} <= set(printed.split())
    assert printed.count(f"[{SCANNER}]:") == printed.count(f"[{TARGET}]:") == 5


def test_top_says_what_it_leaves_out():
    printed = nadscan("scan", EXAMPLE_CSV, "--top", 1).stdout
    assert printed.count("why:") == 1
    assert "\n\n3 more incidents; --top 0 lists them all.\n" in printed


def test_escapes_and_markup_in_names_and_cells_are_not_interpreted(tmp_path, monkeypatch):
    name = "[red]a\x1b[2J\nb"
    saved(tmp_path, EXAMPLE_CSV.read_text().replace("192.0.2.53", "\x1b]0;x\x07", 1), name)
    monkeypatch.chdir(tmp_path)
    result = nadscan("scan", name)
    assert r"Read       [red]a\x1b[2J\nb (flow log)" in result.stdout
    assert result.stderr == (
        r'nadscan: [red]a\x1b[2J\nb: 1 row skipped: unreadable dst_ip (line 2, "\x1b]0;x\x07")'
        + "\n"
    )


def test_tunnel_flows_in_a_log_are_reported_as_unopened(tmp_path):
    log = saved(tmp_path, "ts,src,dst,proto,dport\n1741089600,192.0.2.1,192.0.2.2,udp,4789")
    assert "1 flow whose inner traffic was not read" in nadscan("scan", log).stdout


def test_a_flow_in_two_incidents_is_counted_once(tmp_path):
    report = api.scan(INFECTION, indicators=saved(tmp_path, "sync.example.net"))
    flows = report.flagged_flows().drop(columns=["class", "score", "incident"])
    assert report.summary["flagged_flows"] == len(flows.drop_duplicates()) < len(flows)


def test_records_that_gave_names_are_not_called_skipped(data):
    text = api.scan(data / "compromise/train/spam_emotet_2022.eve.json.gz").render()
    assert "records of DNS, TLS, HTTP or other protocols" in text
    assert "used for names" not in text


def test_a_sign_that_can_count_either_way_says_when_it_falls_short(data):
    report = api.scan(data / "intrusions/train/malware_trickbot_2017-08-11.pcap.gz")
    assert report.incidents[-1].reasons[-1].text == "but it goes on for only 6 minutes"
    assert "worth a look" not in report.verdict  # The same host needs action anyway.


def test_show_says_when_it_lists_only_some_peers():
    text = nadscan("show", "192.0.2.23", EXAMPLE_PCAP).stdout
    assert re.search(r"Peers \(10 of 2\d\d; --top 0 lists all\)", text)
