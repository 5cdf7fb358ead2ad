"""Read the packets that the filterlog of pfSense and OPNsense lists."""

import numpy as np

from nadscan.core.protocols import IPV6_BYTES
from nadscan.inputs.logs.dialects.firewalls import base
from nadscan.inputs.logs.dialects.firewalls.base import DST, DST_PORT, SRC, SRC_PORT
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import Patterns

_VERDICT = r",[\w-]+,(?P<action>pass|block|reject|rdr|nat|binat|match),(?P<way>in|out),"
_TRANSPORT = (
    rf"(?:,{SRC_PORT},{DST_PORT},[^,]*(?:,(?P<src_flags>[A-Z.]*)(?:,(?P<sequence>\d*))?)?"
    r"|,(?P<message>[a-z]+))?"
)
_IPV4 = (
    r"4,(?:[^,]*,){3}(?P<packet_id>[^,]*),(?:[^,]*,){2}(?P<protocol>\d+),[^,]*,"
    rf"(?P<src_bytes>\d+),{SRC},{DST}"
)
_IPV6 = rf"6,(?:[^,]*,){{4}}(?P<protocol>\d+),(?P<payload>\d+),{SRC},{DST}"
_ICMP_TYPES = {"request": 8, "reply": 0, "timexceed": 11, "redirect": 5, "tstamp": 13}
_ICMP_TYPES |= dict.fromkeys(("unreach", "unreachport", "unreachproto", "needfrag"), 3)


def _prepare(rows: Rows) -> None:
    rows.rewrite("icmp_type", rows.mapped_text("message", lambda t: str(_ICMP_TYPES.get(t, ""))))
    rows.fill("src_bytes", rows.mapped_text("payload", lambda t: t and str(float(t) + IPV6_BYTES)))


def _finish(records: Records, rows: Rows) -> None:
    """OPNsense logs a packet as it comes in, and again with the router's address as it leaves."""
    base.finish(records, rows)
    is_passed, is_in = rows.matches("action", "pass"), rows.matches("way", "in")
    ids = np.where(rows.is_set("sequence"), rows.ids("sequence"), rows.ids("packet_id"))
    _, after = base.translated_pairs(records.flows, is_passed & is_in, is_passed & ~is_in, ids)
    rows.skip(base.TRANSLATED, np.isin(np.arange(rows.count), after))


DIALECT = base.packet_filter(
    name="pfSense or OPNsense log",
    lines=(
        Patterns(
            f"{_VERDICT}[46],".replace(",", '"?[,;\t]"?'),
            *(_VERDICT + version + _TRANSPORT for version in (_IPV4, _IPV6)),
            # OPNsense's export has a column for the program. Then come the rule and the interface.
            lead_in=r'(?:filterlog\s+)?(?:[\w./@-]*"?[,;\t]"?){3,4}[\w.-]*',
        ),
    ),
    other_records={"action": "rdr|nat|binat"},  # The packet comes again with its verdict.
    prepare=_prepare,
    finish=_finish,
)
