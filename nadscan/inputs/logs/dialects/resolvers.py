"""Read the query logs of dnsmasq and Pi-hole, Unbound and BIND."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core import facts
from nadscan.core.flow import Array, Mask, State
from nadscan.core.hashes import combine_hashes, latest_known
from nadscan.core.ports import DNS_PORT
from nadscan.core.protocols import UDP
from nadscan.inputs.accounting import NAMES, OTHER_MESSAGE
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import ProgramPatterns

_CLIENT = r"(?P<src_ip>[\da-fA-F.:]+)(?:%\S+)?"
_NAME = r"(?P<name>\S+)"
_TYPE = r"(?P<question_type>\S+)"
_OTHER = r"(?P<other>.)"
_FORWARDING = re.compile(
    r"(?m)^.{0,80}?dnsmasq.{0,80}? (?:(?P<query>query\[)"
    r"|forwarded (?P<forwarded>\S+)(?<!\.arpa) to |reply (?P<answered>\S+) is )"
)
_MAX_WAITING_CHARACTERS = 8000


def _finish(records: Records, rows: Rows) -> None:
    flows = records.flows
    rows.skip(OTHER_MESSAGE, rows.is_set("other"))
    flows["protocol"], flows["dst_port"], flows["duration_s"] = UDP, DNS_PORT, 0
    flows["facts"] = facts.NO_SUCH_NAME * rows.matches("reply", "NXDOMAIN")
    flows["state"][rows.is_set("reply") & ~rows.matches("reply", "NODATA")] = State.SF
    is_blocked = rows.matches("reply", "REFUSED|SERVFAIL|blocked")
    flows["state"][is_blocked], flows["dst_packets"][is_blocked] = State.S0, 0


def end_of_answered_queries(text: str, end: int) -> int:
    """Move a block's end back, so that it does not separate a dnsmasq query from its reply."""
    if text.find(" forwarded ", start := max(end - _MAX_WAITING_CHARACTERS, 0), end) < 0:
        return end
    waiting, settled = dict[str, int](), end if start else 0
    for line in _FORWARDING.finditer(text, start, end):
        oldest = line.start() - _MAX_WAITING_CHARACTERS // 4
        waiting = {name: at for name, at in waiting.items() if at > oldest}
        if line["query"] and not waiting:
            settled = line.start()
        elif line["forwarded"]:
            waiting[line["forwarded"]] = line.start()
        else:
            waiting.pop(line["answered"], None)
    return settled if waiting else end


def _codes(column: pa.Array) -> Array:
    return np.asarray(pc.ascii_lower(column).fill_null("").dictionary_encode().indices, np.int64)


def _without_answered_queries(rows: Rows) -> None:
    """Skip a query if its reply is logged too, because the reply has all the same fields."""
    keys = combine_hashes(_codes(rows.text("src_ip")), _codes(rows.text("name")))
    is_reply = rows.is_set("reply")
    rows.skip(NAMES, rows.is_set("name") & ~is_reply & np.isin(keys, keys[is_reply]))


def _join_replies(rows: Rows) -> None:
    """Join dnsmasq's replies to their queries. They omit the client, and may name an alias."""
    is_query, is_reply = rows.is_set("question_type"), rows.is_set("answer")
    places, names = np.arange(rows.count), _codes(rows.text("name"))
    follows = _follows_alias(rows, names)
    heads = np.maximum.accumulate(places * ~follows)
    keys = np.where(rows.is_set("serial"), ~_codes(rows.text("serial")), names[heads])
    queries = np.flatnonzero(is_query)
    asked, is_found = latest_known(keys, places, keys[queries], queries)
    is_found &= is_reply
    asked = np.where(is_found, np.append(queries, 0)[asked], places)
    rows.rewrite("alias", pc.if_else(is_found & (names != names[asked]), rows.text("name"), None))
    for role in ("src_ip", "src_port", "name", "logged", "received"):
        if role in rows.columns:
            rows.columns[role] = rows.columns[role].take(asked)

    # Whatever Pi-hole's lists block gets a made-up answer, which may be NXDOMAIN.
    is_blocked = rows.matches("source", ".*(block|black|denied|gravity|special)")
    is_blocked |= rows.matches("answer", r"(0\.0\.0\.0|::)$")
    is_blocked |= rows.matches("source", "config") & rows.matches("answer", r"NXDOMAIN|127\.")
    last = places.copy()
    last[asked[is_found]] = places[is_found]
    # Several clients may wait for one reply.
    later, has_later = latest_known(keys, -places, keys[is_found], -places[is_found])
    is_waiting = is_query & (last == places) & has_later
    last[is_waiting] = places[is_found][later[is_waiting]]
    rows.rewrite("reply", pc.if_else(is_blocked, "blocked", rows.text("answer")).take(last))
    rows.rewrite("answer", pc.if_else(is_found & ~is_blocked, rows.text("answer"), None))
    rows.skip(NAMES, is_reply | rows.is_set("hardware"))


def _follows_alias(rows: Rows, names: Array) -> Mask:
    """The lines of one reply are written together: its aliases, and then its addresses."""
    is_reply, is_alias = rows.is_set("answer"), rows.matches("answer", "<CNAME>")
    is_same = np.append(False, names[1:] == names[:-1]) & ~is_alias
    is_after_alias = np.append(False, is_alias[:-1])
    return np.asarray(is_reply & np.append(False, is_reply[:-1]) & (is_after_alias | is_same))


_resolver = partial(Dialect, finish=_finish, states_direction=True, is_name_log=True)
_EXTRA = r"(?:(?:UDP |TCP )?(?P<serial>\d+) \S+/(?P<src_port>\d+) )?"  # With log-queries=extra.
_ANSWER_SOURCES = (
    r"reply|cached\S*|config|DHCP|/\S+"
    r"|(?:gravity|exactly|regex) \w+|blocked upstream \w+ \S+ address|special domain"  # Pi-hole
)
DNSMASQ = _resolver(
    name="dnsmasq log",
    lines=(
        ProgramPatterns(
            r"(?:dnsmasq(?:-dhcp)?|pihole-FTL)",
            r"(?:query\[|DHCPACK\(|\S+ is \S)",
            # It does not escape the spaces in a name.
            rf"^{_EXTRA}query\[{_TYPE}\] (?P<name>.+) from {_CLIENT}(?: \(\w+\))?$",
            rf"^{_EXTRA}(?P<source>{_ANSWER_SOURCES}) (?P<name>.+) is (?P<answer>\S+)",
            r"^(?:\d+ )?DHCPACK\(\S+ (?P<granted>\S+) (?P<hardware>\S+) ?(?P<host_name>\S*)",
            rf"^{_EXTRA}(?:dnssec-\S+ )?[^\[]*{_OTHER}$",
        ),
    ),
    prepare=_join_replies,
)
UNBOUND = _resolver(
    name="Unbound log",
    lines=(
        ProgramPatterns(
            "unbound",
            r"(?:info|query|reply): [\da-f.:]+\S* \S+ \S+ IN\b",
            rf"\b(?:info|query|reply): {_CLIENT} {_NAME} {_TYPE} IN(?: (?P<reply>[A-Z]+)|$)",
            _OTHER,
            own_start=r"(?:\[(?P<start>\d{10})\] "
            r"|[A-Z][a-z]{2} +\d+ [\d:]{8} |[\d-]{10}T[\d:.+-]+ )unbound\[\d+:\w+\] ",
        ),
    ),
    prepare=_without_answered_queries,
)
_BIND_TIME = r"(?:\d\d-[A-Z][a-z]{2}-\d{4} |\d{4}-\d\d-\d\dT)[\d:.]{8,}Z?"
_BIND_CATEGORY = r"[a-z-]+: [a-z]+(?: \d+)?: "  # With the severity. Either may be turned off.
_BIND_CLIENT = rf"client (?:@\S+ )?{_CLIENT}#(?P<src_port>\d+)(?:/key \S+)?(?: \(\S*\))?: "
BIND = _resolver(
    name="BIND log",
    lines=(
        ProgramPatterns(
            r"named(?:-\w+)?",
            r"client .*#\d+.*: (?:query|response): ",
            rf"{_BIND_CLIENT}(?:view \S+: )?(?:query|response): {_NAME} \w+ {_TYPE} "
            r"(?:(?P<reply>[A-Z]+) )?(?:.*? \((?P<dst_ip>[\da-f.:]+)[)%])?",
            _OTHER,
            own_start=rf"(?P<start>{_BIND_TIME}) (?:{_BIND_CATEGORY}|(?:[a-z]+: )?client )",
        ),
    ),
    prepare=_without_answered_queries,
)
