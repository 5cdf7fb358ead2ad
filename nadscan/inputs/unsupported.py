"""Recognise unsupported files by their first bytes, and tell the user how to convert them."""

import re

from nadscan.core.errors import InputError, OtherLogError

HEAD_BYTES = 4096

ARGUS_COMMAND = (
    "ra -r FILE -n -u -c , -Z b "
    "-s stime dur proto saddr sport dir daddr dport state spkts dpkts sbytes dbytes"
)
_EDITCAP = "Convert it with: editcap -F pcapng FILE out.pcapng"

_BINARY = {
    rb"[\x80-\x8f].{7}\xe5\x71\x2d\xcb": (
        f"an Argus file. Convert it with: {ARGUS_COMMAND} | nadscan scan -"
    ),
    rb"\xde\xad\xbe\xef": "a SiLK file. Convert it with: rwcut --delimited=, FILE > flows.csv",
    rb"\x00\x0a..[\x30-\x7f].{11}\x00[\x02\x03]": (
        "an IPFIX file. Convert it with: rwipfix2silk FILE | rwcut --delimited=, > flows.csv"
    ),
    rb"snoop\0\0\0": f"a snoop capture. {_EDITCAP}",
    rb"GMBU|RTSS": f"a Network Monitor capture. {_EDITCAP}",
    rb"XCP\0|TRSNIFF": f"a Sniffer capture. {_EDITCAP}",
    rb"\x34\xcd\xb2\xa1|\xa1\xb2\xcd\x34": f"a capture in a modified pcap format. {_EDITCAP}",
    rb"\x04\x22\x4d\x18": "compressed with LZ4. Unpack it with: lz4 -dc FILE | nadscan scan -",
    rb"\xd0\xcf\x11\xe0": "an office document. Save the sheet as CSV or xlsx",
    rb"PK\x03\x04|.{257}ustar": (
        "an archive or a workbook, which cannot be piped or followed. Scan the file"
    ),
    rb"7z\xbc\xaf": "a 7-Zip archive. Unpack it with: 7z x FILE -oFOLDER",
}

_TEXT = {
    r"(?m)^(FLOW|CNTR),[\d.:a-f]+,\d+,|^startDatagram =": (
        "sflowtool's text, which lacks times or rates. Collect sFlow with sfcapd or goflow2"
    ),
    r'\A\s*(\[[^\]]*"export_sysid"|\{.*"in_packets".*"src[46]_addr")'
    r"|\A(Date first seen|Date flow start|Event time) .*Addr:Port": (
        "nfdump's output, but not its CSV. Scan the nfcapd file itself"
    ),
    r"\A {2,}StartTime {2,}": f"Argus records with no separator. Print them with: {ARGUS_COMMAND}",
    r"\A[\d:. -]+ IP6? \S+ > \S+:": "tcpdump's text. Write a capture with: tcpdump -w FILE",
    r"\A *\d+ +[\d.]+ +\S+ +→ ": "TShark's text. Write a capture with: tshark -w FILE",
}

# The other logs that Zeek and Suricata write, apart from tables and JSON records.
_SENSOR_LOGS = re.compile(
    r"\s*>== Total ==="  # Zeek's conn-summary.log,
    r"|max memory size |.{0,200}(listening on \S+\n|received termination signal)"  # stdout, stderr
    r'|\d+\.\d+ -{20}|\{"name":"[^"]*\.(zeek|bro)"'  # prof.log and loaded_scripts.log.
    r"|[\d/]{10}-[\d:.]+ .*(\[\*\*\]| TLS: )"  # Suricata's fast.log, http.log, tls.log,
    r"|-{20,}\nDate: .*\(uptime: "  # stats.log
    r"|.{0,200}This is Suricata version"  # and suricata.log.
)


def reject_binary(head: bytes) -> None:
    """Raise an error that says what to do with the file, if it is a known binary format."""
    for magic, cause in _BINARY.items():
        if re.match(magic, head, re.DOTALL):
            raise InputError(cause)


def reject_text(start: str) -> None:
    """Raise an error if the text begins like a sensor's other log or an unsupported format."""
    if _SENSOR_LOGS.match(start[:HEAD_BYTES]):
        raise OtherLogError
    for pattern, cause in _TEXT.items():
        if re.search(pattern, start[:HEAD_BYTES]):
            raise InputError(cause)
