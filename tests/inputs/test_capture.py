"""Containers and headers, on captures built here."""

import gzip
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrHopByHop
from scapy.layers.l2 import ARP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Loopback

from nadscan.inputs.capture import frames
from tests.helpers import CLIENT, EXAMPLE_PCAP, LINK, NOON, SERVER, columns, pcap_bytes, read, saved

V4, V6 = IP(src=CLIENT, dst=SERVER), IPv6(src="2001:db8::1", dst="2001:db8::2")
QUERY = UDP(sport=40000, dport=53) / bytes(30)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def section(packets, order="<", resolution=6, offset_s=0):
    """`packets` are pairs of clock ticks and frames."""
    options = struct.pack(order + "HHB3xHHq", 9, 1, resolution, 14, 8, offset_s)
    parts = [
        block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order),
        block(1, struct.pack(order + "HHI", 1, 0, 0) + options, order),
    ]
    for ticks, frame in packets:
        head = struct.pack(order + "5I", 0, *divmod(ticks, 2**32), len(frame), len(frame))
        parts.append(block(6, head + bytes(frame), order))
    return b"".join(parts)


@pytest.mark.parametrize("network", [V4, V6, V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt()])
@pytest.mark.parametrize(
    ("link_type", "link"),
    [
        (1, LINK),
        (1, LINK / Dot1Q(vlan=5)),
        (1, LINK / Dot1AD(vlan=4) / Dot1Q(vlan=5)),
        (113, CookedLinux()),
        (276, CookedLinuxV2()),
        (0, Loopback()),
        (101, None),
    ],
)
def test_link_types(tmp_path, link_type, link, network):
    frame = network / QUERY if link is None else link / network / QUERY
    flows = read(saved(tmp_path, pcap_bytes([frame], link_type=link_type))).flows
    assert columns(flows, "src_ip dst_ip protocol src_port dst_port src_bytes") == [
        f"{network.src} {network.dst} udp 40000 53 30"
    ]


@pytest.mark.parametrize(
    ("packets", "flows", "skipped"),
    [
        pytest.param([ARP(hwsrc=LINK.src, psrc=CLIENT)], [], {"not IP": 1}, id="arp"),
        pytest.param(
            fragment(V4 / UDP(sport=40000, dport=53) / bytes(3000), 1480),
            ["udp 40000 53 3000"],
            {"later IP fragment": 2},
            id="fragments",
        ),
        pytest.param(
            fragment(V4 / TCP(sport=40000, dport=22), 8),
            ["tcp 40000 22 0"],
            {"later IP fragment": 2},
            id="tiny fragments",
        ),
        pytest.param([V4 / ICMP(type=3, code=3) / V4 / QUERY], ["icmp 3 3 58"], {}, id="quoted"),
        pytest.param([V6 / ICMPv6EchoRequest(data="ab")], ["icmp 128 129 2"], {}, id="icmpv6"),
        pytest.param(
            [IP(src=CLIENT, dst=SERVER, proto=2) / bytes(8)], ["igmp - - 8"], {}, id="igmp"
        ),
        pytest.param(
            [IP(src=CLIENT, dst=SERVER, len=0) / TCP(sport=40000, flags="A") / bytes(9000)],
            ["tcp 40000 80 9000"],
            {},
            id="offload",
        ),
        pytest.param(
            [IP(src=CLIENT, dst=SERVER, ihl=2) / QUERY],
            [],
            {"headers cut short or malformed": 1},
            id="malformed",
        ),
    ],
)
def test_no_flow_is_invented(tmp_path, packets, flows, skipped):
    reading = read(saved(tmp_path, pcap_bytes([LINK / packet for packet in packets])))
    assert columns(reading.flows, "protocol src_port dst_port src_bytes") == flows
    assert reading.skipped == skipped


def test_each_pcapng_section_has_its_own_byte_order_and_clock(tmp_path):
    def query(port):
        return LINK / V4 / UDP(sport=port, dport=53)

    content = (
        section([(NOON * 10**9 + 1500, query(40001))], "<", resolution=9)
        + block(0xBAD, b"a block of some other kind")
        + section([(1024 + 512, query(40002))], ">", resolution=0x80 | 10, offset_s=NOON)
    )
    assert columns(read(saved(tmp_path, content)).flows, "start src_port") == [
        "2025-03-04T12:00:00.000001Z 40001",
        "2025-03-04T12:00:01.500000Z 40002",
    ]


@pytest.mark.parametrize(("chunk_bytes", "batch"), [(7, 8192), (1000, 3)])
def test_chunk_boundaries_change_nothing(monkeypatch, chunk_bytes, batch):
    whole = read(EXAMPLE_PCAP).flows
    monkeypatch.setattr(frames, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(frames, "BATCH_FRAMES", batch)
    assert read(EXAMPLE_PCAP).flows.tolist() == whole.tolist()


FRAMES = [LINK / V4 / QUERY, LINK / Dot1Q() / V6 / IPv6ExtHdrHopByHop() / TCP(), LINK / V4 / ICMP()]
PCAP, PCAPNG = pcap_bytes(FRAMES), section([(NOON * 10**6, frame) for frame in FRAMES])


@pytest.mark.parametrize(
    ("content", "packets", "problem"),
    [
        (PCAP[:-5], 2, "the capture is cut off in the middle of a record"),
        (PCAPNG[:-5], 2, "the capture is cut off in the middle of a record"),
        (PCAP[:10], 0, "the capture is cut off in the middle of a record"),
        (PCAP + b"\xff" * 40, 3, "a packet record has an impossible length"),
        (PCAP + bytes(4096), 3, "a packet record has an impossible length"),
        (PCAPNG + bytes(40), 3, "a block has an impossible length or names no known interface"),
        (gzip.compress(PCAP)[:-4], 3, "the compressed data is cut off"),
    ],
    ids=["cut", "cut ng", "cut header", "junk", "zeros", "zeros ng", "cut gzip"],
)
def test_what_precedes_damage_is_kept(tmp_path, content, packets, problem):
    reading = read(saved(tmp_path, content))
    assert (len(reading.flows), reading.reports[0].problems) == (packets, [problem])


@given(
    st.sampled_from([PCAP, PCAPNG]),
    st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), max_size=12),
)
def test_damaged_bytes_never_escape_the_accounts(tmp_path, content, changes):
    damaged = bytearray(content)
    for where, byte in changes:
        damaged[4 + int(where * (len(content) - 4))] = byte
    reading = read(saved(tmp_path, damaged))
    in_flows = reading.flows["src_packets"].sum() + reading.flows["dst_packets"].sum()
    assert in_flows + reading.skipped.total() == reading.packets


@pytest.mark.parametrize("frame", FRAMES, ids=["udp", "tcp", "icmp"])
def test_a_frame_may_end_anywhere(tmp_path, frame):
    whole = bytes(frame)
    reading = read(saved(tmp_path, pcap_bytes([whole[:end] for end in range(1, len(whole))])))
    assert reading.reports[0].used + reading.skipped.total() == len(whole) - 1
    assert len(set(columns(reading.flows, "src_ip src_port dst_ip dst_port"))) == 1
