"""Check `nadscan overview`."""

import json

import pandas as pd
import pytest

from nadscan.core.flow import concat_flows
from tests.detectors.traffic import DESKTOP, HOME, VICTIM, exchange, log_text
from tests.helpers import EXAMPLE_CSV, INFECTION, ROOT, make_flows, nadscan, saved

PAGE = exchange(500, 9000, 10, 1)


def overview(*arguments):
    result = nadscan("overview", *arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_uploads_and_long_connections_agree_with_zeeks_own_columns(data):
    folder = data / "intrusions/train/exfil_android-rat_2020"
    found = overview(folder / "conn.log.gz")
    names = {2: "source", 4: "destination", 8: "duration", 9: "sent"}
    log = pd.read_csv(folder / "conn.log.gz", sep="\t", comment="#", header=None, na_values="-")
    log = log.rename(columns=names).query("not destination.str.match('10[.]|224|239|ff02|255')")
    largest = log.groupby(["source", "destination"])["sent"].sum().nlargest(3)
    rows = [((one["source"], one["destination"]), one["bytes_sent"]) for one in found["uploads"]]
    assert rows[:3] == list(largest.items())
    assert found["long_connections"][0]["duration_s"] == log["duration"].max()


def test_a_real_upload_and_its_host_come_first_on_one_screen(data):
    folder = data / "intrusions/train/exfil_android-rat_2020"
    found = overview(folder)
    assert (found["hosts"][0]["ip"], found["hosts"][0]["risk"] > 0.5) == ("10.8.0.61", True)
    for name in ("uploads", "long_connections", "rare_servers"):
        assert found[name][0]["destination"] == "147.32.83.234"
    lines = nadscan("overview", folder, env={"COLUMNS": "100"}).stdout.splitlines()
    assert (len(lines) <= 41, max(map(len, lines)) <= 100, "new" in found) == (True, True, False)


@pytest.mark.slow
def test_a_real_servers_services(data):
    log = data / "traffic/check/rita_cloud-server-72h_2024.conn.log.gz"
    services = overview(log)["services"]
    assert [one["port"] for one in services if one["clients"] > 2] == [80, 22]


def test_services_are_those_that_answered_outsiders():
    found = overview(EXAMPLE_CSV, "--home-net", "192.0.2.0/24")["services"]
    assert [(one["destination"], one["port"]) for one in found[:1]] == [("192.0.2.80", 443)]
    assert {one["port"] for one in found} == {22, 80, 443}


def test_what_is_new_is_the_same_before_and_after_the_days_scan(tmp_path, scan, state):
    def flow(at_s, client, server, port=443):
        return make_flows([at_s], client, server, dst_port=port, **PAGE)

    scan(concat_flows([flow(0, DESKTOP, "198.51.100.1"), flow(1, DESKTOP, VICTIM, 22)]))
    today = [flow(90_000, "192.0.2.99", "198.51.100.1"), flow(90_001, DESKTOP, "198.51.100.2")]
    today = concat_flows(
        [*today, flow(90_002, DESKTOP, VICTIM, 22), flow(90_003, "203.0.113.9", VICTIM, 22)]
    )
    arguments = saved(tmp_path, log_text(today)), "--home-net", HOME, "--state", state
    before, stored = overview(*arguments), state.read_bytes()
    assert [(one["kind"], one.get("ip") or one["destination"]) for one in before["new"]] == [
        ("host", "192.0.2.99"),
        ("server", "198.51.100.2"),
        ("service", VICTIM),
    ]
    assert "New since" in nadscan("overview", *arguments).stdout
    assert state.read_bytes() == stored
    scan(today)
    assert overview(*arguments) == before


def test_nothing_is_new_without_earlier_traffic(state):
    assert overview(INFECTION, "--state", state)["new"] == []
    assert "no earlier traffic" in " ".join(
        nadscan("overview", INFECTION, "--state", state).stdout.split()
    )


def test_only_a_report_without_incidents_points_to_it(tmp_path):
    quiet = saved(tmp_path, log_text(make_flows([0], DESKTOP, **PAGE)))
    assert ["nadscan overview" in nadscan("scan", one).stdout for one in (quiet, INFECTION)] == [
        True,
        False,
    ]


def test_a_real_host_has_one_row(data):
    hosts = overview(data / "traffic/check/desktop_nfstream-wechat.pcap.gz")["hosts"]
    assert [one["ip"] for one in hosts].count("192.168.1.103") == 1


def test_sizes_that_a_log_lacks_are_unknown():
    found = overview(ROOT / "tests/recordings/names/dnsmasq.log")
    assert {one["bytes_sent"] for one in found["hosts"] + found["rare_servers"]} == {None}
