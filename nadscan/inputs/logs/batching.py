"""Convert the rows of many small logs together, because each step has a high fixed cost."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from nadscan.core.errors import InputError
from nadscan.inputs.logs.convert import Converted, PreparedRows, convert, convert_several
from nadscan.inputs.logs.fields.rows import Rows

# A larger log gains little, and a hundred of them would take too much memory.
MAX_ROWS, MAX_CHARACTERS = 4000, 1 << 19


@dataclass
class SmallBlocks:
    """A small log's blocks. Those that `convert_together` leaves out are converted one by one."""

    blocks: list[PreparedRows] = field(default_factory=list)
    results: dict[int, Converted] = field(default_factory=dict)  # By index in `blocks`.

    def take_from(self, blocks: Iterator[PreparedRows]) -> Iterator[PreparedRows]:
        """Keep a small log's blocks, and return those of a larger log.

        An error in reading is raised by the returned iterator, so the rows before it still count.
        """
        count = 0
        try:
            for block in blocks:
                self.blocks.append(block)
                if (count := count + block.rows.count) > MAX_ROWS:
                    taken, self.blocks = self.blocks, []
                    return chain(taken, blocks)
        except InputError as error:
            return _raising(error)
        return blocks

    def converted(self) -> Iterator[Converted]:
        return (self.results.get(n) or convert(block) for n, block in enumerate(self.blocks))


def convert_together(logs: Iterable[SmallBlocks]) -> None:
    groups: dict[Hashable, list[tuple[SmallBlocks, int]]] = {}
    for log in logs:
        for number, block in enumerate(log.blocks):
            groups.setdefault((id(block.dialect), block.rows.layout), []).append((log, number))
    for group in groups.values():
        results = _convert([log.blocks[number] for log, number in group]) if group[1:] else []
        for (log, number), converted in zip(group, results, strict=False):
            log.results[number] = converted


def _convert(blocks: Sequence[PreparedRows]) -> list[Converted]:
    """Return nothing if a year or a decimal mark was inferred, as that must be done per log."""
    rows = Rows.joined([block.rows for block in blocks])
    is_filled = np.concatenate([block.is_filled for block in blocks])
    labels = np.concatenate([block.labels for block in blocks])
    results = convert_several(blocks[0]._replace(rows=rows, is_filled=is_filled, labels=labels))
    return [] if rows.assumed_years or rows.has_judged_marks else results


def _raising(error: InputError) -> Iterator[PreparedRows]:
    yield from ()
    raise error
