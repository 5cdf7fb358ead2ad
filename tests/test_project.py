"""Check the wheel and the example files, and that a scan stays offline."""

import gzip
import ipaddress
import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.helpers import (
    EXAMPLE_CSV,
    EXAMPLE_INCIDENTS,
    EXAMPLE_PCAP,
    INFECTION,
    ROOT,
    exported,
    nadscan_process,
    outline,
    read,
)

DOCUMENTATION = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")


@pytest.mark.slow
def test_the_wheel_scans_with_its_own_model_and_compiles_once_where_it_cannot_write(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert {"nadscan/bundled_models/traffic.nadscan", "nadscan/py.typed"} <= {
            *archive.namelist()
        }
        archive.extractall(tmp_path / "site")
    for folder in {path.parent for path in (tmp_path / "site").rglob("*.py")}:
        (folder / "__pycache__").touch()  # Unlike a lack of permission, this stops root too.
    # Python looks in the working directory first, so this runs the wheel's copy.
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    first, second = (
        nadscan_process(
            "scan", EXAMPLE_CSV, "--format", "json", cwd=tmp_path / "site", env=environment
        )
        for _ in range(2)
    )
    assert outline(first.stdout) == outline(second.stdout) == EXAMPLE_INCIDENTS
    assert (first.stderr, second.stderr) == (
        b"nadscan: compiling, which is needed only once for each kind of input\n",
        b"",
    )


@pytest.mark.slow
def test_the_script_makes_the_examples(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/make_examples.py", tmp_path], check=True)
    for example in (EXAMPLE_CSV, EXAMPLE_PCAP):
        assert (tmp_path / example.name).read_bytes() == example.read_bytes()


@pytest.mark.slow
def test_the_script_makes_the_infection(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/make_infection.py", tmp_path], check=True)
    made, kept = (
        gzip.decompress(one.read_bytes()) for one in (tmp_path / INFECTION.name, INFECTION)
    )
    assert made == kept


def test_the_examples_use_documentation_addresses_only():
    rows = exported(read(EXAMPLE_PCAP).flows)
    for address in {
        ipaddress.ip_address(row[side]) for row in rows for side in ("src_ip", "dst_ip")
    }:
        assert any(address in ipaddress.ip_network(network) for network in DOCUMENTATION)


def test_a_scan_opens_no_socket():
    script = """if True:
        import sys
        sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
        from nadscan.cli.app import main
        main()
    """
    arguments = ["scan", EXAMPLE_CSV, EXAMPLE_PCAP, "--format", "html", "--output", os.devnull]
    assert subprocess.check_output([sys.executable, "-c", script, *arguments]) == b""


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "speed",
        "live",
        "second_paper",
        "simulated_nctu",
        "site_model",
        "intrusions",
        "fit_scorers",
        "name_logs",
    ],
)
def test_a_benchmark_answers_help(name):
    command = [sys.executable, ROOT / f"benchmarks/{name}.py", "--help"]
    assert subprocess.check_output(command, text=True).startswith("usage:")
