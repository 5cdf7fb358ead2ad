"""Define a dialect, and match a log's header to it."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, lru_cache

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
    # The columns or keys that together identify it in a table. Here and in `required`, "a|b" means
    # either. None if it is never a table.
    signature: tuple[str, ...] | None = None
    lines: tuple[LineSyntax, ...] = ()  # The forms of its rows where there is no header.
    # The possible column names for each role, best first. If empty, the names are the roles. Every
    # dialect reads `options.NAMED_ROLES` and the further ones that convert.py names.
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    row: Row = Row.SESSION
    # These are regular expressions for the start of a role's value, in any letter case.
    blocked: str = "den[yi]|drop|block|reject|discard"  # For the action.
    other_records: Mapping[str, str] = field(default_factory=dict)  # Rows that hold no flow.
    opening: Mapping[str, str] = field(default_factory=dict)  # Rows on a session's start.
    states_direction: bool = False  # It tracks connections, and the source is the side that began.
    has_other_events: bool = False  # A row without addresses is one of them, and not damage.
    has_protocols: bool = False  # Rows may be about messages, with the roles in fields/events.py.
    is_name_log: bool = False  # A resolver's or a proxy's, with the roles in logged_names.py.
    unnamed_cell: int = 0  # The index of a cell that rows may have although the header lacks it.
    # Corrects the records in place for the dialect's quirks. It may read further roles.
    finish: Callable[[Records, Rows], None]
    # Rewrites columns before anything is read from them.
    prepare: Callable[[Rows], None] = lambda rows: None
    # Whether a header's normalised names belong to another log that the same sensor writes.
    is_other_log: Callable[[set[str]], bool] = lambda names: False
    required: tuple[str, ...] = tuple(REQUIRED_ROLES)
    # Roles that fall back to the next best column in rows where the best one is unset.
    with_fallbacks: tuple[str, ...] = ()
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
    def _normalised_columns(self) -> dict[str, list[str]]:
        return {role: list(map(normalise_name, names)) for role, names in self.columns.items()}

    def roles(self, header: Iterable[str]) -> dict[str, str]:
        """Map each role to its column in the header. A fallback column's role ends in SPARE."""
        if not self.columns:
            return {name: name for name in header}
        found: dict[str, str] = {}
        for name in header:
            found.setdefault(normalise_name(name), name)
        roles = {
            role: found[normalise_name(name)]
            for role, name in self.given.items()
            if normalise_name(name) in found
        }
        for name in roles.values():
            found.pop(normalise_name(name), None)
        for role, names in self._normalised_columns.items():
            has_fallback = role in self.with_fallbacks and role not in roles
            for name in filter(found.__contains__, names):
                key = role + SPARE if role in roles and has_fallback else role
                if key not in roles:
                    roles[key] = found.pop(name)
        return roles

    def is_in_signature(self, name: str) -> bool:
        return normalise_name(name) in map(
            normalise_name, "|".join(self.signature or ()).split("|")
        )

    def has_signature(self, header: Collection[str]) -> bool:
        names = set(map(normalise_name, header))
        return self.signature is not None and _has_all(names, self.signature, normalise_name)

    def fits(self, header: Collection[str]) -> bool:
        return self.has_signature(header) and _has_all(set(self.roles(header)), self.required, str)


def _has_all(names: set[str], required: Iterable[str], normalise: Callable[[str], str]) -> bool:
    return all(not names.isdisjoint(map(normalise, either.split("|"))) for either in required)
