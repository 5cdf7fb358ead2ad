"""Small builders and readers that the tests share."""

import csv
import functools
import io
import json
import re
import struct
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader
from sklearn.utils.estimator_checks import estimator_checks_generator
from typer.testing import CliRunner

from nadscan.cli.app import app
from nadscan.core.addresses import halves, pack_address
from nadscan.core.flow import State, blank_flows
from nadscan.core.table import Category
from nadscan.inputs.loader import read_sources
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import find_sources
from nadscan.outputs.flows import flow_table, write_csv

ROOT = Path(__file__).parent.parent
EXAMPLE_CSV, EXAMPLE_PCAP = ROOT / "examples/capture.csv", ROOT / "examples/capture.pcap"
INFECTION = ROOT / "examples/infection.pcap.gz"
EXAMPLE_INCIDENTS = [
    ("flood", None, "192.0.2.80", 1500),
    ("port-scan", "198.51.100.66", "192.0.2.80", 1000),
    ("host-sweep", "192.0.2.23", None, 253),
    ("port-scan", "2001:db8:bad::7", "2001:db8:1::10", 60),
]
NOON = 1_741_089_600  # 2025-03-04 12:00:00 UTC
CLIENT, SERVER = "192.0.2.1", "198.51.100.2"
LINK = Ether(src="00:00:5e:00:53:01", dst="00:00:5e:00:53:02")


def nadscan(*arguments, **options):
    """Run a command in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def assert_refused(status, cause, *arguments):
    result = nadscan(*arguments)
    assert (result.exit_code, result.stdout) == (status, ""), result.stderr
    assert re.search(cause, result.stderr), result.stderr


def nadscan_process(*arguments, **options):
    command = [sys.executable, "-m", "nadscan", *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, timeout=300, check=False, **streams | options)


def tshark_fields(capture, display_filter, *fields):
    """Return TShark's values for each packet that matches."""
    command = ["tshark", "-n", "-r", capture, "-Y", display_filter, "-T", "fields"]
    command += [word for field in fields for word in ("-e", field)]
    text = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)
    return [line.split("\t") for line in text.splitlines()]


def doc_block(page, language, number=0):
    """Return a code block from the docs."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)[number]


def wait_until(condition, max_s=120):
    deadline = time.monotonic() + max_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def events(json_lines):
    return [json.loads(line) for line in json_lines.splitlines()]


def outline(json_lines):
    """Return the class, source, target and number of flows of each incident."""
    return [
        (
            event["rule"]["id"],
            event.get("source", {}).get("ip"),
            event.get("destination", {}).get("ip"),
            event["nadscan"]["flows"],
        )
        for event in events(json_lines)
    ]


def read(*paths, **options):
    return read_sources(find_sources(map(str, paths)), ReadOptions(**options))


@contextmanager
def small_partitions(rows):
    """Treat a small input as a huge one: split it into many partitions and chunks, all on disk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nadscan.inputs.timeline.CHUNK_FLOWS", rows)
        patch.setattr("nadscan.engine.partitions.TASK_ROWS", 2 * rows)
        patch.setattr("nadscan.engine.memory.MAX_STORED_BYTES", 0)
        patch.setattr("nadscan.engine.memory.MIN_STORED_BYTES", 0)
        patch.setattr("nadscan.inputs.timeline._SAMPLE_STEP", 3)
        patch.setattr("nadscan.inputs.logs.syntax.text.BLOCK_CHARACTERS", max(100 * rows, 50_000))
        patch.setattr("nadscan.features.schemas._MIN_CROWDED_CHUNKS", 4)
        patch.setattr("nadscan.features.partitioned._MAX_BLOCK_VALUES", 200 * rows)
        yield


def exported(flows):
    """Return the rows that `nadscan flows` prints for these flows."""
    file = io.BytesIO()
    write_csv([flow_table(flows)], file)
    return list(csv.DictReader(io.StringIO(file.getvalue().decode())))


def columns(flows, names):
    return [" ".join(row[name] or "-" for name in names.split()) for row in exported(flows)]


def make_flows(times_s, src=CLIENT, dst=SERVER, **fields):
    """Build refused TCP connections, unless `fields` say otherwise."""
    flows = blank_flows(len(times_s))
    flows["start_us"] = np.rint((NOON + np.asarray(times_s, float)) * 1e6)
    for side, addresses in (("src", src), ("dst", dst)):
        texts = [addresses] if isinstance(addresses, str) else addresses
        flows[f"{side}_high"], flows[f"{side}_low"] = halves(b"".join(map(pack_address, texts)))
    defaults = {"protocol": 6, "state": State.REJ, "src_port": 40000, "dst_port": 80}
    counts = {"src_packets": 1, "dst_packets": 1, "src_bytes": 0, "dst_bytes": 0, "duration_s": 0}
    for name, values in (defaults | counts | fields).items():
        flows[name] = values
    return flows


def tcp(flags, seq=0, size=0, *, reply=False, ports=(40000, 80)):
    (src, sport), (dst, dport) = [*zip((CLIENT, SERVER), ports, strict=True)][:: -1 if reply else 1]
    segment = TCP(sport=sport, dport=dport, flags=flags, seq=seq) / bytes(size)
    return LINK / IP(src=src, dst=dst) / segment


def field_bytes(rows):
    """Return the bytes of records without their padding. Unlike with `==`, two NaNs are equal."""
    return repack_fields(rows).tobytes()


def pcap_bytes(frames, times_s=None, link_type=1, snap_length=2**18):
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap_length, link_type)]
    for number, frame in enumerate(map(bytes, frames)):
        time_us = round((NOON + (times_s[number] if times_s else number / 1000)) * 1e6)
        kept = frame[:snap_length]
        parts += [struct.pack("<IIII", *divmod(time_us, 10**6), len(kept), len(frame)), kept]
    return b"".join(parts)


def pcapng_block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def pcapng_section(packets, order="<", resolution=6, offset_s=0):
    """`packets` are pairs of clock ticks and frames."""
    options = struct.pack(order + "HHB3xHHq", 9, 1, resolution, 14, 8, offset_s)
    parts = [
        pcapng_block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order),
        pcapng_block(1, struct.pack(order + "HHI", 1, 0, 0) + options, order),
    ]
    for ticks, frame in packets:
        head = struct.pack(order + "5I", 0, *divmod(ticks, 2**32), len(frame), len(frame))
        parts.append(pcapng_block(6, head + bytes(frame), order))
    return b"".join(parts)


@functools.cache
def example_frames():
    """Return the example capture's frames, and their times from its start."""
    with RawPcapReader(str(EXAMPLE_PCAP)) as reader:
        frames, times_s = zip(
            *((f, metadata.sec + metadata.usec / 1e6) for f, metadata in reader), strict=True
        )
    return frames, [time_s - times_s[0] for time_s in times_s]


def saved(folder, content, name="input"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def cells(table):
    """Convert a feature table to plain lists, with None for unknown values."""
    return {
        name: [(*column.values, None)[code] for code in column.codes]
        if isinstance(column, Category)
        else [None if np.isnan(value) else value for value in column.tolist()]
        for name, column in table.columns.items()
    }


def contract_checks(*estimators):
    """Return scikit-learn's estimator checks, except the array API check, which would skip."""
    return [
        pytest.param(
            estimator, check, id=f"{index}-{type(estimator).__name__}-{check.func.__name__}"
        )
        for index, instance in enumerate(estimators)
        for estimator, check in estimator_checks_generator(instance)
        if "array_api" not in check.func.__name__
    ]
