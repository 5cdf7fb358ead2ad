"""Separate log messages from their syslog headers, which give a time and a host."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nadscan.core.flow import Array, Mask
from nadscan.inputs.logs.fields.number_parsing import characters_and_bounds
from nadscan.inputs.logs.fields.rows import matches, named_groups
from nadscan.inputs.logs.fields.times import MONTHS, ZONE_NAMES

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?: [AP]M\b)?"
_ZONE = rf"(?:Z| ?[+-]\d\d(?::?\d\d)?\b| (?:{'|'.join(ZONE_NAMES)})\b)?"
_DAY = rf"(?:20\d\d )?(?i:{'|'.join(MONTHS)})[ /]+\d\d?(?:[ /]\d{{4}})?"
_TIMES = (
    rf"(?:\d{{4}}[-:/]\d\d[-:/]\d\d|\d\d?[-./]\d\d?[-./]\d{{4}})[T -]{_CLOCK}{_ZONE}",
    rf"{_DAY} {_CLOCK}(?: 20\d\d\b)?{_ZONE}",  # RFC 3164
    r"\d{10}\.\d+\b",
)
# Before the time may come a priority, version or counter, a host's or file's name, or a weekday.
_HEADER = (
    r'^"?(?:\d+ )??(?:<\d{1,3}>)?(?:[\w./-]+[ :]|kern +:\w+ *:)??[ :]*[\[*.]?(?:[A-Z][a-z]{2} )??'
    rf"(?P<time>{'|'.join(_TIMES)})(?:[\]:]* +(?P<host>[A-Za-z][\w.-]*|[\w.:-]{{2,}}\w) )?"
)
# As conntrack and dmesg write their times.
_SECONDS_IN_BRACKETS = r"^[^\[=]{0,15}\[ *(?P<time>\d+\.\d+ *)(?:<.*?>)?\](?P<host>)"
_UP_TO_MESSAGE = 120  # Characters. Searching no further for the header saves time.

# Programs log text that anyone can choose, such as a user name, and it could pass for a firewall's
# line. But they put words of their own first. So a device's format counts only at the start of a
# message, after nothing but the rest of the header and the program's tag. Collectors add fields of
# many shapes to the header, but no words apart from a host's name.
_GAP = r'[ \t,;|"]+'
_FIELD = (
    r"[\w.:/<>@+-]*[\d.@>](?:[\w.:/<>@+-]*[\w>])?"  # An address, facility or version
    r"|[\d.:*]*:|[\w.+-]*[.+-]\d+:"  # A counter, or a device's model
    r"|\([\w ,.-]*\)|\[[\w-]*\.[\w.-]*\]"
    r"|(?:Message f|F)orwarded from [\w.-]+:"
)
_FIELDS = rf"(?:(?:{_FIELD}){_GAP})*"
_HOST = r"(?:[A-Za-z][\w-]*|[A-Z]\w*(?:[ \t][A-Z]\w*)+)"
_RELAY = rf"{_FIELDS}(?:{_HOST}:?{_GAP}{_FIELDS})?[*.]?(?:{'|'.join(_TIMES)}):?{_GAP}"
REST_OF_HEADER = (
    r'^[ \t,;|":\]]*(?:(?:\d+ |[\w./-]+:)?<\d+>[ :]*)?'
    rf"(?:{_RELAY})*{_FIELDS}(?:{_HOST}{_GAP}{_FIELDS})?"
)
_PROGRAM = r"[\w./@()-]+"
_DATA = r'(?:-|(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\])+)'
# In RFC 3164, and in RFC 5424.
AFTER_PROGRAM = rf"(?:(?:\[\d+\])? ?: *|\[\d+\] +| (?:\d+|-) \S+ {_DATA} \x{{feff}}?)"
TAG = _PROGRAM + AFTER_PROGRAM
MESSAGE_START = rf"{REST_OF_HEADER}(?:{TAG})?"

# How rsyslog and BSD's syslogd fold repeated messages.
_REPEATED = rf"(?P<start>{MESSAGE_START}) ?message repeated (?P<count>\d{{1,9}}) times: \[ ?"
_LAST_REPEATED = rf"{MESSAGE_START}last message repeated (?P<count>\d{{1,9}}) times?$"
REPEAT_NOTICE = "message repeated "


class Messages(NamedTuple):
    lines: pa.Array
    numbers: Array  # Line numbers in the file.
    bodies: pa.Array  # The lines without their headers.
    times: pa.Array  # Null where there is no header.
    hosts: pa.Array
    received: pa.Array  # The time in a record that held the line, such as the journal's.
    is_wrapped: Mask  # It had a syslog header, or such a record.
    repeats: pa.Array  # How many messages it stands for, if syslog has folded several into it.

    def filter(self, which: Mask) -> "Messages":
        if which.all():
            return self
        rows = np.flatnonzero(which)
        return Messages(*(column.take(rows) for column in self))

    def roles(self) -> dict[str, pa.Array]:
        """Return the columns that the envelope gives to any dialect."""
        columns = {"logged": self.times, "received": self.received, "device": self.hosts}
        columns["repeats"] = self.repeats
        return {role: one for role, one in columns.items() if one.null_count < len(one)}

    def begin_with(self, pattern: str) -> Mask:
        return matches(self.bodies, f"{MESSAGE_START}(?:{pattern})")


def open_messages(
    lines: pa.Array, numbers: Array, received: pa.Array | None = None, tags: pa.Array | None = None
) -> Messages:
    """The times of receipt and the programs' tags come from any records that held the lines."""
    lines = _as_written(lines)
    bodies, times, hosts = _split_header(lines)
    is_wrapped = np.asarray(pc.not_equal(hosts, "").fill_null(False)) | (received is not None)
    received = pa.nulls(len(lines), pa.string()) if received is None else received
    # A relay may put its own header before the device's.
    if (is_relayed := np.asarray(hosts.is_valid()) & matches(bodies, _HEADER)).any():
        inner_bodies, inner_times, _ = _split_header(pc.if_else(is_relayed, bodies, ""))
        received = pc.if_else(is_relayed & matches(times, r"\d{4}"), times, received)
        relayed_tags = named_groups(bodies, r"^(?P<tag>[A-Za-z][\w./-]*): ")["tag"]
        bodies = pc.if_else(is_relayed, _with_tags(inner_bodies, relayed_tags), bodies)
        times = pc.coalesce(inner_times, times)
    bodies = bodies if tags is None else _with_tags(bodies, tags)
    repeats = pa.nulls(len(lines), pa.string())
    messages = Messages(lines, numbers, bodies, times, hosts, received, is_wrapped, repeats)
    return _unfolded(messages) if matches(bodies, REPEAT_NOTICE).any() else messages


def _with_tags(bodies: pa.Array, programs: pa.Array) -> pa.Array:
    """Put the program's tag before each message that lacks one."""
    has_tag = matches(bodies, rf"^ *(?:kernel|{_PROGRAM}\[\d+\]):")
    is_bare = matches(programs, f"^{_PROGRAM}$") & ~has_tag
    texts = pc.replace_substring_regex(bodies, r"^[ :]+", "")
    return pc.if_else(is_bare, pc.binary_join_element_wise(programs, texts, "[0]: "), bodies)


def _unfolded(messages: Messages) -> Messages:
    """Replace each notice of a repeat by the message that was repeated."""
    bodies = messages.bodies
    inline, last = (named_groups(bodies, notice)["count"] for notice in (_REPEATED, _LAST_REPEATED))
    bodies = pc.replace_substring_regex(bodies, rf"{_REPEATED}(.*?) *\]?$", r"\1\3")
    earlier = np.maximum.accumulate(np.arange(len(bodies)) * np.asarray(last.is_null()))
    lines, bodies = messages.lines.take(earlier), bodies.take(earlier)
    return messages._replace(lines=lines, bodies=bodies, repeats=pc.coalesce(inline, last))


def _split_header(lines: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return the lines without their headers, and the headers' times and hosts."""
    starts = pc.binary_slice(lines.cast(pa.binary()), 0, _UP_TO_MESSAGE)
    found = pc.extract_regex(starts, f"(?P<header>{_HEADER})")
    if found.null_count:
        found = pc.coalesce(found, pc.extract_regex(starts, f"(?P<header>{_SECONDS_IN_BRACKETS})"))
    headers, times, hosts = found.flatten()
    times = times.cast(pa.string())
    for digits in range(1, 6) if pc.ends_with(times, " ").true_count else ():
        # Older conntrack pads its microseconds on the right, so that .8000 is eight milliseconds.
        padded = rf"\.(\d{{{digits}}}) {{{6 - digits}}}$"
        times = pc.replace_substring_regex(times, padded, f".{'0' * (6 - digits)}\\1")
    sizes = np.asarray(pc.binary_length(headers).fill_null(0))
    return _without_prefixes(lines, sizes), times, hosts.cast(pa.string())


def _as_written(lines: pa.Array) -> pa.Array:
    """Undo a terminal's colours, a web page's spaces, and a spreadsheet's quoting and padding."""
    if matches(lines, r"[\x1b\x{a0}\r\n]").any():
        lines = pc.replace_substring_regex(lines, r"\x1b\[[\d;]*m", "")
        lines = pc.replace_substring_regex(lines, r"[\x{a0}\r\n]", " ")
    if (is_doubled := matches(lines, r'[=:]""[\w.]')).any():
        lines = pc.if_else(is_doubled, pc.replace_substring(lines, '""', '"'), lines)
    return pc.ascii_rtrim(lines, ' \t,;"\0')


def _without_prefixes(lines: pa.Array, sizes: Array) -> pa.Array:
    """Arrow can cut every string at the same place, but not each at its own."""
    characters, bounds = characters_and_bounds(lines)
    bounds = bounds.repeat(2)[:-1]
    bounds[1::2] += sizes
    halves = pa.StringArray.from_buffers(2 * len(lines), *map(pa.py_buffer, (bounds, characters)))
    return halves.take(np.arange(1, len(halves), 2))
