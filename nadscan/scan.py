"""The pipeline: flows, features, the model's verdicts, incidents."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from nadscan.errors import ModelError
from nadscan.features.schemas import SCHEMAS
from nadscan.flow import SECOND_US, Flows
from nadscan.incidents.classes import LONGEST_REACH_S
from nadscan.incidents.findings import NO_SITE, Site, find
from nadscan.incidents.incident import Incident
from nadscan.incidents.rows import RowIncident, ranked_rows, row_incidents
from nadscan.incidents.severity import Severity
from nadscan.incidents.tracker import IncidentTracker, Outcome
from nadscan.inputs.reading import Reading
from nadscan.inputs.row_set import RowSet
from nadscan.model.bundled import find_model
from nadscan.model.drift import Drift
from nadscan.model.file import read_model
from nadscan.model.model import Model
from nadscan.model.reasons import Explainer
from nadscan.table import Table
from nadscan.timeline import SLICE_FLOWS


@dataclass(frozen=True)
class ScanResult:
    model_name: str  # As the user gave it.
    model: Model | None  # None if it could not be loaded.
    reading: Reading
    site: Site = field(default_factory=Site)
    outcome: Outcome = field(default_factory=Outcome)
    row_incidents: list[RowIncident] = field(default_factory=list)
    drift: Drift = field(default_factory=Drift)

    @property
    def incidents(self) -> list[Incident]:
        return self.outcome.incidents

    @property
    def severities(self) -> list[Severity]:
        """One for each incident of either kind."""
        return [one.severity for one in self.incidents] + [r.severity for r in self.row_incidents]


def load_model(name_or_path: str) -> Model:
    model = read_model(find_model(name_or_path))
    if model.schema not in SCHEMAS:
        raise ModelError(f"the model needs {model.schema} features, which this nadscan lacks")
    return model


def refusal_of_rows(rows: RowSet, model: Model) -> str | None:
    if model.schema != "kdd":
        return "it holds KDD features, not flows. Scan it with --model nslkdd"
    try:
        model.fit_for(rows.table)
    except ModelError as error:
        return str(error)
    return None


def scan_reading(
    reading: Reading, model_name: str, model: Model, site: Site, on_scored: Callable[[int], None]
) -> ScanResult:
    drift = Drift()

    def watch(table: Table) -> None:
        drift.add(model, table)
        on_scored(len(table))

    among_rows: list[RowIncident] = []
    for rows in reading.row_sets:
        fit = model.fit_for(rows.table)
        among_rows += row_incidents(rows, *fit.classify(rows.table), model.classes)
        watch(rows.table)
    outcome = find_incidents(reading.flows, model, site, reading.features, watch)
    return ScanResult(model_name, model, reading, site, outcome, ranked_rows(among_rows), drift)


def find_incidents(
    flows: Flows,
    model: Model,
    site: Site = NO_SITE,
    own_features: Table | None = None,
    on_scored: Callable[[Table], None] = lambda table: None,
    slice_flows: int = SLICE_FLOWS,
) -> Outcome:
    """From flows that have times and are in order."""
    tracker, explainer = IncidentTracker(model.classes), Explainer()
    for part, table in SCHEMAS[model.schema].tables(
        flows, LONGEST_REACH_S * SECOND_US, slice_flows
    ):
        if own_features:
            table |= own_features[part.own]
        fit = model.fit_for(table)
        findings = find(part, *fit.classify(table), model.classes, site)
        tracker.add(findings, int(part.flows["start_us"][-1]))
        places = findings.leaders(model.classes)
        explainer.keep(fit, places, table[places - part.own.start])
        on_scored(table)
    outcome = tracker.finish()
    reasons = explainer.reasons([one.activity.top_members["place"][0] for one in outcome.incidents])
    explained = zip(outcome.incidents, reasons, strict=True)
    return replace(outcome, incidents=[replace(one, reasons=why) for one, why in explained])
