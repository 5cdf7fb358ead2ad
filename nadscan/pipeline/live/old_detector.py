"""From a slice's features to the model's verdicts, and from verdicts towards incidents."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nadscan.core.flow import SECOND_US, Array, Flows, Mask
from nadscan.core.table import Table
from nadscan.detectors.classifier.answers import error_receivers, is_answer, volumes_of
from nadscan.features.keys import key_hashes
from nadscan.features.predicates import is_session
from nadscan.incidents.classes import MAX_REACH_S, incident_class
from nadscan.incidents.details import explained
from nadscan.incidents.findings import Findings, Site, companions_of, findings_of, verdicts_of
from nadscan.incidents.incident import Incident
from nadscan.incidents.sessions import guessing_labels
from nadscan.incidents.tracker import IncidentTracker
from nadscan.model.explain import Explainer
from nadscan.model.model import Fit, Model

REACH_US = MAX_REACH_S * SECOND_US


@dataclass(frozen=True)
class Slice:
    """Some flows to score, in order among the others that their windows reach back to."""

    flows: Flows
    indices: Array  # Each flow's among all flows, which identifies it across slices.
    own: Array  # The rows to score.


@dataclass(frozen=True)
class Verdicts:
    """On the own flows of a slice."""

    part: Slice
    fit: Fit
    table: Table
    rows: Array  # Each flow's in the table.
    classes: Array
    scores: Array

    def filter(self, which: Mask) -> "Verdicts":
        """`which` is over all flows of the slice."""
        own = self.part.own
        kept = which[own]
        part = replace(self.part, own=own[kept])
        return Verdicts(
            part, self.fit, self.table, self.rows[kept], self.classes[kept], self.scores[kept]
        )

    def features_at(self, indices: Array) -> Table:
        own_indices = self.part.indices[self.part.own]
        order = own_indices.argsort(kind="stable")
        return self.table[self.rows[order[own_indices.searchsorted(indices, sorter=order)]]]


class Detector:
    def __init__(self, model: Model, site: Site) -> None:
        self._model, self._site = model, site
        self.tracker, self.explainer = IncidentTracker(model.classes), Explainer()

    def judge(self, part: Slice, table: Table) -> Verdicts:
        fit = self._model.fit_for(table)
        classes, scores = fit.classify(table)
        rows = np.flatnonzero(classes)
        flagged = part.flows.take(part.own[rows])
        volumes = volumes_of(part.flows, error_receivers(flagged))
        classes[rows[is_answer(flagged, classes[rows], self._model.classes, volumes)]] = 0
        return Verdicts(part, fit, table, np.arange(len(table)), classes, scores)

    def findings(self, verdicts: Verdicts) -> Findings:
        part, names = verdicts.part, self._model.classes
        flagged = verdicts_of(part.own, verdicts.classes, verdicts.scores)
        found = np.append(flagged, companions_of(list(_companions(verdicts, names))))
        rows = found["index"].copy()
        found["index"] = part.indices[rows]
        return findings_of(part.flows.take(rows), found, names, self._site)

    def add(self, verdicts: Verdicts, out_of_reach_us: int) -> None:
        """No later slice may hold flows from before that time."""
        findings = self.findings(verdicts)
        self.tracker.add(findings, out_of_reach_us)
        leaders = findings.leaders(self._model.classes)
        self.explainer.keep(verdicts.fit, leaders, verdicts.features_at(leaders))

    def explained(self, incidents: Sequence[Incident]) -> list[Incident]:
        return explained(incidents, self.explainer)

    def fork(self) -> "Detector":
        """One that can be given further flows, and be finished, with no effect on this one."""
        twin = copy.copy(self)
        twin.tracker, twin.explainer = copy.deepcopy(self.tracker), self.explainer.copy()
        return twin


def _companions(verdicts: Verdicts, names: Sequence[str]) -> Iterator[tuple[Array, int]]:
    """Their rows in the slice, and their class."""
    flows, own = verdicts.part.flows, verdicts.part.own
    rows = np.arange(len(flows))
    for label, kind in enumerate(map(incident_class, names)):
        is_flagged = np.zeros(len(flows), np.bool_)
        is_flagged[own] = verdicts.classes == label
        if (campaign := kind.campaign) and is_flagged.any():
            keys = key_hashes(flows.compress(is_flagged), campaign.key)
            yield campaign.companions(campaign.trail(flows, rows, is_flagged, keys)), label
    for label in guessing_labels(names):  # The tracker knows which of them follow guesses.
        yield own[is_session(flows.take(own))], label
