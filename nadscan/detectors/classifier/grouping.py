"""Group flagged flows."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from nadscan.core.flow import Array, concat_rows
from nadscan.detectors.classifier.answer_pass import without_answers
from nadscan.detectors.classifier.detector import Flagged
from nadscan.detectors.classifier.related import find_companions
from nadscan.engine.partitions import split_into_tasks
from nadscan.engine.workers import Workers
from nadscan.incidents.findings import (
    VERDICT,
    Findings,
    Site,
    concat_findings,
    findings_of,
)
from nadscan.incidents.tracker import IncidentTracker, Outcome


def group_flagged(
    flagged: Sequence[Flagged], names: Sequence[str], site: Site, workers: Workers
) -> Outcome:
    flagged = without_answers(flagged, names, workers)
    companions = find_companions(flagged, names, workers)
    bounds = np.searchsorted(companions["index"], [one.chunk.first for one in flagged[1:]])
    pairs = zip(flagged, np.split(companions, bounds), strict=False)
    tasks = [(one, others) for one, others in pairs if len(one.verdicts) or len(others)]
    found, tracker = workers.map(partial(_findings, names, site), tasks), IncidentTracker(names)
    for some in split_into_tasks(tasks, (len(one.verdicts) + len(others) for one, others in tasks)):
        tracker.add(concat_findings(list(islice(found, len(some)))), some[-1][0].chunk.last_us + 1)
    return tracker.finish()


def _findings(names: Sequence[str], site: Site, task: tuple[Flagged, Array]) -> Findings:
    flagged, companions = task
    chunk, verdicts = flagged.chunk, concat_rows([flagged.verdicts.read(), companions], VERDICT)
    flows = chunk.flows.read().take(verdicts["index"] - chunk.first)
    return findings_of(flows, verdicts, names, site)
