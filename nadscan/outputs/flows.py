"""Export flows, their features and a model's predictions as CSV, Parquet or a pandas frame."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from nadscan.core.addresses import address_text, packed_addresses
from nadscan.core.dataset_columns import KDD_COLUMNS, NCTU_COMPUTED_NAMES, NCTU_SESSION
from nadscan.core.flow import COUNT_COLUMNS, NO_PORT, NO_TIME, Flows, State, concat_rows
from nadscan.core.names import has_name
from nadscan.core.protocols import NO_PROTOCOL, protocol_name
from nadscan.core.table import NO_VALUE, Category, Column
from nadscan.engine.workers import LOCAL, Workers
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.activity import MEMBER
from nadscan.incidents.selection import EVERYTHING, Selection
from nadscan.inputs.timeline import Timeline
from nadscan.pipeline.feature_rows import numbered_features
from nadscan.pipeline.result import ScanResult

if TYPE_CHECKING:
    import pandas as pd

_Columns = dict[str, pa.Array]

_PROTOCOLS = pa.array([protocol_name(number) for number in range(NO_PROTOCOL)] + [None])
_STATES = pa.array([state.name if state else None for state in State])
_TABLE_ROWS = 1 << 18
# A model may name a class anything. No cell may need quotes, or be taken for a formula.
_UNSAFE = re.compile(r"^-|[^\w.-]")


def flow_table(flows: Flows) -> pa.Table:
    ids = _id_columns(flows)
    times = {"start": ids.pop("start"), "duration": pa.array(flows["duration_s"], from_pandas=True)}
    counts = {
        name: pa.array(np.rint(flows[name]), from_pandas=True).cast(pa.uint64())
        for name in COUNT_COLUMNS
    }
    return pa.table(times | ids | {"state": _STATES.take(flows["state"])} | counts)


def flow_tables(
    timeline: Timeline, names: Mapping[int, str], selection: Selection = EVERYTHING
) -> Iterator[pa.Table]:
    """Add the tenant, the sampling rate and the name, if any flow has one."""
    extras = {
        name: column
        for name, column in (("tenant", "tenant"), ("scaled_by", "sampling"))
        if any(chunk.flows.view()[column].any() for chunk in timeline.chunks)
    }
    for chunk in timeline.chunks:
        flows = chunk.flows.read()
        flows = flows.compress(selection.matches(flows)) if selection else flows
        table = flow_table(flows)
        for name, column in extras.items():
            table = table.append_column(name, pa.array(flows[column]))
        yield _with_names(table, flows, names)


def _with_names(table: pa.Table, flows: Flows, names: Mapping[int, str]) -> pa.Table:
    """Names are already escaped, but a spreadsheet would take a leading minus for a formula."""
    if not names:
        return table
    ids, places = np.unique(flows["name"] * has_name(flows), return_inverse=True)
    texts = pa.array(map(names.get, ids.tolist()), pa.string())
    return table.append_column("name", pc.replace_substring_regex(texts, "^-", "%2d").take(places))


def feature_tables(
    timeline: Timeline, schema: str, workers: Workers = LOCAL, selection: Selection = EVERYTHING
) -> Iterator[pa.Table]:
    for flows, table in SCHEMAS[schema].tables(timeline, workers):
        features = {name: _to_arrow(column) for name, column in table.columns.items()}
        whole = pa.table(_LAYOUTS[schema](_id_columns(flows), features))
        yield whole.filter(selection.matches(flows)) if selection else whole


def _kdd_layout(ids: _Columns, features: _Columns) -> _Columns:
    unknown = pa.nulls(len(ids["start"]), pa.float32())
    return ids | {name: features.get(name, unknown) for name in KDD_COLUMNS}


def _nctu_layout(ids: _Columns, features: _Columns) -> _Columns:
    seconds = pc.floor_temporal(ids["start"], unit="second").cast(pa.timestamp("s"))
    return (
        {"time": seconds, "src": ids["src_ip"], "dst": ids["dst_ip"]}
        | {name: features[name] for name in NCTU_SESSION}
        | {name: features[computed] for name, computed in NCTU_COMPUTED_NAMES.items()}
    )


# Each layout makes the output columns from those that identify the flow, and its features.
_LAYOUTS: dict[str, Callable[[_Columns, _Columns], _Columns]] = {
    "behaviour": lambda ids, features: ids | features | ids,
    "kdd": _kdd_layout,
    "nctu": _nctu_layout,
}


def _to_arrow(column: Column) -> pa.Array:
    if isinstance(column, Category):
        categories = pa.array(column.values, pa.string())
        return categories.take(pa.array(column.codes, mask=column.codes == NO_VALUE))
    return pa.array(column, from_pandas=True)


def tables_to_frame(tables: Iterable[pa.Table]) -> "pd.DataFrame":
    """Join the tables into a frame. Integer columns stay integers even if values are missing."""
    import pandas as pd

    nullable = {pa.int32(): pd.Int32Dtype(), pa.uint64(): pd.Int64Dtype()}
    frame: pd.DataFrame = pa.concat_tables(tables).to_pandas(types_mapper=nullable.get)
    return frame


def writer_for(path: Path | None) -> Callable[[Iterable[pa.Table], IO[bytes]], None]:
    return write_parquet if path and path.suffix.lower() == ".parquet" else write_csv


def write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    rest = iter(tables)
    first = next(rest)
    with pyarrow.parquet.ParquetWriter(file, first.schema, write_page_checksum=True) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    # No cell is free text, so none needs quotes or could be taken for a formula.
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for index, table in enumerate(tables):
        if index == 0:
            file.write(",".join(table.column_names).encode() + b"\n")
        if "start" in table.column_names:
            times = table["start"].cast(pa.timestamp("us")).cast("string")
            starts = pc.binary_join_element_wise(pc.replace_substring(times, " ", "T"), "Z", "")
            table = table.set_column(0, "start", starts)
        pyarrow.csv.write_csv(table, file, options)


def _id_columns(flows: Flows) -> _Columns:
    times = flows["start_us"]
    columns = {"start": pa.array(times, pa.timestamp("us", "UTC"), mask=times == NO_TIME)}
    for side in ("src", "dst"):
        distinct, inverse = np.unique(packed_addresses(flows, side), return_inverse=True)
        addresses = pa.array(map(address_text, distinct.tolist()), pa.string())
        ports = flows[f"{side}_port"]
        columns[f"{side}_ip"] = addresses.take(inverse)
        columns[f"{side}_port"] = pa.array(ports, mask=ports == NO_PORT)
    return columns | {"protocol": _PROTOCOLS.take(flows["protocol"])}


def flagged_tables(result: ScanResult) -> Iterator[pa.Table]:
    """Yield the flows of all incidents in time order, with their values as the input has them."""
    parts = [incident.activity.members for incident in result.incidents]
    members = concat_rows(parts, MEMBER)
    order = np.argsort(members["index"])
    order = order[members["index"][order] >= 0]  # The others are an earlier scan's.
    owners = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))
    names = pa.array([_UNSAFE.sub("_", i.class_name) for i in result.incidents], pa.string())
    ids = pa.array([i.id for i in result.incidents], pa.string())
    for first in range(0, max(len(order), 1), _TABLE_ROWS):
        rows = order[first : first + _TABLE_ROWS]
        flows = result.inputs.timeline.take(members["index"][rows])
        added = {
            "class": names.take(owners[rows]),
            "score": pa.array(members["score"][rows]),
            "incident": ids.take(owners[rows]),
        }
        if uids := result.inputs.uids:
            added["uid"] = pa.array(uids.of(flows), pa.string())
        table = flow_table(flows)
        table = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added)
        table = _with_names(table, flows, result.inputs.names)
        yield table.filter(result.selection.matches(flows)) if result.selection else table


def prediction_tables(result: ScanResult) -> Iterator[pa.Table]:
    assert result.model
    model, inputs = result.model.model, result.inputs
    names = [_UNSAFE.sub("_", name) for name in model.classes]
    titles = ["row", "class", "score", *(f"probability_{name}" for name in names)]
    for file, rows, features in numbered_features(model, inputs, result.selection):
        classes, scores = (fit := model.fit_for(features)).classify(features)
        numbers = np.column_stack([scores, fit.probabilities(features, len(names))]).astype("f4")
        table = pa.table([rows, pa.array(names).take(classes), *numbers.T], titles)
        if len(inputs.feature_rows) + bool(inputs.timeline) > 1:  # Each file counts its own rows.
            name = _UNSAFE.sub("_", PurePath(file).name)
            table = table.append_column("file", pa.repeat(name, len(table)))
        yield table
