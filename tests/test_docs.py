"""Check that the docs' commands run, their links resolve, and their picture shows real output."""

import glob
import gzip
import re
import shlex
import shutil
import subprocess
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

import pytest

from nadscan.engine import cluster
from nadscan.engine.workers import Workers
from nadscan.inputs.live import collector
from nadscan.inputs.live.folder import FollowedFolder
from nadscan.inputs.live.streams import Pipe
from nadscan.inputs.sources import Source
from tests.cli.test_train_table import labelled
from tests.helpers import EXAMPLE_CSV, EXAMPLE_INCIDENTS, EXAMPLE_PCAP, ROOT, nadscan, outline

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = r"(?:([^&|]*) \| )?(?:^|(?<= ))nadscan ([^>]*)(?:>+ (\S+))?"
UFW_LINE = (
    b"2026-03-17T09:00:00+00:00 web kernel: [UFW BLOCK] IN=eth0 OUT= SRC=203.0.113.9 "
    b"DST=192.0.2.80 LEN=44 PROTO=TCP SPT=39192 DPT=23 SYN\n"
)
LOG_FOLDERS = (
    "traffic/train",
    "wild/train",
    ".",
    "zeek-logs",
    "quiet-week",
    "today",
    "shared/logs",
    "opt/zeek/logs/current",
    "var/cache/nfdump",
)


def commands(page):
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", page.read_text())
    return re.sub(r" +#.*", "", "".join(blocks).replace("\\\n", "")).splitlines()


@pytest.fixture
def doc_inputs(tmp_path, monkeypatch, kdd_folder):
    """Copy the example to every input name that the docs' commands use."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(kdd_folder, "data/nslkdd")
    monkeypatch.setenv("NADSCAN_DATA_DIR", "data")
    shutil.copytree(ROOT / "bundled_models", "bundled_models")
    Path("shared/tmp").mkdir(parents=True)
    log = EXAMPLE_CSV.read_bytes()
    contents = {
        **dict.fromkeys(("capture.pcap", "capture.pcapng"), EXAMPLE_PCAP.read_bytes()),
        **dict.fromkeys((f"{folder}/conn.log" for folder in LOG_FOLDERS), log),
        **dict.fromkeys(("conn.log.gz", "firewall.csv.gz"), gzip.compress(log)),
        "export.csv": b"time,Von,Nach,Dienst Nr\n1741089600,192.0.2.1,192.0.2.2,80\n",
        "allow.toml": b"",
        "var/log/ufw.log": UFW_LINE,
        "var/log/pihole/pihole.log": (ROOT / "tests/recordings/names/dnsmasq.log").read_bytes(),
        "week-1.csv": labelled(1000, 0).to_csv().encode(),
        "week-2.csv": labelled(100, 1).to_csv().encode(),
    }
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


@pytest.fixture
def stubs(monkeypatch, model):
    """Stub out what needs root or a cluster, is slow or never ends. Options are still checked.

    The stubbed parts have tests of their own.
    """

    def local_cluster(address, scratch, note):
        cluster._check_address(address)
        return nullcontext(Workers(scratch))

    def one_look(path):
        (folder := FollowedFolder(path)).stop()
        return folder

    def train_traffic(request, algorithm, budget):
        assert all(Path(path).exists() for path in (*request.paths, request.networks or "."))
        return model

    monkeypatch.setattr(collector, "Interface", lambda name: Pipe(Source("capture.pcap")))
    monkeypatch.setattr(collector, "FollowedFile", lambda path, since_ns: Pipe(Source(path)))
    monkeypatch.setattr(collector, "FollowedFolder", one_look)
    monkeypatch.setattr(cluster, "cluster_at", local_cluster)
    monkeypatch.setattr("nadscan.learning.train.train_traffic", train_traffic)


def run(line):
    """Run a command with absolute paths made relative, and the example in place of tcpdump."""
    source, arguments, target = re.search(COMMAND, line.replace(" /", " ")).groups()
    source = "cat capture.pcap" if "tcpdump" in (source or "") else source
    piped = source and subprocess.check_output(shlex.split(source))
    words = (glob.glob(word) if "*" in word else [word] for word in shlex.split(arguments))  # noqa: PTH207
    result = nadscan(*chain.from_iterable(words), input=piped)
    if target:
        Path(target).write_text(result.stdout)
    return result


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "nadscan " in "".join(commands(page))], ids=lambda p: p.stem
)
def test_the_commands_run_and_print_what_is_shown(page, doc_inputs, stubs, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    printed = set()
    for line in commands(page):
        if re.search(COMMAND, line):
            result = run(line)
            assert result.exit_code == 0, f"{line}: {result.stderr}"
            printed.update(result.stdout.splitlines())
    shown = "".join(re.findall(r"(?ms)^```text\n(.*?)^```", page.read_text()))
    assert set(shown.splitlines()) - {"..."} <= printed


@pytest.mark.parametrize(
    "line",
    [
        "nadscan scan --follow conn.log --lateness 99999",
        "sudo nadscan scan --interface eth1 --format evee",
        "nadscan scan conn.log --scheduler 10.0.0.1",
    ],
)
def test_a_wrong_option_value_fails_despite_the_stubs(line, doc_inputs, stubs):
    assert run(line).exit_code == 2


def test_a_wrong_training_option_fails_despite_the_stubs(doc_inputs, stubs):
    result = run("nadscan train --dataset traffic --data quiet-week/ --false-alarms 0.01")
    assert (result.exit_code, "does not apply" in result.stderr) == (2, True)


def test_the_tshark_command_gives_the_examples_incidents(needs_programs, doc_inputs):
    needs_programs("tshark")
    (line,) = (
        command for command in commands(ROOT / "docs/inputs.md") if command.startswith("tshark")
    )
    exported = subprocess.check_output(shlex.split(line), stderr=subprocess.DEVNULL)
    result = nadscan("scan", "-", "--format", "json", input=exported)
    assert outline(result.stdout) == EXAMPLE_INCIDENTS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_to_one_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert slugs.count(anchor) == 1, f"{name}#{anchor}"


def test_the_picture_shows_what_the_example_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    _title, *texts = ElementTree.parse("docs/example.svg").iterfind(".//{*}text")
    printed = nadscan("scan", "examples/capture.pcap", env={"COLUMNS": "100"}).stdout
    assert "".join(text.text for text in texts).split() == printed.split()


def test_the_readme_opens_with_what_a_real_infection_prints(data, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    capture = data / "intrusions/train/malware_lokibot_2020-mar.pcap.gz"
    (block,) = re.findall(r"(?ms)^```console\n.*?\n(.*?)^```", (ROOT / "README.md").read_text())
    printed = nadscan("scan", capture).stdout
    assert [part for part in block.split("...") if part.strip() not in printed] == []
