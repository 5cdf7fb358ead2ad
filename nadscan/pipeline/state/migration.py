"""Bring what a state file of an earlier format holds up to date."""

from dataclasses import replace

import numpy as np

from nadscan.core.columns import with_columns
from nadscan.core.flow import Array, concat_flows
from nadscan.detectors import TRAFFIC_DETECTORS
from nadscan.detectors.classes import base_class, incident_class
from nadscan.detectors.entities import EntityDetector
from nadscan.detectors.summaries import SCORE_COLUMNS
from nadscan.features.predicates import unanswered
from nadscan.incidents.findings import NO_SITE
from nadscan.incidents.history import History
from nadscan.incidents.incident import STRONG_SCORE
from nadscan.incidents.tracker import IncidentTracker
from nadscan.incidents.zones import zones_of
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.names.machines import Machines
from nadscan.inputs.timeline import Timeline
from nadscan.pipeline.contacts import contacts_of
from nadscan.pipeline.state.evidence import Evidence
from nadscan.pipeline.state.memory import FORGOTTEN, RememberedContacts

TO_FORMAT_2 = (
    "ALTER TABLE incidents ADD COLUMN reach TEXT",
    "ALTER TABLE followed ADD COLUMN first_row_end INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE followed ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0",
    "CREATE TABLE clock (reached_us INTEGER NOT NULL)",
    "PRAGMA user_version = 2",
)
_RULE_SCORES = np.array([0, 0.5, 0.8], np.float32)


def from_format_1(history: History, evidence: Evidence) -> Evidence:
    """Work out from the stored flows which the model flagged, and what the summaries would hold."""
    for signature, rows in evidence.findings.items():
        rows["is_predicted"] = ~np.isin(rows["score"], _RULE_SCORES)
        if signature.startswith("beacon/"):
            rows["score"][rows["score"] == _RULE_SCORES[-1]] = STRONG_SCORE
    _add_reach(history, evidence)
    return Evidence(evidence.findings, _summaries(evidence))


def contacts_in_format_1(evidence: Evidence) -> RememberedContacts:
    """It kept only the flows that a detector had use for, so the others count as forgotten."""
    flows = concat_flows([rows["flow"] for rows in evidence.arrays])
    forgotten = np.array([flows["start_us"].max(initial=0)], FORGOTTEN)
    return RememberedContacts(contacts_of(flows, LoadedInputs(Timeline(), []), ()), forgotten)


def _summaries(evidence: Evidence) -> dict[str, Array]:
    """Each of ten detectors kept candidates of its own. A finding's names may be cut to domains."""
    indices, flows = Evidence(evidence.candidates, evidence.findings).distinct()
    known = {"index": indices, "outcome": unanswered(flows), "ports": np.zeros(len(flows))}
    known |= zones_of(flows, ()) | {"peers": known["ports"]}
    known |= {column: np.zeros(len(flows)) for column in SCORE_COLUMNS.values()}
    for signature, rows in evidence.findings.items():
        if column := SCORE_COLUMNS.get(base_class(signature.partition("/")[0]).name):
            scores = 100 * rows["score"] * rows["is_predicted"]
            known[column][indices.searchsorted(rows["index"])] = scores
    summaries = (one.summary for one in TRAFFIC_DETECTORS if isinstance(one, EntityDetector))
    return {summary.name: summary.rows_of(with_columns(flows, known)) for summary in summaries}


def _add_reach(history: History, evidence: Evidence) -> None:
    kinds = [incident_class(signature.partition("/")[0]) for signature in evidence.findings]
    kinds += (kind for detector in TRAFFIC_DETECTORS for kind in detector.classes)
    classes = list({kind.signature: kind for kind in kinds}.values())
    tracker = IncidentTracker(classes, Machines())
    for findings in evidence.as_findings(classes, NO_SITE):
        tracker.add(findings)
    incidents = history.identify(tracker.finish().incidents, Machines())
    told = {one.id: record.told for one in incidents if (record := history.at_start.get(one.id))}
    history.mark_shown(
        replace(one, severity=extent.severity)
        for one in incidents
        if (extent := told.get(one.id)) and one.severity <= extent.severity
    )
    history.at_start |= history.changed
