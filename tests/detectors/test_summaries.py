"""Check that summaries stay bounded, and that their limits and splits change no incident."""

import numpy as np
import pytest

import nadscan
from nadscan.core.flow import concat_flows
from nadscan.detectors import summaries
from nadscan.pipeline.live import window
from tests.detectors.test_compromise import calls, look_ups, sleeps
from tests.detectors.traffic import (
    ATTACKER,
    DESKTOP,
    HOME,
    IGNORED,
    exchange,
    hosts,
    incidents_in,
    log_text,
    logged,
    named,
    scattered,
    spread,
    visitors,
)
from tests.helpers import saved, small_partitions
from tests.replay import Replay, alert_fields, cut

HOUR = 3600
REFUSED = exchange(1300, 1900, 14, 3.1) | {"dst_port": 22}
PORTS = np.random.default_rng(0).permutation(20_000) + 1
LARGE = {
    "port-scan": spread(20_000, 0, 60, dst_port=PORTS),
    "host-sweep": spread(12_000, 0, 90, DESKTOP, scattered(12_000), dst_port=23, **IGNORED),
    "password-guessing": spread(4000, 0, 900, **REFUSED),
    "beacon": calls(sleeps(1, 3000, 0.1)),
    "dns-tunnel": look_ups("{}.t.tunnel.org", 8000, 600, 60),
}


@pytest.mark.parametrize("chunk_flows", [1500, 10**6])
@pytest.mark.parametrize("name", LARGE)
def test_an_attack_beyond_the_limits_keeps_all_its_flows(model, name, chunk_flows):
    with small_partitions(chunk_flows):
        (incident,) = incidents_in(logged([visitors(HOUR), LARGE[name]]), model)
    assert (incident.class_name, incident.flows) == (name, len(LARGE[name]))


def test_a_scan_beyond_the_limits_hides_neither_guesses_nor_a_flood(model):
    others = spread(200, 100, 300, **REFUSED), spread(6000, 600, 6, **IGNORED)
    scan, *rest = sorted(
        incidents_in(logged([LARGE["port-scan"], *others]), model), key=lambda one: -one.flows
    )
    assert [one.class_name for one in (scan, *rest)] == ["port-scan", "flood", "password-guessing"]
    assert rest[0].flows >= 5500


def test_a_session_is_not_lost_among_thousands_of_guesses(model):
    session = spread(1, 800, 1, **exchange(90_000, 400_000, 500, 60), dst_port=22)
    (incident,) = incidents_in(logged([LARGE["password-guessing"], session]), model)
    assert (incident.severity, incident.activity.count("sessions")) == ("high", 1)


def slow_attacks():
    return concat_flows(
        [
            spread(40, 0, 5 * HOUR, dst_port=PORTS[:40] % 9000 + 1),
            spread(80, 0, 5 * HOUR, "198.51.100.7", **REFUSED),
            calls(sleeps(300, 60, 0.3)),
        ]
    )


@pytest.mark.slow
def test_a_live_scan_with_no_history_and_little_memory_finds_what_a_file_does(
    tmp_path, monkeypatch
):
    noise = spread(6000, 0, 5 * HOUR, scattered(6000), hosts("192.0.2.20", 200), **IGNORED)
    content = log_text(logged([noise, visitors(5 * HOUR), slow_attacks()]))
    expected = nadscan.scan(saved(tmp_path, content), home_net=HOME).incidents
    monkeypatch.setattr(window, "MAX_HISTORY", 50)
    monkeypatch.setattr(summaries, "MAX_KEPT", 1500)
    replay = Replay(home_net=HOME).write_all(cut(content, 60))
    assert (len(expected), replay.final_alerts) == (3, alert_fields(expected))


def test_a_live_scan_withdraws_a_monitors_first_round():
    targets = hosts("192.0.2.20", 100)
    rounds = spread(800, 0, 8 * 60, DESKTOP, targets, jitter=False, dst_port=10050, **IGNORED)
    replay = Replay(home_net=HOME).write_all(cut(log_text(rounds), 8))
    assert [(a.class_name, a.is_withdrawn) for a in replay.alerts[:: len(replay.alerts) - 1]] == [
        ("host-sweep", False),
        ("host-sweep", True),
    ]
    assert replay.final_alerts == []


def test_a_monitor_that_also_scans_is_reported_for_the_scan_alone(model):
    targets = hosts("192.0.2.20", 100)
    rounds = spread(3000, 0, 1800, DESKTOP, targets, jitter=False, dst_port=445, **IGNORED)
    sweep = spread(200, 900, 20, DESKTOP, hosts("192.0.3.1", 200), dst_port=445, **IGNORED)
    incidents = incidents_in(logged([rounds, sweep]), model)
    assert (named(incidents), incidents[0].flows) == ([f"host-sweep {DESKTOP}"], 200)


def test_weeks_of_real_logins_do_not_hide_a_burst_of_guesses(model):
    work = spread(10, 0, 500 * HOUR, dst_port=22, **exchange(90_000, 400_000, 500, 600))
    guesses = spread(3000, 400 * HOUR, 900, **REFUSED)
    assert named(incidents_in(logged([work, guesses]), model)) == [f"password-guessing {ATTACKER}"]


def in_runs(tmp_path, flows, *cuts_s):
    """Return the last word on each incident, from runs that share a state."""
    ages_s, latest = (flows["start_us"] - flows["start_us"][0]) / 1e6, {}
    for part in np.split(flows, ages_s.searchsorted(cuts_s)):
        report = nadscan.scan(saved(tmp_path, log_text(part)), home_net=HOME, state=tmp_path / "db")
        latest |= {one.id: one for one in report.incidents}
    return [(one.class_name, one.flows) for one in latest.values()]


PAGE = exchange(300, 5000, 8, 0.05)


@pytest.mark.parametrize("cuts_s", [[1500], [1505], [1490, 1510, 1520, 1530]])
def test_a_flood_across_runs_is_what_one_run_finds(model, tmp_path, cuts_s):
    flows = logged([visitors(HOUR), spread(1500, 1500, 40, hosts("203.0.113.1", 5), **PAGE)])
    (whole,) = incidents_in(flows, model)
    assert in_runs(tmp_path, flows, *cuts_s) == [("flood", whole.flows)]


def test_the_end_of_a_usual_load_is_no_flood_in_the_next_run(tmp_path, monkeypatch):
    monkeypatch.setattr("nadscan.detectors.floods.passes.MAX_CARRIED_FLOWS", 2000)
    flows = logged([spread(24_000, 0, 800, **PAGE), spread(3, 2 * HOUR, 10, **PAGE)])
    assert in_runs(tmp_path, flows, HOUR) == []
