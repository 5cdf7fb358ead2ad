"""The docs' commands run, their links lead somewhere, and their picture is of real output."""

import gzip
import re
import shlex
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import pytest

from nadscan.engine import cluster
from nadscan.engine.workers import Workers
from nadscan.inputs.live import collector
from nadscan.inputs.live.streams import Pipe
from nadscan.inputs.sources import Source
from tests.helpers import EXAMPLE_CSV, EXAMPLE_INCIDENTS, EXAMPLE_PCAP, ROOT, nadscan, outline

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = r"(?:([^&|]*) \| )?(?:^|(?<= ))nadscan ([^>]*)(?:>+ (\S+))?"
LOG_FOLDERS = (".", "zeek-logs", "quiet-week", "today", "shared/logs", "opt/zeek/logs/current")


def commands(page):
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", page.read_text())
    return re.sub(r" +#.*", "", "".join(blocks).replace("\\\n", "")).splitlines()


@pytest.fixture
def their_files(tmp_path, monkeypatch, kdd_folder):
    """The example, under each name that a command gives its input."""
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
    }
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


@pytest.fixture
def quick(monkeypatch, model):
    """Replaces what needs root, a cluster or minutes, or never ends. The options are still checked.

    The parts that are replaced have tests of their own.
    """

    def local_cluster(address, scratch, note):
        cluster._check_address(address)
        return nullcontext(Workers(scratch))

    def train_traffic(request, algorithm, budget):
        assert all(Path(path).exists() for path in (*request.paths, request.networks or "."))
        return model

    monkeypatch.setattr(collector, "Interface", lambda name: Pipe(Source("capture.pcap")))
    monkeypatch.setattr(collector, "FollowedFile", lambda path: Pipe(Source(path)))
    monkeypatch.setattr(cluster, "cluster_at", local_cluster)
    monkeypatch.setattr("nadscan.learning.train.train_traffic", train_traffic)


def run(line):
    """With absolute paths taken as relative ones, and the example in place of tcpdump's packets."""
    source, arguments, target = re.search(COMMAND, line.replace(" /", " ")).groups()
    source = "cat capture.pcap" if "tcpdump" in (source or "") else source
    piped = source and subprocess.check_output(shlex.split(source))
    result = nadscan(*shlex.split(arguments), input=piped)
    if target:
        Path(target).write_text(result.stdout)
    return result


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "nadscan " in "".join(commands(page))], ids=lambda p: p.stem
)
def test_the_commands_run(page, their_files, quick):
    for line in commands(page):
        if re.search(COMMAND, line):
            result = run(line)
            assert result.exit_code == 0, f"{line}: {result.stderr}"


@pytest.mark.parametrize(
    "line",
    [
        "nadscan scan --follow conn.log --lateness 99999",
        "sudo nadscan scan --interface eth1 --format evee",
        "nadscan scan conn.log --scheduler 10.0.0.1",
        "nadscan train --dataset traffic --data quiet-week/ --false-alarms 0.01",
    ],
)
def test_a_wrong_value_in_such_a_command_would_be_noticed(line, their_files, quick):
    assert run(line).exit_code == 2


def test_the_tshark_command_gives_the_examples_incidents(needs_programs, their_files):
    needs_programs("tshark")
    (line,) = (one for one in commands(ROOT / "docs/inputs.md") if one.startswith("tshark"))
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
