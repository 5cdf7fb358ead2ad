"""Drive the pipeline over finished input, with one task for each chunk of its timeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.hashes import distinct
from nadscan.core.table import Table
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.engine.workers import map_ahead
from nadscan.features.schemas import SCHEMAS, FeatureTask
from nadscan.incidents.findings import NO_SITE, Site
from nadscan.incidents.hosts import ranked
from nadscan.incidents.incident import Incident
from nadscan.incidents.sessions import with_other_sessions
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.timeline import Timeline
from nadscan.model.drift import sample_of
from nadscan.model.file import LoadedModel
from nadscan.model.model import Model
from nadscan.pipeline.contacts import contacts_of
from nadscan.pipeline.feature_rows import scan_feature_rows
from nadscan.pipeline.result import ScanResult
from nadscan.pipeline.settings import ScanConfig
from nadscan.pipeline.state.evidence import KEPT_US, Evidence, middle_us
from nadscan.pipeline.state.file import StateFile
from nadscan.pipeline.steps import Pipeline
from nadscan.pipeline.totals import TrafficTotals


def scan_inputs(
    inputs: LoadedInputs, config: ScanConfig, on_scored: Callable[[int], None]
) -> ScanResult:
    """This updates any state file in memory. The caller marks what it shows, and commits."""
    state = config.state
    if state:
        inputs = replace(inputs, names=state.names | dict(inputs.names))
        inputs.machines.add(state.leases)
    result = config.blank_result(inputs)
    scan_feature_rows(result, config, on_scored)

    outcome = _run(result, state, on_scored)
    known = outcome.incidents
    if state:
        known = state.history.identify(known, inputs.machines)
        for one in known:
            state.history.add(one)
    found = list(filter(config.selection.covers, known))
    news = [one for one in found if not (config.only_new and one.is_repeat)]
    suppressed = list(filter(config.selection.covers, outcome.suppressed))
    reported = result.counts.add(Outcome(news, suppressed, outcome.hits), config.min_severity)
    if not all(one.kind.is_exclusive for one in reported):  # A flow may then be in several.
        indices = np.concatenate([one.activity.members["index"] for one in reported])
        result.counts.flagged_flows -= len(indices) - len(distinct(indices))
    result.counts.not_selected = len(known) - len(found)
    result.counts.not_new = len(found) - len(news)
    return replace(result, incidents=reported, detected=known)


def find_incidents(timeline: Timeline, model: Model, site: Site = NO_SITE) -> Outcome:
    """Scan flows that are already in order."""
    result = ScanResult(LoadedModel("", model, b""), LoadedInputs(timeline, []), site)
    return _run(result, None, lambda count: None)


def _run(result: ScanResult, state: StateFile | None, on_scored: Callable[[int], None]) -> Outcome:
    """This also adds to the result's totals."""
    assert result.model
    model, inputs, site = result.model.model, result.inputs, result.site
    timeline, workers = inputs.timeline, inputs.workers
    with workers.temporary_store() as store:
        context = Context(site.with_names(inputs.names), workers, store)
        sampled = sample_of(len(timeline))
        if state:
            reached_us = middle_us(timeline.take(sampled)["start_us"])
            context = replace(context, kept_us=KEPT_US, reached_us=state.confirmed_us(reached_us))
        pipeline = Pipeline(result, context)
        if state:
            evidence = state.evidence.beside(timeline) if timeline else Evidence()
            listed = pipeline.listed_contacts(state.contacts.rows).beside(timeline)
            pipeline.resume(evidence.followed_by(listed))
        work = _ChunkWork(model, pipeline.detectors, pipeline.context, inputs.features, sampled)
        for tasks in SCHEMAS[model.schema].task_groups(timeline, workers):
            for observed, totals, sample in workers.map(work, tasks):
                pipeline.add(observed)
                result.traffic.merge(totals)
                if len(sample):
                    result.drift.add(model, sample)
                on_scored(totals.flows)
        outcome = pipeline.finish()
        incidents, suppressed = with_other_sessions(outcome.incidents, timeline), outcome.suppressed
        if state and timeline and not state.is_read_only:
            summarise = partial(contacts_of, inputs=inputs, home=site.home)
            for contacts in map_ahead(summarise, (one.flows.view() for one in timeline.chunks)):
                state.contacts.add(contacts)
            state.update(pipeline.evidence(), inputs, reached_us)
        if state:
            incidents, suppressed = _in_input(incidents), _in_input(suppressed)
        return Outcome(ranked(pipeline.describe(incidents)), suppressed, outcome.hits)


def _in_input(incidents: list[Incident]) -> list[Incident]:
    """Leave out those that consist only of an earlier scan's flows, unless a list has them."""
    return [
        one
        for one in incidents
        if one.kind.is_listed or one.other_sessions or one.activity.members["index"].max() >= 0
    ]


@dataclass(frozen=True)
class _ChunkWork:
    """Does all the work on a chunk that needs its features in memory."""

    model: Model
    detectors: Sequence[Detector[Any]]
    context: Context
    logged_features: Table | None  # Features that came from the logs, for all flows.
    sampled: Array  # The row indices of the flows that drift is measured on.

    def __call__(self, task: FeatureTask) -> tuple[list[Any], TrafficTotals, Table]:
        chunk, (flows, features) = task.chunk, task.read()
        if self.logged_features:
            features |= self.logged_features[chunk.first : chunk.end]

        batch = FlowBatch.of(self.model, flows, features, chunk, np.arange(len(flows)))
        observed = [detector.observe(batch, self.context) for detector in self.detectors]
        return observed, TrafficTotals.of(batch.columns), features[chunk.rows_at(self.sampled)]
