"""The account of what became of one input."""

from collections import Counter
from dataclasses import dataclass, field

from nadscan.flow import NO_TIME, Array
from nadscan.words import counted

OTHER_ZEEK_RECORD = "record of another Zeek log"


@dataclass
class InputReport:
    name: str
    kind: str | None = None  # Such as "pcapng" or "Zeek conn log". None if it was not understood.
    packets: int | None = None  # None for anything but a capture.
    used: int = 0  # The packets or rows that went into flows.
    skipped: Counter[str] = field(default_factory=Counter)  # The others, by reason.
    untimed: int = 0  # Those of the used that have no time.
    has_clock: bool = False  # Some time is above zero. Zeros throughout only stand in for times.
    modified_us: int = 0  # The file's own time, or that of the reading for a pipe.
    _examples: dict[str, str] = field(default_factory=dict)
    _ignored_cells: Counter[str] = field(default_factory=Counter)
    _failures: list[str] = field(default_factory=list)

    def use(self, times_us: Array) -> None:
        """Count packets or rows, given by their times, that go into flows."""
        self.used += len(times_us)
        self.untimed += int((times_us == NO_TIME).sum())
        self.has_clock = self.has_clock or bool((times_us > 0).any())

    def skip(self, reason: str, count: int) -> None:
        """Count packets or rows that hold no flow, such as ARP."""
        if count:
            self.skipped[reason] += count

    def lose(self, reason: str, count: int, example: str = "") -> None:
        """Count packets or rows that may have held flows, but could not be read."""
        if count:
            self.skip(reason, count)
            self._examples.setdefault(reason, example.strip()[:60])

    def ignore_cells(self, reason: str, count: int, example: str) -> None:
        """Count cells that could not be read, in rows that are of use without them."""
        self._ignored_cells[reason] += count
        self._examples.setdefault(reason, example.strip()[:60])

    def fail(self, cause: str) -> None:
        """Record why the input, or the rest of it, was not read."""
        self._failures.append(cause)

    @property
    def problems(self) -> list[str]:
        """Why traffic in this input may have gone unseen. Empty if it was read whole."""
        unit = "row" if self.packets is None else "packet"
        return self._failures + [
            (
                f"{counted(self._ignored_cells[reason], 'cell')} taken as unknown: {reason}"
                if reason in self._ignored_cells
                else f"{counted(self.skipped[reason], unit)} skipped: {reason}"
            )
            + (f' ("{example}")' if example else "")
            for reason, example in self._examples.items()
        ]
