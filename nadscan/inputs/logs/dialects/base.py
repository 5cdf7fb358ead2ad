"""Define a dialect, and match a log's header to it."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from nadscan.core.table import Table
from nadscan.inputs.logs.fields.rows import SPARE, Rows
from nadscan.inputs.logs.records import PAYLOAD, Records

REQUIRED_ROLES = {
    "src_ip": "source address",
    "dst_ip": "destination address",
    "dst_port": "destination port",
}
REST_OF_LINE = "rest"  # In a headerless log, the role of everything after the known columns.


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """Remove letter case, spaces and punctuation from a column name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Dialect:
    name: str
    # Columns that together identify this dialect. Here and in `required`, "a|b" means either.
    signature: tuple[str, ...]
    # The possible column names for each role, best first. The roles that every dialect reads are
    # `options.NAMED_ROLES` except action, plus src_flags, dst_flags, zone, vantage and sampling.
    columns: Mapping[str, tuple[str, ...]]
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
    is_one_way: bool = False
    may_be_sampled: bool = False
    lists_packets: bool = False  # Its rows are packets, and not flows.
    # For a headerless log: the columns in order, and a regular expression for each of the first
    # few. The expressions find a row wherever it starts in its line.
    order: tuple[str, ...] = ()
    first_cells: tuple[str, ...] = ()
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
        return normalise_name(name) in map(normalise_name, "|".join(self.signature).split("|"))

    def has_signature(self, header: Collection[str]) -> bool:
        return _has_all(set(map(normalise_name, header)), self.signature, normalise_name)

    def fits(self, header: Collection[str]) -> bool:
        return self.has_signature(header) and _has_all(set(self.roles(header)), self.required, str)


def _has_all(names: set[str], required: Iterable[str], normalise: Callable[[str], str]) -> bool:
    return all(not names.isdisjoint(map(normalise, either.split("|"))) for either in required)
