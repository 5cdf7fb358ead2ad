"""Define a dialect, and match a log's header to it."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache, cached_property, lru_cache

from nadscan.core.table import Table
from nadscan.inputs.logs.fields.rows import SPARE, Rows
from nadscan.inputs.logs.records import PAYLOAD, Records
from nadscan.inputs.logs.syntax.base import LineSyntax

REQUIRED_ROLES = {
    "src_ip": "source address",
    "dst_ip": "destination address",
    "dst_port": "destination port",
}

# Exports put a record's own keys under one of these.
_WRAPPER = re.compile(
    r"^(?:result|_source|jsonPayload|winlog\.event_data|(?:Event\.)?EventData|data\.win\.eventdata)\."
)


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """Remove letter case, spaces and punctuation from a column name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", _WRAPPER.sub("", name)).casefold())


class Row(Enum):
    """What one row of a log describes."""

    SESSION = auto()  # Both directions of a flow.
    ONE_WAY = auto()
    PACKET = auto()


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str
    # The columns or keys that together identify it in a table, or None if it is never a table.
    # Here, in `columns` and in `required`, "a|b" means either name.
    signature: tuple[str, ...] | None = None
    lines: tuple[LineSyntax, ...] = ()  # The forms of its rows where there is no header.
    # The column names for each role, best first. Every dialect may use `options.NAMED_ROLES` and
    # the roles that convert.py reads. With no names at all, each field is named after its role.
    columns: Mapping[str, str] = field(default_factory=dict)
    own_names: str = ""  # Further roles, separated by spaces, whose column has the role's name.
    row: Row = Row.SESSION
    # These are regular expressions for the start of a role's value, in any letter case.
    blocked: str = "den[yi]|drop|block|reject|discard"  # For the action.
    other_records: Mapping[str, str] = field(default_factory=dict)  # Rows that hold no flow.
    opening: Mapping[str, str] = field(default_factory=dict)  # Rows on a session's start.
    interim: Mapping[str, str] = field(default_factory=dict)  # Rows on a session's progress.
    states_direction: bool = False  # It tracks connections, and the source is the side that began.
    has_other_events: bool = False  # A row without addresses is another event, and not damage.
    has_protocols: bool = False  # Some rows describe DNS, HTTP and so on: see fields/events.py.
    is_name_log: bool = False  # It is a resolver's or a proxy's log.
    unnamed_cell: int = 0  # The index of a cell that rows may have although the header lacks it.
    # Corrects the records in place for the dialect's quirks. It may read further roles.
    finish: Callable[[Records, Rows], None]
    # Rewrites columns before anything is read from them.
    prepare: Callable[[Rows], None] = lambda rows: None
    # Whether a header's normalised names belong to another log that the same sensor writes.
    is_other_log: Callable[[set[str]], bool] = lambda names: False
    required: tuple[str, ...] = tuple(REQUIRED_ROLES)
    # Roles, separated by spaces, that use the next best column in rows where the best is unset.
    with_fallbacks: str = ""
    sizes_from: int = PAYLOAD
    may_be_sampled: bool = False
    blind_spot: str = ""  # What the tool that writes this log leaves out. The report shows it.
    # Times are always in seconds, so a small one is never read as a spreadsheet's day number.
    any_epoch: bool = False
    # Reads a row's own values: NCTU's counters, or a packet's frame and sequence numbers. Such
    # rows must not be paired or have their sides swapped.
    features: Callable[[Rows], Table] | None = None
    given: Mapping[str, str] = field(default_factory=dict)  # Names from --column, which win.

    def with_user_columns(self, given: Mapping[str, str]) -> "Dialect":
        return replace(self, given=given) if given else self

    @cached_property
    def names(self) -> dict[str, str]:
        return {role: role for role in self.own_names.split()} | dict(self.columns)

    def roles(self, header: Iterable[str]) -> dict[str, str]:
        """Map each role to its column in the header. A fallback column's role ends in SPARE."""
        if not self.names:
            return {name: name for name in header}
        found: dict[str, str] = {}
        for name in header:
            found.setdefault(normalise_name(name), name)
        given = {role: normalise_name(name) for role, name in self.given.items()}
        roles = {role: found[name] for role, name in given.items() if name in found}
        for name in given.values():
            found.pop(name, None)
        for role, names in self.names.items():
            has_fallback = role in self.with_fallbacks.split() and role not in roles
            for name in filter(found.__contains__, _alternatives(names)):
                key = role + SPARE if role in roles and has_fallback else role
                if key not in roles:
                    roles[key] = found.pop(name)
        return roles

    def used_keys(self, header: Collection[str]) -> list[str]:
        """Return the names that have a role, or that identify the dialect."""
        used, signature = self.roles(header).values(), _alternatives("|".join(self.signature or ()))
        return [key for key in header if key in used or normalise_name(key) in signature]

    def has_signature(self, header: Collection[str]) -> bool:
        names = set(map(normalise_name, header))
        return self.signature is not None and has_names(names, *self.signature)

    def fits(self, header: Collection[str]) -> bool:
        if not self.has_signature(header):
            return False
        return has_names(set(map(normalise_name, self.roles(header))), *self.required)


@cache
def _alternatives(names: str) -> list[str]:
    return list(map(normalise_name, names.split("|")))


def has_names(names: set[str], *required: str) -> bool:
    """Check a header's normalised names for each of these. "a|b" means either name."""
    return not any(names.isdisjoint(_alternatives(either)) for either in required)


def logs_with(*required: str, without: str) -> Callable[[set[str]], bool]:
    return lambda names: has_names(names, *required) and not has_names(names, without)
