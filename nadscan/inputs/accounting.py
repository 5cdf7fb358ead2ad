"""The account of what became of one input."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from nadscan.core.flow import NO_TIME, Array
from nadscan.core.formatting import list_briefly, pluralise

if TYPE_CHECKING:
    pass


NOT_IP = "not IP"
LINE_OF_TEXT = "line of text"
OTHER_RECORD = "record of another kind of log"
DAMAGED_RECORD = "damaged record"
CUT_OFF = "cut off"
OVERWRITTEN = "overwritten with zeros or other binary data, perhaps with further rows"
REPEATED = "also in another input"

MAX_ATTACK_LABELS = 250  # A flow has one byte for its label.

_MAX_COLUMNS_SHOWN = 100


EMPTY = "empty file"
OTHER_LOG = "not a log of flows"


@dataclass
class Damage:
    """Whatever could not be read for one reason."""

    reason: str
    position: int  # The first one's line, row or packet, from 1.
    detail: str  # About the first one.
    only_cells: bool = False  # The rows were of use without them.
    count: int = 0


@dataclass
class InputReport:
    name: str
    kind: str | None = None  # Such as "pcapng" or "Zeek conn log". None if it was not understood.
    passed_over: str | None = None  # Why it was left unread, where that is no fault.
    blind_spot: str = ""  # What the tool that wrote it leaves out.
    position_unit: str = "line"  # What places in it are numbers of.
    reached: int = 0  # The last place read.
    columns: dict[str, None] = field(default_factory=dict)  # A log's, in their order.
    attack_labels: list[str] = field(default_factory=list)  # In order of appearance.
    used: int = 0  # The packets or rows that went into flows.
    skipped: Counter[str] = field(default_factory=Counter)  # The others, by reason.
    ended_early: int = 0  # Flows, for want of room. A run's first capture counts for all.
    untimed: int = 0  # Those of the used that have no time.
    first_untimed: int = 0
    has_clock: bool = False  # Some time is above zero. Zeros throughout only stand in for times.
    modified_us: int = 0  # The file's own time, or that of the reading for a pipe.
    damage: dict[str, Damage] = field(default_factory=dict)  # By reason.
    _failures: list[str] = field(default_factory=list)
    _warnings: dict[str, None] = field(default_factory=dict)

    @property
    def packets(self) -> int | None:
        """None for anything but a capture."""
        return self.reached if self.position_unit == "packet" else None

    def use(self, times_us: Array, places: Array) -> None:
        """Count packets or rows that go into flows."""
        self.used += len(times_us)
        self.has_clock = self.has_clock or bool((times_us > 0).any())
        if len(untimed := places[times_us == NO_TIME]):
            self.untimed += len(untimed)
            self.first_untimed = min(self.first_untimed or int(untimed[0]), int(untimed[0]))

    def skip(self, reason: str, count: int) -> None:
        """Count packets or rows that hold no flow, such as ARP."""
        if count:
            self.skipped[reason] += count

    def withdraw(self, reason: str, count: int) -> None:
        """Count as skipped what was counted as used."""
        self.used -= count
        self.skip(reason, count)

    def lose(self, reason: str, count: int, place: int, detail: str = "") -> None:
        """Count packets or rows that may have held flows, but could not be read."""
        self.skip(reason, count)
        self._note(Damage(reason, place, detail), count)

    def lose_at(self, reason: str, places: Array) -> None:
        if len(places):
            self.lose(reason, len(places), int(places.min()))

    def ignore_cells(self, reason: str, count: int, place: int, detail: str) -> None:
        """Count cells that could not be read, in rows that are of use without them."""
        self._note(Damage(reason, place, detail, only_cells=True), count)

    def fail(self, cause: str) -> None:
        """Record why the input, or the rest of it, was not read."""
        self._failures.append(cause)

    def warn(self, cause: str) -> None:
        """Record why some rows may be missing from an input that is still being read."""
        self._warnings[cause] = None

    def merge(self, other: "InputReport") -> None:
        """Take over what a task has counted of some of the rows."""
        self.used += other.used
        self.skipped.update(other.skipped)
        self.has_clock |= other.has_clock
        self.untimed += other.untimed
        self.first_untimed = min(filter(None, (self.first_untimed, other.first_untimed)), default=0)
        for damage in other.damage.values():
            self._note(replace(damage, count=0), damage.count)

    def lose_untimed(self) -> bool:
        """Count what has no time as lost. False if nothing had one."""
        if self.used and not self.has_clock:
            hint = f". {offer(['start'], self.columns)}" if self.columns else ""
            self.fail(f"it has no times, and without them rates mean nothing{hint}")
            self.withdraw("no time", self.used)
            self.untimed = 0
            return False
        self.used -= self.untimed
        self.lose("no time", self.untimed, self.first_untimed)
        self.untimed = 0
        return True

    @property
    def has_failed(self) -> bool:
        return bool(self._failures)

    @property
    def damages(self) -> list[Damage]:
        """In the order of the input. Threads may have come upon them in another."""
        return sorted(self.damage.values(), key=lambda damage: (damage.position, damage.reason))

    def describe_position(self, damage: Damage) -> str:
        return f"{self.position_unit} {damage.position:,}"

    @property
    def problems(self) -> list[str]:
        """Why traffic in this input may have gone unseen. Empty if it was read whole."""
        return [*self._failures, *self._warnings, *map(self._described, self.damages)]

    def _note(self, damage: Damage, count: int) -> None:
        if count:
            known = self.damage.setdefault(damage.reason, damage)
            known.count += count
            if damage.position < known.position:
                known.position, known.detail = damage.position, damage.detail

    def _described(self, damage: Damage) -> str:
        if damage.only_cells:
            fate = f"{pluralise(damage.count, 'cell')} taken as unknown"
        else:
            fate = f"{pluralise(damage.count, 'row' if self.packets is None else 'packet')} skipped"
        place = ("first at " if damage.count > 1 else "") + self.describe_position(damage)
        return f"{fate}: {damage.reason} ({', '.join(filter(None, (place, damage.detail)))})"


class ReportsByLog(dict[int, InputReport]):
    """What a task has counted, by the place of each log among the run's."""

    def __missing__(self, origin: int) -> InputReport:
        return self.setdefault(origin, InputReport(""))

    def merge(self, other: "ReportsByLog") -> None:
        for origin, account in other.items():
            self[origin].merge(account)


def quoted(text: str | None) -> str:
    """The start of a cell or a line, as the detail of some damage."""
    return f'"{(text or "").strip()[:60]}"'


def offer(roles: Collection[str], columns: Collection[str]) -> str:
    """The option to type for each role that a log lacks, and the names to choose from."""
    options = " ".join(f"--column {role}=NAME" for role in roles)
    return f"Point {'them' if len(roles) > 1 else 'it'} out with {options}. {listed(columns)}"


def listed(columns: Collection[str]) -> str:
    names = [shlex.quote(name.strip()[:60]) for name in columns if name.strip()]
    return f"The columns are: {list_briefly(names, _MAX_COLUMNS_SHOWN)}"


def attack_labels(reports: Iterable[InputReport]) -> list[str]:
    """Of a whole run, in the order of their codes."""
    return sorted({name for one in reports for name in one.attack_labels})[:MAX_ATTACK_LABELS]
