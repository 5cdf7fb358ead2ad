"""What a dialect declares, and how a header is matched to it."""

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
REST_OF_LINE = "rest"  # The role of all that follows the known columns of a log without a header.


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """A name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Dialect:
    name: str
    # Columns that, together, only this dialect has. Here and in `required`, "a|b" means either.
    marks: tuple[str, ...]
    # For each role, the names that its column may have, the best first. The roles read for every
    # dialect are those of `options.NAMED_ROLES` but for action, and src_flags, dst_flags, zone,
    # vantage and sampling.
    columns: Mapping[str, tuple[str, ...]]
    # Corrects the records in place, for what is peculiar to the dialect. May use further roles.
    finish: Callable[[Records, Rows], None]
    # Rewrites columns before anything is read from them.
    prepare: Callable[[Rows], None] = lambda rows: None
    # Whether a header's plain names are those of a log that the same sensor writes beside this.
    is_other_log: Callable[[set[str]], bool] = lambda names: False
    required: tuple[str, ...] = tuple(REQUIRED_ROLES)
    # Roles for which a row that leaves the best column unset is read from the next.
    with_spares: tuple[str, ...] = ()
    sizes_from: int = PAYLOAD
    is_one_way: bool = False
    may_be_sampled: bool = False
    lists_packets: bool = False  # Its rows are packets, and not flows.
    # For a log that comes without a header: the columns in order, and a pattern for each of the
    # first few, by which a row is known wherever in its line it starts.
    order: tuple[str, ...] = ()
    lead: tuple[str, ...] = ()
    blind_spot: str = ""  # What its writer leaves out, for the report to say.
    # Times are always seconds, so no small one is taken for a spreadsheet's day number.
    any_epoch: bool = False
    # For a log whose rows come with values of their own, and so must not be paired or turned:
    # NCTU's counters, or a listed packet's numbers.
    features: Callable[[Rows], Table] | None = None
    given: Mapping[str, str] = field(default_factory=dict)  # The user's names, which come first.

    def with_given(self, given: Mapping[str, str]) -> "Dialect":
        return replace(self, given=given) if given else self

    @cached_property
    def _plain_columns(self) -> dict[str, list[str]]:
        return {role: list(map(normalise_name, names)) for role, names in self.columns.items()}

    def roles(self, header: Iterable[str]) -> dict[str, str]:
        """The header's own name for each role that it has. A spare's role ends in SPARE."""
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
        for role, names in self._plain_columns.items():
            may_have_spare = role in self.with_spares and role not in roles
            for name in filter(found.__contains__, names):
                key = role + SPARE if role in roles and may_have_spare else role
                if key not in roles:
                    roles[key] = found.pop(name)
        return roles

    def is_mark(self, name: str) -> bool:
        return normalise_name(name) in map(normalise_name, "|".join(self.marks).split("|"))

    def is_marked_in(self, header: Collection[str]) -> bool:
        return _has_all(set(map(normalise_name, header)), self.marks, normalise_name)

    def fits(self, header: Collection[str]) -> bool:
        return self.is_marked_in(header) and _has_all(set(self.roles(header)), self.required, str)


def _has_all(names: set[str], wanted: Iterable[str], spell: Callable[[str], str]) -> bool:
    return all(not names.isdisjoint(map(spell, either.split("|"))) for either in wanted)
