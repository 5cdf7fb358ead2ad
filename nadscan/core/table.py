"""Hold named feature columns, whether computed from flows or read from a file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array

NO_VALUE = -1
LABEL = "label"  # A column that only training and evaluation read.


@dataclass(frozen=True)
class Category:
    """A categorical column. A model reads each value as a one-hot feature: `service=http`."""

    codes: Array  # Indices into `values`, or NO_VALUE.
    values: tuple[str, ...]

    @classmethod
    def of(cls, strings: Sequence[str], indices: Array) -> "Category":
        """Encode the column `strings[indices]`. Strings may repeat, and an empty one is unknown."""
        values = sorted(set(strings) - {""})
        code_of = {value: code for code, value in enumerate(values)} | {"": NO_VALUE}
        codes = np.array([code_of[string] for string in strings], np.int32)
        return cls(codes.take(indices), tuple(values))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Category":
        return Category(self.codes[rows], self.values)

    def counts(self) -> dict[str, int]:
        """Count the rows of each value that occurs."""
        counts = np.bincount(self.codes[self.codes != NO_VALUE], minlength=len(self.values))
        return {value: int(n) for value, n in zip(self.values, counts, strict=True) if n}

    def indicator(self, value: str) -> Array:
        is_value = self.codes == self.values.index(value) if value in self.values else 0
        return np.where(self.codes == NO_VALUE, np.float32("nan"), is_value)


Column = Array | Category  # Numbers are floats, with NaN where unknown.


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Array | slice) -> "Table":
        return Table({name: column[rows] for name, column in self.columns.items()})

    def __or__(self, other: "Table") -> "Table":
        return Table({**self.columns, **other.columns})

    def category(self, name: str) -> Category:
        column = self.columns[name]
        assert isinstance(column, Category)
        return column

    def has(self, feature: str) -> bool:
        name, separator, _ = feature.partition("=")
        return name in self.columns and isinstance(self.columns[name], Category) == bool(separator)

    def matrix(self, features: Sequence[str]) -> Array:
        """Return a float32 array with one row per feature."""
        matrix = np.empty((len(features), len(self)), np.float32)
        for row, feature in zip(matrix, features, strict=True):
            name, _, value = feature.partition("=")
            column = self.columns[name]
            row[:] = column.indicator(value) if isinstance(column, Category) else column
        return matrix


def column_names(features: Iterable[str]) -> list[str]:
    """Return the distinct columns that these features are read from."""
    return list(dict.fromkeys(feature.partition("=")[0] for feature in features))


def concat_tables(tables: Sequence[Table]) -> Table:
    """Stack tables vertically, keeping the columns that all of them have."""
    names = [name for name in tables[0].columns if all(name in table.columns for table in tables)]
    return Table({name: _concat_column(tables, name) for name in names})


def _concat_column(tables: Sequence[Table], name: str) -> Column:
    if not isinstance(tables[0].columns[name], Category):
        return np.concatenate([np.asarray(table.columns[name]) for table in tables])
    strings: list[str] = []
    indices = []
    for part in (table.category(name) for table in tables):
        strings.append("")  # NO_VALUE (-1) selects this entry, just before the part's values.
        indices.append(part.codes + len(strings))
        strings += part.values
    return Category.of(strings, np.concatenate(indices))
