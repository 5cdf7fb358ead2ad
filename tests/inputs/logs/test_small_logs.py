"""Check that many small logs give the same flows and reports together as one by one."""

import gzip
import os
import threading
from pathlib import Path

import pytest

from nadscan.inputs import loader
from nadscan.inputs.logs import batching
from tests.helpers import CLIENT, NOON, SERVER, field_bytes, nadscan_process, read, saved

CONN = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto duration conn_state orig_pkts"
SSL = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p server_name established"
VPC = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes "
    "start end action log-status"
)


def zeek(fields, rows):
    lines = ["#separator \\x09", f"#fields {fields}", *rows, "#close 2025-03-04-13-00-00", ""]
    return "\n".join([lines[0], *(line.replace(" ", "\t") for line in lines[1:])])


def conn(n, source=CLIENT, packets="3"):
    ends = f"{NOON + n} C{n} {CLIENT} {5000 + n} {SERVER}"
    last = f"{NOON + n} D{n} {source} {6000 + n} {SERVER} 22 tcp 1.5 SF {packets}"
    return zeek(CONN, [f"{ends} 443 tcp 0.5 SF 4", last])


def ssl(n):
    return zeek(SSL, [f"{NOON + n} C{n} {CLIENT} {5000 + n} {SERVER} 443 host{n}.example.org T"])


def vpc(n):
    times, action = f"{NOON + n} {NOON + n + 9}", "ACCEPT" if n % 3 else "REJECT"
    flow = f"2 1234 eni-1 {CLIENT} {SERVER} {7000 + n} 80 6 5 900 {times} {action} OK\n"
    return f"{VPC}\n{flow}" + f"2 1234 eni-1 - - - - - - - {times} - NODATA\n" * (n % 2)


def labelled(n):
    return f"time,src,dst,dport,proto,label\n{NOON + n},{CLIENT},{SERVER},{n + 1},tcp,kind{n % 3}\n"


ODD = {
    "an unreadable address": conn(50, source="192.0.2"),
    "an unreadable count": conn(51, packets="many"),
    "a short row": conn(52, packets="3\n1 2"),
    "a cut": conn(53)[:-32],
    "a repeated row": conn(3).replace("D3", "E3"),
    "no rows": zeek(CONN, []),
    "damaged compression": gzip.compress(conn(54).encode())[:-9],
}


@pytest.mark.parametrize("odd", ODD)
def test_flows_names_and_reports_are_the_same(tmp_path, monkeypatch, odd):
    for n in range(12):
        for write in (conn, ssl, labelled):
            saved(tmp_path, write(n), f"{write.__name__}.{n:02}.log")
        saved(tmp_path, gzip.compress(vpc(n).encode()), f"vpc.{n:02}.log.gz")
    saved(tmp_path, ODD[odd], "conn.05b.log")
    together, converted_alone = read_both_ways(tmp_path, monkeypatch)
    assert converted_alone <= 1
    assert "host7.example.org" in together.names.values()


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["dialects", "vendors", "logs", "faults"])
def test_real_logs_in_pieces_give_the_same(data, tmp_path, monkeypatch, folder):
    for number, path in enumerate(sorted(filter(Path.is_file, (data / folder).rglob("*")))):
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = text.splitlines(keepends=True)[:400]
        header = [line for line in lines[:9] if line.startswith(b"#")] or lines[:1]
        for piece in range(2):
            rows = lines[len(header) + piece :: 2]
            saved(tmp_path, b"".join(header + rows), f"{number:03}.{piece}.log")
    assert len(read_both_ways(tmp_path, monkeypatch)[0].flows) > 50


def test_each_log_decides_what_its_own_dots_mean(tmp_path):
    for n, count in enumerate(("60.000", "60")):
        row = f"{NOON + n},{CLIENT},{SERVER},80,tcp,{count}"
        saved(tmp_path, f"time,src,dst,dport,proto,src_bytes\n{row}\n", f"{n}.csv")
    assert read(tmp_path).flows["src_bytes"].tolist() == [60, 60]


def test_pipes_that_are_written_in_turn_are_all_read(tmp_path):
    pipes = [tmp_path / name for name in "ab"]
    for pipe in pipes:
        os.mkfifo(pipe)

    def write():
        for n, pipe in enumerate(pipes):
            pipe.write_text(conn(n) + "# more than a pipe holds\n" * 10_000)

    threading.Thread(target=write, daemon=True).start()
    result = nadscan_process("flows", *pipes, text=True)
    assert result.stdout.count(SERVER) == 4


def test_a_large_log_with_few_rows_does_not_wait_in_memory(tmp_path, monkeypatch):
    waiting = []
    monkeypatch.setattr(batching, "convert_together", waiting.extend)
    saved(tmp_path, conn(1), "small.log")
    saved(tmp_path, conn(2) + "# a comment of some length\n" * 30_000, "large.log")
    assert (len(read(tmp_path).flows), len(waiting)) == (4, 1)


def read_both_ways(folder, monkeypatch):
    """Return the inputs, and the number of blocks that were converted alone even so."""
    calls, convert = [], batching.convert
    monkeypatch.setattr(batching, "convert", lambda block: calls.append(0) or convert(block))
    together, count = read(folder), len(calls)
    monkeypatch.setattr(loader, "_LOGS_AT_ONCE", 1)
    alone = read(folder)
    assert field_bytes(together.flows) == field_bytes(alone.flows)
    assert (together.reports, together.names) == (alone.reports, alone.names)
    return together, count
