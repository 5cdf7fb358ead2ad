"""Bring what a state file of an earlier format holds up to date."""

from dataclasses import replace

import numpy as np

from nadscan.detectors import TRAFFIC_DETECTORS
from nadscan.detectors.classes import incident_class
from nadscan.incidents.findings import NO_SITE
from nadscan.incidents.history import History
from nadscan.incidents.tracker import IncidentTracker
from nadscan.pipeline.state.evidence import Evidence

TO_FORMAT_2 = (
    "ALTER TABLE incidents ADD COLUMN reach TEXT",
    "ALTER TABLE followed ADD COLUMN first_row_end INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE followed ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE clock (reached_us INTEGER NOT NULL)",
    "PRAGMA user_version = 2",
)
_RULE_SCORES = np.array([0, 0.5, 0.8], np.float32)


def complete_format_1(history: History, evidence: Evidence) -> None:
    """Work out from the stored flows which the model flagged, and how far each incident reached."""
    for rows in evidence.findings.values():
        rows["is_predicted"] = ~np.isin(rows["score"], _RULE_SCORES)
    kinds = [incident_class(signature.partition("/")[0]) for signature in evidence.findings]
    kinds += (kind for detector in TRAFFIC_DETECTORS for kind in detector.classes)
    classes = list({kind.signature: kind for kind in kinds}.values())
    tracker = IncidentTracker(classes)
    for findings in evidence.as_findings(classes, NO_SITE):
        tracker.add(findings)
    incidents = history.identify(tracker.finish().incidents)
    told = {one.id: record.told for one in incidents if (record := history.at_start.get(one.id))}
    history.mark_shown(
        replace(one, severity=extent.severity)
        for one in incidents
        if (extent := told.get(one.id)) and one.severity <= extent.severity
    )
    history.at_start |= history.changed
