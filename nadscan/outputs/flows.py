"""Flows and their features, as CSV or Parquet."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from nadscan.addresses import address_text, packed_addresses
from nadscan.features.schemas import Schema
from nadscan.flow import COUNT_COLUMNS, NO_PORT, NO_PROTOCOL, NO_TIME, Flows, State, protocol_name
from nadscan.timeline import SLICE_FLOWS, slices

_PROTOCOLS = pa.array([protocol_name(number) for number in range(NO_PROTOCOL)] + [None])
_STATES = pa.array([state.name if state else None for state in State])


def flow_tables(flows: Flows) -> Iterator[pa.Table]:
    for first in range(0, len(flows), SLICE_FLOWS):
        part = flows[first : first + SLICE_FLOWS]
        identity = _identity(part)
        yield pa.table(
            {
                "start": identity.pop("start"),
                "duration": pa.array(part["duration_s"], from_pandas=True),
                **identity,
                "state": _STATES.take(part["state"]),
                **{
                    name: pa.array(np.rint(part[name]), from_pandas=True).cast(pa.uint64())
                    for name in COUNT_COLUMNS
                },
            }
        )


def feature_tables(flows: Flows, schema: Schema) -> Iterator[pa.Table]:
    """The features, after the columns that say which flow they are of."""
    for part in slices(flows, schema.look_back_us):
        columns = schema.compute(part.flows, part.look_back).T
        features = (pa.array(column, from_pandas=True) for column in columns)
        named = dict(zip(schema.names, features, strict=True))
        yield pa.table(_identity(part.flows[part.look_back :]) | named)


def write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    rest = iter(tables)
    first = next(rest)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def write_csv(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    # No cell is text from the input, so none needs quotes or could be taken for a formula.
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for number, table in enumerate(tables):
        if number == 0:
            file.write(",".join(table.column_names).encode() + b"\n")
        times = pc.replace_substring(
            table["start"].cast(pa.timestamp("us")).cast("string"), " ", "T"
        )
        starts = pc.binary_join_element_wise(times, "Z", "")
        pyarrow.csv.write_csv(table.set_column(0, "start", starts), file, options)


def _identity(flows: Flows) -> dict[str, pa.Array]:
    times = flows["start_us"]
    columns = {"start": pa.array(times, pa.timestamp("us", "UTC"), mask=times == NO_TIME)}
    for side in ("src", "dst"):
        distinct, places = np.unique(packed_addresses(flows, side), return_inverse=True)
        ports = flows[f"{side}_port"]
        columns[f"{side}_ip"] = pa.array(map(address_text, distinct.tolist())).take(places)
        columns[f"{side}_port"] = pa.array(ports, mask=ports == NO_PORT)
    return columns | {"protocol": _PROTOCOLS.take(flows["protocol"])}
