"""Check `--state` and `--only-new` on simulated days and a real server."""

import gzip
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import nadscan as api
from nadscan.core.flow import concat_flows
from nadscan.pipeline.state import evidence, file
from tests.detectors.test_compromise import calls, sleeps
from tests.detectors.traffic import (
    ATTACKER,
    DESKTOP,
    HOME,
    IGNORED,
    exchange,
    hosts,
    log_text,
    spread,
)
from tests.helpers import (
    CLIENT,
    EXAMPLE_CSV,
    NOON,
    ROOT,
    events,
    nadscan,
    nadscan_process,
    pcap_bytes,
    saved,
    wait_until,
)
from tests.named_packets import look_up
from tests.pipeline.live.test_processes import SCAN, running

HOUR, DAY = 3600, 86_400
PORTS = np.random.default_rng(0).permutation(1000) + 1
GUESS = exchange(1300, 1900, 14, 3.1) | {"dst_port": 22}


def guessing(count, start_s, span_s=1800, src=ATTACKER):
    return spread(count, start_s, span_s, src, **GUESS)


def facts(found, *names):
    return [tuple(event["nadscan"].get(name) for name in names) for event in found]


def test_an_attack_is_new_then_ongoing_under_its_id_and_later_returning(scan):
    first, second, later = (scan(guessing(40, start_s)) for start_s in (0, 20 * HOUR, 5 * DAY))
    runs = first + second + later
    assert facts(runs, "status", "flows") == [("new", 40), ("ongoing", 80), ("returning", 40)]
    assert runs[0]["event"]["id"] == runs[1]["event"]["id"] != runs[2]["event"]["id"]
    assert {event["nadscan"]["first_seen"] for event in runs} == {first[0]["event"]["start"]}


def test_only_new_tells_of_an_attack_again_only_when_it_is_more_severe(scan):
    days = [guessing(40, 0), guessing(41, 20 * HOUR), guessing(300, 40 * HOUR)]
    runs = [facts(scan(day, "--only-new"), "severity") for day in (*days, days[2])]
    assert runs == [[("low",)], [], [("medium",)], []]


def test_a_rerun_prints_nothing_and_does_not_fail(state):
    command = ("scan", EXAMPLE_CSV, "--state", state, "--only-new", "--fail-on", "high")
    first, again = nadscan(*command), nadscan(*command)
    assert (first.exit_code, ", new" in first.stdout) == (1, True)
    assert (again.exit_code, again.output) == (0, "")


@pytest.mark.parametrize("hiding", [("--min-severity", "high"), ("--host", "10.0.0.1")])
def test_what_was_not_shown_is_still_new(scan, hiding):
    assert scan(guessing(40, 0), "--only-new", *hiding) == []
    assert len(scan(guessing(40, 0), "--only-new")) == 1


def test_a_session_days_after_the_guessing_raises_the_same_incident(scan):
    (guessed,) = scan(guessing(40, 0))
    session = spread(1, 4 * DAY, 1, **exchange(90_000, 400_000, 500, 600), dst_port=22)
    (raised,) = scan(session, "--only-new")
    assert (raised["event"]["id"], raised["nadscan"]["severity"]) == (
        guessed["event"]["id"],
        "high",
    )


@pytest.mark.parametrize(
    "attack",
    [spread(40, 0, 5 * DAY, dst_port=PORTS[:40], jitter=False), calls(sleeps(4 * HOUR, 34, 0.3))],
    ids=["slow scan", "beacon"],
)
def test_daily_runs_find_what_no_single_day_shows(scan, tmp_path, attack):
    day = (attack["start_us"] // 10**6 - NOON) // DAY
    (whole,) = api.scan(saved(tmp_path, log_text(attack)), home_net=HOME).incidents
    alone = saved(tmp_path, log_text(attack[day == 2]))
    assert api.scan(alone, home_net=HOME).incidents == []
    runs = [scan(attack[day == number]) for number in np.unique(day)]
    assert (runs[-1][0]["event"]["id"], runs[-1][0]["message"]) == (whole.id, whole.message)


@pytest.mark.parametrize("first_part", [1, 7, 14, 20])
def test_guesses_and_a_session_across_two_runs_are_what_one_run_finds(scan, tmp_path, first_part):
    session = spread(1, 90, 1, DESKTOP, **exchange(90_000, 400_000, 500, 600), dst_port=22)
    flows = concat_flows([guessing(20, 0, 60, DESKTOP), session])
    (whole,) = api.scan(saved(tmp_path, log_text(flows)), home_net=HOME).incidents
    scan(flows[:first_part])
    (last,) = scan(flows[first_part:])
    assert (last["event"]["id"], last["message"]) == (whole.id, whole.message)


@pytest.mark.parametrize(
    "folder", ["faults/guessing-at-midnight", "faults/slow-scan", "reports/state-cached-name"]
)
def test_runs_that_share_a_state_end_with_what_one_run_finds(data, state, folder):
    for part in sorted((data / folder).iterdir()):
        last = api.scan(part, state=state).incidents
    whole = api.scan(data / folder).incidents
    assert [(one.id, one.message) for one in last] == [(whole[0].id, whole[0].message)]


def test_a_name_is_remembered_for_an_address_that_is_used_only_later(state, tmp_path):
    api.scan(saved(tmp_path, pcap_bytes(look_up("cdn-check.org", "198.51.100.2"))), state=state)
    later = calls(sleeps(60, 60), "198.51.100.2", CLIENT, start_s=HOUR)
    (beacon,) = api.scan(saved(tmp_path, log_text(later)), state=state, home_net=HOME).incidents
    assert beacon.names == ("cdn-check.org",)


def test_the_released_state_goes_on_with_its_ids_and_evidence(data, state, tmp_path):
    shutil.copyfile(data / "released/server-days-1-2.state.db", state)
    with closing(sqlite3.connect(state)) as old:
        ids = {one for (one,) in old.execute("SELECT id FROM incidents")}
    path = data / "traffic/check/rita_cloud-server-72h_2024.conn.log.gz"
    lines = gzip.decompress(path.read_bytes()).decode().splitlines(keepends=True)
    rows = (x for x in lines if x[0] == "#" or float(x.split("\t")[1]) >= 19834 * DAY)
    found = api.scan(saved(tmp_path, "".join(rows)), state=state).incidents
    with file.StateFile(state, is_read_only=True) as new:
        assert ids <= new.history.at_start.keys()
        assert set(new.evidence.candidates) == {"sources", "targets", "servers", "floods"}
    # A scanner that the old candidates alone make large enough is found as in one run.
    whole = {(one.source.ip, one.class_name, one.flows) for one in api.scan(path).incidents}
    spanning = [one for one in found if one.start.timestamp() < 19834 * DAY and one.source.ip]
    assert {one.status for one in spanning} >= {"ongoing", "new"}
    assert np.mean([(one.source.ip, one.class_name, one.flows) in whole for one in spanning]) > 0.9


def test_overlapping_input_counts_once(scan):
    attacks = [
        guessing(90, 0, 3 * HOUR),
        spread(60, 0, 9 * HOUR, "198.51.100.7", dst_port=PORTS[:60]),
    ]
    flows = concat_flows(attacks)
    hours = (flows["start_us"] / 10**6 - NOON) / HOUR
    for part in (hours < 2, hours > 1, hours >= 0):
        found = scan(flows[part])
    assert facts(found, "flows") == [(90,), (60,)]
    assert facts(scan(flows[hours > 1]), "flows") == [(90,), (60,)]


def test_a_later_allowlist_covers_the_remembered_flows_too(scan, tmp_path):
    scan(guessing(40, 0))
    entry = f'[[allow]]\nsource = "{ATTACKER}"\nreason = "ours"\n'
    assert scan(guessing(40, HOUR), "--allowlist", saved(tmp_path, entry, "allow.toml")) == []


def test_the_flagged_flows_are_those_of_this_input(scan, tmp_path):
    scan(guessing(40, 0))
    scan(guessing(30, HOUR), "--flagged", tmp_path / "flagged.csv")
    assert len((tmp_path / "flagged.csv").read_text().splitlines()) == 1 + 30


def test_show_and_allow_entry_know_the_kept_id_and_change_nothing(scan, state, tmp_path):
    (first,) = scan(guessing(40, 0))
    log, before = saved(tmp_path, log_text(guessing(40, HOUR))), state.read_bytes()
    kept_id, options = first["event"]["id"][:8], ("--state", state, "--home-net", HOME)
    assert "ongoing" in nadscan("show", kept_id, log, *options).stdout
    assert ATTACKER in nadscan("scan", log, "--allow-entry", kept_id, *options).stdout
    assert state.read_bytes() == before


@pytest.mark.slow
def test_the_servers_three_days_give_the_ids_of_one_run(data, state, tmp_path):
    path = data / "traffic/check/rita_cloud-server-72h_2024.conn.log.gz"
    lines = gzip.decompress(path.read_bytes()).decode().splitlines(keepends=True)
    header, days, latest = "".join(line for line in lines[:9] if line[0] == "#"), {}, {}
    for line in (line for line in lines if line[0] != "#"):
        days.setdefault(max(int(float(line.split("\t")[1])) // DAY, 19832), []).append(line)
    for _, rows in sorted(days.items()):
        log = saved(tmp_path, header + "".join(rows))
        found = events(nadscan("scan", log, "--state", state, "--format", "json").stdout)
        latest |= {event["event"]["id"]: event for event in found}
    sources = [event.get("source", {}).get("ip") for event in latest.values()]
    assert (len(days), sources.count("165.154.254.36")) == (3, 1)
    whole = {(a.class_name, a.source.ip) for a in api.scan(path).incidents}
    daily = {(e["rule"]["id"], ip) for e, ip in zip(latest.values(), sources, strict=True)}
    assert len(whole & daily) >= 0.99 * len(whole)


def test_old_entries_expire_and_the_file_shrinks(scan, state):
    scan(concat_flows([guessing(100, 0, src=source) for source in hosts("203.0.0.1", 200, 256)]))
    size = state.stat().st_size
    assert facts(scan(guessing(40, 200 * DAY, src="198.51.100.7")), "status") == [("new",)]
    scan(guessing(40, 200 * DAY + HOUR, src="198.51.100.7"))  # It confirms the date.
    assert state.stat().st_size < size / 4
    assert facts(scan(guessing(40, 201 * DAY, src="203.0.0.1")), "status") == [("new",)]


def test_a_flood_does_not_crowd_out_smaller_attacks(scan, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_FINDINGS", 300)
    flood = spread(5000, 2 * HOUR, 5, hosts("198.18.0.1", 5000), **IGNORED)
    scan(concat_flows([spread(200, 0, 1, dst_port=PORTS[:200])[:100], flood]))
    assert facts(scan(spread(100, 5 * HOUR, 1, dst_port=PORTS[200:300])), "flows") == [(200,)]


def count_new(state):
    return len(
        nadscan(
            "scan", EXAMPLE_CSV, "--state", state, "--only-new", "--format", "cef"
        ).stdout.splitlines()
    )


def test_results_that_cannot_be_written_leave_the_state_alone(state):
    command = ("scan", EXAMPLE_CSV, "--state", state)
    assert nadscan(*command, "--output", "/dev/full").exit_code == 3
    reader, writer = os.pipe()
    os.close(reader)
    nadscan_process(*command, stdout=writer)
    os.close(writer)
    assert count_new(state) == 4


def test_a_full_disk_under_the_state_keeps_the_results_and_the_old_state(scan, state):
    scan(guessing(40, 0))
    size = state.stat().st_size

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    run = nadscan_process(
        "scan", EXAMPLE_CSV, "--state", state, "--format", "cef", preexec_fn=limit
    )
    assert (run.returncode, run.stdout.count(b"CEF:"), b"not updated" in run.stderr) == (3, 4, True)
    assert facts(scan(guessing(40, HOUR)), "status", "flows") == [("ongoing", 80)]
    assert count_new(state) == 4


def test_a_kill_in_the_middle_of_the_commit_loses_nothing(scan, state):
    scan(guessing(40, 0))
    script = f"""
import os, nadscan
from nadscan.pipeline.state.file import StateFile
write = StateFile._write_evidence
def write_and_die(self, *arguments):
    self._db.execute("PRAGMA cache_size = 1")  # So that the changes reach the file.
    write(self, *arguments)
    os.kill(os.getpid(), 9)
StateFile._write_evidence = write_and_die
nadscan.scan({str(EXAMPLE_CSV)!r}, state={str(state)!r})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert facts(scan(guessing(40, HOUR)), "status", "flows") == [("ongoing", 80)]
    assert count_new(state) == 4


def test_two_runs_at_once_report_each_incident_once(state):
    command = (*SCAN, EXAMPLE_CSV, "--state", state, "--only-new", "--format", "cef")
    with running(*command) as first, running(*command) as second:
        counts = sorted(run.stdout.read().count(b"CEF:") for run in (first, second))
        assert (counts, first.wait(), second.wait()) == ([0, 4], 0, 0)


def test_a_run_that_cannot_get_its_turn_says_so(state, monkeypatch):
    monkeypatch.setattr(file, "MAX_WAIT_S", 0.2)
    with file.StateFile(state):
        result = nadscan("scan", EXAMPLE_CSV, "--state", state)
    assert (result.exit_code, "another scan is using" in result.stderr) == (3, True)


def test_a_file_of_another_kind_or_a_later_format_is_left_alone(state, tmp_path):
    count_new(state)
    with (
        closing(sqlite3.connect(state)) as later,
        closing(sqlite3.connect(tmp_path / "db")) as other,
    ):
        later.execute("PRAGMA user_version = 3")
        other.execute("CREATE TABLE notes (text)")
    text = saved(tmp_path, "my notes\n" * 100)
    for path, cause in (
        (state, "Upgrade"),
        (tmp_path / "db", "not a state"),
        (text, "not a state"),
    ):
        before, result = path.read_bytes(), nadscan("scan", EXAMPLE_CSV, "--state", path)
        assert (result.exit_code, cause in result.stderr, path.read_bytes()) == (2, True, before)


def test_only_its_owner_can_read_the_file(state):
    count_new(state)
    assert state.stat().st_mode & 0o077 == 0


def released_days():
    """tests/cli/state-format-1.db is the state after the first of these."""
    flows = concat_flows(
        [
            guessing(80, 0, 6 * HOUR),
            calls(sleeps(420, 50, 0.3)),
            spread(24, 0, 6 * HOUR, "198.51.100.7", dst_port=PORTS[:24], jitter=False),
        ]
    )
    is_first = flows["start_us"] < (NOON + 3 * HOUR) * 10**6
    return flows[is_first], flows[~is_first]


def test_a_file_of_format_1_opens_whole(scan, state):
    shutil.copy(ROOT / "tests/cli/state-format-1.db", state)
    found = scan(released_days()[1])
    assert facts(found, "status", "flows") == [("ongoing", 50), ("ongoing", 80), ("new", 24)]


def is_noted(state):
    with file.StateFile(state, is_read_only=True) as known:
        return known.followed


def follow(log, state, output, until, is_killed=False):
    with running(
        *SCAN, "--follow", log, "--state", state, "--format", "json", "-o", output
    ) as scan:
        wait_until(lambda: output.exists() and until in output.read_text())
        if is_killed:
            wait_until(lambda: is_noted(state))
            (child,) = Path(f"/proc/{scan.pid}/task/{scan.pid}/children").read_text().split()
            os.kill(int(child), signal.SIGKILL)
        else:
            scan.terminate()
        assert (scan.wait() != 0) == is_killed
    return events(output.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("is_killed", [False, True])
def test_follow_goes_on_where_it_stopped_even_past_a_rotation(state, tmp_path, is_killed):
    def rows(flows):
        return log_text(flows).partition(b"\n")[2]

    scans = [spread(300, 600 * n, 1, f"203.0.{n}.9", dst_port=PORTS[:300]) for n in range(3)]
    log = saved(tmp_path, log_text(concat_flows([guessing(40, -HOUR), scans[0]])), "fw.log")
    first = follow(log, state, tmp_path / "first.json", "203.0.0.9", is_killed)
    with log.open("ab") as missed:
        missed.write(rows(scans[1]))
    log.rename(tmp_path / "fw.log.1")
    log.write_bytes(log_text(concat_flows([guessing(30, 700, 400), scans[2]])))
    second = follow(log, state, tmp_path / "second.json", "203.0.2.9")
    latest = {event["source"]["ip"]: event for event in second}
    assert {ip: facts([event], "status", "flows")[0][1] for ip, event in latest.items()} == {
        "203.0.1.9": 300,
        "203.0.2.9": 300,
        ATTACKER: 70,
    }
    assert latest[ATTACKER]["nadscan"]["status"] == "ongoing"
    assert latest[ATTACKER]["event"]["id"] in {event["event"]["id"] for event in first}


def test_a_capture_on_a_pipe_builds_on_the_last_one(state):
    from tests.detectors.test_compromised_host import compromised_capture

    capture = compromised_capture()
    command = ("scan", "-", "--state", state, "--format", "cef")
    runs = [nadscan_process(*command, input=capture).stdout.count(b"CEF:") for _ in range(2)]
    assert runs == [2, 0]
