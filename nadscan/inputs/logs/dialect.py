"""What a dialect declares, and how a header is matched to it."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from nadscan.flow import Flows
from nadscan.inputs.logs.rows import Rows
from nadscan.table import Table

REQUIRED_ROLES = {
    "src_ip": "source address",
    "dst_ip": "destination address",
    "dst_port": "destination port",
}


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Dialect:
    name: str
    # Columns that, together, only this dialect has.
    marks: tuple[str, ...]
    # For each role, the names that its column may have, the best first. The roles read for every
    # dialect are start, date, end, duration, duration_ms, duration_us, src_ip, dst_ip, src_port,
    # dst_port, protocol, state, label and the four counts of the flow record.
    columns: Mapping[str, tuple[str, ...]]
    # Corrects the flows in place, for what is peculiar to the dialect. May use further roles.
    finish: Callable[[Flows, Rows], None]
    # Times are always seconds, so no small one is taken for a spreadsheet's day number.
    any_epoch: bool = False
    # For a log whose rows come with features of their own, and so must stay one flow each.
    features: Callable[[Rows], Table] | None = None

    def roles(self, header: Iterable[str]) -> dict[str, str]:
        """The header's own name for each role that it has."""
        found: dict[str, str] = {}
        for name in header:
            found.setdefault(plain_name(name), name)
        roles: dict[str, str] = {}
        for role, names in self.columns.items():
            for name in map(plain_name, names):
                if name in found and role not in roles:
                    roles[role] = found.pop(name)
        return roles
