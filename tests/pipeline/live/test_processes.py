"""Check the three live modes with real writers, rotation, signals and network namespaces."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pytest

from nadscan import Listener, watch
from nadscan.inputs.live import follow
from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    ROOT,
    events,
    nadscan,
    nadscan_process,
    outline,
    pcap_bytes,
    saved,
    tcp,
    wait_until,
)
from tests.kdd_rows import kdd_rows, kdd_text

pytestmark = pytest.mark.slow
SCAN = [sys.executable, "-m", "nadscan", "scan"]
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
CAPTURE = EXAMPLE_PCAP.read_bytes()
HEADER, *ROWS = EXAMPLE_CSV.read_text().splitlines(keepends=True)


@contextmanager
def running(*command, **options):
    """Run a command with a timeout, so that no read from it can block for ever."""
    with subprocess.Popen(["timeout", "120", *map(str, command)], **PIPES | options) as process:
        try:
            yield process
        finally:
            process.terminate()


def final_events(json_lines):
    latest = {event["event"]["id"]: event for event in events(json_lines)}
    for event in latest.values():
        event["event"].pop("sequence", None), event["event"].pop("action", None)
    return latest


def events_of_file(path):
    return final_events(nadscan("scan", path, "--format", "json").stdout)


def test_a_pipe_reports_while_it_is_open_and_silent():
    with running(*SCAN, "-", "--format", "json") as scan:
        scan.stdin.write(CAPTURE[:200_003])  # It ends inside a packet.
        scan.stdin.flush()
        first = scan.stdout.readline()
        assert outline(first) == EXAMPLE_INCIDENTS[1:2]
        scan.stdin.write(CAPTURE[200_003:])
        scan.stdin.close()
        assert final_events(first + scan.stdout.read()) == events_of_file(EXAMPLE_PCAP)
        assert (scan.wait(), scan.stderr.read()) == (0, b"")


@pytest.mark.parametrize("form", ["json", "csv"])
def test_a_piped_capture_gives_the_same_output_and_a_restart_appends(tmp_path, form):
    results, expected = tmp_path / "results", nadscan("scan", EXAMPLE_PCAP, "--format", form).stdout
    assert (
        nadscan_process("scan", "-", "--format", form, "-o", results, input=CAPTURE).returncode == 0
    )
    assert results.read_bytes() == nadscan("scan", EXAMPLE_PCAP, "--format", form).stdout_bytes
    results.write_text(expected + "cut short by a crash")
    with running(*SCAN, "-", "--format", form, "-o", results) as scan:
        scan.stdin.write(CAPTURE)
        scan.stdin.flush()
        wait_until(lambda: results.read_text().count("host-sweep") > expected.count("host-sweep"))
    earlier, later = results.read_text().split("cut short by a crash\n")
    assert (earlier, "flood" in later, "start,end" in later) == (expected, True, False)


def test_a_restart_keeps_the_earlier_report_beside_the_new_one(tmp_path):
    html = tmp_path / "report.html"
    runs = [
        nadscan_process("scan", "-", "-o", html, input=capture)
        for capture in (CAPTURE, CAPTURE, pcap_bytes([tcp("S")]))
    ]
    (earlier,) = set(tmp_path.iterdir()) - {html}
    assert ["flood from" in path.read_text() for path in (earlier, html)] == [True, False]
    assert [earlier.name.encode() in run.stderr for run in runs] == [False, False, True]


def test_a_bad_row_and_a_full_standard_error_do_not_end_a_live_scan(tmp_path):
    log = saved(tmp_path, "".join([HEADER, *ROWS[:100], "192.0.2.1,bad\n", *ROWS[100:1200]]))
    with (
        Path("/dev/full").open("wb") as full,
        running(*SCAN, "--follow", log, "--format", "json", stderr=full) as scan,
    ):
        assert b"port-scan" in scan.stdout.readline()
        with log.open("a") as file:
            file.writelines(ROWS[1200:])
        assert any(b'"id":"flood"' in line for line in scan.stdout)
        scan.terminate()
        assert scan.wait() == 4


def test_a_quiet_live_scan_says_once_that_an_entry_has_expired(tmp_path):
    entry = saved(tmp_path, "[[allow]]\nport = 22\nreason = 'old'\nexpires = 2020-01-01\n")
    with running(
        *SCAN, "--follow", EXAMPLE_CSV, "-q", "--format=cef", "--allowlist", entry
    ) as scan:
        assert (
            scan.stderr.readline() == b"nadscan: expired in the allowlist: entry 1, line 1 (old)\n"
        )
        scan.terminate()
        assert (scan.wait(), scan.stderr.read()) == (0, b"")


def test_a_rotation_that_loses_rows_is_reported_and_the_scan_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "RETRY_FOR_S", 0)
    log, problems = saved(tmp_path, "".join([HEADER, *ROWS[:1200]]), "flows.log"), []
    listener = Listener()
    listener.problem = problems.append
    with watch(log, listener=listener) as scan:
        saved(tmp_path, b"\x1f\x8b cut", "flows.log.1.gz")
        saved(tmp_path, "".join([HEADER, *ROWS[1200:]]), "new").rename(log)
        for _ in islice(scan.rounds(), 10):
            if scan.report().summary["flows"] == 3053:
                scan.stop()
    assert (scan.report().summary["flows"], len(problems)) == (3053, 1)
    assert "flows.log.1.gz was unreadable after a rotation" in problems[0]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_flushes_what_is_open_and_prints_the_summary(tmp_path, signal_number):
    options = ("--format", "json", "--summary", tmp_path / "summary", "--fail-on", "high")
    with running(*SCAN, "-", *options) as scan:
        # This is more than a pipe holds, and ends inside a packet.
        scan.stdin.write(CAPTURE + CAPTURE[24:30])
        scan.stdin.flush()
        scan.send_signal(signal_number)
        assert final_events(scan.stdout.read()) == events_of_file(EXAMPLE_PCAP)
        assert b"Incidents  4 (0 critical, 1 high" in scan.stderr.read()
        assert scan.wait() == 1
    summary = json.loads((tmp_path / "summary").read_text())
    assert (summary["packets"], summary["skipped"], summary["error"]) == (5145, {}, None)


def test_a_closed_standard_output_ends_the_scan():
    with running(*SCAN, "--follow", EXAMPLE_CSV, "--format", "cef") as scan:
        assert scan.stdout.readline().startswith(b"CEF:0|")
        scan.stdout.close()
        assert (scan.wait(), scan.stderr.read()) == (0, b"")


def test_a_table_gives_updates_and_then_the_whole_report():
    with running(*SCAN, "--follow", EXAMPLE_CSV) as scan:
        first = scan.stdout.readline()
        scan.terminate()
        assert first == (
            b"high      flood  254 unverified addresses -> 192.0.2.80  from Mar 17 09:08:00 (new)\n"
        )
        assert scan.stdout.read().endswith(nadscan_process("scan", EXAMPLE_CSV).stdout)


def test_the_html_report_is_rewritten_while_the_scan_runs(tmp_path):
    html = tmp_path / "report.html"
    with running(*SCAN, "--follow", EXAMPLE_CSV, "--format", "html", "--output", html) as scan:
        wait_until(html.exists)
        assert ("<title>nadscan: 4 incidents" in html.read_text(), scan.poll()) == (True, None)


@pytest.mark.parametrize("method", ["create", "copytruncate"])
def test_a_log_is_followed_through_logrotate(needs_programs, tmp_path, method):
    needs_programs("logrotate")
    log = saved(tmp_path, "".join([HEADER, *ROWS[:1200]]), "flows.log")
    results = saved(tmp_path, "", "results")
    rules = saved(tmp_path, f"{log} {{\n rotate 2\n {method}\n}}\n", "rules")
    with running(*SCAN, "--follow", log, "--format", "json", "--output", results) as scan:
        earlier = wait_until(results.read_text)
        subprocess.run(["logrotate", "-f", "-s", tmp_path / "state", rules], check=True)
        results.unlink()  # As if it had been rotated too.
        with log.open("a") as file:
            file.writelines([HEADER] * (method == "create") + ROWS[1200:])
        wait_until(lambda: results.exists() and "flood" in results.read_text())
        scan.terminate()
        assert (scan.wait(), b"3,053 flows" in scan.stderr.read()) == (0, True)
    assert final_events(earlier + results.read_text()) == events_of_file(EXAMPLE_CSV)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Dear reader,\n" * 200, "neither a pcap"),
        (kdd_text(kdd_rows(200)), "KDD rows cannot be followed"),
        ("time,src,dst,port\n03/04/2025 12:00:00,192.0.2.1,192.0.2.2,80\n", "--date-order"),
        (None, "No such file or directory"),
    ],
    ids=["text", "kdd", "dates", "missing"],
)
def test_a_log_that_cannot_be_followed_ends_the_scan(tmp_path, content, cause):
    path = saved(tmp_path, content) if content else "missing"
    result = nadscan_process("scan", "--follow", path, text=True)
    assert (result.returncode, result.stdout, cause in result.stderr) == (3, "", True)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        [EXAMPLE_CSV, "--interface", "lo"],
        ["--follow", EXAMPLE_CSV, "--flagged", "flows.csv"],
        ["--follow", EXAMPLE_CSV, "--model", "nslkdd"],
        ["--follow", EXAMPLE_CSV, "--lateness", "-1"],
    ],
)
def test_options_that_cannot_run_live_are_a_usage_error(arguments):
    assert nadscan("scan", *arguments).exit_code == 2


@pytest.fixture
def namespaces(needs_programs):
    needs_programs("ip", "nmap", "nsenter", "setpriv", "tcpdump", "unshare")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("needs root, to make network namespaces")


@pytest.mark.usefixtures("namespaces")
def test_nmap_between_namespaces_on_an_interface_and_through_tcpdump(tmp_path):
    capture, script = tmp_path / "nmap.pcap.gz", ROOT / "tests/recordings/record.sh"
    command = ["unshare", "--net", "bash", script, "syn-scan", capture]
    pipes = PIPES | {"stderr": None}  # So that pytest shows why the script failed.
    with subprocess.Popen(command, env=os.environ | {"PAUSE": "1"}, bufsize=0, **pipes) as scene:
        assert scene.stdout.readline() == b"paused\n"
        inside = ["nsenter", "--net", "--target", scene.pid]
        with (
            running(*inside, *SCAN, "--interface", "client", "--format", "json") as direct,
            running(
                *inside, "tcpdump", "-U", "-B", 65536, "-s", 192, "-i", "client", "-w", "-"
            ) as tcpdump,
            running(*SCAN, "-", "--format", "json", stdin=tcpdump.stdout) as piped,
        ):
            assert direct.stderr.readline() == b"nadscan: listening on client\n"
            assert b"listening" in tcpdump.stderr.readline()
            scene.stdin.write(b"\n")
            printed = [scan.stdout.readline() for scan in (direct, piped)]
            assert scene.stdout.readline() == b"paused\n"
            direct.terminate(), tcpdump.terminate()
            printed = [printed[0] + direct.stdout.read(), printed[1] + piped.stdout.read()]
            assert b"Dropped    0 packets, by the kernel" in direct.stderr.read()
            assert (direct.wait(), piped.wait()) == (0, 0)
        scene.stdin.write(b"\n")
    (expected,) = events(nadscan("scan", capture, "--format", "json").stdout)
    assert outline(json.dumps(expected)) == [("port-scan", "192.0.2.1", "192.0.2.2", 1000)]
    for lines in printed:  # Each socket reads the clock for itself, so the ids may differ.
        (found,) = final_events(lines).values()
        assert outline(json.dumps(found)) == outline(json.dumps(expected))
        assert found["nadscan"]["ports"] == expected["nadscan"]["ports"] == {"count": 1000}


@pytest.mark.usefixtures("namespaces")
def test_packets_that_the_kernel_drops_are_counted_and_loopback_counts_once(tmp_path):
    sent = 150_000
    sender = f"""
import socket
link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
link.bind(("127.0.0.1", 5000))
for _ in range({sent}): link.sendto(bytes(1400), ("127.0.0.1", 5000))"""
    options = ("--interface", "lo", "--summary", tmp_path / "summary")
    script = 'ip link set lo up && exec "$@"'
    command = ["unshare", "--net", "sh", "-c", script, "sh", *SCAN, *options]
    with subprocess.Popen(command, **PIPES) as scan:
        try:
            assert b"listening" in scan.stderr.readline()
            scan.send_signal(signal.SIGSTOP)
            inside = ["nsenter", "--net", "--target", str(scan.pid)]
            subprocess.run([*inside, sys.executable, "-c", sender], check=True, timeout=60)
            scan.send_signal(signal.SIGCONT)
            assert b"dropped by the kernel" in scan.stderr.readline()
            scan.terminate()
            assert scan.wait(60) == 4
        finally:
            scan.kill()
    summary = json.loads((tmp_path / "summary").read_text())
    assert summary["live"]["dropped_packets"] + summary["packets"] == sent


@pytest.mark.usefixtures("namespaces")
@pytest.mark.parametrize(
    ("name", "cause"),
    [("lo", "needs root, or the capability CAP_NET_RAW"), ("eth9", "There are: lo")],
)
def test_an_interface_that_cannot_be_opened_is_explained(name, cause):
    without = ["unshare", "--net", "setpriv"]
    without += ["--bounding-set", "-net_raw", "--inh-caps", "-net_raw"]
    with running(*without, *SCAN, "--interface", name, text=True) as scan:
        assert (cause in scan.stderr.read(), scan.wait()) == (True, 3)
