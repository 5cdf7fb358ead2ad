"""Read the packets that Linux logs for iptables, nftables, ufw and the firewalls built on them."""

import pyarrow.compute as pc

from nadscan.core.addresses import is_ipv4
from nadscan.core.protocols import IPV6_BYTES
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.envelope import AFTER_PROGRAM
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import Patterns, PrefixedPatterns

_PACKET = (
    rf" SRC={SRC} DST={DST} LEN=(?P<src_bytes>\d+) .*?"
    rf"PROTO=(?P<protocol>\w+)(?: TYPE={base.ICMP_TYPE} CODE={base.ICMP_CODE}"
    rf"| SPT={SRC_PORT} DPT={DST_PORT}"
    r"(?:.*? WINDOW=\d+(?: RES=\S+)?(?P<src_flags>(?: [A-Z]{3}\b)*))?)?"
)
_WRITERS = r"(?:kernel|klogd|ulogd2?|nflog|pvefw-logger|ip6?tables|nft(?:ables)?|ufw|firewall)"
_UPTIME = r"\[ *\d+\.\d+\]"
_VERDICT = r"(?i:drop|block|reject|den[yi]|accept|allow)\w*"
# ulogd's files, UniFi and dmesg name no program. A program's tag is a word and a colon, so such a
# word may be followed only by a verdict.
_BARE_PREFIX = (
    r'[ :"\]\x{fffd}]*(?:<\d>|- - - - )?'
    r"(?:(?:\[ *[A-Za-z][\w .:-]*\]|[A-Za-z][\w=/:#-]*\w|\([\w -]+\)|\d{1,5}|--) ?){0,5}"
    rf"(?:: ?(?:{_VERDICT}:? ?|\*[\w ]+\* ?)?)?"
    r"(?:DESCR=.*?)?"
)
_PROXMOX_START = (
    r"\d+ \d \S+ (?P<day>\d\d)/(?P<month>\w{3})/(?P<year>\d{4}):(?P<clock>[\d:]+ [+-]\d{4}) "
)


def _prepare(rows: Rows) -> None:
    """If a line has no host name, a prefix such as DROP was parsed as the host."""
    is_verdict = rows.matches("device", r"(?-i:DROP|BLOCK|REJECT|DENY)(P?ED)?$")
    rows.fill("action", rows.text("device"), where=is_verdict)


def _prepare_proxmox(rows: Rows) -> None:
    parts = map(rows.text, ("month", "day", "year", "clock"))
    rows.rewrite("start", pc.binary_join_element_wise(*parts, " "))


def _finish_proxmox(records: Records, rows: Rows) -> None:
    """Unlike the kernel, it leaves the header out of an IPv6 packet's length."""
    records.flows["src_bytes"] += IPV6_BYTES * ~is_ipv4(records.flows, "src")
    base.finish(records, rows)


DIALECT = base.packet_filter(
    name="Linux firewall log",
    lines=(
        PrefixedPatterns(
            r"IN=\S* OUT=\S* (?:.* )?SRC=",
            rf"^(?:.*?kernel:)?(?P<action>.*?)(?:DESCR=.*?)?IN=\S* OUT=.*?{_PACKET}",
            writer=f"{_WRITERS}{AFTER_PROGRAM}|{_UPTIME}",
            bare_prefix=_BARE_PREFIX,
        ),
    ),
    blocked=base.BLOCKING_PREFIX,
    prepare=_prepare,
    any_epoch=True,
)

PROXMOX = base.packet_filter(
    name="Proxmox firewall log",
    lines=(
        Patterns(
            r"\d+ \d \S+ \d\d/\w{3}/\d{4}:[\d:]+ [+-]\d{4} .*SRC=",
            rf"{_PROXMOX_START}(?P<action>.*?)\b(?:IN|OUT)=.*?{_PACKET}",
        ),
    ),
    blocked=base.BLOCKING_PREFIX,
    prepare=_prepare_proxmox,
    finish=_finish_proxmox,
)
