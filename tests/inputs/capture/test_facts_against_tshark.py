"""Compare the protocol facts of real captures with what TShark dissects in them."""

import re
import subprocess
import warnings
from collections import defaultdict

import pytest
from cryptography import x509

from nadscan.core import facts
from tests.helpers import exported, read

pytestmark = pytest.mark.slow
ENDS = ("ip.src", "ipv6.src", "tcp.srcport", "udp.srcport")
ENDS += ("ip.dst", "ipv6.dst", "tcp.dstport", "udp.dstport")
FIELDS = (
    *("http.request.method", "http.request.uri", "http.request.version", "http.request.line"),
    *("http.user_agent", "http.referer", "http.response.code", "http.content_type"),
    *("tls.handshake.type", "tls.handshake.extensions_server_name", "tls.handshake.certificate"),
    *("dns.flags.rcode", "smb2.tree", "smb.path", "dcerpc.cn_bind_to_uuid", "dcerpc.opnum"),
    *("dcerpc.pkt_type", "smtp.req.command", "ftp.request.command"),
)
CAPTURES = (
    *("lateral_at_", "lateral_covenant-dcsync", "lateral_metasploit", "lateral_schtask"),
    *("lateral_enum4linux", "harmless_share", "dga_zloader", "exfil_agenttesla", "exfil_vidar"),
    *("malware_trickbot_2017-08-12", "malware_hancitor_2017-11-27", "malware_lokibot_2020-mar"),
    *("beacon_formbook", "app_ftp", "app_ocsp", "app_sites", "app_rtsp", "app_zoom"),
)


# TShark stops at a message that is cut short or sent in small pieces, and nadscan reads its start.
UNDISSECTED = {
    "lateral_covenant-dcsync": ["REPLICATION_CALL"],
    "lateral_metasploit": ["SERVICES"],
    "app_sites": ["CA_SIGNED"],
}


def is_self_signed(certificates):
    with warnings.catch_warnings(action="ignore"):
        certificate = x509.load_der_x509_certificate(bytes.fromhex(certificates.split(",")[0]))
        return certificate.issuer.public_bytes() == certificate.subject.public_bytes()


def has(field, pattern):
    return lambda packet: re.search(pattern, packet[field])


def lacks_header(name):
    """Only a head that ends in this packet can be known to lack one."""
    return lambda p: p["http.request.method"] not in ("", "CONNECT") and name not in p["lines"]


EXPECTED = {
    "POST": has("http.request.method", "POST|PUT"),
    "REFERRER": has("http.referer", "."),
    "NO_AGENT": lacks_header("user-agent:"),
    "NO_LANGUAGE": lacks_header("accept-language:"),
    "OUTDATED_AGENT": has("http.user_agent", r"^Mozilla/4\.(?!.*WinHttp)"),
    "SCRIPT_PATH": has("http.request.uri", r"(?i)^[^?]*\.(php|aspx?|jsp|cgi)(\?|$)"),
    "PROGRAM_PATH": has("http.request.uri", r"(?i)^[^?]*\.(exe|dll|msi|hta)(\?|$)"),
    "HTTP_1_0": has("http.request.version", "1.0"),
    "REDIRECT": has("http.response.code", r"\b3\d\d"),
    "NOT_FOUND": has("http.response.code", "404"),
    "OCSP": has("http.content_type", "/ocsp-"),
    "NO_SERVER_NAME": lambda p: (
        p["tls.handshake.type"] == "1" and not p["tls.handshake.extensions_server_name"]
    ),
    "SELF_SIGNED": lambda p: p["certificate"] and is_self_signed(p["certificate"]),
    "CA_SIGNED": lambda p: p["certificate"] and not is_self_signed(p["certificate"]),
    "NO_SUCH_NAME": has("dns.flags.rcode", "^3$"),
    "ADMIN_SHARE": lambda p: re.search(r"\\(ADMIN|[A-Z])\$$", p["smb2.tree"] + p["smb.path"]),
    "TASKS": has("dcerpc.cn_bind_to_uuid", "1ff70682|86d35949"),
    "SERVICES": has("dcerpc.cn_bind_to_uuid", "367abb81"),
    "DIRECTORY": has("dcerpc.cn_bind_to_uuid", "e3514235"),
    "WMI": has("dcerpc.cn_bind_to_uuid", "9556dc99|f309ad18"),
    "REPLICATION_CALL": lambda p: (p["dcerpc.pkt_type"], p["dcerpc.opnum"]) == ("0", "3"),
    "LOGIN": lambda p: p["smtp.req.command"] == "AUTH" or p["ftp.request.command"] == "USER",
    "SENT": lambda p: p["smtp.req.command"] == "DATA" or p["ftp.request.command"] == "STOR",
}


def dissected(path):
    """Return the connections that show each fact. HTTP's bodies are cut, so it is read twice."""
    found = defaultdict(set)
    for reassembles in ("TRUE", "FALSE"):
        command = ["tshark", "-nr", path, "-T", "fields", "-Y", "!icmp && !icmpv6 && !ssdp"]
        command += ["-o", f"tcp.desegment_tcp_streams:{reassembles}"]
        command += [word for field in (*ENDS, *FIELDS) for word in ("-e", field)]
        for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
            cells = line.split("\t")
            src, dst = ((cells[n] + cells[n + 1], cells[n + 2] + cells[n + 3]) for n in (0, 4))
            packet = dict(zip(FIELDS, cells[len(ENDS) :], strict=True))
            packet["lines"] = packet["http.request.line"].lower()
            is_server = src[1].isdigit() and dst[1].isdigit() and int(src[1]) < int(dst[1])
            packet["certificate"] = packet["tls.handshake.certificate"] * is_server
            for name in (name for name, shows in EXPECTED.items() if shows(packet)):
                found[name].add(frozenset((src, dst)))
    return found


def read_by_nadscan(path):
    flows, found = read(path).flows, defaultdict(set)
    for row, shown in zip(exported(flows), flows["facts"].tolist(), strict=True):
        ends = frozenset((row[f"{side}_ip"], row[f"{side}_port"]) for side in ("src", "dst"))
        for name in (name for name in EXPECTED if shown & getattr(facts, name)):
            found[name].add(ends)
    return found


@pytest.mark.parametrize("name", CAPTURES)
def test_each_fact_agrees_with_tshark(data, needs_programs, name):
    needs_programs("tshark")
    (path,) = (data / "intrusions").glob(f"*/{name}*.pcap.gz")
    expected = dissected(path)
    found = read_by_nadscan(path)
    for fact in UNDISSECTED.get(name, ()):
        assert found.pop(fact) > expected.pop(fact, set())
    assert found == expected
