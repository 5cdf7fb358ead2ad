"""Read the packets that Linux logs for iptables, nftables, ufw and the firewalls built on them."""

from nadscan.inputs.logs.dialects.base import Row
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.syntax.patterns import Patterns

_PACKET = (
    r"^(?:.*?kernel:)?(?P<action>.*?)(?:DESCR=.*?)?"
    rf"IN=\S* OUT=.*? SRC={SRC} DST={DST} LEN=(?P<src_bytes>\d+) .*?"
    rf"PROTO=(?P<protocol>\w+)(?: TYPE={base.ICMP_TYPE} CODE={base.ICMP_CODE}"
    rf"| SPT={SRC_PORT} DPT={DST_PORT}(?:.*? WINDOW=\d+(?: RES=\S+)?(?P<src_flags>[A-Z ]*) URGP)?)?"
)

DIALECT = base.firewall(
    name="Linux firewall log",
    lines=(Patterns(r"IN=\S* OUT=\S* (?:.* )?SRC=", _PACKET),),
    row=Row.PACKET,
    blocked=base.BLOCKING_PREFIX,
    any_epoch=True,
)
