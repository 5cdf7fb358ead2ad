"""Read flows by column, as a field of the records is ten times slower to read than a plain array.

`by_column` returns a view that functions can use in place of the records. Its `take` and
`compress` copy nothing, and `as_records` turns it back into records.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from nadscan.core.flow import FLOW, SIDED_COLUMNS, Array, Flows, Mask, opaque

Derived = Mapping[str, Callable[[Flows], Array]]
_Function = TypeVar("_Function", bound=Callable[..., Array])


class _Columns:
    def __init__(self, source: Any, rows: Array | slice, changed: Derived) -> None:
        self.source, self.rows, self.changed = source, rows, changed
        self.derived: Derived = {}
        self._cache: dict[Hashable, Array] = {}

    def __len__(self) -> int:
        return len(range(len(self.source))[self.rows] if type(self.rows) is slice else self.rows)

    def __getitem__(self, name: str) -> Array:
        if name in self.changed:
            return self.column(name, lambda: self.changed[name](self.source))
        if name in self.derived:
            return self.column(name, lambda: self.derived[name](cast(Flows, self)))
        return self.column(name, lambda: self.source[name][self.rows])

    def column(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        if key not in self._cache:
            is_subset = isinstance(self.source, _Columns) and not self.changed
            whole = self.source._cache.get(key) if is_subset else None
            column = np.ascontiguousarray(compute() if whole is None else whole[self.rows]).view()
            column.flags.writeable = False
            self._cache[key] = column
        return self._cache[key]

    def take(self, rows: Array) -> "_Columns":
        return _Columns(self, np.asarray(rows, np.intp), {})

    def compress(self, mask: Mask) -> "_Columns":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def records(self, rows: Array) -> Flows:
        own = rows + (self.rows.start or 0) if isinstance(self.rows, slice) else self.rows[rows]
        if isinstance(self.source, _Columns):
            found = self.source.records(own)
        else:
            found = opaque(self.source)[own].view(FLOW)
        for name in self.changed.keys() & set(FLOW.names or ()):
            found[name] = self[name][rows]
        return found


def by_column(flows: Flows, derived: Derived | None = None) -> Flows:
    """Each column is read-only, and is copied or derived once. The flows must not change."""
    columns = flows if isinstance(flows, _Columns) else _Columns(flows, slice(None), {})
    if derived:
        columns.derived = {**columns.derived, **derived}
    return cast(Flows, columns)


def rows_from(flows: Flows, first: int) -> Flows:
    return cast(Flows, _Columns(flows, slice(first, None), {})) if first else by_column(flows)


def with_columns(flows: Flows, columns: Mapping[str, Array]) -> Flows:
    """Add columns, or replace some of the flows' own."""
    changed = {name: lambda _, column=column: column for name, column in columns.items()}
    return cast(Flows, _Columns(flows, slice(None), changed))


def with_sides_swapped(flows: Flows, which: Mask) -> Flows:
    def swapped(own: str, other: str, flows: Flows) -> Array:
        return np.where(which, flows[other], flows[own])

    pairs = [(f"src_{name}", f"dst_{name}")[::step] for name in SIDED_COLUMNS for step in (1, -1)]
    changed = {own: partial(swapped, own, other) for own, other in pairs}
    return cast(Flows, _Columns(flows, slice(None), changed)) if which.any() else flows


def as_records(flows: Flows) -> Flows:
    """Return a copy that can be changed or stored."""
    return cast(_Columns, by_column(flows)).records(np.arange(len(flows)))


def cached(function: _Function) -> _Function:
    """Compute a column once for the flows of `by_column`. Its rows must not affect each other."""

    @wraps(function)
    def from_cache(flows: Any, *arguments: Hashable, **named: Hashable) -> Array:
        compute = partial(function, flows, *arguments, **named)
        key = function, *arguments, *named.values()
        return flows.column(key, compute) if isinstance(flows, _Columns) else compute()

    return cast(_Function, from_cache)
