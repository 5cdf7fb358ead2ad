"""One capture gives the same incidents directly and by way of other tools."""

import re
import subprocess
import sys

import pytest

from nadscan.inputs.unsupported import ARGUS_COMMAND
from tests.detectors.test_real_traffic import RECORDINGS, SCENES
from tests.helpers import (
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    columns,
    nadscan,
    outline,
    pcap_bytes,
    read,
    saved,
    tcp,
)

pytestmark = pytest.mark.slow
TSHARK = f"tshark -n -r {EXAMPLE_PCAP} -T fields -E header=y -E separator=, -E quote=d"
FIELDS = (
    "frame.time_epoch ip.src ip.dst ipv6.src ipv6.dst ip.proto tcp.srcport tcp.dstport "
    "udp.srcport udp.dstport tcp.flags tcp.len icmp.type frame.len"
)
COLUMNS = (
    "frame.number _ws.col.Time _ws.col.Source _ws.col.Destination _ws.col.Protocol frame.len "
    "_ws.col.Info"
)
NFSTREAM = (
    f"import nfstream; nfstream.NFStreamer('{EXAMPLE_PCAP}', n_dissections=0, n_meters=1, "
    "statistical_analysis={}).to_csv('log')"
)
NFPCAPD = f"mkdir flows; nfpcapd -r {EXAMPLE_PCAP} -w flows"
ARGUS = f"argus -r {EXAMPLE_PCAP} -w flows"
EXPORTS = {
    "nfdump": f"{NFPCAPD}; TZ=UTC nfdump -R flows -o csv > log",
    "argus": f"{ARGUS}; ra -r flows -u -c , > log",
    "nfstream": f'{sys.executable} -c "{NFSTREAM.format(False)}"',
    "nfstream with flags": f'{sys.executable} -c "{NFSTREAM.format(True)}"',
    "tshark fields": f"{TSHARK} -e {' -e '.join(FIELDS.split())} > log",
    "packet list": (
        f"{TSHARK} -e {' -e '.join(COLUMNS.split())} "
        "| sed '1s/.*/No.,Time,Source,Destination,Protocol,Length,Info/' > log"
    ),
}


@pytest.fixture
def shell(needs_programs, tmp_path):
    needs_programs("argus", "nfdump", "nfpcapd", "ra", "tshark")
    options = {"cwd": tmp_path, "capture_output": True, "check": True, "timeout": 120}
    return lambda command: subprocess.run(["bash", "-e", "-c", command], **options).stdout


@pytest.mark.parametrize("tool", EXPORTS)
def test_each_tools_export_gives_the_same_incidents_as_the_capture(shell, tmp_path, tool):
    if tool.startswith("nfstream"):
        pytest.importorskip("nfstream")
    shell(EXPORTS[tool])
    result = nadscan("scan", tmp_path / "log", "--format", "json")
    assert (outline(result.stdout), result.stderr, result.exit_code) == (EXAMPLE_INCIDENTS, "", 0)


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("tool", ["nfdump", "argus"])
def test_recordings_give_the_same_attackers_and_victims(shell, tmp_path, tool, scene):
    export = EXPORTS[tool].replace(str(EXAMPLE_PCAP), "scene")
    export = export.replace("ra -r flows -u -c ,", ARGUS_COMMAND.replace("FILE", "flows"))
    shell(f"zcat {RECORDINGS}/{scene}.pcap.gz > scene; {export}")
    found = outline(nadscan("scan", tmp_path / "log", "--format", "json").stdout)
    assert [incident[:3] for incident in found] == [incident[:3] for incident in SCENES[scene]]


def test_the_suggested_command_converts_an_argus_file(shell, tmp_path):
    shell(ARGUS)
    refusal = nadscan("scan", tmp_path / "flows")
    assert refusal.exit_code == 3
    command = re.search(r"with: (.*?) \| nadscan scan -", refusal.stderr)[1]
    piped = nadscan("scan", "-", "--format", "json", input=shell(command.replace("FILE", "flows")))
    assert outline(piped.stdout) == EXAMPLE_INCIDENTS


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (f"{NFPCAPD}; nfdump -R flows > log", "Scan the nfcapd file itself"),
        (f"{NFPCAPD}; nfdump -R flows -o json > log", "Scan the nfcapd file itself"),
        (f"{ARGUS}; ra -r flows > log", "ra -r FILE -n -u -c ,"),
        (f"{ARGUS}; ra -r flows -c , > log", "its times have no date. Print the records with: ra"),
        (f"tshark -r {EXAMPLE_PCAP} > log", "tshark -w"),
    ],
    ids=["nfdump", "nfdump json", "ra", "ra without dates", "tshark"],
)
def test_human_readable_output_is_refused_with_advice(shell, tmp_path, command, advice):
    shell(command)
    result = nadscan("scan", tmp_path / "log")
    assert (result.exit_code, advice in result.stderr) == (3, True), result.stderr


@pytest.mark.parametrize("options", ["-Z b", ""])
def test_argus_status_records_of_one_session_are_one_flow(needs_programs, tmp_path, options):
    needs_programs("argus", "ra")
    data = [tcp("PA", 1 + 50 * n, 50, reply=reply) for n in range(40) for reply in (False, True)]
    frames = [tcp("S"), tcp("SA", reply=True), *data]
    saved(tmp_path, pcap_bytes(frames, [0, 0.1, *range(1, 81)]), "session")
    fields = "stime dur proto saddr sport dir daddr dport state spkts dpkts sbytes dbytes"
    script = f"argus -S 5 -r session -w flows; ra -r flows -n -u -c , {options} -s {fields} > log"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    loaded = read(tmp_path / "log")
    assert loaded.reports[0].used > 10
    assert columns(loaded.flows, "state src_packets dst_packets") == ["S1 41 41"]
