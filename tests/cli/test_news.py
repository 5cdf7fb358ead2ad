"""Check that `--only-new` loses no alert, and that nothing wipes the state's evidence."""

import random
import shutil

import numpy as np
import pytest

from nadscan.core.flow import concat_flows
from tests.cli.test_state import DAY, HOUR, PORTS, facts, guessing, released_days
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
from tests.helpers import EXAMPLE_CSV, ROOT, events, nadscan, saved
from tests.replay import Replay

SECOND_SERVER = "192.0.2.11"


def session(start_s, src=ATTACKER, dst=VICTIM):
    return spread(1, start_s, 1, src, dst, **exchange(90_000, 400_000, 500, 600), dst_port=22)


def break_in(start_s, dst):
    guesses = spread(300, start_s, 900, dst=dst, **exchange(1300, 1900, 14, 3.1), dst_port=22)
    return [guesses, session(start_s + 1000, dst=dst)]


def sweep(start_s, port=445, first="10.1.1.1", src=DESKTOP):
    return spread(250, start_s, 20, src, hosts(first, 250), dst_port=port, **IGNORED)


LATER = 20 * HOUR
ACCEPTED = exchange(0, 0, 3, 0.1)
NEWS = {
    "a session after guessing": (
        [guessing(300, 0, src=DESKTOP)],
        [guessing(300, LATER, src=DESKTOP), session(LATER + 2000, DESKTOP)],
    ),
    "a second break-in": (break_in(0, VICTIM), break_in(LATER, SECOND_SERVER)),
    "a session on a host that was not guessed at": (
        [guessing(40, 0)],
        [session(3 * DAY, dst=SECOND_SERVER)],
    ),
    "a sweep of another service": ([sweep(0)], [sweep(LATER, port=3389)]),
    "a sweep that begins to be answered": (
        [sweep(0)],
        [
            sweep(LATER),
            spread(1, LATER, 1, DESKTOP, "10.1.1.7", **ACCEPTED, dst_port=445),
        ],
    ),
    "a port scan that finds an open port": (
        [spread(200, 0, 9, DESKTOP, dst_port=PORTS[:200])],
        [
            spread(200, LATER, 9, DESKTOP, dst_port=PORTS[:200]),
            spread(1, LATER + 5, 1, DESKTOP, **ACCEPTED, dst_port=5900),
        ],
    ),
    "a sweep of the Internet that turns inward": (
        [sweep(30 * n, first=f"198.18.{n}.1") for n in range(70)],
        [sweep(LATER, first="192.0.2.1")],
    ),
    "a sweep of another network": ([sweep(0)], [sweep(LATER, first="10.2.2.1")]),
}
NO_NEWS = {
    "the same sweep": ([sweep(0)], [sweep(LATER)]),
    "the same break-in": (break_in(0, VICTIM), break_in(LATER, VICTIM)),
    "the background": (
        [sweep(0, first="192.0.2.1", src=ATTACKER)],
        [sweep(LATER, 3389, "192.0.3.1", ATTACKER)],
    ),
}


@pytest.mark.parametrize("case", NEWS | NO_NEWS)
def test_what_would_change_the_response_is_told_once(scan, case):
    first, second = map(concat_flows, (NEWS | NO_NEWS)[case])
    (known,), again, rerun = (scan(day, "--only-new") for day in (first, second, second))
    assert [one["event"]["id"] for one in again] == [known["event"]["id"]] * (case in NEWS)
    assert rerun == []


def test_a_live_scan_does_not_call_a_second_break_in_a_repeat():
    flows = concat_flows([*break_in(0, VICTIM), *break_in(2000, SECOND_SERVER)])
    header, *rows = log_text(flows).splitlines(keepends=True)
    replay = Replay(home_net=HOME).write_all(
        [header + b"".join(rows[:301]), b"".join(rows[301:-1]), rows[-1]]
    )
    first = next(alert for alert in replay.alerts if "2 longer sessions" in alert.evidence)
    assert not first.is_repeat


@pytest.mark.parametrize("pause_s", [60, 3 * DAY])
def test_a_live_scan_tells_of_a_guessers_session_on_another_host(pause_s):
    others = spread(3, 1000 + pause_s, 600, DESKTOP, **exchange(300, 900, 5, 1), jitter=False)
    flows = concat_flows([guessing(40, 0), others, session(2000 + pause_s, dst=SECOND_SERVER)])
    header, *rows = log_text(flows).splitlines(keepends=True)
    alerts = Replay(home_net=HOME).write_all([header + b"".join(rows[:40]), *rows[40:]]).alerts
    told = [one for one in alerts if f"also had a session on {SECOND_SERVER}" in one.evidence]
    assert [one.id for one in told if not one.is_repeat] == [alerts[0].id]


def test_a_known_guesser_with_only_a_session_today_is_still_blocked(scan, state, tmp_path):
    scan(guessing(40, 0))
    log = saved(tmp_path, log_text(session(DAY, dst=SECOND_SERVER)))
    listed = nadscan("scan", log, "--home-net", HOME, "--state", state, "--format", "blocklist")
    assert listed.stdout.split() == [ATTACKER]


def test_a_guessers_unanswered_syns_do_not_hide_its_handshakes(tmp_path):
    flows = concat_flows([guessing(40, 0), sweep(0, 23, "192.0.2.1", ATTACKER)])
    log = saved(tmp_path, log_text(flows))
    listed = nadscan("scan", log, "--home-net", HOME, "--format", "blocklist")
    assert listed.stdout.split() == [ATTACKER]


def test_a_blocklist_shows_nobody_anything_and_lists_known_attackers_too(scan, state, tmp_path):
    log = saved(tmp_path, log_text(guessing(40, 0)))
    command = (
        "scan",
        log,
        "--home-net",
        HOME,
        "--state",
        state,
        "--only-new",
        "--format",
        "blocklist",
    )
    assert nadscan(*command).stdout.split() == [ATTACKER]
    assert len(scan(guessing(40, 0), "--only-new")) == 1
    assert nadscan(*command).stdout.split() == [ATTACKER]


def test_what_did_not_fit_in_the_table_is_still_new(scan, state, tmp_path):
    flows = concat_flows(
        [sweep(100 * n, src=host) for n, host in enumerate(hosts("192.0.3.1", 45))]
    )
    table = nadscan("scan", saved(tmp_path, log_text(flows)), "--home-net", HOME, "--state", state)
    rest = [event["source"]["ip"] for event in scan(flows, "--only-new")]
    assert (len(rest), [ip for ip in rest if f" {ip} " in table.stdout]) == (15, [])


def slow_scan_days():
    attack = spread(24, 0, 3 * DAY, dst_port=PORTS[:24], jitter=False)
    return np.split(attack, 3)


def test_a_run_with_another_model_keeps_the_evidence(scan):
    first, second, _ = slow_scan_days()
    assert scan(first) == []
    scan(spread(3, DAY, 9, DESKTOP), "--model", "nslkdd")
    assert facts(scan(second), "flows") == [(16,)]


@pytest.mark.parametrize("ahead_days", [100, 40_000])
def test_rows_dated_in_the_future_expire_nothing(scan, ahead_days):
    first, second, _ = slow_scan_days()
    stray = spread(2, ahead_days * DAY, 9, DESKTOP)
    assert scan(concat_flows([first, stray])) == []
    assert facts(scan(second), "flows") == [(16,)]


@pytest.mark.parametrize("ahead_days", [30, 40_000])
def test_a_run_wholly_in_the_future_expires_nothing(scan, ahead_days):
    first, second, _ = slow_scan_days()
    scan(first), scan(spread(2, ahead_days * DAY, 9, DESKTOP))
    assert facts(scan(second), "flows") == [(16,)]


def test_what_format_1_had_shown_is_not_news(scan, state):
    shutil.copy(ROOT / "tests/cli/state-format-1.db", state)
    scan(spread(2, 200 * DAY, 9, DESKTOP))  # It is wrongly dated.
    assert scan(released_days()[0], "--only-new") == []


def test_a_damaged_file_either_works_or_says_what_to_do(state):
    command = ("scan", EXAMPLE_CSV, "--state", state, "--format", "json")
    expected, sound, rng = (
        len(events(nadscan(*command).stdout)),
        state.read_bytes(),
        random.Random(0),
    )
    used = [at for at, byte in enumerate(sound) if byte]
    damaged = [sound[: len(sound) // 2]]
    for at in rng.sample(used[:3000], 30) + rng.sample(used, 10):
        damaged.append(sound[:at] + rng.randbytes(3) + sound[at + 3 :])
    refusals = 0
    for content in damaged:
        state.write_bytes(content)
        result = nadscan(*command)
        refusals += bool(result.exit_code)
        if result.exit_code:
            assert "delete it to start afresh" in result.stderr
        else:
            assert len(events(result.stdout)) == expected
    assert refusals > 10
