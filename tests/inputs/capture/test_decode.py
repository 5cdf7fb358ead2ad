"""Decoding of containers and headers, tested on synthetic captures."""

import itertools
import struct

import pytest
from scapy.contrib.geneve import GENEVE
from scapy.contrib.mpls import MPLS
from scapy.layers.dot11 import Dot11, Dot11QoS, RadioTap
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    fragment6,
)
from scapy.layers.l2 import (
    ARP,
    GRE,
    LLC,
    SNAP,
    CookedLinux,
    CookedLinuxV2,
    Dot1AD,
    Dot1Q,
    Ether,
    Loopback,
)
from scapy.layers.vxlan import VXLAN

from tests.helpers import (
    CLIENT,
    LINK,
    NOON,
    SERVER,
    columns,
    pcap_bytes,
    pcapng_block,
    pcapng_section,
    read,
    saved,
    tcp,
)

V4, V6 = IP(src=CLIENT, dst=SERVER), IPv6(src="2001:db8::1", dst="2001:db8::2")
QUERY = UDP(sport=40000, dport=53) / bytes(30)
OUTER = LINK / IP(src="203.0.113.1", dst="203.0.113.2")
OUTER_V6 = LINK / IPv6(src="2001:db8:f::1", dst="2001:db8:f::2")
WIFI = Dot11(type=2, FCfield=1)


def under(layers):
    return lambda ip: bytes(layers / ip)


def after(header):
    return lambda ip: header + bytes(ip)


def ppp(header):
    return lambda ip: header + (b"\x21" if ip.version == 4 else b"\x57") + bytes(ip)


def ethertype(ip):
    return b"\x08\x00" if ip.version == 4 else b"\x86\xdd"


def nflog(order):
    return after(b"\2\0\0\0" + struct.pack(order + "HH5s3xHH", 9, 10, b"drop", 200, 9))


LINKS = {
    "ethernet": (1, under(LINK)),
    "vlan": (1, under(LINK / Dot1Q(vlan=5))),
    "qinq": (1, under(LINK / Dot1AD(vlan=4) / Dot1Q(vlan=5))),
    "snap": (1, under(Ether(src=LINK.src, dst=LINK.dst, type=100) / LLC() / SNAP())),
    "mpls": (1, under(LINK / MPLS(s=0) / MPLS(s=1))),
    "pseudowire": (1, lambda ip: bytes(LINK / MPLS(s=1)) + bytes(4) + bytes(LINK / ip)),
    "bare pseudowire": (1, lambda ip: bytes(LINK / MPLS(s=1)) + bytes(LINK / ip)),
    **{
        f"pseudowire to {mac}": (
            1,
            lambda ip, mac=mac: bytes(LINK / MPLS(s=1)) + bytes(Ether(dst=mac, src=LINK.src) / ip),
        )
        for mac in ("44:00:5e:00:53:02", "6c:00:5e:00:53:02")
    },
    "cooked radiotap": (
        113,
        lambda ip: bytes(CookedLinux(lladdrtype=803)) + LINKS["radiotap"][1](ip),
    ),
    "pktap v2": (258, after(struct.pack("<B5xH28xI", 40, 101, 0x80000))),
    "wifi mesh": (105, lambda ip: bytes(WIFI) + bytes(18) + bytes(LLC() / SNAP() / ip)),
    "pppoe": (1, ppp(bytes(12) + b"\x88\x64\x11\0\0\1\0\0\0")),
    "cooked": (113, under(CookedLinux())),
    "cooked v2": (276, under(CookedLinuxV2())),
    "loopback": (0, under(Loopback())),
    "raw": (101, bytes),
    "ppp": (9, ppp(b"\xff\x03\0")),
    "compressed ppp": (9, ppp(b"")),
    "ppp with direction": (204, ppp(b"\1\xff\x03\0")),
    "cisco hdlc": (104, lambda ip: b"\x0f\0" + ethertype(ip) + bytes(ip)),
    "nflog": (239, nflog("<")),
    "big-endian nflog": (239, nflog(">")),
    "pflog": (117, after(b"\x3d" + bytes(63))),
    "pktap": (258, after(struct.pack("<III96x", 108, 1, 101))),
    "wifi": (105, under(WIFI / LLC() / SNAP())),
    "wifi bridge": (105, under(Dot11(type=2, FCfield=3) / LLC() / SNAP())),
    "radiotap": (127, under(RadioTap() / Dot11(type=2, subtype=8) / Dot11QoS() / LLC() / SNAP())),
    "ppi": (192, lambda ip: struct.pack("<HHI", 0, 8, 105) + bytes(WIFI / LLC() / SNAP() / ip)),
}


def over_udp(port, header):
    return lambda ip: bytes(OUTER / UDP(sport=50000, dport=port) / (header + bytes(ip)))


def mirrored(header):
    return lambda ip: bytes(
        LINK / IP(proto=47, src=SERVER, dst=SERVER) / (header + bytes(LINK / ip))
    )


TUNNELS = {
    "ip in ip": under(OUTER),
    "ip in ipv6": under(OUTER_V6),
    "gre": under(OUTER / GRE()),
    "gre with every option": under(OUTER / GRE(chksum_present=1, key_present=1, seqnum_present=1)),
    "nvgre": under(OUTER / GRE(key_present=1, proto=0x6558) / LINK / Dot1Q()),
    "mpls in gre": under(OUTER / GRE(proto=0x8847) / MPLS()),
    "erspan i": mirrored(b"\0\0\x88\xbe"),
    "erspan ii": mirrored(b"\x10\0\x88\xbe" + bytes(12)),
    "erspan iii": mirrored(b"\x10\0\x22\xeb" + bytes(16)),
    "erspan iii with more": mirrored(b"\x10\0\x22\xeb" + bytes(15) + b"\1" + bytes(8)),
    "vxlan": under(OUTER_V6 / UDP(dport=4789) / VXLAN(flags=8) / LINK),
    "linux vxlan": under(OUTER / UDP(dport=8472) / VXLAN(flags=8) / LINK),
    "geneve": under(OUTER / UDP(dport=6081) / GENEVE(proto=0x6558) / LINK),
    "geneve with options": over_udp(6081, b"\2\0\x08\0" + bytes(12)),
    "gtp": over_udp(2152, b"\x30\xff" + bytes(6)),
    "5g gtp": over_udp(2152, b"\x34\xff" + bytes(9) + b"\x85\1\0\1\0"),
    "vxlan in gre": under(OUTER / GRE() / OUTER[IP] / UDP(dport=4789) / VXLAN(flags=8) / LINK),
}
WRAPPINGS = LINKS | {name: (1, wrap) for name, wrap in TUNNELS.items()}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_links_and_tunnels_give_the_innermost_flow(tmp_path, name):
    link_type, wrap = WRAPPINGS[name]
    networks = [V4, V6, V6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt()]
    capture = pcap_bytes([wrap(network / QUERY) for network in networks], link_type=link_type)
    loaded = read(saved(tmp_path, capture))
    assert columns(loaded.flows, "src_ip dst_ip protocol src_port dst_port src_bytes") == [
        f"{CLIENT} {SERVER} udp 40000 53 30",
        "2001:db8::1 2001:db8::2 udp 40000 53 60",
    ]


@pytest.mark.parametrize("name", WRAPPINGS)
def test_a_frame_may_be_truncated_at_any_byte(tmp_path, name):
    link_type, wrap = WRAPPINGS[name]
    frames = [wrap(V4 / ICMP()), wrap(V6 / IPv6ExtHdrHopByHop() / TCP(sport=40000))]
    cuts = [frame[:end] for frame in frames for end in range(1, len(frame) + 1)]
    loaded = read(saved(tmp_path, pcap_bytes(cuts, link_type=link_type)))
    assert loaded.reports[0].used + loaded.skipped.total() == len(cuts)
    inner = {
        flow
        for flow in columns(loaded.flows, "src_ip src_port dst_port")
        if "192." in flow or "8::" in flow
    }
    assert inner == {f"{CLIENT} 8 0", "2001:db8::1 40000 80"}


@pytest.mark.parametrize("port", [4789, 6081, 2152])
@pytest.mark.parametrize("payload", [b"", bytes(100), b"\x30\xff\x08\0" * 30])
def test_other_traffic_to_a_tunnels_port_stays_a_flow(tmp_path, port, payload):
    capture = pcap_bytes([LINK / V4 / UDP(sport=40000, dport=port) / payload])
    flows = read(saved(tmp_path, capture)).flows
    assert columns(flows, "src_ip dst_port src_bytes") == [f"{CLIENT} {port} {len(payload)}"]


def nested(tunnels):
    packet = V4 / QUERY
    for _ in range(tunnels):
        packet = OUTER[IP] / packet
    return LINK / packet


@pytest.mark.parametrize(
    ("link_type", "good", "bad", "reason"),
    [
        (1, nested(8), nested(9), "more than 8 tunnels deep"),
        (105, WIFI / LLC() / SNAP() / V4 / QUERY, b"\x08\x41" + bytes(90), "encrypted Wi-Fi frame"),
    ],
    ids=["tunnels", "wifi"],
)
def test_a_packet_that_cannot_be_decapsulated_is_a_problem(tmp_path, link_type, good, bad, reason):
    loaded = read(saved(tmp_path, pcap_bytes([good, bad, bad], link_type=link_type)))
    assert columns(loaded.flows, "src_ip dst_port") == [f"{CLIENT} 53"]
    assert loaded.reports[0].problems == [f"2 packets skipped: {reason} (first at packet 2)"]


SYN = TCP(sport=40000, dport=22, flags="S", options=[("MSS", 1460)])


@pytest.mark.parametrize(
    ("fragments", "flow"),
    [
        pytest.param(fragment(V4 / SYN, 8), "tcp S0 1 0", id="nmap -f"),
        pytest.param(fragment(V4 / SYN, 16), "tcp S0 1 0", id="nmap -ff"),
        pytest.param(fragment(V4 / SYN / bytes(3000), 1480), "tcp S0 1 3000", id="tcp"),
        pytest.param(fragment(V4 / ICMP() / bytes(3000), 1480), "icmp OTH 1 3000", id="icmp"),
        pytest.param(fragment(V4 / QUERY / bytes(2970), 1480), "udp S0 1 3000", id="udp"),
        pytest.param(
            fragment6(V6 / IPv6ExtHdrFragment(id=7) / ICMPv6EchoRequest(data=bytes(3000)), 1280),
            "icmp OTH 1 3000",
            id="ipv6",
        ),
    ],
)
def test_fragments_count_as_their_datagram_in_any_order(tmp_path, fragments, flow):
    for order in itertools.permutations(fragments):
        loaded = read(saved(tmp_path, pcap_bytes([LINK / part for part in order])))
        assert columns(loaded.flows, "protocol state src_packets src_bytes") == [flow]
        assert loaded.skipped == {"later IP fragment": len(fragments) - 1}


@pytest.mark.parametrize(("first", "flows"), [(0, ["53 200 600000"]), (1, ["- 272 207808"])])
def test_a_stream_of_later_fragments_alone_is_a_flow_without_ports(tmp_path, first, flows):
    datagrams = [IP(src=CLIENT, dst=SERVER, id=n) / QUERY / bytes(2970) for n in range(200)]
    frames = [LINK / part for one in datagrams for part in fragment(one, 1480)[first:][::-1]]
    found = read(saved(tmp_path, pcap_bytes(frames))).flows
    assert columns(found, "dst_port src_packets src_bytes") == flows


@pytest.mark.parametrize(("inner_source", "outer_packets"), [("10.{}.0.1", 243), ("10.0.0.{}", 0)])
def test_a_tunnel_of_made_up_packets_counts_as_the_outer_flow(
    tmp_path, inner_source, outer_packets
):
    inner = (IP(src=inner_source.format(n % 250), dst=f"11.{n % 199}.0.1") for n in range(500))
    frames = [OUTER / GRE() / header / QUERY for header in inner]
    flows = read(saved(tmp_path, pcap_bytes(frames))).flows
    assert flows["src_packets"][flows["protocol"] == 47].sum() == outer_packets
    assert flows["src_packets"].sum() == 500


def test_datagrams_of_two_protocols_may_share_an_id(tmp_path):
    syn, query = fragment(V4 / SYN, 8), fragment(V4 / QUERY, 16)
    frames = [LINK / part for pair in zip(syn, query, strict=True) for part in pair]
    flows = read(saved(tmp_path, pcap_bytes(frames))).flows
    assert columns(flows, "protocol state src_bytes") == ["tcp S0 0", "udp S0 30"]


def test_a_snap_length_that_hides_part_of_the_traffic_is_a_problem(tmp_path):
    frames = [bytes(LINK / V4 / SYN)[:54]] * 200 + [bytes(LINK / V6 / SYN)[:54]] * 20
    assert "snap length" in read(saved(tmp_path, pcap_bytes(frames))).problems[0]


def test_tiny_fragments_are_joined_across_files_and_with_one_id(tmp_path):
    probes = [V4 / TCP(sport=40000, dport=port, flags="S") for port in range(1, 5)]
    frames = [LINK / part for probe in probes for part in fragment(probe, 8)]
    for number, frame in enumerate(frames):
        saved(tmp_path, pcap_bytes([frame], [number / 100]), str(number))
    assert columns(read(tmp_path).flows, "dst_port state") == ["1 S0", "2 S0", "3 S0", "4 S0"]


@pytest.mark.parametrize(
    ("packets", "flows", "skipped"),
    [
        pytest.param([ARP(hwsrc=LINK.src, psrc=CLIENT)], [], {"not IP": 1}, id="arp"),
        pytest.param(
            fragment(V4 / QUERY / bytes(3000), 1480)[1:], [], {"later IP fragment": 2}, id="orphans"
        ),
        pytest.param(fragment(V4 / SYN, 8)[:1], ["tcp 40000 22 0"], {}, id="a first fragment"),
        pytest.param(
            [
                OUTER[IP]
                / UDP(dport=4789)
                / VXLAN(flags=8)
                / LINK
                / ARP(hwsrc=LINK.src, psrc=CLIENT)
            ],
            [],
            {"not IP": 1},
            id="arp in a tunnel",
        ),
        pytest.param(
            [IP(src=CLIENT, dst=SERVER, proto=51) / (b"\x11\4" + bytes(22) + bytes(QUERY))],
            ["udp 40000 53 30"],
            {},
            id="authentication header",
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
def test_unusual_packets_create_no_spurious_flows(tmp_path, packets, flows, skipped):
    loaded = read(saved(tmp_path, pcap_bytes([LINK / packet for packet in packets])))
    assert columns(loaded.flows, "protocol src_port dst_port src_bytes") == flows
    assert loaded.skipped == skipped


def test_each_pcapng_section_has_its_own_byte_order_and_clock(tmp_path):
    def query(port):
        return LINK / V4 / UDP(sport=port, dport=53)

    content = (
        pcapng_section([(NOON * 10**9 + 1500, query(40001))], "<", resolution=9)
        + pcapng_block(0xBAD, b"a block of some other kind")
        + pcapng_section([(1024 + 512, query(40002))], ">", resolution=0x80 | 10, offset_s=NOON)
    )
    assert columns(read(saved(tmp_path, content)).flows, "start src_port") == [
        "2025-03-04T12:00:00.000001Z 40001",
        "2025-03-04T12:00:01.500000Z 40002",
    ]


def test_a_timestamp_may_use_all_64_bits(tmp_path):
    content = pcapng_section([(NOON * 10**10 + 10**4, LINK / V4 / QUERY)], resolution=10)
    assert columns(read(saved(tmp_path, content)).flows, "start") == ["2025-03-04T12:00:00.000001Z"]


def test_a_simple_block_takes_the_time_of_the_packet_before_it(tmp_path):
    reply = bytes(tcp("RA", reply=True))
    content = pcapng_section([(NOON * 10**6, tcp("S"))])
    content += pcapng_block(3, struct.pack("<I", len(reply)) + reply)
    assert columns(read(saved(tmp_path, content)).flows, "state duration") == ["REJ 0"]


def test_an_unknown_pcapng_version_is_named_in_the_error(tmp_path):
    content = bytearray(pcapng_section([(NOON * 10**6, tcp("S"))]))
    content[12] = 2
    assert "pcapng version 2" in read(saved(tmp_path, bytes(content))).problems[0]


def test_a_snap_length_that_hides_tcps_flags_is_a_problem(tmp_path):
    frames = [bytes(LINK / V6 / TCP(dport=port))[:64] for port in range(50)]
    assert "snap length" in read(saved(tmp_path, pcap_bytes(frames))).problems[0]
