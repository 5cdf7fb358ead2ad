"""Give a model its features, and scan inputs that hold rows of features instead of flows."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from nadscan.core.errors import ModelError
from nadscan.core.flow import Array
from nadscan.core.table import Category, Table
from nadscan.detectors.classes import incident_class
from nadscan.engine.grouping import rows_by_group
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.incident import RowIncident, incident_id
from nadscan.incidents.selection import EVERYTHING, Selection
from nadscan.incidents.severity import Severity
from nadscan.inputs.loaded import NOT_FLOWS, FeatureRows, LoadedInputs, needs_addresses_error
from nadscan.model.bundled import DEFAULT_ROW_MODEL
from nadscan.model.model import TABLE_SCHEMA, Model
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.settings import ScanConfig, load_model


def match_model(inputs: LoadedInputs, config: ScanConfig) -> tuple[LoadedInputs, ScanConfig]:
    """Choose the default model by the kind of input, and refuse what the model cannot read."""
    if not config.given.get("model") and inputs.feature_rows and not inputs.timeline:
        config = replace(config, model=load_model(DEFAULT_ROW_MODEL))
    inputs = readable_by(config.model.model, inputs)
    for option in ("allowlist", "indicators", "state", "since", "until", "host"):
        if inputs.feature_rows and config.given.get(option):
            raise needs_addresses_error(f"--{option}")
    return inputs, config


def readable_by(model: Model, inputs: LoadedInputs) -> LoadedInputs:
    if model.schema == TABLE_SCHEMA:
        from nadscan.inputs.logs.syntax.tables import conformed

        features = model.fits[0].features
        tables = (replace(one, table=conformed(one.table, features)) for one in inputs.feature_rows)
        inputs = replace(inputs, feature_rows=tuple(tables))
    return inputs.refuse_feature_rows(lambda rows: _why_unreadable(rows, model))


def _why_unreadable(rows: FeatureRows, model: Model) -> str | None:
    if model.schema not in ("kdd", TABLE_SCHEMA):
        return f"{NOT_FLOWS}. Scan it with --model nslkdd"
    try:
        model.fit_for(rows.table)
    except ModelError as error:
        return str(error)
    return None


def scan_feature_rows(
    result: ScanResult, config: ScanConfig, on_scored: Callable[[int], None]
) -> None:
    """Add the incidents in the feature rows to the result."""
    for rows in result.inputs.feature_rows:
        for incident in _incidents(rows, config.model.model):
            if result.counts.admit(incident, config.min_severity):
                result.row_incidents.append(incident)
        result.drift.add(config.model.model, rows.table)
        on_scored(len(rows.table))
    result.row_incidents.sort(key=lambda i: (-i.severity.rank, -i.flows, i.rows[0]))


def _incidents(rows: FeatureRows, model: Model) -> Iterator[RowIncident]:
    """Yield one incident for each class and service."""
    labels, scores = model.fit_for(rows.table).classify(rows.table)
    flagged, services = np.flatnonzero(labels), Category.of([""], np.zeros_like(labels))
    if rows.table.has("service="):
        services = rows.table.category("service")
    groups = services.codes[flagged].astype(np.int64) * len(model.classes) + labels[flagged]
    for group in map(flagged.take, rows_by_group(groups)):
        name = model.classes[labels[group[0]]]
        service = (*services.values, None)[services.codes[group[0]]]
        content = rows.numbers[group].tobytes() + scores[group].round(2).tobytes()
        yield RowIncident(
            id=incident_id(name, service, rows.report.name, zlib.crc32(content)),
            class_name=name,
            severity=incident_class(name).severity_at(len(group)) or Severity.LOW,
            service=service,
            file=rows.report.name,
            time_us=rows.report.modified_us,
            rows=rows.numbers[group],
            score=float(scores[group].max()),
        )


def numbered_features(
    model: Model, inputs: LoadedInputs, selection: Selection = EVERYTHING
) -> Iterator[tuple[str, Array, Table]]:
    """Yield a file's name, row numbers and features. Flows have no file, and count by time."""
    yield from ((rows.report.name, rows.numbers, rows.table) for rows in inputs.feature_rows)
    first = 0
    for flows, table in SCHEMAS[model.schema].tables(inputs.timeline):
        if inputs.features:
            table |= inputs.features[first : first + len(flows)]
        chosen = np.flatnonzero(selection.matches(flows))
        yield "", first + chosen + 1, table[chosen]
        first += len(flows)
