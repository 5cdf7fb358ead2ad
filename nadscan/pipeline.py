"""The pipeline: flows, features, the model's verdicts, incidents."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from nadscan.detector import REACH_US, Detector, with_uids
from nadscan.errors import ModelError
from nadscan.features.schemas import SCHEMAS
from nadscan.flow import Flows
from nadscan.incidents.findings import NO_SITE, Site
from nadscan.incidents.rows import RowIncident, ranked_rows, row_incidents
from nadscan.incidents.severity import Severity
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.reading import Reading
from nadscan.inputs.row_set import RowSet
from nadscan.model.drift import Drift
from nadscan.model.model import Model
from nadscan.model.named import NamedModel, named_model
from nadscan.result import Counts, ScanResult
from nadscan.table import Table
from nadscan.timeline import SLICE_FLOWS
from nadscan.traffic import Traffic


@dataclass(frozen=True)
class Setup:
    """What to look for, and with how many cores."""

    model: NamedModel
    site: Site
    least_severity: Severity
    jobs: int | None


def load_model(name_or_path: str) -> NamedModel:
    named = named_model(name_or_path)
    if (schema := named.model.schema) not in SCHEMAS:
        raise ModelError(f"the model needs {schema} features, which this nadscan lacks")
    return named


def can_run_live(model: Model) -> bool:
    return SCHEMAS[model.schema].look_back_us is not None


def refusal_of_rows(rows: RowSet, model: Model) -> str | None:
    if model.schema != "kdd":
        return "it holds KDD features, not flows. Scan it with --model nslkdd"
    try:
        model.fit_for(rows.table)
    except ModelError as error:
        return str(error)
    return None


def scan_reading(reading: Reading, setup: Setup, on_scored: Callable[[int], None]) -> ScanResult:
    model, drift, traffic = setup.model.model, Drift(), Traffic()

    def watch(table: Table) -> None:
        drift.add(model, table)
        on_scored(len(table))

    among_rows: list[RowIncident] = []
    for rows in reading.row_sets:
        fit = model.fit_for(rows.table)
        among_rows += row_incidents(rows, *fit.classify(rows.table), model.classes)
        watch(rows.table)
    for first in range(0, len(reading.flows), SLICE_FLOWS):
        traffic.add(reading.flows[first : first + SLICE_FLOWS])
    outcome = find_incidents(reading.flows, model, setup.site, reading.features, watch)
    counts, least = Counts(suppressed=outcome.suppressed, hits=outcome.hits), setup.least_severity
    incidents = with_uids([i for i in outcome.incidents if counts.admit(i, least)], reading.uids)
    among_rows = ranked_rows([one for one in among_rows if counts.admit(one, least)])
    return ScanResult(
        setup.model, reading, setup.site, traffic, incidents, among_rows, counts, drift
    )


def find_incidents(
    flows: Flows,
    model: Model,
    site: Site = NO_SITE,
    own_features: Table | None = None,
    on_scored: Callable[[Table], None] = lambda table: None,
    slice_flows: int = SLICE_FLOWS,
) -> Outcome:
    """From flows that have times and are in order."""
    detector = Detector(model, site)
    for part, table in SCHEMAS[model.schema].tables(flows, REACH_US, slice_flows):
        if own_features:
            table |= own_features[part.places[part.own]]
        detector.add(detector.judge(part, table), int(part.flows["start_us"][-1]) - REACH_US)
        on_scored(table)
        del table  # Or two slices' features would be in memory at once.
    outcome = detector.tracker.finish()
    return replace(outcome, incidents=detector.explained(outcome.incidents))
