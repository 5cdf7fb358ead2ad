"""The model's verdicts on one chunk, and what else the scan must keep of its features."""

from dataclasses import dataclass

import numpy as np

from nadscan.core.flow import Array, Flows
from nadscan.core.table import Table
from nadscan.detectors.classifier.answers import may_be_answer
from nadscan.engine.store import Store, StoredArray, StoredObject
from nadscan.features.keys import key_hashes
from nadscan.features.schemas import FeatureTask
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
from nadscan.pipeline.totals import TrafficTotals


@dataclass(frozen=True)
class Flagged:
    chunk: Chunk
    verdicts: StoredArray
    keys: dict[int, Array]  # Of the campaigns that its flagged flows are in, by class.
    sessions: StoredArray  # Any of them may follow guesses in another chunk.
    possible_answers: Array  # The verdicts on flows that may only answer an attack.

    @classmethod
    def of(
        cls, chunk: Chunk, flows: Flows, verdicts: Array, names: tuple[str, ...], store: Store
    ) -> "Flagged":
        assert verdicts.dtype == VERDICT
        keys = {}
        for label in np.unique(verdicts["label"]).tolist():
            if campaign := incident_class(names[label]).campaign:
                rows = verdicts["index"][verdicts["label"] == label] - chunk.first
                keys[label] = np.unique(key_hashes(flows.take(rows), campaign.key))
        sessions = sessions_of(flows, np.arange(chunk.first, chunk.end))
        answers = verdicts[may_be_answer(flows.take(verdicts["index"] - chunk.first))]
        return cls(chunk, store.put(verdicts), keys, store.put(sessions), answers)


@dataclass(frozen=True)
class Judged:
    flagged: Flagged
    traffic: TrafficTotals
    sample: Table  # To measure drift on.
    # The places and features of the flows whose verdicts may have to be explained.
    leaders: StoredObject[tuple[Array, Table]] | None


@dataclass(frozen=True)
class Judge:
    model: Model
    site: Site
    sampled_indices: Array
    own_features: Table | None  # The logs' own, of all flows.
    store: Store

    def __call__(self, portion: FeatureTask) -> Judged:
        chunk, (flows, table) = portion.chunk, portion.read()
        if self.own_features:
            table |= self.own_features[chunk.first : chunk.end]
        fit, traffic = self.model.fit_for(table), TrafficTotals()
        verdicts = verdicts_of(np.arange(chunk.first, chunk.end), *fit.classify(table))
        traffic.add(flows)
        leaders = None
        if len(verdicts) and fit.usual is not None:
            indices = self._leaders(flows.take(verdicts["index"] - chunk.first), verdicts)
            leaders = self.store.put_object((indices, table[indices - chunk.first]))
        flagged = Flagged.of(chunk, flows, verdicts, self.model.classes, self.store)
        return Judged(flagged, traffic, table[chunk.rows_at(self.sampled_indices)], leaders)

    def _leaders(self, flows: Flows, verdicts: Array) -> Array:
        """Any anomaly may lead, as it is not yet known which of them named attacks will claim."""
        names = self.model.classes
        anomalies = verdicts["index"][(np.array(names) == ANOMALY)[verdicts["label"]]]
        return np.union1d(findings_of(flows, verdicts, names, self.site).leaders(names), anomalies)
