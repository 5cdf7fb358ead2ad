"""Labelled rows of features, whichever data set they are from."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from nadscan.core.errors import InputError
from nadscan.core.flow import KEY_COLUMNS, Array, Flows
from nadscan.core.formatting import pluralise
from nadscan.core.table import LABEL, NO_VALUE, Category, Table
from nadscan.inputs.loaded import LoadedInputs, require_columns
from nadscan.inputs.loader import read_sources
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import Source, find_sources
from nadscan.learning.names import Dataset
from nadscan.model.model import NORMAL

_MAX_CLASSES = 64
_NORMAL_LABELS = (NORMAL, "benign", "harmless")


_KEPT = 1000
_ODD_NUMBER = np.uint64(0x9E3779B97F4A7C15)


_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What the user asked a data set for."""

    paths: Sequence[str]  # Empty for the data set's usual place.
    for_training: bool
    seed: int = 0
    scenes: int | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    schema: str | None = None  # None for the data set's own.
    # The rest are for `traffic` alone.
    networks: str | None = None  # A file that says which inputs are from the same network.
    keep_flagged: bool = False
    learn_labels: bool = False


@dataclass(frozen=True)
class Examples:
    """In an order in which any last part of the rows is fit to be held out."""

    dataset: Dataset
    schema: str
    table: Table
    column_sets: tuple[tuple[str, ...], ...]  # For each fit of a model, the columns that it reads.
    classes: tuple[str, ...]  # NORMAL first.
    targets: Array  # Places in `classes`.
    attack_types: Category  # Which may be finer than the classes. Unknown where labels are coarse.
    fingerprints: Array
    sources: list[dict[str, Any]]
    first_held_out: int  # Training keeps the rows from here on for validation.
    held_out: str  # Those rows, in words.
    times_us: Array | None = None
    is_simulated: Array | None = None  # The row, or the scene around it.
    card: dict[str, Any] = field(default_factory=dict)  # What else a model's card should say.

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Array | slice) -> "Examples":
        return replace(
            self,
            table=self.table[rows],
            targets=self.targets[rows],
            attack_types=self.attack_types[rows],
            fingerprints=self.fingerprints[rows],
            times_us=None if self.times_us is None else self.times_us[rows],
            is_simulated=None if self.is_simulated is None else self.is_simulated[rows],
        )


def read_whole(request: Request, paths: Sequence[str]) -> tuple[LoadedInputs, list[dict[str, Any]]]:
    """The reading, and a description of each file. Any damage is an error."""
    sources = find_sources(paths)
    _log.info(f"reading {pluralise(len(sources), 'file')}")
    reading = read_sources(sources, request.options).timed()
    require_columns(reading.reports, request.options)
    if not reading.size:
        reading.explain_emptiness()
    if reading.problems:
        raise InputError(reading.problems[0])
    described = [
        {"file": Path(source.name).name, "rows": report.used, "sha256": _digest(source)}
        for source, report in zip(sources, reading.reports, strict=True)
    ]
    return reading, described


def _digest(source: Source) -> str | None:
    if source.size_bytes is None:
        return None
    with Path(source.path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def classes_of(table: Table, class_of: Callable[[str], str]) -> tuple[tuple[str, ...], Array]:
    """The classes that the table's labels stand for, and each row's place among them."""
    labels = table.category(LABEL)
    if unlabelled := int(np.sum(labels.codes == NO_VALUE)):
        raise InputError(f"{unlabelled:,} of {len(labels):,} rows have no label")
    names = [NORMAL if label in _NORMAL_LABELS else class_of(label) for label in labels.values]
    classes = (NORMAL, *sorted(set(names) - {NORMAL}))
    # A difficulty or a 0 and 1 in the label's place would otherwise pass for kinds of attack.
    if len(classes) > _MAX_CLASSES or any(name[:1].isdigit() for name in classes):
        some = ", ".join(label[:30] for label in labels.values[:8])
        raise InputError(f'labels must be "normal" or the name of an attack, but include: {some}')
    return classes, np.array([classes.index(name) for name in names]).take(labels.codes)


def fingerprints_of(columns: Iterable[Array]) -> Array:
    """32 bits for each row of these whole numbers."""
    mixed = np.ones(1, np.uint64)
    for column in columns:
        mixed = (mixed ^ (mixed >> 29) ^ column.astype(np.uint64)) * _ODD_NUMBER
    return (mixed >> 32).astype(np.uint32)


def flow_fingerprints(flows: Flows) -> Array:
    return fingerprints_of(flows[name] for name in ("start_us", *KEY_COLUMNS))


def sketch_of(fingerprints: Array) -> str:
    return np.unique(fingerprints)[:_KEPT].astype(">u4").tobytes().hex()


def share_in(sketch: object, fingerprints: Array) -> float | None:
    """An estimate of the share of these rows that the sketch was made from. None if it has none."""
    try:
        kept = np.frombuffer(bytes.fromhex(str(sketch)), ">u4")
    except ValueError:
        return None
    sample = np.unique(fingerprints[fingerprints <= kept.max(initial=0)])
    return float(np.isin(sample, kept).mean()) if len(sample) else None
