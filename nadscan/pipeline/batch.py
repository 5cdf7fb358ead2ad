"""Drive the pipeline over finished input, with one task for each chunk of its timeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table
from nadscan.detectors import detectors_for
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.features.schemas import SCHEMAS, FeatureTask
from nadscan.incidents.findings import NO_SITE, Site
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.timeline import Timeline
from nadscan.model.drift import sample_of
from nadscan.model.model import Model
from nadscan.pipeline.feature_rows import scan_feature_rows
from nadscan.pipeline.result import ScanResult, TrafficTotals
from nadscan.pipeline.settings import ScanConfig
from nadscan.pipeline.steps import Pipeline, observe


def scan_inputs(
    inputs: LoadedInputs, config: ScanConfig, on_scored: Callable[[int], None]
) -> ScanResult:
    result, model = ScanResult(config.model, inputs, config.site), config.model.model
    scan_feature_rows(result, config, on_scored)

    def on_chunk(totals: TrafficTotals, sample: Table) -> None:
        result.traffic.merge(totals)
        if len(sample):
            result.drift.add(model, sample)
        on_scored(totals.flows)

    outcome = _run(inputs, model, config.site, on_chunk)
    return replace(result, incidents=result.counts.add(outcome, config.min_severity))


def find_incidents(timeline: Timeline, model: Model, site: Site = NO_SITE) -> Outcome:
    """Scan flows that are already in order."""
    return _run(LoadedInputs(timeline, []), model, site, lambda totals, sample: None)


def _run(
    inputs: LoadedInputs, model: Model, site: Site, on_chunk: Callable[[TrafficTotals, Table], None]
) -> Outcome:
    timeline, workers = inputs.timeline, inputs.workers
    with workers.temporary_store() as store:
        pipeline = Pipeline(
            detectors_for(model), Context(site.with_names(inputs.names), workers, store)
        )
        sampled = sample_of(len(timeline))
        work = _ChunkWork(model, pipeline.detectors, pipeline.context, inputs.features, sampled)
        for tasks in SCHEMAS[model.schema].task_groups(timeline, workers):
            for observed, totals, sample in workers.map(work, tasks):
                pipeline.add(observed)
                on_chunk(totals, sample)
        outcome = pipeline.finish()
        return replace(outcome, incidents=pipeline.describe(outcome.incidents, inputs))


@dataclass(frozen=True)
class _ChunkWork:
    """Does all the work on a chunk that needs its features in memory."""

    model: Model
    detectors: Sequence[Detector[Any]]
    context: Context
    logged_features: Table | None  # Features that came from the logs, for all flows.
    sampled: Array  # The row indices of the flows that drift is measured on.

    def __call__(self, task: FeatureTask) -> tuple[list[Any], TrafficTotals, Table]:
        chunk, (flows, features), totals = task.chunk, task.read(), TrafficTotals()
        if self.logged_features:
            features |= self.logged_features[chunk.first : chunk.end]
        totals.add(flows)
        batch = FlowBatch.of(self.model, flows, features, chunk, np.arange(len(flows)))
        observed = observe(self.detectors, self.context, batch)
        return observed, totals, features[chunk.rows_at(self.sampled)]
