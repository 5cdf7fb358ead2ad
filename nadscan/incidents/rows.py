"""Incidents among rows that have no addresses or times: one for each file, class and service."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nadscan.flow import Array
from nadscan.incidents.classes import incident_class
from nadscan.incidents.incident import incident_id
from nadscan.incidents.severity import Severity
from nadscan.inputs.row_set import RowSet
from nadscan.table import Category
from nadscan.words import counted

_MOST_ROWS_NAMED = 8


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
    def evidence(self) -> str:
        named = ", ".join(map(str, self.rows[:_MOST_ROWS_NAMED]))
        more = len(self.rows) - _MOST_ROWS_NAMED
        rest = f" and {counted(more, 'other')}" * (more > 0)
        return f"row{'s' * (len(self.rows) > 1)} {named}{rest}"


def row_incidents(
    rows: RowSet, classes: Array, scores: Array, class_names: Sequence[str]
) -> Iterator[RowIncident]:
    flagged, services = np.flatnonzero(classes), Category.of([""], np.zeros_like(classes))
    if "service" in rows.table.columns:
        services = rows.table.category("service")
    groups = services.codes[flagged].astype(np.int64) * len(class_names) + classes[flagged]
    order = np.argsort(groups, kind="stable")
    for places in np.split(flagged[order], np.flatnonzero(np.diff(groups[order])) + 1):
        if len(places):
            name = class_names[classes[places[0]]]
            service = (*services.values, None)[services.codes[places[0]]]
            file, time_us = rows.report.name, rows.report.modified_us
            yield RowIncident(
                id=incident_id(name, service, file, time_us),
                class_name=name,
                severity=incident_class(name).severity_at(len(places)) or Severity.LOW,
                service=service,
                file=file,
                time_us=time_us,
                rows=rows.numbers[places],
                score=float(scores[places].max()),
            )


def ranked_rows(incidents: list[RowIncident]) -> list[RowIncident]:
    return sorted(incidents, key=lambda one: (-one.severity.rank, -len(one.rows), one.rows[0]))
