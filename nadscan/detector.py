"""From a slice's features to the model's verdicts, and from verdicts towards incidents."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from nadscan.flow import SECOND_US, Array, Mask, join_flows
from nadscan.incidents.classes import LONGEST_REACH_S
from nadscan.incidents.findings import Findings, Site, find
from nadscan.incidents.incident import Incident
from nadscan.incidents.tracker import IncidentTracker
from nadscan.inputs.uids import Uids
from nadscan.model.model import Fit, Model
from nadscan.model.reasons import Explainer
from nadscan.table import Table
from nadscan.timeline import Slice

REACH_US = LONGEST_REACH_S * SECOND_US


@dataclass(frozen=True)
class Verdicts:
    """On the own flows of a slice."""

    part: Slice
    fit: Fit
    table: Table
    rows: Array  # Each flow's in the table.
    classes: Array
    scores: Array

    def only(self, which: Mask) -> "Verdicts":
        """`which` is over all flows of the slice."""
        own = self.part.own_rows
        kept = which[own]
        part = replace(self.part, own=own[kept])
        return Verdicts(
            part, self.fit, self.table, self.rows[kept], self.classes[kept], self.scores[kept]
        )

    def features_at(self, places: Array) -> Table:
        own_places = self.part.places[self.part.own]
        order = own_places.argsort(kind="stable")
        return self.table[self.rows[order[own_places.searchsorted(places, sorter=order)]]]


class Detector:
    def __init__(self, model: Model, site: Site) -> None:
        self._model, self._site = model, site
        self.tracker, self.explainer = IncidentTracker(model.classes), Explainer()

    def judge(self, part: Slice, table: Table) -> Verdicts:
        fit = self._model.fit_for(table)
        return Verdicts(part, fit, table, np.arange(len(table)), *fit.classify(table))

    def findings(self, verdicts: Verdicts) -> Findings:
        names = self._model.classes
        return find(verdicts.part, verdicts.classes, verdicts.scores, names, self._site)

    def add(self, verdicts: Verdicts, out_of_reach_us: int) -> None:
        """No later slice may hold flows from before that time."""
        findings = self.findings(verdicts)
        self.tracker.add(findings, out_of_reach_us)
        leaders = findings.leaders(self._model.classes)
        self.explainer.keep(verdicts.fit, leaders, verdicts.features_at(leaders))

    def explained(self, incidents: Sequence[Incident]) -> list[Incident]:
        places = [one.activity.top_members["place"][0] for one in incidents]
        reasons = zip(incidents, self.explainer.reasons(places), strict=True)
        return [replace(one, reasons=why) for one, why in reasons]

    def fork(self) -> "Detector":
        """One that can be given further flows, and be finished, with no effect on this one."""
        twin = copy.copy(self)
        twin.tracker, twin.explainer = copy.deepcopy(self.tracker), self.explainer.copy()
        return twin


def with_uids(incidents: Sequence[Incident], uids: Uids) -> list[Incident]:
    tops = [incident.activity.top_flows for incident in incidents]
    found = iter(uids.of(join_flows(tops)))
    return [
        replace(one, uids=tuple(dict.fromkeys(filter(None, list(islice(found, len(top)))))))
        for one, top in zip(incidents, tops, strict=True)
    ]
