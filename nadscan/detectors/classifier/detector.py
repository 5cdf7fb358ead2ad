"""Classify each flow with the model, drop mere answers to attacks, and add the related flows."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from nadscan.core.columns import as_records
from nadscan.core.flow import Array, concat_rows
from nadscan.detectors.base import Context, Detector, FlowBatch
from nadscan.detectors.classes import incident_class
from nadscan.detectors.classifier import reasons
from nadscan.detectors.classifier.answers import may_be_answer, may_be_retry, without_answers
from nadscan.detectors.classifier.related import find_related, marks_of
from nadscan.detectors.classifier.verdicts import VERDICT, ChunkVerdicts, make_verdicts
from nadscan.engine.partitions import split_into_tasks
from nadscan.features.predicates import is_session
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings, Site, concat_findings
from nadscan.incidents.incident import Incident
from nadscan.model.model import Model


class _State(NamedTuple):
    verdicts: tuple[ChunkVerdicts, ...]  # Not yet turned into findings.
    top_features: tuple[reasons.TopFeatures, ...]


class FlowClassifier(Detector[_State]):
    def __init__(self, model: Model, signs_only: Sequence[str] = ()) -> None:
        """It gives no findings for the model's verdicts of the classes in `signs_only`."""
        self._model, self.classes = model, tuple(map(incident_class, model.classes[1:]))
        self._is_finding = np.array([False, *(one.name not in signs_only for one in self.classes)])

    def observe(self, batch: FlowBatch, context: Context) -> _State:
        fit, store = self._model.fit_for(batch.features), context.store
        predicted, scores = batch.predicted, batch.scores
        hits = np.flatnonzero(self._is_finding[predicted])
        # Finer differences are noise, and would decide an incident's top flow arbitrarily.
        flagged = make_verdicts(batch.rows[hits], predicted[hits] - 1, scores[hits].round(2))
        flagged["score"] = flagged["score"].clip(0.01)
        flows = as_records(batch.columns.take(hits))
        session_rows = batch.rows[is_session(batch.columns)]
        sessions = [
            make_verdicts(session_rows, label)
            for label, kind in enumerate(self.classes)
            if kind.tracks_sessions
        ]
        verdicts = ChunkVerdicts(
            batch.chunk,
            store.put(flagged),
            flagged[is_tentative := may_be_answer(flows) | may_be_retry(flows)],
            marks_of(flows, flagged["label"], self.classes),
            store.put(concat_rows(sessions, VERDICT)),
        )
        if not len(hits) or fit.usual is None:
            return _State((verdicts,), ())
        labels = flagged["label"]
        found = Findings.of(self.classes, context.site, flows, hits, labels, flagged["score"])
        top = reasons.possible_top_flows(found, self.classes, is_tentative)
        kept = reasons.keep(batch.indices[top], batch.features[top], store)
        return _State((verdicts,), (kept,))

    def merge(self, earlier: _State, later: _State) -> _State:
        return _State(*map(operator.add, earlier, later))

    def detect(self, state: _State, context: Context) -> tuple[Iterator[Findings], _State]:
        return self._findings(state.verdicts, context), state._replace(verdicts=())

    def explain(self, state: _State, incidents: Sequence[Incident]) -> list[Incident]:
        return reasons.explain(self._model, state.top_features, incidents)

    def prune(self, state: _State, indices: Array) -> _State:
        return state._replace(top_features=reasons.prune(state.top_features, indices))

    def _findings(self, chunks: Sequence[ChunkVerdicts], context: Context) -> Iterator[Findings]:
        workers = context.workers
        chunks = without_answers(chunks, self.classes, context)
        pairs = zip(chunks, find_related(chunks, self.classes, workers), strict=True)
        tasks = [task for task in pairs if _size(task)]
        parts = workers.map(partial(_chunk_findings, self.classes, context.site), tasks)
        for group in split_into_tasks(tasks, map(_size, tasks)):
            yield concat_findings(list(islice(parts, len(group))))


def _size(task: tuple[ChunkVerdicts, Array]) -> int:
    verdicts, related = task
    return len(verdicts.flagged) + len(verdicts.sessions) + len(related)


def _chunk_findings(
    classes: Sequence[IncidentClass], site: Site, task: tuple[ChunkVerdicts, Array]
) -> Findings:
    chunk_verdicts, related = task
    chunk, flagged = chunk_verdicts.chunk, chunk_verdicts.flagged.read()
    verdicts = concat_rows([flagged, chunk_verdicts.sessions.read(), related], VERDICT)
    flows, indices = chunk.flows.view().take(verdicts["row"]), chunk.indices_of(verdicts["row"])
    labels, scores = verdicts["label"], verdicts["score"]
    return Findings.of(classes, site, flows, indices, labels, scores, scores > 0)
