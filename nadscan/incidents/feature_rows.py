"""Incidents among rows that have no addresses or times: one for each file, class and service."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.formatting import list_briefly
from nadscan.core.table import Category
from nadscan.features.groups import rows_by_group
from nadscan.incidents.classes import incident_class
from nadscan.incidents.incident import incident_id
from nadscan.incidents.severity import Severity
from nadscan.inputs.loaded import FeatureRows

_MAX_ROWS_NAMED = 8


@dataclass(frozen=True)
class RowIncident:
    id: str
    class_name: str
    severity: Severity
    service: str | None
    file: str
    time_us: int  # When the file was last changed.
    rows: Array
    score: float  # The highest of any row.

    @property
    def flows(self) -> int:
        return len(self.rows)

    @property
    def evidence(self) -> str:
        return f"row{'s' * (len(self.rows) > 1)} {list_briefly(self.rows, _MAX_ROWS_NAMED)}"


def row_incidents(
    rows: FeatureRows, classes: Array, scores: Array, class_names: Sequence[str]
) -> Iterator[RowIncident]:
    flagged, services = np.flatnonzero(classes), Category.of([""], np.zeros_like(classes))
    if "service" in rows.table.columns:
        services = rows.table.category("service")
    groups = services.codes[flagged].astype(np.int64) * len(class_names) + classes[flagged]
    file, time_us = rows.report.name, rows.report.modified_us
    for indices in map(flagged.take, rows_by_group(groups)):
        name = class_names[classes[indices[0]]]
        service = (*services.values, None)[services.codes[indices[0]]]
        content = rows.numbers[indices].tobytes() + scores[indices].round(2).tobytes()
        yield RowIncident(
            id=incident_id(name, service, file, zlib.crc32(content)),
            class_name=name,
            severity=incident_class(name).severity_at(len(indices)) or Severity.LOW,
            service=service,
            file=file,
            time_us=time_us,
            rows=rows.numbers[indices],
            score=float(scores[indices].max()),
        )


def ranked_rows(incidents: list[RowIncident]) -> list[RowIncident]:
    return sorted(incidents, key=lambda one: (-one.severity.rank, -len(one.rows), one.rows[0]))
