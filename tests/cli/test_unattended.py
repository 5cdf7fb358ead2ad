"""Test the behaviour that cron, pipes and shells rely on."""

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

pytestmark = pytest.mark.slow


def test_incidents_below_min_severity_are_only_counted(tmp_path):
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


def test_fail_on_counts_incidents_below_min_severity():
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
    assert [row[0] for row in outline(written)] == ["flood", "host-sweep"]  # An inside sweep.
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
    request = {
        "_NADSCAN_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert nadscan_process(env=os.environ | request, text=True).stdout.split() == offered


@pytest.mark.parametrize("arguments", [["--version"], ["--help"], ["scan", "--help"]])
def test_help_imports_no_heavy_library(arguments):
    result = nadscan_process(
        *arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"typer", "numpy", "numba", "pandas", "scapy", "jinja2"} == {"typer"}
    assert "Examples:" in result.stdout or result.stdout.startswith("nadscan 0.")


def test_a_full_disk_leaves_the_old_results_and_no_temporary_file(tmp_path):
    nadscan("scan", EXAMPLE_PCAP)  # Fill Numba's cache before the size limit applies.
    results = saved(tmp_path, "earlier results")
    result = nadscan_process(
        *("scan", EXAMPLE_PCAP, "--format", "html", "--output", results),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would truncate a .pyc.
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


def in_shell(redirection, *arguments):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "nadscan"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", "<&- >&- 2>&-"])
def test_results_are_written_even_if_messages_cannot_be(tmp_path, redirection):
    results, summary = tmp_path / "results.json", tmp_path / "summary"
    run = in_shell(redirection, "scan", EXAMPLE_CSV, "missing", "-o", results, "--summary", summary)
    assert (run.returncode, outline(results.read_text())) == (4, EXAMPLE_INCIDENTS)
    assert json.loads(summary.read_text())["exit_status"] == 4
    assert in_shell(redirection, "scan", "--no-such-option").returncode == 2


@pytest.mark.parametrize(
    "arguments",
    [["scan", EXAMPLE_CSV], ["flows", EXAMPLE_CSV], ["models"], ["--version"], ["scan", "-h"]],
)
@pytest.mark.parametrize(
    ("redirection", "cause"),
    [(">&-", "Bad file descriptor"), (">/dev/full", "No space left on device")],
)
def test_results_that_cannot_be_printed_are_a_plain_error(arguments, redirection, cause):
    run = in_shell(redirection, *arguments)
    message = f"nadscan: standard output cannot be written: {cause}\n"
    assert (run.returncode, run.stderr) == (3, message)


@pytest.mark.parametrize("options", [["--min-severity", "critical"], ["--format", "json"]])
def test_quiet_still_says_that_an_entry_has_expired(tmp_path, options):
    entry = saved(tmp_path, "[[allow]]\nport = 22\nreason = 'old'\nexpires = 2020-01-01\n")
    result = nadscan("scan", EXAMPLE_CSV, "--quiet", "--allowlist", entry, *options)
    message = "nadscan: expired in the allowlist: entry 1, line 1 (old)\n"
    assert (result.exit_code, result.stderr) == (0, message)


def test_a_long_allowlist_takes_a_few_lines_of_the_report(tmp_path):
    entries = "".join(f"[[allow]]\nport = {port}\nreason = 'ours'\n" for port in range(1, 3001))
    options = ("--allowlist", saved(tmp_path, entries), "--summary", tmp_path / "summary")
    head = nadscan("scan", EXAMPLE_CSV, *options).stdout.split("Incidents")[1]
    listed = json.loads((tmp_path / "summary").read_text())["allowlist"]
    unused = sum(entry["state"] == "unused" for entry in listed)
    assert (len(listed), head.count("\n") < 25) == (3000, True)
    assert f"and {unused - 5:,} others" in " ".join(head.split())
    assert f"flows: {3000 - unused - 5:,} others" in head


@pytest.mark.parametrize(
    ("options", "environment", "is_blamed"),
    [
        (["--format", "xml"], {}, False),
        (["--top", "-1"], {"NADSCAN_TOP": "5"}, False),
        ([], {"NADSCAN_FORMAT": "xml"}, True),
    ],
)
def test_an_error_names_a_variable_only_if_the_value_came_from_it(options, environment, is_blamed):
    result = nadscan("scan", EXAMPLE_CSV, *options, env=environment)
    assert (result.exit_code, "NADSCAN_" in result.stderr) == (2, is_blamed)
