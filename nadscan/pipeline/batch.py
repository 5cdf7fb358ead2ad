"""The pipeline: flows, features, the model's verdicts, incidents."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nadscan.core.errors import ModelError
from nadscan.core.table import Table
from nadscan.detectors.classifier.detector import Judge, Judged
from nadscan.detectors.classifier.grouping import group_flagged
from nadscan.engine.workers import LOCAL, Workers
from nadscan.features.schemas import SCHEMAS
from nadscan.incidents.details import explained, with_uids
from nadscan.incidents.feature_rows import RowIncident, ranked_rows, row_incidents
from nadscan.incidents.findings import NO_SITE, Site
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.loaded import FeatureRows, LoadedInputs
from nadscan.inputs.timeline import Timeline
from nadscan.model.drift import Drift, sample_of
from nadscan.model.explain import Explainer
from nadscan.model.model import Model
from nadscan.pipeline.result import Counts, ScanResult
from nadscan.pipeline.settings import ScanConfig
from nadscan.pipeline.totals import TrafficTotals


def refusal_of_rows(rows: FeatureRows, model: Model) -> str | None:
    if model.schema != "kdd":
        return "it holds KDD features, not flows. Scan it with --model nslkdd"
    try:
        model.fit_for(rows.table)
    except ModelError as error:
        return str(error)
    return None


def scan_reading(
    reading: LoadedInputs, config: ScanConfig, on_scored: Callable[[int], None]
) -> ScanResult:
    model, drift, traffic = config.model.model, Drift(), TrafficTotals()
    among_rows: list[RowIncident] = []
    for rows in reading.feature_rows:
        fit = model.fit_for(rows.table)
        among_rows += row_incidents(rows, *fit.classify(rows.table), model.classes)
        drift.add(model, rows.table)
        on_scored(len(rows.table))

    def watch(judged: Judged) -> None:
        traffic.merge(judged.traffic)
        if len(judged.sample):
            drift.add(model, judged.sample)
        on_scored(len(judged.flagged.chunk))

    outcome = find_incidents(
        reading.timeline, model, config.site, reading.features, watch, reading.workers
    )
    counts, least = Counts(hits=outcome.hits), config.min_severity
    counts.suppressed.update(one.severity for one in outcome.suppressed)
    incidents = with_uids([i for i in outcome.incidents if counts.admit(i, least)], reading.uids)
    among_rows = ranked_rows([one for one in among_rows if counts.admit(one, least)])
    return ScanResult(
        config.model, reading, config.site, traffic, incidents, among_rows, counts, drift
    )


def find_incidents(
    timeline: Timeline,
    model: Model,
    site: Site = NO_SITE,
    own_features: Table | None = None,
    on_judged: Callable[[Judged], None] = lambda judged: None,
    workers: Workers = LOCAL,
) -> Outcome:
    """From flows that have times."""
    with workers.temporary_store() as store:
        judge = Judge(model, site, sample_of(len(timeline)), own_features, store)
        flagged, leaders = [], []
        for stretch in SCHEMAS[model.schema].stretches(timeline, workers):
            for judged in workers.map(judge, stretch):
                flagged.append(judged.flagged)
                leaders.append(judged.leaders)
                on_judged(judged)
        outcome = group_flagged(flagged, model.classes, site, workers)

        explainer, tops = Explainer(), np.sort([one.top_index for one in outcome.incidents])
        for chunk, kept in zip(timeline.chunks, leaders, strict=True):
            if kept and len(chunk.rows_at(tops)):
                indices, table = kept.read()
                is_top = np.isin(indices, tops)
                explainer.keep(model.fit_for(table), indices[is_top], table[is_top])
    return replace(outcome, incidents=explained(outcome.incidents, explainer))
