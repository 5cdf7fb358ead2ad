"""Compare a live scan, round by round, with a scan of the finished file."""

import gzip
import io
import pickle

import numpy as np
import pandas as pd
import pytest

import nadscan
from nadscan.core.flow import State, concat_flows, ends_us
from nadscan.inputs.live import feed, log_buffer, streams
from nadscan.inputs.logs.syntax import text
from nadscan.outputs.flows import flow_table, write_csv
from nadscan.pipeline.live import scorer, window
from nadscan.pipeline.live.updates import Updates
from nadscan.pipeline.live.warnings import LiveWarnings
from nadscan.pipeline.live.window import ContinuedFlows
from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_PCAP,
    NOON,
    ROOT,
    example_frames,
    make_flows,
    pcap_bytes,
    saved,
    tcp,
)
from tests.replay import Replay, alert_fields, cut
from tests.verdicts import incidents_of, scan

pytestmark = pytest.mark.slow
RECORDINGS = sorted((ROOT / "tests/recordings").glob("*.pcap.gz"))
HEADER_BYTES = 24


def log_of(*batches):
    """Write a log with the flows in order of their end times, as a sensor does."""
    flows, file = concat_flows(batches), io.BytesIO()
    write_csv([flow_table(flows.take(np.argsort(ends_us(flows), kind="stable")))], file)
    return file.getvalue()


def probes(start_s, count=300, pace_s=0.01, first_port=1, **fields):
    numbers = np.arange(count)
    return make_flows(start_s + numbers * pace_s, dst_port=first_port + numbers, **fields)


def harmless(times_s):
    answered = {"state": State.SF, "src_bytes": 40, "dst_bytes": 90, "protocol": 17, "dst_port": 53}
    return make_flows(times_s, "192.0.2.7", src_port=np.arange(len(times_s)) + 30000, **answered)


def assert_same_as_file(path, content, pieces, **options):
    replay, report = Replay(**options).write_all(cut(content, pieces)), nadscan.scan(path)
    assert replay.final_alerts == alert_fields(report.incidents)
    for key in ("flows", "packets", "start", "end", "severities", "flagged_flows", "skipped"):
        assert replay.summary[key] == report.summary[key], key
    assert not any(alert.is_withdrawn for alert in replay.alerts)
    return replay, report


@pytest.mark.parametrize("lateness_s", [30, 600])
@pytest.mark.parametrize("example", [EXAMPLE_CSV, EXAMPLE_PCAP], ids=["csv", "pcap"])
def test_the_examples_keep_their_ids(example, lateness_s):
    replay, report = assert_same_as_file(example, example.read_bytes(), 25, lateness_s=lateness_s)
    assert {alert.id for alert in replay.alerts} == {alert.id for alert in report.incidents}


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_recordings_of_real_tools_match_a_file_scan(path):
    assert_same_as_file(path, gzip.decompress(path.read_bytes()), 10)


@pytest.mark.parametrize(
    "name",
    [
        "logs/nfdump_1.7.1_old-form.csv.gz",  # One-way rows, whose pairs are split across rounds.
        "logs/aws_vpc_cloudwatch-export.csv.gz",
        "traffic/check/slips_vertical-scan_2023.conn.json.gz",
        "traffic/check/stratosphere_nmap-scans_2022.conn.log.gz",
    ],
)
def test_real_logs_match_a_file_scan(data, name):
    assert_same_as_file(data / name, gzip.decompress((data / name).read_bytes()), 20)


def test_a_real_servers_day_gives_nearly_the_incidents_of_a_file_scan(data, tmp_path):
    with gzip.open(data / "traffic/check/rita_cloud-server-72h_2024.conn.log.gz") as file:
        lines = file.readlines()[:35_000]
    rows = sorted((line for line in lines if line[:1] != b"#"), key=lambda row: row.split(b"\t")[1])
    content = b"".join([line for line in lines if line[:1] == b"#"][:8] + rows)
    replay, report = Replay().write_all(cut(content, 30)), nadscan.scan(saved(tmp_path, content))
    live, whole = (set(alerts) for alerts in (replay.final_alerts, alert_fields(report.incidents)))
    # A slow source can count as one of many before it has an incident of its own.
    assert len(live & whole) > 0.9 * max(len(live), len(whole)) > 200
    uids = {alert.id: alert.zeek_uids for alert in replay.alerts}
    assert sum(uids.get(i.id) == i.zeek_uids for i in report.incidents) > 0.9 * len(whole)


def test_skipping_harmless_flows_changes_nothing(monkeypatch):
    monkeypatch.setattr(scorer, "MIN_SKIPPED", 0)
    assert_same_as_file(EXAMPLE_PCAP, EXAMPLE_PCAP.read_bytes(), 25)


def test_a_port_scan_is_reported_once_after_waiting_for_replies():
    replay = Replay()
    assert replay.write(pcap_bytes([tcp("S", ports=(40000, port)) for port in range(1, 300)])) == []
    (alert,) = replay.write(b"", idle_s=2)
    assert (alert.class_name, alert.flows, alert.revision) == ("port-scan", 299, 0)
    assert replay.write(b"", idle_s=3 * 3600) == []
    assert replay.rounds.result().counts.reported.total() == 1
    assert replay.write(None) == []


def test_a_long_incident_is_updated_a_few_times_under_one_id():
    replay = Replay().write_all(cut(log_of(probes(0, 3000, pace_s=5)), 100))
    assert len({alert.id for alert in replay.alerts}) == 1
    assert [alert.revision for alert in replay.alerts] == list(range(len(replay.alerts)))
    assert 3 <= len(replay.alerts) <= 6
    assert [alert.severity for alert in replay.alerts if not alert.is_repeat] == ["low", "medium"]
    assert replay.alerts[-1].flows == 3000


def test_a_rise_in_severity_does_not_wait():
    replay, log = Replay(), log_of(probes(0)).splitlines(keepends=True)
    reported = [replay.write(b"".join(part)) for part in (log[:60], log[60:80], log[80:])]
    assert [[alert.severity for alert in alerts] for alerts in reported] == [
        ["low"],
        [],
        ["medium"],
    ]


def test_an_earlier_row_moves_the_start_but_not_the_id():
    replay = Replay()
    (first,) = replay.write(log_of(probes(1, first_port=1000)))
    replay.write(log_of(probes(0, 50)))
    (last,) = replay.write(None)
    assert (last.id, last.flows, last.start.timestamp()) == (first.id, 350, NOON)


def test_an_incident_that_later_traffic_undoes_is_withdrawn():
    """A sweep turns out to be the beginning of a port scan of all those hosts."""
    hosts, replay = [f"198.51.100.{n}" for n in range(1, 61)], Replay()
    sweeps = [
        make_flows(port + np.arange(60) / 100, dst=hosts, dst_port=port) for port in range(1, 80)
    ]
    (sweep,) = replay.write(log_of(sweeps[0]))
    whole, withdrawn = replay.write(log_of(*sweeps[1:]))
    assert (sweep.class_name, whole.class_name, whole.flows) == ("host-sweep", "port-scan", 79 * 60)
    assert (withdrawn.id, withdrawn.is_withdrawn, withdrawn.revision) == (sweep.id, True, 1)
    assert (replay.write(None), replay.summary["incidents"]) == ([], 1)


def test_late_rows_are_scored_and_counted():
    replay = Replay(lateness_s=60)
    replay.write(log_of(harmless(range(1000))))
    (alert,) = replay.write(log_of(probes(100)))
    replay.write(None)
    assert (alert.flows, replay.summary["live"]["late_flows"]) == (300, 300)
    assert replay.summary["flows"] == 1300


def test_a_capture_from_years_earlier_can_follow_on_the_same_stream():
    frames, times_s = example_frames()
    earlier = pcap_bytes(frames, [time_s - 10**8 for time_s in times_s])
    replay = Replay().write_all(cut(EXAMPLE_PCAP.read_bytes() + earlier, 15))
    assert sorted(flows for *_, flows in replay.final_alerts) == sorted([60, 253, 1000, 1500] * 2)
    assert not any(alert.is_withdrawn for alert in replay.alerts)


@pytest.mark.parametrize("wrong_s", [-NOON, 2_000_000_000])
def test_one_damaged_time_moves_no_clock(tmp_path, wrong_s):
    frames, times_s = example_frames()
    content = pcap_bytes(frames, [wrong_s if n == 3 else time for n, time in enumerate(times_s)])
    ends = len(pcap_bytes(frames[:4]))
    replay = Replay().write_all([content[:ends], *cut(content[ends:], 10)])
    assert replay.final_alerts == alert_fields(nadscan.scan(saved(tmp_path, content)).incidents)


def test_a_guessers_session_stays_high_however_long_it_is_open():
    with gzip.open(ROOT / "tests/recordings/ssh-guessing.pcap.gz") as file:
        guesses = file.read()
    began_s = (
        nadscan.scan(ROOT / "tests/recordings/ssh-guessing.pcap.gz").incidents[0].end.timestamp()
    )
    segment = tcp("PA", size=1400, ports=(50000, 22))
    segment["IP"].dst = "192.0.2.2"
    replay = Replay()
    replay.write(guesses)
    for part in range(12):
        frames = []
        for number in range(part * 15, part * 15 + 15):
            segment["TCP"].seq = 1400 * number
            frames.append(bytes(segment))
        times_s = [began_s - NOON + 60 * number for number in range(part * 15, part * 15 + 15)]
        replay.write(pcap_bytes(frames, times_s)[HEADER_BYTES:], idle_s=2)
    replay.write(None)
    assert (replay.alerts[-1].severity, len(replay.final_alerts)) == ("high", 1)
    assert "1 longer session" in replay.alerts[-1].evidence


def test_the_retained_state_does_not_grow_with_time():
    replay, sizes = Replay(), []
    for day in range(9):
        start_s = 86_400 * day
        scans = [probes(start_s + 14_400 * n, 50, src=f"198.51.{6 * day + n}.1") for n in range(6)]
        replay.write(log_of(*scans, harmless(start_s + np.arange(0, 86_400, 60))))
        scorer = replay.rounds._scorer
        (state, *others), tracker = scorer.pipeline._states, scorer.pipeline.tracker
        kept = (
            scorer._state.flows,
            [index for part in state.top_features for index in part.stored.read()[0]],
            replay.rounds._updates.ongoing,
            tracker.possible_top_flows()[0],
            pickle.dumps(others),
        )
        sizes.append(list(map(len, kept)))
    assert sizes[5] == sizes[-1]
    assert replay.summary["incidents"] == 54


def test_too_many_flows_shorten_the_windows_and_the_summary_says_so(monkeypatch):
    monkeypatch.setattr(window, "MAX_PENDING", 200)
    monkeypatch.setattr(window, "MAX_HISTORY", 500)
    replay = Replay().write_all(cut(EXAMPLE_PCAP.read_bytes(), 20))
    lag, warnings = replay.summary["live"], LiveWarnings()
    reported = [warnings.of_lag(replay.rounds.lag, 3053) for _ in range(2)]
    assert ("floods have a shorter baseline" in reported[0][-1], reported[1]) == (True, [])
    assert (lag["hurried_flows"] > 0, lag["shortest_look_back_s"] < 600) == (True, True)
    assert (replay.summary["flows"], max(flows for *_, flows in replay.final_alerts)) == (
        3053,
        1500,
    )


def test_the_allowlist_and_the_minimum_severity_apply(tmp_path):
    allowlist = saved(tmp_path, '[[allow]]\nsource = "198.51.100.66"\nreason = "ours"\n')
    settings = {"allowlist": allowlist, "min_severity": "medium"}
    replay = Replay(30, **settings).write_all(cut(EXAMPLE_CSV.read_bytes(), 20))
    report = nadscan.scan(EXAMPLE_CSV, **settings)
    assert replay.final_alerts == alert_fields(report.incidents)
    for key in ("allowlist", "suppressed", "below_min_severity"):
        assert replay.summary[key] == report.summary[key]


def test_a_date_order_once_shown_is_remembered():
    rows = [
        f"{day} 12:00:00,192.0.2.1,192.0.2.2,80\n".encode() for day in ("28/02/2025", "01/03/2025")
    ]
    replay = Replay().write_all([b"time,src,dst,port\n", *rows])
    assert replay.summary["end"][:10] == "2025-03-01"
    assert replay.summary["inputs"][0]["problems"] == []


def test_frames_without_flows_do_not_delay_a_report():
    replay = Replay()
    replay.write(pcap_bytes([tcp("S", ports=(40000, port)) for port in range(1, 300)]))
    arp = pcap_bytes([bytes(60)])[HEADER_BYTES:]
    assert [len(replay.write(arp, idle_s=0.6)) for _ in range(5)].count(1) == 1
    assert [alert.flows for alert in replay.alerts] == [299]


def test_identical_rows_are_each_counted_once(tmp_path):
    flood = make_flows(np.arange(3000) // 100, state=State.S0, dst_packets=0, duration_s=900)
    content = log_of(flood, harmless(range(0, 4000, 5)))
    lines = content.splitlines(keepends=True)
    content = b"".join([lines[0], *sorted(lines[1:])])
    assert_same_as_file(saved(tmp_path, content), content, 60, lateness_s=30)


def test_a_few_long_rows_do_not_throw_the_clock_forward(tmp_path):
    long = harmless([305, 306, 307])
    long["duration_s"] = 8 * 3600
    header, *rows = log_of(probes(0, 100, pace_s=6), long).splitlines(keepends=True)
    rows.sort()
    replay = Replay().write_all([header + b"".join(rows[:54]), b"".join(rows[54:])])
    assert [flows for *_, flows in replay.final_alerts] == [100]


def test_a_later_section_that_looks_sampled_does_not_end_a_log(data):
    with gzip.open(data / "logs/nfdump_1.7.1_old-form.csv.gz", "rt") as file:
        log = pd.read_csv(file, dtype=str).dropna()
    alike = log[:30].assign(
        ipkt="1000", opkt="0", ts="2030-01-01 00:00:00", te="2030-01-01 00:00:01"
    )
    parts = [log.to_csv(index=False).encode(), alike.to_csv(index=False, header=False).encode()]
    replay = Replay().write_all([*parts, b"", b""])
    assert replay.summary["inputs"][0]["problems"] == []


def test_an_incident_that_returns_after_withdrawal_continues_its_revisions():
    updates, found = Updates(), incidents_of(scan(0))
    reported = [updates.review(incidents, 0, list) for incidents in (found, [], [], found)]
    states = [[(a.revision, a.is_withdrawn) for a in alerts] for alerts in reported]
    assert states == [[(0, False)], [(1, True)], [], [(2, False)]]


def test_two_logs_with_a_backlog_stay_in_step(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "MAX_WAITING", 2000)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 50_000)
    monkeypatch.setattr(log_buffer, "_MAX_HELD", 6000)
    monkeypatch.setattr(window, "MAX_PENDING", 4000)
    dense = saved(tmp_path, log_of(harmless(range(30_000)), probes(0, 400, pace_s=60)), "dense")
    sparse = saved(tmp_path, log_of(harmless(np.arange(20_000) * 9.5 + 0.25)), "sparse")
    with nadscan.watch([dense, sparse]) as watch:
        for _ in watch.rounds():
            if sum(one.used + one.skipped.total() for one in watch._collector.reports) == 50_400:
                watch.stop()
    assert (
        alert_fields(watch.report().incidents)
        == alert_fields(nadscan.scan([dense, sparse]).incidents)
        != []
    )
    assert watch.report().summary["live"]["late_flows"] == 0


def test_a_scan_that_is_stopped_with_input_left_says_so(monkeypatch):
    monkeypatch.setattr(feed, "MAX_WAITING", 100)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 20_000)
    monkeypatch.setattr(streams, "_DRAIN_S", 0)
    watch = nadscan.watch(EXAMPLE_CSV)
    rounds = watch.rounds()
    next(rounds)
    watch.stop()
    with pytest.warns(nadscan.InputWarning, match="stopped before it had caught up"):
        list(rounds)


def test_a_flood_of_one_flow_is_counted_whole_however_long_it_lasts(tmp_path):
    """An exporter writes a row for it every minute."""
    began = pd.date_range("2025-03-04 12:00", periods=180, freq="min")
    rows = [
        f"{start},{start + pd.Timedelta(59, 's')},59,192.0.2.1,198.51.100.2,4000,80,UDP,"
        "........,600000,240000000,0,0\n".encode()
        for start in began
    ]
    content = b"".join([b"ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt\n", *rows])
    replay, _ = assert_same_as_file(saved(tmp_path, content), content, 60)
    assert replay.alerts[-1].evidence.startswith("108,000,000 packets")


def test_an_interim_report_includes_the_provisional_flows():
    replay = Replay()
    replay.write(EXAMPLE_CSV.read_bytes())
    so_far, whole = nadscan.Report(replay.rounds.result()), nadscan.scan(EXAMPLE_CSV)
    assert so_far.render().split("Read ")[0] == whole.render().split("Read ")[0]
    assert replay.summary["flows"] == 3053


def test_a_continued_dns_flow_counts_only_its_further_questions():
    continued, flow = (
        ContinuedFlows(),
        make_flows([0], duration_s=5, questions=3, question_bytes=90),
    )
    continued.mark_counted(continued.subtract_counted(flow[:0], flow)[1])
    longer = make_flows([0], duration_s=9, questions=5, question_bytes=160)
    (rest,), _ = continued.subtract_counted(longer, flow[:0])
    assert (rest["questions"], rest["question_bytes"]) == (2, 70)
