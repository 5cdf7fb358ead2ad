"""Named columns of features, however they came about: computed from flows, or read from a file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array

NO_VALUE = -1
LABEL = "label"  # A column that only training and evaluation read.


@dataclass(frozen=True)
class Category:
    """A column of words. A model reads each word as a feature of its own: `service=http`."""

    codes: Array  # Places in `values`, or NO_VALUE.
    values: tuple[str, ...]

    @classmethod
    def of(cls, words: Sequence[str], places: Array) -> "Category":
        """Each row has the word at its place. Words may repeat, and an empty one is unknown."""
        values = sorted(set(words) - {""})
        code_of = {value: code for code, value in enumerate(values)} | {"": NO_VALUE}
        codes = np.array([code_of[word] for word in words], np.int32)
        return cls(codes.take(places), tuple(values))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Category":
        return Category(self.codes[rows], self.values)

    def counts(self) -> dict[str, int]:
        """Of the words that occur."""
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
        name, is_word, _ = feature.partition("=")
        return name in self.columns and isinstance(self.columns[name], Category) == bool(is_word)

    def matrix(self, features: Sequence[str]) -> Array:
        """A float32 array with one line per feature."""
        lines = np.empty((len(features), len(self)), np.float32)
        for line, feature in zip(lines, features, strict=True):
            name, _, value = feature.partition("=")
            column = self.columns[name]
            line[:] = column.indicator(value) if isinstance(column, Category) else column
        return lines


def column_names(features: Iterable[str]) -> list[str]:
    """The columns that these features are read from, each once."""
    return list(dict.fromkeys(feature.partition("=")[0] for feature in features))


def concat_tables(tables: Sequence[Table]) -> Table:
    """One under another, with the columns that all of them have."""
    names = [name for name in tables[0].columns if all(name in one.columns for one in tables)]
    return Table({name: _joined(tables, name) for name in names})


def _joined(tables: Sequence[Table], name: str) -> Column:
    if not isinstance(tables[0].columns[name], Category):
        return np.concatenate([np.asarray(table.columns[name]) for table in tables])
    words: list[str] = []
    places = []
    for part in (table.category(name) for table in tables):
        words.append("")  # Just before the part's own words, which is where NO_VALUE lands.
        places.append(part.codes + len(words))
        words += part.values
    return Category.of(words, np.concatenate(places))
