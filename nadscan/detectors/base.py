"""The interface between a detector and the scan that runs it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np

from nadscan.core.columns import as_records, by_column
from nadscan.core.facts import is_from_name_log
from nadscan.core.flow import NO_TIME, Array, Flows, Mask, is_sampled
from nadscan.core.table import Table
from nadscan.engine.store import IN_MEMORY, Store
from nadscan.engine.workers import LOCAL, Workers
from nadscan.incidents.classes import IncidentClass
from nadscan.incidents.findings import Findings, Site
from nadscan.incidents.incident import Incident
from nadscan.inputs.timeline import Chunk
from nadscan.model.model import Model

DetectorState = TypeVar("DetectorState")


@dataclass(frozen=True)
class FlowBatch:
    """Flows to examine, in order of time."""

    columns: Flows  # The flows, from `by_column`. All detectors share what is derived from them.
    features: Table  # The features of the model's schema, with one row per flow.
    chunk: Chunk  # Lets `detect` read the flows again. In a live scan it also has the last hour.
    rows: Array  # The flows' rows in the chunk.
    classes: Sequence[str]  # The model's.
    predicted: Array  # The model's class for each flow, where 0 is normal.
    scores: Array

    @classmethod
    def of(cls, model: Model, flows: Flows, features: Table, chunk: Chunk, rows: Array) -> Self:
        columns, (predicted, scores) = by_column(flows), model.fit_for(features).classify(features)
        # To a model, every sampled host looks like a scanner, and a log's look-ups like a flood.
        predicted[is_sampled(columns) | is_from_name_log(columns)] = 0
        return cls(columns, features, chunk, rows, model.classes, predicted, scores)

    @cached_property
    def flows(self) -> Flows:
        return as_records(self.columns)

    @cached_property
    def shared(self) -> dict[str, Flows]:
        """What one detector has worked out, and the next can use."""
        return {}

    def column(self, feature: str) -> Array:
        return np.asarray(self.features.columns[feature])

    @property
    def indices(self) -> Array:
        """The row indices that identify these flows throughout the scan."""
        return self.chunk.indices_of(self.rows)

    def filter(self, mask: Mask) -> "FlowBatch":
        if mask.all():
            return self
        kept = np.flatnonzero(mask)
        columns = ("features", "rows", "predicted", "scores")
        rest = {name: getattr(self, name)[kept] for name in columns}
        return replace(self, columns=by_column(as_records(self.columns.take(kept))), **rest)


@dataclass(frozen=True)
class Context:
    site: Site
    workers: Workers = LOCAL  # For further passes in `detect`.
    store: Store = IN_MEMORY  # For any part of a state that grows with the input.
    is_live: bool = False  # If so, `detect` will be called again.
    kept_us: int = 0  # For how long the state that it returns should keep candidate flows.
    reached_us: int = 0  # The traffic's time, from which that is counted back.
    settled_us: int = NO_TIME  # Findings of earlier flows can no longer be withdrawn.


class Detector(ABC, Generic[DetectorState]):
    """Finds the flows that belong to its classes. The pipeline groups them into incidents.

    A scan of files observes every batch, merges the states, and detects once. A live scan does all
    three in each round. No method may change the detector or its arguments: a task can run twice,
    and a live scan tries out flows that it will pass in again. States must pickle, for Dask.

    Under load, a live scan holds back flows that nothing flagged at first until their lateness is
    up. A detector that counts across flows may then report that much later.
    """

    name = ""  # A state file stores what `saved` returns under this.
    classes: Sequence[IncidentClass]  # Detectors that share a class share its incidents.

    @abstractmethod
    def observe(self, batch: FlowBatch, context: Context) -> DetectorState:
        """Summarise one batch. This runs in parallel, on any worker."""

    @abstractmethod
    def merge(self, earlier: DetectorState, later: DetectorState) -> DetectorState:
        """Combine two states. How the flows were split into batches must not matter."""

    @abstractmethod
    def detect(
        self, state: DetectorState, context: Context
    ) -> tuple[Iterable[Findings], DetectorState]:
        """Return the new findings and the next state, which must not give them again.

        Findings may be of any age, but an incident's old flows must come together: a live scan
        closes it once its class's gap has passed. Several parts must be in order of time.
        A live scan never ends, so the state that is returned must be bounded.
        """

    def explain(self, state: DetectorState, incidents: Sequence[Incident]) -> Sequence[Incident]:
        """Return the incidents in the same order, with details such as `reasons` added."""
        return incidents

    def saved(self, state: DetectorState) -> Array | None:
        """Return the candidate flows that a later scan should have, for the state file."""
        return None

    def restored(self, state: DetectorState, saved: Array, context: Context) -> DetectorState:
        """Add what `saved` returned in an earlier scan."""
        return state

    def prune(self, state: DetectorState, indices: Array) -> DetectorState:
        """Drop what was kept for `explain`, except about the flows with these row indices."""
        return state
