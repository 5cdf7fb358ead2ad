"""The pipeline: flows, features, the model's verdicts, incidents."""

from collections.abc import Callable
from dataclasses import dataclass

from nadscan.errors import ModelError
from nadscan.features.schemas import SCHEMAS, Schema
from nadscan.flow import SECOND_US, Flows
from nadscan.incidents.classes import LONGEST_REACH_S
from nadscan.incidents.findings import find
from nadscan.incidents.incident import Incident
from nadscan.incidents.tracker import IncidentTracker
from nadscan.inputs.reading import Reading
from nadscan.model.model import Model
from nadscan.timeline import SLICE_FLOWS, slices


@dataclass(frozen=True)
class ScanResult:
    model_name: str  # As the user gave it.
    model: Model | None  # None if it could not be loaded.
    reading: Reading
    incidents: list[Incident]


def schema_of(model: Model) -> Schema:
    """Raises ModelError if flows cannot give what the model needs."""
    if model.schema not in SCHEMAS:
        raise ModelError(f"the model needs {model.schema} features, which this nadscan lacks")
    model.fit_for(SCHEMAS[model.schema].names)
    return SCHEMAS[model.schema]


def find_incidents(
    flows: Flows,
    model: Model,
    on_scored: Callable[[int], None] = lambda count: None,
    slice_flows: int = SLICE_FLOWS,
) -> list[Incident]:
    """From flows that have times and are in order. The most severe incident comes first."""
    schema = schema_of(model)
    look_back_us = max(schema.look_back_us, LONGEST_REACH_S * SECOND_US)
    tracker = IncidentTracker(model.classes)
    for part in slices(flows, look_back_us, slice_flows):
        classes, scores = model.classify(schema.compute(part.flows, part.look_back), schema.names)
        tracker.add(find(part, classes, scores, model.classes), int(part.flows["start_us"][-1]))
        on_scored(len(classes))
    return tracker.finish()
