"""Damage in a capture loses only the damaged packets, and no input crashes or hangs the decoder."""

import gzip
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import IP, TCP, UDP, fragment

from nadscan.inputs.capture import reader
from tests.helpers import (
    CLIENT,
    EXAMPLE_PCAP,
    LINK,
    NOON,
    SERVER,
    pcap_bytes,
    pcapng_block,
    pcapng_section,
    read,
    saved,
)
from tests.inputs.capture.test_decode import V4, V6, WRAPPINGS

FRAMES = [bytes(LINK / IP(src=CLIENT, dst=SERVER) / UDP(sport=40000, dport=n)) for n in range(8)]
PCAP, PCAPNG = pcap_bytes(FRAMES), pcapng_section([(NOON * 10**6, frame) for frame in FRAMES])
THIRD, THIRD_NG = PCAP.index(FRAMES[2]) - 16, PCAPNG.index(FRAMES[2]) - 28
DAMAGED = "1 packet skipped: damaged record (packet {})"


def with_u32(content, at, number):
    return content[:at] + struct.pack("<I", number) + content[at + 4 :]


def inserted(content, at, junk):
    return content[:at] + junk + content[at:]


CASES = {
    "cut": (PCAP[:-5], [7], "1 packet skipped: cut off (packet 8, from byte 430)"),
    "cut ng": (PCAPNG[:-5], [7], "1 packet skipped: cut off (packet 8, from byte 600)"),
    "cut header": (PCAP[:10], range(8), "1 packet skipped: cut off (packet 1, from byte 0)"),
    "cut gzip": (gzip.compress(PCAP)[:-4], [], "the compressed data is cut off at packet 8"),
    "zeros at the end": (PCAP + bytes(4096), [], DAMAGED.format("9, from byte 488")),
    "zeros at the end ng": (PCAPNG + bytes(40), [], DAMAGED.format("9, from byte 676")),
    "huge length": (with_u32(PCAP, THIRD + 8, 2**32 - 1), [2], DAMAGED.format("3, from byte 140")),
    "wrong length": (with_u32(PCAP, THIRD + 8, 90), [2], DAMAGED.format("3, from byte 140")),
    "past the end": (with_u32(PCAP, THIRD + 8, 9000), [2], DAMAGED.format("3, from byte 140")),
    "junk": (inserted(PCAP, THIRD, b"\xff" * 33), [], DAMAGED.format("3, from byte 140")),
    "joined files": (inserted(PCAP, THIRD, PCAP[:24]), [], None),
    "pcapng after pcap": (PCAP[:THIRD] + PCAPNG[:68] + PCAPNG[THIRD_NG:], [], None),
    "pcap after pcapng": (PCAPNG[:THIRD_NG] + PCAP[:24] + PCAP[THIRD:], [], None),
    "huge block": (with_u32(PCAPNG, THIRD_NG + 4, 2**31), [2], DAMAGED.format("3, from byte 220")),
    "block past the end": (
        with_u32(PCAPNG, THIRD_NG + 4, 9000),
        [2],
        DAMAGED.format("3, from byte 220"),
    ),
    "junk ng": (
        inserted(PCAPNG, THIRD_NG, b"\6\0\0\0\x30"),
        [],
        DAMAGED.format("3, from byte 220"),
    ),
    "unknown interface": (with_u32(PCAPNG, THIRD_NG + 8, 5), [2], DAMAGED.format("3")),
    "frame past its block": (with_u32(PCAPNG, THIRD_NG + 20, 99), [2], DAMAGED.format("3")),
    "bad unused interface": (inserted(PCAPNG, THIRD_NG, pcapng_block(1, b"")), [], None),
}


@pytest.mark.parametrize("chunk_bytes", [5, 1 << 20])
@pytest.mark.parametrize("case", CASES)
def test_only_what_is_damaged_is_lost(tmp_path, monkeypatch, case, chunk_bytes):
    monkeypatch.setattr(reader, "CHUNK_BYTES", chunk_bytes)
    content, lost, problem = CASES[case]
    loaded = read(saved(tmp_path, content))
    assert sorted(loaded.flows["dst_port"]) == [port for port in range(8) if port not in lost]
    assert loaded.reports[0].problems == ([problem] if problem else [])
    assert len(loaded.flows) + loaded.skipped.total() == loaded.packets


# At 24 the file header just fills the cut packet, which then looks like a whole one.
@pytest.mark.parametrize("cut", [*range(1, 24), *range(25, 58)])
def test_a_file_appended_to_a_truncated_one_keeps_its_own_link_type(tmp_path, cut):
    raw = pcap_bytes([V4 / UDP(sport=40000, dport=port) for port in range(8, 12)], link_type=101)
    loaded = read(saved(tmp_path, PCAP[:-cut] + raw))
    assert sorted(loaded.flows["dst_port"]) == [*range(7), *range(8, 12)]
    assert loaded.reports[0].problems == [DAMAGED.format("8, from byte 430")]


@pytest.mark.parametrize("chunk_bytes", [5, 1 << 20])
def test_a_packet_may_carry_a_capture(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(reader, "CHUNK_BYTES", chunk_bytes)
    carriers = [LINK / V4 / UDP(sport=40000, dport=port) / PCAP for port in (1, 2)]
    content = pcap_bytes(carriers, [0, 200_000])
    loaded = read(saved(tmp_path, content + content))
    assert (loaded.reports[0].used, loaded.problems) == (4, [])


def test_a_damaged_section_header_still_resets_the_interfaces(tmp_path):
    second = pcapng_section([(NOON * 10**9, FRAMES[0][:-1] + b"x")], resolution=9)
    loaded = read(saved(tmp_path, PCAPNG + with_u32(second, 4, 3)))
    assert (set(loaded.flows["start_us"]), loaded.reports[0].used) == ({NOON * 10**6}, 9)


def test_the_search_for_a_record_after_damage_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_DAMAGE_BYTES", 1 << 20)
    loaded = read(saved(tmp_path, inserted(PCAP, THIRD, bytes(3 << 20))))
    assert len(loaded.flows) == 2
    assert loaded.reports[0].problems[0] == "no record within 1 MB of the damage"


def test_records_with_no_wire_length_are_not_damage(tmp_path):
    content = PCAP.replace(struct.pack("<II", 42, 42), struct.pack("<II", 42, 0))
    loaded = read(saved(tmp_path, content))
    assert (len(loaded.flows), loaded.problems) == (8, [])


@pytest.mark.parametrize(("chunk_bytes", "batch"), [(7, 8192), (1000, 3)])
def test_chunk_boundaries_change_nothing(monkeypatch, chunk_bytes, batch):
    whole = read(EXAMPLE_PCAP).flows
    monkeypatch.setattr(reader, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(reader, "BATCH_FRAMES", batch)
    assert read(EXAMPLE_PCAP).flows.tolist() == whole.tolist()


PACKETS = [V6 / TCP(), *fragment(V4 / TCP(), 8)]
SEEDS = [
    PCAPNG,
    *(pcap_bytes(list(map(wrap, PACKETS)), link_type=link) for link, wrap in WRAPPINGS.values()),
]
fractions = st.floats(0, 1, exclude_max=True)


@pytest.mark.parametrize("first", range(4))
@given(
    st.data(), st.lists(st.tuples(fractions, st.binary(max_size=4), st.integers(0, 4)), max_size=12)
)
def test_damage_is_always_counted_whatever_the_chunk_size(
    tmp_path, monkeypatch, first, data, changes
):
    content = bytearray(data.draw(st.sampled_from(SEEDS[first::4])))
    for where, new, replaced in changes:
        at = 4 + int(where * (len(content) - 4))
        content[at : at + replaced] = new
    path = saved(tmp_path, content[: data.draw(st.none() | st.integers(4, len(content)))])
    results = []
    for chunk_bytes in (1 << 20, data.draw(st.integers(1, 99))):
        monkeypatch.setattr(reader, "CHUNK_BYTES", chunk_bytes)
        loaded = read(path)
        in_flows = loaded.flows["src_packets"].sum() + loaded.flows["dst_packets"].sum()
        assert in_flows + loaded.skipped.total() == loaded.packets
        results.append((str(loaded.flows.tolist()), loaded.skipped))
    assert results[0] == results[1]
