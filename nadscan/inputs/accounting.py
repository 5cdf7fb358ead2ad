"""Report how much of each input was used, skipped or lost, and why."""

import shlex
import time
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from nadscan.core.flow import NO_TIME, Array
from nadscan.core.formatting import list_briefly, pluralise

NOT_IP = "not IP"
LINE_OF_TEXT = "line of text"
OTHER_RECORD = "record of another kind of log"
NAMES = "record of a protocol, used for names and facts"
OTHER_MESSAGE = "other message"
QUOTATION = "firewall's line inside another message"
DAMAGED_RECORD = "damaged record"
CUT_OFF = "cut off"
OVERWRITTEN = "overwritten with zeros or other binary data, perhaps with further rows"
REPEATED = "also in another input"

EMPTY = "empty file"
OTHER_LOG = "not a log of flows"

MAX_ATTACK_LABELS = 250  # A flow has one byte for its label.
_MAX_COLUMNS_SHOWN = 100


@dataclass
class Damage:
    """The packets, rows or cells that could not be read for one reason."""

    reason: str
    position: int  # The line, row or packet of the first occurrence, counted from 1.
    detail: str  # Describes the first occurrence.
    only_cells: bool = False  # Only cells were lost, and their rows were still used.
    count: int = 0


@dataclass
class InputReport:
    name: str
    kind: str | None = None  # Such as "pcapng" or "Zeek conn log". None if it was not understood.
    passed_over: str | None = None  # Why it was skipped without an error, as an empty file is.
    blind_spots: set[str] = field(default_factory=set)  # What the tool that wrote it leaves out.
    assumed_years: set[int] = field(default_factory=set)  # Given to times that have no year.
    passed: int = 0  # The rows that no firewall blocked.
    blocked: int = 0
    position_unit: str = "line"  # The unit of `reached` and of `Damage.position`.
    reached: int = 0  # The last position read.
    columns: dict[str, None] = field(default_factory=dict)  # A log's header, in order.
    attack_labels: list[str] = field(default_factory=list)  # In order of appearance.
    used: int = 0  # The packets or rows that went into flows.
    skipped: Counter[str] = field(default_factory=Counter)  # The others, by reason.
    ended_early: int = 0  # Flows evicted from a full flow table. The first capture counts them all.
    untimed: int = 0  # How many of the used packets or rows have no time.
    first_untimed: int = 0
    has_clock: bool = False  # True if any time is above zero. All zeros are only placeholders.
    modified_us: int = 0  # The file's modification time. For a pipe, the time it was opened.
    damage: dict[str, Damage] = field(default_factory=dict)  # By reason.
    _failures: list[str] = field(default_factory=list)
    _warnings: dict[str, None] = field(default_factory=dict)

    @property
    def packets(self) -> int | None:
        """The number of packets read, or None if the input is not a capture."""
        return self.reached if self.position_unit == "packet" else None

    @property
    def written_us(self) -> int:
        return min(self.modified_us, time.time_ns() // 1000)

    def use(self, times_us: Array, positions: Array) -> None:
        """Count packets or rows that go into flows."""
        self.used += len(times_us)
        self.has_clock = self.has_clock or bool((times_us > 0).any())
        if len(untimed := positions[times_us == NO_TIME]):
            self.untimed += len(untimed)
            self.first_untimed = min(self.first_untimed or int(untimed[0]), int(untimed[0]))

    def skip(self, reason: str, count: int) -> None:
        """Count packets or rows that hold no flow, such as ARP."""
        if count:
            self.skipped[reason] += count

    def withdraw(self, reason: str, count: int) -> None:
        """Move packets or rows from the used count to the skipped count."""
        self.used -= count
        self.skip(reason, count)

    def lose(self, reason: str, count: int, position: int, detail: str = "") -> None:
        """Count packets or rows that may have held flows, but could not be read."""
        self.skip(reason, count)
        self._add_damage(Damage(reason, position, detail), count)

    def lose_at(self, reason: str, positions: Array) -> None:
        if len(positions):
            self.lose(reason, len(positions), int(positions.min()))

    def ignore_cells(self, reason: str, count: int, position: int, detail: str) -> None:
        """Count unreadable cells in rows that are still usable."""
        self._add_damage(Damage(reason, position, detail, only_cells=True), count)

    def fail(self, cause: str) -> None:
        """Record why the input, or the rest of it, was not read."""
        self._failures.append(cause)

    def warn(self, cause: str) -> None:
        """Record why some rows may be missing from an input that is still being read."""
        self._warnings[cause] = None

    def merge(self, other: "InputReport") -> None:
        """Add the counts of a task that processed some of the rows."""
        self.used += other.used
        self.skipped.update(other.skipped)
        self.blind_spots |= other.blind_spots
        self.assumed_years |= other.assumed_years
        self.passed, self.blocked = self.passed + other.passed, self.blocked + other.blocked
        self.has_clock |= other.has_clock
        self.untimed += other.untimed
        self.first_untimed = min(filter(None, (self.first_untimed, other.first_untimed)), default=0)
        for damage in other.damage.values():
            self._add_damage(replace(damage, count=0), damage.count)

    def add_file(self, other: "InputReport") -> None:
        """Add what was read of one file in a followed folder."""
        name = PurePath(other.name).name
        for cause in other._failures:
            self.warn(f"{name}: {cause}")
        for damage in other.damage.values():
            damage.detail = f"among the new lines of {name}, {damage.detail}".removesuffix(", ")
        if not other.passed_over:
            self.merge(other)
            self.kind, self.reached = other.kind or self.kind, self.reached + other.reached
            self.columns |= other.columns

    def lose_untimed(self) -> bool:
        """Count packets or rows without a time as lost. Return False if none of them had a time."""
        if self.used and not self.has_clock:
            hint = f". {suggest_columns(['start'], self.columns)}" if self.columns else ""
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
        """The damage in input order, which may not be the order in which threads found it."""
        return sorted(self.damage.values(), key=lambda damage: (damage.position, damage.reason))

    def describe_position(self, damage: Damage) -> str:
        return f"{self.position_unit} {damage.position:,}"

    @property
    def problems(self) -> list[str]:
        """The reasons why traffic in this input may have been missed. Empty if all was read."""
        return [*self._failures, *self._warnings, *map(self._describe, self.damages)]

    def _add_damage(self, damage: Damage, count: int) -> None:
        if count:
            known = self.damage.setdefault(damage.reason, damage)
            known.count += count
            if damage.position < known.position:
                known.position, known.detail = damage.position, damage.detail

    def _describe(self, damage: Damage) -> str:
        effect = f"{pluralise(damage.count, 'row' if self.packets is None else 'packet')} skipped"
        if damage.only_cells:
            effect = f"{pluralise(damage.count, 'cell')} taken as unknown"
        position = ("first at " if damage.count > 1 else "") + self.describe_position(damage)
        return f"{effect}: {damage.reason} ({', '.join(filter(None, (position, damage.detail)))})"


class ReportsByLog(dict[int, InputReport]):
    """One task's counts for each log, keyed by the log's index in the scan."""

    def __missing__(self, origin: int) -> InputReport:
        return self.setdefault(origin, InputReport(""))

    def merge(self, other: "ReportsByLog") -> None:
        for origin, report in other.items():
            self[origin].merge(report)


def quoted(text: str | None) -> str:
    """Quote the start of a cell or line, for use as `Damage.detail`."""
    return f'"{(text or "").strip()[:60]}"'


def suggest_columns(roles: Collection[str], columns: Collection[str]) -> str:
    """Suggest a --column option for each missing role, and list the columns to choose from."""
    options = " ".join(f"--column {role}=NAME" for role in roles)
    pronoun = "them" if len(roles) > 1 else "it"
    return f"Point {pronoun} out with {options}. {describe_columns(columns)}"


def describe_columns(columns: Collection[str]) -> str:
    names = [shlex.quote(name.strip()[:60]) for name in columns if name.strip()]
    return f"The columns are: {list_briefly(names, _MAX_COLUMNS_SHOWN)}"


def attack_labels(reports: Iterable[InputReport]) -> list[str]:
    """Return the attack labels of all inputs, in the order of their codes."""
    names = sorted({name for report in reports for name in report.attack_labels})
    return names[:MAX_ATTACK_LABELS]
