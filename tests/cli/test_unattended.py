"""What cron, pipes and shells rely on."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys

import pytest

from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    nadscan,
    nadscan_process,
    outline,
    saved,
)


def test_incidents_below_the_least_severity_are_only_counted(tmp_path):
    options = ("--min-severity", "HIGH", "--summary", tmp_path / "summary")
    assert (
        outline(nadscan("scan", EXAMPLE_CSV, "--format=json", *options).stdout)
        == EXAMPLE_INCIDENTS[:1]
    )
    summary = json.loads((tmp_path / "summary").read_text())
    assert [summary[key] for key in ("incidents", "below_min_severity", "flagged_flows")] == [
        1,
        3,
        1500,
    ]


def test_fail_on_sees_what_the_least_severity_hides():
    result = nadscan("scan", EXAMPLE_CSV, "--min-severity", "critical", "--fail-on", "high")
    assert (result.exit_code, "none; 4 below --min-severity" in result.stdout) == (1, True)


def test_quiet_prints_only_incidents_and_problems(tmp_path):
    copy = saved(tmp_path, EXAMPLE_CSV.read_bytes())
    assert "passed over" in nadscan("scan", EXAMPLE_CSV, copy).stderr
    assert nadscan("scan", EXAMPLE_CSV, copy, "--quiet", "--min-severity", "critical").output == ""
    result = nadscan("scan", EXAMPLE_CSV, "missing", "--quiet")
    assert ("flood" in result.stdout, result.stderr) == (
        True,
        "nadscan: missing: No such file or directory\n",
    )


def test_options_come_from_the_environment_and_the_command_line_wins(tmp_path):
    environment = {
        "NADSCAN_FORMAT": "json",
        "NADSCAN_MIN_SEVERITY": "high",
        "NADSCAN_FAIL_ON": "high",
        "NADSCAN_HOME_NET": "10.0.0.0/8, 192.0.2.0/24",
        "NADSCAN_OUTPUT": str(tmp_path / "results"),
    }
    assert nadscan("scan", EXAMPLE_CSV, env=environment).exit_code == 1
    written = (tmp_path / "results").read_text()
    assert [row[0] for row in outline(written)] == [
        "flood",
        "host-sweep",
    ]  # The sweep is from inside.
    assert (
        nadscan("scan", EXAMPLE_CSV, "-o", "-", "--format=cef", env=environment).stdout[:6]
        == "CEF:0|"
    )
    entry = nadscan("scan", EXAMPLE_CSV, "--allow-entry", "a5abb8f2", env=environment).stdout
    assert ("[[allow]]" in entry, (tmp_path / "results").read_text()) == (True, written)
    assert nadscan("scan", EXAMPLE_CSV, env={"NADSCAN_FORMAT": "xml"}).exit_code == 2


@pytest.mark.parametrize(("no_color", "has_escapes"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_otherwise(no_color, has_escapes):
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    nadscan_process("scan", EXAMPLE_PCAP, "--top", "1", stdout=theirs, env=environment)
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert (b"Model" in shown, b"\x1b" in shown) == (True, has_escapes)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sc", ["scan"]), ("scan --min", ["--min-severity"]), ("scan --format c", ["cef", "csv"])],
)
def test_bash_completes(typed, offered):
    words = f"nadscan {typed}"
    asking = {
        "_NADSCAN_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert nadscan_process(env=os.environ | asking, text=True).stdout.split() == offered


@pytest.mark.parametrize("arguments", [["--version"], ["--help"], ["scan", "--help"]])
def test_help_waits_for_no_heavy_library(arguments):
    result = nadscan_process(
        *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"typer", "numpy", "numba", "pandas", "scapy", "jinja2"} == {"typer"}
    assert "Examples:" in result.stdout or result.stdout.startswith("nadscan 0.")


def test_a_disk_that_fills_leaves_the_old_results_and_no_draft(tmp_path):
    nadscan("scan", EXAMPLE_PCAP)  # So that no compiled code is left to be cached.
    results = saved(tmp_path, "earlier results")
    result = nadscan_process(
        *("scan", EXAMPLE_PCAP, "--format", "html", "--output", results),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would leave it cut short.
        text=True,
    )
    assert (result.returncode, result.stderr) == (
        3,
        f"nadscan: {results}: cannot be written: File too large\n",
    )
    assert ([*tmp_path.iterdir()], results.read_text()) == ([results], "earlier results")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_the_reading_of_a_log_with_a_summary_and_no_results(tmp_path, number, status):
    command = [sys.executable, "-m", "nadscan", "scan", "-", "--summary", tmp_path / "summary"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(EXAMPLE_CSV.read_bytes())  # More than a pipe holds.
        process.send_signal(number)
        assert (process.wait(60), process.stdout.read()) == (status, b"")
    assert json.loads((tmp_path / "summary").read_text())["exit_status"] == status
