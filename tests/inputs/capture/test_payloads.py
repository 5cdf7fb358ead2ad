"""Check the facts and names in whole packets, and that no bytes can break their parsers."""

import random
import subprocess

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, aead, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF, HKDFExpand
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import IP, UDP

from nadscan.core import facts as f
from nadscan.core.names import parse_name
from tests.conversations import (
    BROWSER,
    DIRECTORY,
    OK,
    OUTSIDER,
    PC,
    PROGRAM,
    SERVICES,
    Capture,
    bind,
    call,
    certificate_record,
    create,
    request,
    tree_connect,
    write,
)
from tests.helpers import LINK, pcap_bytes, read, saved
from tests.named_packets import client_hello, look_up, to_server

NAME = "www.example.org"
HELLO, GET = client_hello(NAME), request("GET /", NAME, BROWSER, "Accept-Language: en")
PAGE, BARE = f.HTTP | f.BROWSER_AGENT, f.HTTP | f.NO_AGENT | f.NO_LANGUAGE
DEFAULT = "O=Internet Widgits Pty Ltd"
STRATUM = b'{"id":1,"method":"login","params":{"login":"x","pass":"x"}}\n'
CONVERSATIONS = {
    "page": ([GET, OK], PAGE),
    "post": ([request("POST /a.b/gate.PHP?c=d.exe", NAME)], BARE | f.POST | f.SCRIPT_PATH),
    "old": ([b"GET /a.exe HTTP/1.0\r\n\r\n"], BARE | f.HTTP_1_0 | f.PROGRAM_PATH),
    "split head": ([[GET[:40], GET[40:]]], f.HTTP),
    "program": ([GET, PROGRAM], PAGE | f.PROGRAM),
    "program in its own packet": ([GET, [PROGRAM[:41], PROGRAM[41:]]], PAGE | f.PROGRAM),
    "program's bytes in a film": ([GET, [OK + bytes(1400)] * 2 + [PROGRAM[41:]]], PAGE),
    "script": ([GET.replace(b"x64)", b"x64) WindowsPowerShell/5.1")], f.HTTP | f.SCRIPT_AGENT),
    "phone": ([GET.replace(b"Windows NT", b"Linux; Android")], f.HTTP),
    "RTSP": ([b"OPTIONS rtsp://a RTSP/1.0\r\n\r\n"], f.OTHER_PROTOCOL),
    "signed": ([HELLO, certificate_record("CN=a", "CN=b")], f.TLS | f.CA_SIGNED),
    "self-signed": ([HELLO, certificate_record("CN=a", "CN=a")], f.TLS | f.SELF_SIGNED),
    "default": (
        [HELLO, certificate_record(DEFAULT, DEFAULT)],
        f.TLS | f.SELF_SIGNED | f.DEFAULT_SUBJECT,
    ),
    "client's certificate": ([[HELLO, certificate_record("CN=a", "CN=a")]], f.TLS),
    "unknown": ([b"\xc1\x07\x99\x12 own", b"\x01\x02\x03\x04"], 0),
    "miner": ([STRATUM], f.MINING),
    "other JSON-RPC": ([b'{"method":"login","params":{"user":"x","password":"x"}}'], 0),
    "Windows shell": ([b"Microsoft Windows [Version 10.0]\r\n"], f.SHELL),
    "Unix shell": ([b"www-data@web:/var/www$ "], f.SHELL),
    "silent shell": ([b"", b"whoami\n", b"root\n"], f.COMMAND),
    "bind shell": ([b"", b"Microsoft Windows [Version 10.0]\r\n"], f.BANNER),
    "console": ([b"", b"switch# "], 0),
    "mail": (
        [b"", b"220 mx\r\n", b"AUTH LOGIN\r\n", b"334\r\n", b"DATA\r\n"],
        f.OTHER_PROTOCOL | f.LOGIN | f.SENT,
    ),
    "share": ([[tree_connect(r"\\pc\Users$"), create("a.exe")]], f.OTHER_PROTOCOL),
    "copy": (
        [[tree_connect(r"\\pc\c$"), create(r"Temp\a.EXE", is_new=True)]],
        f.OTHER_PROTOCOL | f.ADMIN_SHARE | f.PROGRAM_COPY,
    ),
    "service": (
        [[write(bind(SERVICES)), write(call(19))]],
        f.OTHER_PROTOCOL | f.SERVICES | f.SERVICE_CALL,
    ),
    "directory": ([[bind(DIRECTORY), call(16)]], f.OTHER_PROTOCOL | f.DIRECTORY),
}


def loaded(folder, content):
    return read(saved(folder, bytes(content), "payloads.pcap"))


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_conversation_has_its_facts_on_any_port(tmp_path, name):
    messages, expected = CONVERSATIONS[name]
    (flow,) = loaded(tmp_path, Capture().talk(0, OUTSIDER, 7777, *messages)).flows
    assert flow["facts"] == expected | f.OPENING


def test_a_protocol_is_unknown_only_if_its_first_bytes_were_seen(tmp_path):
    blanked = loaded(tmp_path, Capture().talk(0, OUTSIDER, 80, bytes(200))).flows
    mid_stream = loaded(tmp_path, pcap_bytes([to_server(b"\xc1\x07\x99\x12 own")])).flows
    assert (blanked["facts"].tolist(), mid_stream["facts"].tolist()) == ([0], [0])


def test_a_client_hello_may_be_split_anywhere_after_its_type(tmp_path):
    capture, cuts = Capture(), range(6, HELLO.index(NAME.encode()) + len(NAME) + 2)
    for at in cuts:
        capture.talk(at, OUTSIDER, 443, [HELLO[:at], HELLO[at : at + 5], HELLO[at + 5 :]])
        capture.talk(
            at,
            f"198.51.100.{at % 250}",
            443,
            [HELLO[:at], HELLO[at:]],
            client=f"10.0.{at // 250}.{at % 250}",
        )
    flows = loaded(tmp_path, capture).flows
    assert flows[["name", "facts"]].tolist() == [
        (parse_name(NAME).id, f.OPENING | f.TLS)
    ] * 2 * len(cuts)


@pytest.mark.parametrize(
    ("file", "name"),
    [("quic.pcap", "www.google.de"), ("chrome-kyber-mtu1500.pcap", "lh3.google.com")],
)
def test_a_real_browsers_hello_has_its_name(data, file, name):
    inputs = read(data / "vendors" / file)
    assert [inputs.names[one] for one in inputs.flows["name"].tolist()] == [name]


VERSIONS = {
    1: (0xC0, "38762cf7f55934b34d179ae6a4c80cadccbb7f0a", b"quic "),
    0xFF00001D: (0xC0, "afbfec289993d24c9e9786f19c6111e04390a899", b"quic "),
    0x6B3343CF: (0xD0, "0dede3def700a6db819381be6e269dcbf9bd2ed9", b"quicv2 "),
}


def initial(version, number, frames):
    first, salt, prefix = VERSIONS[version]
    connection, frames = b"12345678", frames.ljust(1200, b"\0")

    def info(label, size):
        return bytes([0, size, len(label) + 6]) + b"tls13 " + label + b"\0"

    secret = HKDF(hashes.SHA256(), 32, bytes.fromhex(salt), info(b"client in", 32)).derive(
        connection
    )
    key, iv, hp = (
        HKDFExpand(hashes.SHA256(), size, info(prefix + label, size)).derive(secret)
        for label, size in ((b"key", 16), (b"iv", 12), (b"hp", 16))
    )
    rest = version.to_bytes(4) + b"\x08" + connection + b"\0\0" + (0x4011 + len(frames)).to_bytes(2)
    header = bytes([first]) + rest + bytes([number])
    sealed = aead.AESGCM(key).encrypt((int.from_bytes(iv) ^ number).to_bytes(12), frames, header)
    mask = Cipher(algorithms.AES(hp), modes.ECB()).encryptor().update(sealed[3:19])
    return bytes([first ^ mask[0] & 15]) + rest + bytes([number ^ mask[1]]) + sealed


def datagram(payload):
    return LINK / IP(src=PC, dst=OUTSIDER) / UDP(sport=50_000, dport=443) / payload


def scattered_hello(version):
    """Chrome shuffles the pieces, with pings and padding between them."""
    hello = HELLO[5:]
    pieces = [(at, hello[at : at + 50]) for at in range(0, len(hello), 50)]
    random.Random(0).shuffle(pieces)
    frames = [b"\1\0\6" + (0x4000 + at).to_bytes(2) + bytes([len(p)]) + p for at, p in pieces]
    return [datagram(initial(version, n, b"".join(frames[n::2]))) for n in range(2)]


@pytest.mark.parametrize("version", VERSIONS)
def test_quic_has_the_name_that_tshark_finds(tmp_path, needs_programs, version):
    needs_programs("tshark")
    path = saved(tmp_path, pcap_bytes(scattered_hello(version)))
    inputs = read(path)
    assert inputs.flows[["name", "facts"]].tolist() == [(parse_name(NAME).id, f.TLS)]
    whole = b"\6\0" + (0x4000 + len(HELLO) - 5).to_bytes(2) + HELLO[5:]
    path = saved(tmp_path, pcap_bytes([datagram(initial(version, 0, whole))]))
    command = ["tshark", "-r", path, "-T", "fields", "-e", "tls.handshake.extensions_server_name"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == [NAME]


def segments_of(messages):
    return [part for one in messages for part in (one if isinstance(one, list) else [one]) if part]


SMB1 = (
    bytes.fromhex("00000040ff534d4275")
    + bytes(27)
    + b"\4\xff"
    + bytes(7)
    + b"\x10\0\\\\pc\\ADMIN$\0???\0"
)
SEEDS = [part for messages, _ in CONVERSATIONS.values() for part in segments_of(messages)]
SEEDS += [SMB1, SMB1.replace(b"SMB\x75", b"SMB\x73"), SMB1.replace(b"SMB\x75", b"SMB\xa2")]


def damaged(rng, payload):
    data = bytearray(payload)
    for _ in range(rng.choice((0, 1, 1, 2, 8))):
        data[rng.randrange(min(len(data), rng.choice((16, 130, 2000))))] = rng.choice(
            (0, 1, 10, 0x81, 0x82, 0xFF, rng.randrange(256))
        )
    return bytes(data[: rng.choice((len(data), rng.randrange(1, len(data) + 1)))])


def with_payload(frame, payload):
    """Replace the payload of a UDP or TCP frame in place, which is far quicker than scapy."""
    start = 42 if frame[23] == 17 else 54
    return frame[:16] + (start - 14 + len(payload)).to_bytes(2) + frame[18:start] + payload


@pytest.mark.parametrize("seed", range(4))
def test_damaged_payloads_lose_no_packet(tmp_path, seed):
    rng, segment = random.Random(seed), bytes(to_server(b""))
    others = [*map(bytes, look_up(NAME, OUTSIDER)), *map(bytes, scattered_hello(1))]
    others += [frame for _, frame in Capture().lease(0, b"\2" * 6, b"pc").timed]
    frames = [with_payload(segment, damaged(rng, one)) for one in SEEDS * 400]
    frames += [with_payload(one, damaged(rng, one[42:])) for one in others * 1000]
    rng.shuffle(frames)
    inputs = loaded(tmp_path, pcap_bytes(frames))
    assert (inputs.reports[0].used, inputs.problems) == (len(frames), [])
    assert all(name.isascii() and name.isprintable() for name in inputs.names.values())


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([b"\6", b"\6\0", b"\xff", b"\x40"]) | st.binary(max_size=9)))
def test_any_frames_in_an_initial_packet_are_survived(tmp_path_factory, parts):
    frames = [datagram(initial(1, 0, b"".join(parts)[:1200]))]
    assert len(loaded(tmp_path_factory.mktemp("quic"), pcap_bytes(frames)).flows) == 1


def test_an_smb1_share_is_read(tmp_path):
    (flow,) = loaded(tmp_path, Capture().talk(0, OUTSIDER, 445, SMB1)).flows
    assert flow["facts"] == f.OPENING | f.OTHER_PROTOCOL | f.ADMIN_SHARE


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(
            (name, 0)
            for name in (NAME, "nachrichten.de", "strengthsfinder.com", "skipthedishes.ca")
        ),
        *((name, 0) for name in ("xn--80akhbyknj4f.com", "0.pool.ntp.org", "tulip.co.uk")),
        ("qzkvxwbhtpr.com", f.RANDOM_NAME),
        ("a8f3k2x9q1.co.uk", f.RANDOM_NAME),
        ("d1x7kq9zvb3.cloudfront.net", f.SHARED_DOMAIN),
        *((name, f.ADDRESS_CHECK) for name in ("checkip.example.org", "whatismyip.example.org")),
        *((name, 0) for name in ("db-pool.example.org", "liverpool.ac.uk", "mine.example.org")),
        *((name, f.POOL_NAME) for name in ("xmr.example.org", "eth.somepool.org")),
    ],
)
def test_a_name_has_the_facts_of_its_letters(name, expected):
    assert parse_name(name).facts == expected
