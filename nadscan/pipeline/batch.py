"""Drive the pipeline over finished input, with one task for each chunk of its timeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nadscan.core.flow import Array
from nadscan.core.table import Table
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.engine.workers import map_ahead
from nadscan.features.schemas import SCHEMAS, FeatureTask
from nadscan.incidents.findings import NO_SITE, Site
from nadscan.incidents.hosts import ranked
from nadscan.incidents.incident import Incident
from nadscan.incidents.tracker import Outcome
from nadscan.inputs.loaded import LoadedInputs
from nadscan.inputs.owners import NO_OWNERS, Owners
from nadscan.inputs.timeline import Timeline
from nadscan.model.drift import sample_of
from nadscan.model.model import Model
from nadscan.pipeline.contacts import contacts_of
from nadscan.pipeline.feature_rows import scan_feature_rows
from nadscan.pipeline.logins import with_other_sessions
from nadscan.pipeline.result import ScanResult, TrafficTotals
from nadscan.pipeline.settings import ScanConfig
from nadscan.pipeline.start import detectors_of, listed_contacts
from nadscan.pipeline.state.evidence import KEPT_US, Evidence, middle_us
from nadscan.pipeline.steps import Pipeline, observe

if TYPE_CHECKING:
    from nadscan.inputs.indicators.matching import IndicatorList
    from nadscan.pipeline.state.file import StateFile


def scan_inputs(
    inputs: LoadedInputs, config: ScanConfig, on_scored: Callable[[int], None]
) -> ScanResult:
    """This updates any state file in memory. The caller marks what it shows, and commits."""
    model, state = config.model.model, config.state
    if state:
        inputs = replace(inputs, names=state.names | dict(inputs.names))
        inputs.machines.add(state.leases)
    result = config.blank_result(inputs)
    scan_feature_rows(result, config, on_scored)

    def on_chunk(totals: TrafficTotals, sample: Table) -> None:
        result.traffic.merge(totals)
        if len(sample):
            result.drift.add(model, sample)
        on_scored(totals.flows)

    outcome = _run(inputs, model, config.site, on_chunk, state, config.lists, config.owners)
    known = (
        state.history.identify(outcome.incidents, inputs.machines) if state else outcome.incidents
    )
    found = list(filter(config.selection.covers, known))
    news = [one for one in found if not (config.only_new and one.is_repeat)]
    suppressed = list(filter(config.selection.covers, outcome.suppressed))
    reported = result.counts.add(Outcome(news, suppressed, outcome.hits), config.min_severity)
    result.counts.not_selected, result.counts.not_new = (
        len(known) - len(found),
        len(found) - len(news),
    )
    if state:
        for one in known:
            state.history.add(one)
    return replace(result, incidents=reported, detected=known)


def find_incidents(timeline: Timeline, model: Model, site: Site = NO_SITE) -> Outcome:
    """Scan flows that are already in order."""
    return _run(LoadedInputs(timeline, []), model, site, lambda totals, sample: None)


def _run(
    inputs: LoadedInputs,
    model: Model,
    site: Site,
    on_chunk: Callable[[TrafficTotals, Table], None],
    state: "StateFile | None" = None,
    lists: Sequence["IndicatorList"] = (),
    owners: Owners = NO_OWNERS,
) -> Outcome:
    timeline, workers = inputs.timeline, inputs.workers
    with workers.temporary_store() as store:
        context = Context(site.with_names(inputs.names), workers, store)
        sampled = sample_of(len(timeline))
        if state:
            reached_us = middle_us(timeline.take(sampled)["start_us"])
            context = replace(context, kept_us=KEPT_US, reached_us=state.confirmed_us(reached_us))
        pipeline = Pipeline(detectors_of(model, lists, inputs), context, inputs.machines)
        if state:
            evidence = state.evidence.beside(timeline) if timeline else Evidence()
            listed = listed_contacts(state, pipeline.detectors, context.site).beside(timeline)
            pipeline.resume(evidence.followed_by(listed))
        work = _ChunkWork(model, pipeline.detectors, pipeline.context, inputs.features, sampled)
        for tasks in SCHEMAS[model.schema].task_groups(timeline, workers):
            for observed, totals, sample in workers.map(work, tasks):
                pipeline.add(observed)
                on_chunk(totals, sample)
        outcome = pipeline.finish()
        outcome = replace(outcome, incidents=with_other_sessions(outcome.incidents, timeline))
        if state and timeline and not state.is_read_only:
            summarise = partial(contacts_of, inputs=inputs, home=site.home)
            for contacts in map_ahead(summarise, (one.flows.view() for one in timeline.chunks)):
                state.contacts.add(contacts)
            state.update(pipeline.evidence(), inputs, reached_us)
        if state:
            outcome = Outcome(
                _in_input(outcome.incidents), _in_input(outcome.suppressed), outcome.hits
            )
        described = pipeline.describe(outcome.incidents, inputs, owners)
        return replace(outcome, incidents=ranked(described))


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
        chunk, (flows, features), totals = task.chunk, task.read(), TrafficTotals()
        if self.logged_features:
            features |= self.logged_features[chunk.first : chunk.end]
        totals.add(flows)
        batch = FlowBatch.of(self.model, flows, features, chunk, np.arange(len(flows)))
        observed = observe(self.detectors, self.context, batch)
        return observed, totals, features[chunk.rows_at(self.sampled)]
