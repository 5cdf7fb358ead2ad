"""Load a user's own labelled table, without the columns that a model must not learn from."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nadscan.core.addresses import ADDRESS
from nadscan.core.errors import InputError, UsageError
from nadscan.core.flow import Array
from nadscan.core.formatting import list_briefly, pluralise
from nadscan.core.table import NO_VALUE, Category, Column, Table, column_names, concat_tables
from nadscan.inputs.logs.syntax.tables import (
    as_category,
    conformed,
    feature_name,
    stack_tables,
    without_dashes,
)
from nadscan.learning.datasets.examples import (
    Examples,
    Request,
    classes_of,
    read_whole,
    row_fingerprints,
    with_random_hold_out,
)
from nadscan.learning.names import Dataset
from nadscan.model.model import ATTACK, NORMAL, TABLE_SCHEMA

_SIDE = r"(src|dst|source|dest|destination|s|d)"
_BY_NAME = {
    "an address": rf"((.*_|{_SIDE})?(ip|ipv4|ipv6|addr|address|mac)|id_(orig|resp)_h)",
    "a source port": r"(.*_)?(s|src_?|source_)(port|pt)|id_orig_p",
    "a time": r"((flow_)?(s|l|start|end|first|last)?_?(time|date|datetime|ts|seen)"
    r"|.*timestamp.*|(flow_)?(start|end)(_\w*seconds)?)",
    "an id": r"((.*_)?(id|uid|uuid|index)|no|row|unnamed(_\d+)?)",
    "gives the label away": r"(label|class|attack(_cat|_type)?|(sub)?category|difficulty)(_\d+)?",
}
_BY_VALUE = {
    "an address": re.compile(rf"{ADDRESS.pattern}|^([\da-f]{{2}}[:-]){{5}}"),
    "a time": re.compile(r"\d:\d\d|^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}$"),
}
_FIRST_S, _LAST_S = 9e8, 2.2e9  # Unix times from 1998 to 2039.
_PER_SECOND = (1, 1e3, 1e6, 1e9)
_MAX_LEAK_VALUES, _MIN_LEAK_SHARE = 64, 0.999

_log = logging.getLogger(__name__)


def load(request: Request) -> Examples:
    request = replace(request, options=replace(request.options, as_tables=True))
    loaded, sources = read_whole(request, request.paths)
    if len(loaded.timeline):
        raise InputError("--dataset table reads CSV or Parquet, and --data names a capture")
    if not (label := feature_name(request.label or "")):
        raise UsageError("name the column of labels with --label")
    needed = [label, *column_names(request.features)]
    for rows in loaded.feature_rows:
        if missing := [name for name in needed if name not in rows.table.columns]:
            last = list_briefly(list(rows.table.columns)[::-1], 8)
            problem = f"{rows.report.name} has no column {list_briefly(missing, 8)}"
            raise InputError(f"{problem}. Its columns, from the last, are {last}")
    tables = [rows.table for rows in loaded.feature_rows]
    as_text = (without_dashes(as_category(table.columns[label])) for table in tables)
    labels = concat_tables([Table({label: column}) for column in as_text]).category(label)
    table = conformed(stack_tables(tables), request.features)
    normal = None if request.normal is None else request.normal.strip().lower()
    if normal == "":
        labels = Category.of([*labels.values, NORMAL], labels.codes)
    if unlabelled := int(np.sum(labels.codes == NO_VALUE)):
        _log.warning(f"left out {pluralise(unlabelled, 'row')} without a label")
        table, labels = table[labels.codes != NO_VALUE], labels[labels.codes != NO_VALUE]
    given, labels = labels.values, Category.of(_class_names(labels.values, normal), labels.codes)
    classes, targets = classes_of(labels, str)

    columns, left_out = column_names(request.features), dict[str, list[str]]()
    if request.for_training:
        if not np.any(targets == 0):
            raise _no_normal_error(given)
        columns, left_out = _choose_columns(tables, table, label, targets, request.keep)
    examples = Examples(
        dataset=Dataset.TABLE,
        schema=TABLE_SCHEMA,
        table=Table({name: table.columns[name] for name in columns}),
        column_sets=(tuple(columns),),
        classes=classes,
        targets=targets,
        attack_types=Category.of([name * (name != ATTACK) for name in labels.values], labels.codes),
        fingerprints=row_fingerprints(table, columns),
        sources=sources,
        card={"label": label, "normal": normal, "columns": columns, "left_out": left_out},
    )
    return with_random_hold_out(examples, request.seed) if request.for_training else examples


def _class_names(labels: Sequence[str], normal: str | None) -> list[str]:
    """With numbers other than 0 and 1 as labels, the user must name the normal one."""
    numbers = {label for label in labels if re.fullmatch(r"-?[\d.]+", label)}
    if normal is None and numbers - {"0", "1"}:
        raise _no_normal_error(labels)
    attacks = [label for label in labels if label != (normal or "0")]

    def class_name(label: str) -> str:
        if label == ("0" if normal is None else normal) or label.startswith("benign"):
            return NORMAL
        name = feature_name(label.replace("-", "minus ", label in numbers)).replace("_", "-")
        if label in numbers and len(attacks) == 1:
            return ATTACK
        return name if name[:1].isalpha() else f"class-{name}"

    return list(map(class_name, labels))


def _no_normal_error(labels: Sequence[str]) -> InputError:
    found = list_briefly([label[:30] for label in labels], 8)
    return InputError(f"say with --normal which label means no attack. The labels are: {found}")


def _choose_columns(
    files: list[Table], table: Table, label: str, targets: Array, keep: Sequence[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """Return the columns to learn from, and the others by the reason for leaving them out."""
    kept, left_out = list[str](), dict[str, list[str]]()
    if unknown := (wanted := set(map(feature_name, keep))) - table.columns.keys():
        raise UsageError(f"--keep: there is no column {min(unknown)}")
    for name in dict.fromkeys(name for file in files for name in file.columns if name != label):
        if (column := table.columns.get(name)) is None:
            left_out.setdefault("not in every file", []).append(name)
        elif name not in wanted and (reason := _why_unfit(name, column, targets)):
            left_out.setdefault(reason, []).append(name)
        else:
            kept.append(name)
    if not kept:
        raise InputError("every column was left out. Name one to learn from with --keep")
    return kept, left_out


def _why_unfit(name: str, column: Column, targets: Array) -> str | None:
    if reason := next((why for why, names in _BY_NAME.items() if re.fullmatch(names, name)), None):
        return reason
    if isinstance(column, Category):
        values, codes = column.values, column.codes
        sample = values[:: len(values) // 100 + 1]
        for reason, pattern in _BY_VALUE.items():
            if 2 * sum(bool(pattern.search(value)) for value in sample) > len(sample):
                return reason
        if 2 * len(values) > len(codes):
            return "an id"
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        if any(_FIRST_S * n < column.min() and column.max() < _LAST_S * n for n in _PER_SECOND):
            return "a time"
        if len(distinct) > 1 and np.mean(np.diff(column) == 1) > 0.9:
            return "an id"
    if len(np.unique(codes)) < 2:
        return "the same in every row"
    return "gives the label away" if _is_leak(codes, targets > 0) else None


def _is_leak(codes: Array, is_attack: Array) -> bool:
    """A column leaks the label if it has few values, and one marks exactly the normal rows."""
    values, counts = np.unique(codes[~is_attack], return_counts=True)
    is_marked = codes == values[counts.argmax()]
    if not is_attack.any() or len(np.unique(codes)) > _MAX_LEAK_VALUES:
        return False
    agreement = min(is_marked[~is_attack].mean(), 1 - is_marked[is_attack].mean())
    return bool(agreement >= _MIN_LEAK_SHARE)
