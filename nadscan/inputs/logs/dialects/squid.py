"""Read Squid's access log, in its native, common or combined format."""

import numpy as np
import pyarrow.compute as pc

from nadscan.core.flow import State
from nadscan.core.protocols import TCP
from nadscan.inputs.accounting import OTHER_RECORD
from nadscan.inputs.logs.dialects.base import Dialect
from nadscan.inputs.logs.fields.events import facts_of
from nadscan.inputs.logs.fields.rows import Rows
from nadscan.inputs.logs.records import Records
from nadscan.inputs.logs.syntax.patterns import ProgramPatterns

_RESULT = r"(?:TCP|UDP|NONE|TAG_NONE)[A-Z_]*"
_REQUEST = (
    r"(?P<method>\S+) (?:(?P<scheme>\w+)://(?:[^/\s]*@)?)?(?P<name>\[\S*?\]|[^\s/:?]*)"
    r"(?::(?P<dst_port>\d+))?(?P<path>\S*)"
)
_NATIVE_START = rf"\d{{10}}\.\d{{3}} +-?\d+ \S+ {_RESULT}/\d"
_NATIVE = (
    r'^"?(?P<end>\d{10}\.\d{3}) +(?P<duration_ms>-?\d+) (?P<src_ip>\S+) '
    rf"(?P<result>{_RESULT})/(?P<status>\d+) (?P<dst_bytes>\d+) {_REQUEST} \S+ "
    r"(?:\w*(?:DIRECT|ORIGINAL_DST|PINNED)/(?P<dst_ip>[\da-f]*[.:][\da-f.:]+) )?"
)
# A web server's log looks the same up to the result, and escapes any quote that a client sends.
_COMMON_START = rf'\S+ \S+ \S+ \[[^\]]+\] "(?:.*[^\\])?" (?:\d+ \d+ )?{_RESULT}:[A-Z_]+$'
_COMMON = (
    rf'^(?P<src_ip>\S+) \S+ \S+ \[(?P<end>[^\]]+)\] "{_REQUEST}[^"]*" (?P<status>\d+) '
    r'(?P<dst_bytes>\d+) (?:(?P<format>")(?P<referrer>.*?)" "(?P<user_agent>.*)" )?'
    rf"(?P<result>{_RESULT}):[A-Z_]+$"
)
_START = f"{_NATIVE_START}|{_COMMON_START}"
_NOT_FORWARDED = "(?:TAG_)?NONE"
_PORTS = {"http": "80", "https": "443", "ftp": "21"}


def _prepare(rows: Rows) -> None:
    rows.substitute("end", r"^(\d\d)/(\w+)/(\d{4}):", r"\2 \1 \3 ")
    rows.fill("dst_port", rows.mapped_text("scheme", lambda name: _PORTS.get(name.lower(), "")))
    rows.fill("dst_ip", rows.text("name"), where=rows.matches("name", r"[\d.]+$|\["))
    is_request = ~rows.matches("name", "error$|$") & ~rows.matches("result", "UDP")
    # To look into TLS, Squid answers a CONNECT itself, and later logs what became of it.
    is_preface = rows.matches("result", _NOT_FORWARDED) & rows.matches("status", "200|000")
    pairs = pc.binary_join_element_wise(rows.text("src_ip"), rows.text("name"), " ")
    is_request &= ~(is_preface & np.asarray(pc.is_in(pairs, pairs.filter(~is_preface))))
    rows.skip(OTHER_RECORD, rows.is_set("result") & ~(is_request & rows.is_set("dst_port")))


def _finish(records: Records, rows: Rows) -> None:
    flows, is_refused = records.flows, rows.matches("result", f".*DENIED|{_NOT_FORWARDED}")
    is_refused |= rows.matches("status", "50[234]")
    is_refused |= rows.matches("status", "000") & ~rows.matches("result", "TCP_TUNNEL")
    flows["protocol"], flows["state"] = TCP, np.where(is_refused, State.S0, State.SF)
    flows["dst_packets"][is_refused] = flows["dst_bytes"][is_refused] = 0
    # Only the combined format has the headers that tell a browser from another program.
    has_headers = rows.is_set("format") & ~rows.matches("method", "CONNECT")
    flows["facts"] = facts_of(rows) * (has_headers & ~is_refused)


DIALECT = Dialect(
    name="Squid log",
    lines=(ProgramPatterns(r"\(?squid[\w-]*\)?", _START, _NATIVE, _COMMON, own_start=_START),),
    prepare=_prepare,
    finish=_finish,
    states_direction=True,
    is_name_log=True,
)
