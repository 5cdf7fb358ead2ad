"""The model's verdicts on one chunk, and what else the scan must keep of its features."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array, Flows
from nadscan.core.table import Table
from nadscan.detectors.classifier.answers import may_be_answer
from nadscan.engine.store import Kept, Shelf, Stored
from nadscan.features.keys import key_hashes
from nadscan.features.schemas import Portion
from nadscan.incidents.classes import incident_class
from nadscan.incidents.findings import (
    VERDICT,
    Site,
    findings_of,
    verdicts_of,
)
from nadscan.incidents.sessions import sessions_of
from nadscan.inputs.timeline import Chunk
from nadscan.model.model import ANOMALY, Model
from nadscan.pipeline.totals import Traffic


@dataclass(frozen=True)
class Flagged:
    chunk: Chunk
    verdicts: Stored
    keys: dict[int, Array]  # Of the campaigns that its flagged flows are in, by class.
    sessions: Stored  # Any of them may follow guesses in another chunk.
    possible_answers: Array  # The verdicts on flows that may only answer an attack.

    @classmethod
    def of(
        cls, chunk: Chunk, flows: Flows, verdicts: Array, names: tuple[str, ...], shelf: Shelf
    ) -> "Flagged":
        assert verdicts.dtype == VERDICT
        keys = {}
        for label in np.unique(verdicts["label"]).tolist():
            if campaign := incident_class(names[label]).campaign:
                rows = verdicts["place"][verdicts["label"] == label] - chunk.first
                keys[label] = np.unique(key_hashes(flows.take(rows), campaign.key))
        sessions = sessions_of(flows, np.arange(chunk.first, chunk.end))
        answers = verdicts[may_be_answer(flows.take(verdicts["place"] - chunk.first))]
        return cls(chunk, shelf.put(verdicts), keys, shelf.put(sessions), answers)


@dataclass(frozen=True)
class Judged:
    flagged: Flagged
    traffic: Traffic
    sample: Table  # To measure drift on.
    # The places and features of the flows whose verdicts may have to be explained.
    leaders: Kept[tuple[Array, Table]] | None


@dataclass(frozen=True)
class Judge:
    model: Model
    site: Site
    sampled_places: Array
    own_features: Table | None  # The logs' own, of all flows.
    shelf: Shelf

    def __call__(self, portion: Portion) -> Judged:
        chunk, (flows, table) = portion.chunk, portion.read()
        if self.own_features:
            table |= self.own_features[chunk.first : chunk.end]
        fit, traffic = self.model.fit_for(table), Traffic()
        verdicts = verdicts_of(np.arange(chunk.first, chunk.end), *fit.classify(table))
        traffic.add(flows)
        leaders = None
        if len(verdicts) and fit.usual is not None:
            places = self._leaders(flows.take(verdicts["place"] - chunk.first), verdicts)
            leaders = self.shelf.keep((places, table[places - chunk.first]))
        flagged = Flagged.of(chunk, flows, verdicts, self.model.classes, self.shelf)
        return Judged(flagged, traffic, table[chunk.rows_at(self.sampled_places)], leaders)

    def _leaders(self, flows: Flows, verdicts: Array) -> Array:
        """Any anomaly may lead, as it is not yet known which of them named attacks will claim."""
        names = self.model.classes
        anomalies = verdicts["place"][(np.array(names) == ANOMALY)[verdicts["label"]]]
        return np.union1d(findings_of(flows, verdicts, names, self.site).leaders(names), anomalies)
