"""Check the sentences with which a report opens."""

import numpy as np
import pytest

import nadscan as api
from nadscan.core.flow import concat_flows
from tests.detectors.test_compromise import calls, sleeps
from tests.detectors.traffic import (
    ATTACKER,
    DESKTOP,
    HOME,
    IGNORED,
    VICTIM,
    exchange,
    hosts,
    log_text,
    spread,
)
from tests.helpers import EXAMPLE_CSV, nadscan, saved

GUESSING = spread(300, 0, 900, **exchange(1300, 1900, 14, 3.1), dst_port=22)
SESSION = spread(1, 1000, 1, **exchange(90_000, 400_000, 500, 600), dst_port=22)
SCAN = spread(300, 0, 1, dst_port=np.arange(1, 301))
BROWSING = calls([3, 80, 9])
UNCHECKED = "but flows alone hide most malware, stolen data and lateral movement"
UNCHECKED += ", and the input shows no names"
NOTHING = f"No attack was found, {UNCHECKED}."
BEYOND = f"No attack was found beyond {{}}, {UNCHECKED}.".format
QUIET = "No attack was seen from inside."


def verdict(folder, batches, **settings):
    log = saved(folder, log_text(concat_flows(batches)))
    return api.scan(log, **{"home_net": HOME} | settings).verdict


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([BROWSING], NOTHING),
        (
            [BROWSING, GUESSING],
            f"{BEYOND('guessing')} {ATTACKER} guessed SSH passwords, and got no session. {QUIET}",
        ),
        (
            [SCAN],
            f"{BEYOND('scans')} {ATTACKER} ran scans. The input shows no traffic that is "
            f"known to come from inside.",
        ),
        (
            [BROWSING, GUESSING, SESSION],
            f"Action is needed: {ATTACKER} guessed passwords and then had a session "
            f"on {VICTIM}. {QUIET}",
        ),
        (
            [calls(sleeps(60, 60))],
            f"{NOTHING} Regular contact with an unusual server, by {DESKTOP}, may be worth a look.",
        ),
        (
            [
                calls(sleeps(60, 60)),
                spread(200, 0, 20, DESKTOP, hosts("192.0.2.1", 200), dst_port=445, **IGNORED),
            ],
            f"Action is needed: your host {DESKTOP} swept hosts and is beaconing. "
            f"{DESKTOP} first swept hosts, then began beaconing.",
        ),
    ],
)
def test_it_says_whether_to_act_and_on_which_host(tmp_path, batches, expected):
    assert verdict(tmp_path, batches) == expected


@pytest.mark.parametrize(
    "login", [exchange(90_000, 400_000, 500, 60), exchange(5000, 7000, 90, 3600)]
)
def test_a_guessers_session_on_another_host_is_named(tmp_path, login):
    found = verdict(tmp_path, [GUESSING, spread(1, 1000, 1, dst=DESKTOP, **login, dst_port=22)])
    assert found.startswith(
        f"Action may be needed: {ATTACKER} guessed passwords, and also had a session on {DESKTOP}."
    )
    assert found.count("session") == 1


def test_an_empty_selection_is_no_all_clear(tmp_path):
    found = verdict(tmp_path, [BROWSING], since="2030-01-01")
    assert found == "The input has no traffic in the selected time and hosts."


def test_a_log_of_blocked_traffic_is_no_all_clear(tmp_path):
    log = f"start,src_ip,dst_ip,dst_port,action\n2025-03-04 12:00:00,{DESKTOP},{ATTACKER},80,deny\n"
    found = api.scan(saved(tmp_path, log), home_net=HOME).verdict
    assert found == f"{NOTHING} A log of blocked traffic does not show what got through."


def test_it_covers_what_the_minimum_severity_hides(tmp_path):
    found = verdict(tmp_path, [GUESSING, SESSION], min_severity="critical")
    assert found.startswith("Action is needed")


def test_it_claims_nothing_that_the_input_cannot_show(tmp_path):
    guessing = GUESSING.copy()
    guessing["dst_bytes"] = np.nan
    assert "does not show whether that worked" in verdict(tmp_path, [guessing])
    assert verdict(tmp_path, [SCAN], home_net=()).endswith("name them with --home-net.")
    assert verdict(tmp_path, [SCAN], home_net="10.9.0.0/16").endswith("is within --home-net.")
    damaged = saved(tmp_path, log_text(BROWSING) + b"192.0.2.1,bad\n")
    with pytest.warns(api.InputWarning):
        found = api.scan(damaged, home_net=HOME).verdict
    assert found == f"No attack was found in the part of the input that could be read, {UNCHECKED}."


@pytest.mark.slow
def test_the_servers_three_days(data):
    found = api.scan(data / "traffic/check/rita_cloud-server-72h_2024.conn.log.gz").verdict
    for part in (
        BEYOND("scans and guessing"),
        "SSH passwords, and none got a session.",
        "ports 22 and 80 open.",
        QUIET,
    ):
        assert part in found


@pytest.mark.parametrize("form", ["table", "html"])
def test_the_verdict_and_own_hosts_come_first_and_the_model_last(tmp_path, form):
    text = api.scan(
        saved(tmp_path, log_text(concat_flows([SCAN, calls(sleeps(60, 60))]))), home_net=HOME
    ).render(form)
    parts = ("No attack was found", "60 flows by TCP", "300 TCP ports", "Read", "(finds ")
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_a_filter_is_never_broken():
    text = nadscan("scan", EXAMPLE_CSV, env={"COLUMNS": "50"}).stdout
    assert all(alert.wireshark_filter in text for alert in api.scan(EXAMPLE_CSV).incidents)


def test_a_selection_says_nothing_of_the_hosts_that_it_leaves_out(tmp_path):
    sweep = spread(200, 0, 20, DESKTOP, hosts("192.0.3.1", 200), dst_port=445, **IGNORED)
    found = verdict(tmp_path, [SCAN, sweep], host=ATTACKER)
    assert "in the selected time and hosts, but flows alone" in found
    assert QUIET not in found


@pytest.mark.parametrize(("home", "whose"), [(HOME, "your hosts "), ((), "")])
def test_own_hosts_that_flood_are_named(tmp_path, home, whose):
    bots = ["192.0.3.5", "192.0.3.9"]
    flood = spread(6000, 0, 6, bots, VICTIM, **IGNORED)
    report = api.scan(saved(tmp_path, log_text(flood)), home_net=home)
    (alert,) = report.incidents
    assert report.verdict.startswith(f"Action is needed: {whose}{bots[0]} and {bots[1]} flooded")
    assert (alert.source.label, alert.source.ip) == (" and ".join(bots), None)


@pytest.mark.parametrize("form", ["table", "html"])
def test_a_high_incident_comes_before_the_leads(tmp_path, form):
    lead = calls(sleeps(60, 60))
    lead["src_low"] = spread(1, 0, 1, "10.0.0.5")["src_low"]
    flood = spread(5000, 0, 5, **IGNORED)
    text = api.scan(saved(tmp_path, log_text(concat_flows([lead, flood])))).render(form)
    assert text.index("5,000 packets") < text.index("60 flows by TCP")
