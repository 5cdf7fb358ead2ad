"""The docs' commands run, their links lead somewhere, and their picture is of real output."""

import gzip
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.helpers import EXAMPLE_CSV, EXAMPLE_INCIDENTS, EXAMPLE_PCAP, ROOT, nadscan, outline

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need root, a cluster or many minutes, or do not end. Tests of their own run the like.
ONLY_PARSED = r"sudo |--follow|--scheduler|--dataset traffic|site\.nadscan"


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
    Path("zeek-logs").mkdir()
    log = EXAMPLE_CSV.read_bytes()
    contents = {
        **dict.fromkeys(("capture.pcap", "capture.pcapng"), EXAMPLE_PCAP.read_bytes()),
        **dict.fromkeys(("conn.log", "zeek-logs/conn.log"), log),
        **dict.fromkeys(("conn.log.gz", "firewall.csv.gz"), gzip.compress(log)),
        "export.csv": b"time,Von,Nach,Dienst Nr\n1741089600,192.0.2.1,192.0.2.2,80\n",
        "allow.toml": b"",
    }
    for name, content in contents.items():
        Path(name).write_bytes(content)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "nadscan " in "".join(commands(page))], ids=lambda p: p.stem
)
def test_the_commands_run(page, their_files):
    for line in commands(page):
        if parts := re.search(r"(?:([^&|]*) \| )?(?:^|(?<= ))nadscan ([^>]*)(?:>+ (\S+))?", line):
            source, arguments, target = parts.groups()
            if re.search(ONLY_PARSED, line):
                source, arguments = None, f"{arguments} --help"
            piped = source and subprocess.check_output(shlex.split(source))
            result = nadscan(*shlex.split(arguments), input=piped)
            assert result.exit_code == 0, f"{line}: {result.stderr}"
            if target:
                Path(target).write_text(result.stdout)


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
