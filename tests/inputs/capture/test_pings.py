"""Check that a ping's data counts as a new body, and that its timestamp does not."""

import struct

import numpy as np
import pytest
from scapy.layers.inet import ICMP, IP

from tests.helpers import CLIENT, LINK, NOON, SERVER, pcap_bytes, read, saved

COUNT, HEADERS_ONLY, WHOLE = 60, 42, 65535
FILLER = bytes(range(40))
PACES_S = [0.0002, 0.013, 0.2, 1.0013, 7.3]
TIMESTAMPS = {
    "none": lambda us: b"",
    "Linux": lambda us: struct.pack("<qq", *divmod(us, 10**6)),
    "BSD": lambda us: struct.pack(">II", *divmod(us, 10**6)),
    "microseconds": lambda us: struct.pack("<I", us % 2**32),
    "milliseconds": lambda us: struct.pack(">Q", us // 1000),
}


def new_bodies(folder, body_at, pace_s, snap_length):
    """`body_at` gets the sender's clock, which is read a little before the packet is captured."""
    times_s = (0.0457 + pace_s * np.arange(COUNT)).tolist()
    delays_us = np.random.default_rng(0).integers(20, 300, COUNT).tolist()
    frames = [
        LINK
        / IP(src=CLIENT, dst=SERVER)
        / ICMP(id=7, seq=n)
        / body_at(round((NOON + times_s[n]) * 1e6) - delays_us[n])
        for n in range(COUNT)
    ]
    content = pcap_bytes(frames, times_s, snap_length=snap_length)
    return read(saved(folder, content, "pings.pcap")).flows["data_messages"].sum()


@pytest.mark.parametrize("snap_length", [HEADERS_ONLY, WHOLE])
@pytest.mark.parametrize("pace_s", PACES_S)
@pytest.mark.parametrize("clock", TIMESTAMPS)
def test_a_timestamp_is_no_data(tmp_path, clock, pace_s, snap_length):
    assert new_bodies(tmp_path, lambda us: TIMESTAMPS[clock](us) + FILLER, pace_s, snap_length) == 0


@pytest.mark.parametrize(("pace_s", "snap_length"), [(10, HEADERS_ONLY), (0.37, WHOLE)])
def test_a_monitors_nanoseconds_are_no_data(tmp_path, pace_s, snap_length):
    def body_at(us):
        return struct.pack(">Q", 1000 * us) + bytes(16)

    assert new_bodies(tmp_path, body_at, pace_s, snap_length) == 0


@pytest.mark.parametrize("snap_length", [HEADERS_ONLY, WHOLE])
@pytest.mark.parametrize("pace_s", PACES_S)
@pytest.mark.parametrize("size", [1, 4, 56])
def test_data_shows_even_in_a_capture_of_headers(tmp_path, size, pace_s, snap_length):
    rng = np.random.default_rng(size)
    assert new_bodies(tmp_path, lambda us: rng.bytes(size), pace_s, snap_length) > 0.7 * COUNT
