"""Hold labelled rows of features from any data set, and fingerprint them to detect overlap."""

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
from nadscan.core.table import NO_VALUE, Category, Table
from nadscan.inputs.loaded import LoadedInputs, require_columns
from nadscan.inputs.loader import read_sources
from nadscan.inputs.options import ReadOptions
from nadscan.inputs.sources import Source, find_sources
from nadscan.learning.estimators.sampling import last_of_each_class
from nadscan.learning.names import Dataset
from nadscan.model.model import NORMAL

_MAX_CLASSES, _HELD_OUT_PARTS = 64, 10
_NORMAL_LABELS = (NORMAL, "benign", "harmless")
_SKETCH_SIZE = 1000  # A sketch of the training rows is this many of their smallest fingerprints.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The user's options for loading a data set."""

    paths: Sequence[str | Source]  # Empty for the data set's default location.
    for_training: bool
    seed: int = 0
    scenes: int | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    schema: str | None = None  # None for the data set's own schema.
    # These are for `traffic` alone.
    networks: str | None = None  # A file that says which inputs are from the same network.
    keep_flagged: bool = False
    learn_labels: bool = False
    # These are for `table` alone: the column of labels, the label of normal rows, the columns to
    # learn from in any case, and the features of the models to test.
    label: str | None = None
    normal: str | None = None
    keep: Sequence[str] = ()
    features: Sequence[str] = ()


@dataclass(frozen=True)
class Examples:
    """Labelled rows. Those that are held out for validation come last."""

    dataset: Dataset
    schema: str
    table: Table
    column_sets: tuple[tuple[str, ...], ...]  # For each fit of a model, the columns that it reads.
    classes: tuple[str, ...]  # NORMAL first.
    targets: Array  # Indices into `classes`.
    attack_types: Category  # May be finer than the classes. Unknown where labels are coarse.
    fingerprints: Array
    sources: list[dict[str, Any]]
    first_held_out: int = 0  # Training keeps the rows from here on for validation.
    held_out: str = ""  # A description of those rows.
    times_us: Array | None = None
    # These are for `traffic` alone. A group is a network, or a time range of the only network.
    groups: Array | None = None
    origins: Array | None = None  # An `Origin` for each row.
    card: dict[str, Any] = field(default_factory=dict)  # Further entries for the model's card.

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Array | slice) -> "Examples":
        per_row, parts = Table | Category | np.ndarray, vars(self).items()
        chosen: dict[str, Any] = {k: part[rows] for k, part in parts if isinstance(part, per_row)}
        return replace(self, **chosen)


def read_whole(
    request: Request, paths: Sequence[str | Source]
) -> tuple[LoadedInputs, list[dict[str, Any]]]:
    """Load the inputs and describe each file. Any damaged input is an error."""
    sources = find_sources(paths)
    _log.info(f"reading {pluralise(len(sources), 'file')}")
    loaded = read_sources(sources, request.options).timed()
    require_columns(loaded.reports, request.options)
    if not loaded.size:
        loaded.explain_emptiness()
    if loaded.problems:
        raise InputError(loaded.problems[0])
    digests = {source.name: _digest(source) for source in sources}  # An archive's files have none.
    descriptions = [
        {"file": Path(report.name).name, "rows": report.used, "sha256": digests.get(report.name)}
        for report in loaded.reports
    ]
    return loaded, descriptions


def _digest(source: Source) -> str | None:
    if source.size_bytes is None:
        return None
    with Path(source.path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def classes_of(labels: Category, class_of: Callable[[str], str]) -> tuple[tuple[str, ...], Array]:
    """Return the classes that the labels map to, and each row's class index."""
    if unlabelled := int(np.sum(labels.codes == NO_VALUE)):
        raise InputError(f"{unlabelled:,} of {len(labels):,} rows have no label")
    names = [NORMAL if label in _NORMAL_LABELS else class_of(label) for label in labels.values]
    classes = (NORMAL, *sorted(set(names) - {NORMAL}))
    # A label column of difficulty scores, or of 0 and 1, must not pass for attack classes.
    if len(classes) > _MAX_CLASSES or any(name[:1].isdigit() for name in classes):
        sample = ", ".join(label[:30] for label in labels.values[:8])
        raise InputError(f'labels must be "normal" or the name of an attack, but include: {sample}')
    return classes, np.array([classes.index(name) for name in names]).take(labels.codes)


def with_random_hold_out(examples: Examples, seed: int) -> Examples:
    """Shuffle rows that have no order of time, and hold out a tenth of each class."""
    order = np.random.default_rng(seed).permutation(len(examples))
    is_held_out = last_of_each_class(examples.targets[order], _HELD_OUT_PARTS)
    shuffled = examples[np.concatenate([order[~is_held_out], order[is_held_out]])]
    first = int(np.sum(~is_held_out))
    return replace(shuffled, first_held_out=first, held_out="a random tenth of the rows")


def row_fingerprints(table: Table, columns: Iterable[str]) -> Array:
    numbers = table.matrix([name for name in columns if table.has(name)]).view(np.uint32)
    return fingerprints_of(numbers if len(numbers) else [np.zeros(len(table), np.uint32)])


def fingerprints_of(columns: Iterable[Array]) -> Array:
    """Hash each row of these integer columns to 32 bits."""
    hashes = np.ones(1, np.uint64)
    for column in columns:
        hashes = (hashes ^ (hashes >> 29) ^ column.astype(np.uint64)) * _HASH_MULTIPLIER
    return (hashes >> 32).astype(np.uint32)


def flow_fingerprints(flows: Flows) -> Array:
    return fingerprints_of(flows[name] for name in ("start_us", *KEY_COLUMNS))


def sketch_of(fingerprints: Array) -> str:
    return np.unique(fingerprints)[:_SKETCH_SIZE].astype(">u4").tobytes().hex()


def share_in(sketch: object, fingerprints: Array) -> float | None:
    """Estimate the share of these rows that are among the sketch's, or None if it cannot tell."""
    try:
        kept = np.frombuffer(bytes.fromhex(str(sketch)), ">u4")
    except ValueError:
        return None
    sample = np.unique(fingerprints[fingerprints <= kept.max(initial=0)])
    return float(np.isin(sample, kept).mean()) if len(sample) else None
