"""Whoever runs a scan's tasks. A task may be run twice, so it changes nothing that it is given."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from nadscan.work.shelf import Shelf
from nadscan.work.spill import SpillingShelf
from nadscan.work.threads import ahead

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Workers:
    """These are the threads of `using_cores`."""

    are_remote = False

    def __init__(self, scratch: Path | None = None) -> None:
        self._shelf = SpillingShelf(scratch)

    def map(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """In the order of the items. A lone task has all the cores for its own parts."""
        items = iter(items)
        first = list(islice(items, 2))
        return ahead(work, chain(first, items)) if first[1:] else map(work, first)

    def shelf(self) -> Shelf:
        """For what must last as long as the scan's result does."""
        return self._shelf

    @contextmanager
    def passing_shelf(self) -> Iterator[Shelf]:
        yield self.shelf()


LOCAL = Workers()
